"""The settings of lists, which are `model.*` for events and `ranking.*` for ratings."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fitmill.core import limits
from fitmill.core.grid import check_grid_size
from fitmill.core.settings import Grid, Settings

Method = Literal["neighbours", "ease", "als", "repeats", "trending", "popular", "xgboost"]
ListBaseline = Literal["popularity", "recent_popularity", "most_frequent", "als"]
SplitKind = Literal["auto", "time", "random"]
Positive = Annotated[float, Field(gt=0)]
Rank = Annotated[int, Field(ge=1, le=limits.FACTORS)]


class ListSettings(Settings):
    usual_rank: ClassVar[int] = 64
    wide_rank: ClassVar[int | None] = 128

    algorithm: Grid[Literal["auto", Method]] = Field(default_factory=lambda: ["auto"])  # type: ignore[arg-type]
    """The ways of making lists that validation rows choose from. `auto` is all that suit the data."""
    factors: Grid[Rank] | None = None
    """The rank of implicit ALS. Unset: 64, and 128 under the booster for over 10,000 items in up to two
    million rows."""
    regularization: Grid[Positive] = Field(default_factory=lambda: [30.0])
    """Its penalty."""
    confidence: Grid[Positive] = Field(default_factory=lambda: [1.0, 4.0, 16.0])
    """Its extra weight on a pair of the usual strength."""
    iterations: int = Field(6, ge=1, le=1000)
    """Its sweeps."""
    rounds: int = Field(300, ge=1, le=limits.ROUNDS)
    """The rounds of the booster that orders the candidates."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where that booster trains. `auto` takes a GPU if one works."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_grid_size(self.factors or [0], self.regularization, self.confidence)
        return self


class ListSplit(Settings):
    kind: SplitKind = "auto"
    """`time` holds out the latest periods, and `random` hashes each user and item. `auto` goes by time
    where there are times and enough users come back."""
    days: Positive | None = None
    """The length of a period; for times that are not dates, in their own unit. Unset: 14 days, or an
    eighth of a shorter log."""
    test_share: float = Field(0.2, ge=0, le=0.9)
    """The share of a random split that judges the winner. 0 holds out no test, by time either."""
    validation_share: float = Field(0.1, ge=0, le=0.9)
    """The share of its other rows that choose the winner. 0 holds out none, by time either."""
