"""The settings of the ratings pipeline."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from fitmill.core import limits
from fitmill.core.settings import (
    Column,
    FileSettings,
    Grid,
    Many,
    ModelName,
    PipelineSettings,
    Settings,
    SplitSettings,
    check_grid_size,
)

Algorithm = Literal["gd", "user_sgd", "sgd", "als", "bayes"]
Baseline = Literal["mean", "biases", "knn", "svd"]


def _ascending(scale: tuple[float, float]) -> tuple[float, float]:
    if scale[0] >= scale[1]:
        raise ValueError("data.scale is the lowest rating and then the highest, such as [1, 5].")
    return scale


class DataSettings(FileSettings):
    layout: Literal["auto", "long", "wide"] = "auto"
    """`long` has a rating per row; `wide` is a sheet with a rating per cell."""
    rows: Literal["auto", "items", "users"] = "auto"
    """What the rows of a wide sheet are."""
    first_rating_column: Column | None = None
    """Where the ratings of a wide sheet start. They run to the last column."""
    ignore: Many[Column] = Field(default_factory=list)
    """Columns of a wide sheet that hold no ratings."""
    user: Column | None = None
    """The column of user ids, by name or by number from 1."""
    item: Column | None = None
    """The column of item ids."""
    rating: Column | None = None
    """The column of ratings."""
    time: Column | None = None
    """The column of times, which settles repeated ratings and serves a time split."""
    title: Column | None = None
    """The column of item titles."""
    missing: Many[float] | None = None
    """Values that mean "not rated". `[]` confirms that every value is a rating."""
    scale: Annotated[tuple[float, float], AfterValidator(_ascending)] | None = None
    """The lowest and the highest rating. Others are refused. Unset: those of the training rows."""


class RatingsSplit(SplitSettings):
    folds: int = Field(1, ge=1, le=20)
    """Above 1, cross-validation over that many folds chooses the winner."""


class ModelSettings(Settings):
    algorithm: Literal["auto"] | Algorithm = "auto"
    """`auto` is a grid of `sgd`, and `bayes` too unless a model number is set or the data is very large."""
    factors: Grid[Annotated[int, Field(ge=1, le=limits.FACTORS)]] | None = None
    """The rank. Unset, like the next three: the algorithm's own default."""
    learning_rate: Grid[Annotated[float, Field(gt=0)] | Literal["auto"]] | None = None
    """The step size of `sgd`, `user_sgd` and `gd`. With `auto`, `gd` needs none and stops by itself."""
    iterations: Grid[Annotated[int, Field(ge=1, le=limits.ITERATIONS)]] | None = None
    """Passes for `sgd`, steps for `gd` and `user_sgd`, sweeps for `als`, draws for `bayes`."""
    regularization: Grid[Annotated[float, Field(ge=0)]] | None = None
    """The L2 penalty."""
    center: bool = True
    """Subtract the training mean."""
    biases: bool = True
    """Learn a bias per user and per item."""
    schedule: Literal["adaptive", "constant"] = "adaptive"
    """With `adaptive`, `sgd`'s steps fall with the passes, and are smaller for a row with many ratings."""
    start_deviation: Annotated[float, Field(gt=0)] | None = None
    """The standard deviation of the random factors at the start."""
    early_stopping: int = Field(0, ge=0)
    """Stop after this many checks without a better validation score, and keep the best. 0 is off."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_grid_size(self.factors, self.learning_rate, self.iterations, self.regularization)
        if "auto" in (self.learning_rate or []) and self.algorithm != "gd":
            raise ValueError('model.learning_rate = "auto" needs model.algorithm = "gd".')
        return self

    def numbers(self) -> dict[str, list[Any]]:
        """The model numbers that were set."""
        names = {"factors", "learning_rate", "iterations", "regularization"}
        return self.model_dump(include=names, exclude_none=True)


class RankingSettings(Settings):
    enabled: bool = True
    """Also fit a model of who likes what, and let validation rows choose how lists are ranked."""
    factors: int = Field(32, ge=1, le=limits.FACTORS)
    """The rank of that model."""
    regularization: Grid[Annotated[float, Field(gt=0)]] = Field(default_factory=lambda: [12.0, 25.0, 50.0])
    """The penalties that are tried for it."""
    iterations: int = Field(8, ge=1, le=1000)
    """Its sweeps."""
    liked: float | None = None
    """The rating from which an item counts as a favourite. Unset: 70% up the scale."""


class RatingsSettings(PipelineSettings):
    name: ModelName = "ratings"
    metric: Literal["rmse", "mae"] = "rmse"
    """The validation metric that chooses the winner."""
    baselines: Many[Baseline] = Field(default_factory=lambda: list(get_args(Baseline)))
    """Models that are scored on the same test rows."""
    data: DataSettings = Field(default_factory=DataSettings)
    split: RatingsSplit = Field(default_factory=RatingsSplit)
    model: ModelSettings = Field(default_factory=ModelSettings)
    ranking: RankingSettings = Field(default_factory=RankingSettings)
