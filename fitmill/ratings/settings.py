"""The settings of the ratings pipeline."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from fitmill.core.errors import InputError, suggest
from fitmill.core.grid import check_grid_size
from fitmill.core.plugins import is_import_path
from fitmill.core.settings import (
    Column,
    FileSettings,
    Grid,
    Many,
    ModelName,
    PipelineSettings,
    Settings,
    SplitSettings,
    as_list,
    unknown_setting,
)
from fitmill.lists.settings import ListSettings, Positive, Rank, SplitKind
from fitmill.ratings.algorithms import BUILT_IN
from fitmill.ratings.algorithms.base import Algorithm, Axes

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
    """The column of times, which settles repeated ratings, and serves lists and a time split."""
    title: Column | None = None
    """The column of item titles."""
    missing: Many[float] | None = None
    """Values that mean "not rated". `[]` confirms that every value is a rating."""
    scale: Annotated[tuple[float, float], AfterValidator(_ascending)] | None = None
    """The lowest and the highest rating. Others are refused. Unset: those of the training rows."""
    confirmed: bool = False
    """Train even where most rows are dropped, or only a handful of users or items is left."""


class RatingsSplit(SplitSettings):
    folds: int = Field(1, ge=1, le=20)
    """Above 1, cross-validation over that many folds chooses the winner."""


def _known_algorithm(name: str) -> str:
    if name not in ("auto", *BUILT_IN) and not is_import_path(name):
        raise ValueError(
            f"The setting model.algorithm cannot be {name!r}. It is auto, {', '.join(BUILT_IN)}, or the "
            f"import path of your own, such as my_models.ItemMeans.{suggest(name, BUILT_IN)}"
        )
    return name


class ModelSettings(Settings):
    """Any other key of this table is a setting of an algorithm, and is declared beside it."""

    model_config = ConfigDict(extra="allow")

    algorithm: Grid[Annotated[str, AfterValidator(_known_algorithm)]] = Field(
        default_factory=lambda: ["auto"]
    )
    """`gd`, `user_sgd`, `sgd`, `als`, `bayes`, the import path of your own, or a list. `auto` is a grid of
    `sgd`, and `bayes` too unless a model number is set or the data is very large."""
    center: bool = True
    """Subtract the training mean."""
    early_stopping: int = Field(0, ge=0)
    """Stop after this many checks without a better validation score, and keep the best. 0 is off."""

    @classmethod
    def describe(cls, prefix: str = "") -> Iterator[tuple[str, type[Settings]]]:
        yield from super().describe(prefix)
        yield from {
            prefix + name: kind for kind in reversed(BUILT_IN.values()) for name in kind.model_fields
        }.items()

    @property
    def axes(self) -> Axes:
        """The algorithms' settings that were given."""
        return {key: as_list(value) for key, value in (self.model_extra or {}).items() if value is not None}

    def axes_for(self, kind: type[Algorithm]) -> Axes:
        """Those that an algorithm has, as it takes them."""
        return {
            key: [kind.parse_field(key, value, "model.") for value in values]
            for key, values in self.axes.items()
            if key in kind.model_fields
        }

    def check_against(self, own: Mapping[str, type[Algorithm]]) -> None:
        """`own` are the user's algorithms by import path."""
        every = BUILT_IN | dict(own)
        keys = {f"model.{key}" for kind in every.values() for key in kind.model_fields}
        for key, values in self.axes.items():
            if f"model.{key}" not in keys:
                raise unknown_setting(
                    f"model.{key}", [*keys, *(name for name, _ in RatingsSettings.describe())]
                )
            if not values:
                raise InputError(f"The setting model.{key} needs at least one value.")
        names = [name for each in self.algorithm for name in (["sgd", "bayes"] if each == "auto" else [each])]
        if "auto" in self.axes.get("learning_rate", []) and {"sgd", "user_sgd"} & set(names):
            raise InputError(
                "A learning rate of auto is for the algorithm gd alone. Give a number, or choose gd."
            )
        for name in names:
            self.axes_for(every[name])

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_grid_size(*self.axes.values())
        if not any(map(is_import_path, self.algorithm)):
            self.check_against({})
        return self


class RankingSettings(ListSettings):
    usual_rank: ClassVar[int] = 32
    wide_rank: ClassVar[int | None] = None

    enabled: bool = True
    """Also fit a model of who likes what, which makes the lists. Without it, the predicted rating does."""
    factors: Grid[Rank] | None = None
    """The rank of implicit ALS. Unset: 32."""
    split: SplitKind = "auto"
    """`auto` chooses and tests lists on the latest periods where there are times and enough users come
    back."""
    days: Positive | None = None
    """The length of such a period. Unset: 14 days, or an eighth of a shorter log."""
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

    def import_paths(self) -> list[str]:
        return [name for name in self.model.algorithm if is_import_path(name)]

    def check_plugins(self, loaded: Mapping[str, Any]) -> None:
        for path, kind in loaded.items():
            if not (isinstance(kind, type) and issubclass(kind, Algorithm)):
                raise InputError(f"{path} is not a subclass of fitmill.ratings.Algorithm.")
            if taken := set(kind.model_fields) & set(ModelSettings.model_fields):
                raise InputError(
                    f"{path} has a setting {min(taken)}, which is fitmill's own. Give it another name."
                )
        if loaded:
            self.model.check_against(loaded)
