"""The settings of the loan pipeline."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fitmill.core import limits
from fitmill.core.errors import suggest
from fitmill.core.grid import check_grid_size
from fitmill.core.lazy import Lazy
from fitmill.core.plugins import is_import_path
from fitmill.core.settings import (
    Column,
    FileSettings,
    Grid,
    Many,
    ModelName,
    PipelineSettings,
    RunSettings,
    Settings,
    SplitSettings,
)
from fitmill.loans.boosting.parameters import TASKS, Task, check_parameters, grid_axes
from fitmill.loans.scale import Scale

BASELINES = ("sub_grade", "logistic", "forest")
Role = Literal["label", "id", "time", "weight", "customer", "amount", "term", "grade"]
"""What a column is for besides being a feature. The last three describe a loan, and may be features too."""
Text = Annotated[str, BeforeValidator(str)]


def _check_month(text: str) -> str:
    if not (found := re.fullmatch(r"(\d{4}-(0[1-9]|1[0-2]))(-\d\d([ T]\d.*)?)?", text)):
        raise ValueError(f"An as-of date is written as 2018-12 or 2018-12-31, and cannot be {text!r}.")
    return found[1]


Month = Annotated[Text, AfterValidator(_check_month)]

METRICS: dict[Task, tuple[str, ...]] = {
    "binary": ("log_loss", "auc", "brier", "ks", "gini", "error"),
    "regression": ("rmse", "mae", "r2"),
    "count": ("poisson_deviance", "rmse", "mae", "r2"),
    "multiclass": ("log_loss", "error"),
}
"""The first of each chooses the winner by default."""


def _known_baseline(name: str) -> str:
    if name not in BASELINES and not is_import_path(name):
        raise ValueError(
            f"The setting baselines cannot hold {name!r}. It takes {', '.join(BASELINES)}, and import paths "
            f"such as sklearn.naive_bayes.GaussianNB.{suggest(name, BASELINES)}"
        )
    return name


class LoanFileSettings(FileSettings):
    absent: Many[Column] = Field(default_factory=list)
    """Columns of the model that a file to score or to test on does not have. They are read as blank."""
    missing: Many[Text] = Field(default_factory=list)
    """Codes that stand in number columns for no number, such as `[-7, -8, -9]`. Each stays apart from the
    others and from a blank. The model keeps them for scoring."""


class LabelSettings(Settings):
    column: Column | None = None
    """The column to predict. Unset: LendingClub's `loan_status`."""
    bad: Many[Text] | None = None
    """The values that mean a bad loan, or a bound such as `>=90`. Unset: 1 in a 0/1 column, or words such
    as `bad` and `Charged Off`."""
    good: Many[Text] | None = None
    """The values that mean a good loan, or a bound. Needed where the rest has several words; others are
    dropped."""
    matured_only: bool = True
    """In a book with open loans, train only on those whose term had ended by the as-of date."""
    as_of: Month | None = None
    """The month of the file, such as `2018-12`. Unset: its latest payment or credit pull."""


class ColumnSettings(Settings):
    id: Column | None = None
    """The column that identifies a loan. Unset: one with a usual name. `""`: none."""
    date: Column | None = None
    """The column of issue dates. Unset: one with a usual name."""
    amount: Column | None = None
    """The column of amounts lent, for the report's loss rates. Unset: one with a usual name."""
    term: Column | None = None
    """The column of terms in months, for the maturity rule. Unset: one with a usual name."""
    weight: Column | None = None
    """The column that says how many loans each row stands for. Unset: one named like `sample_weight`. `""`:
    none."""
    customer: Column | None = None
    """The column that identifies a customer, whose loans a random split keeps together. Unset: one named
    like `customer_id`. `""`: none."""
    protected: Many[Column] = Field(default_factory=list)
    """Columns that hold a protected trait, besides those found by name. They are left out."""
    exclude: Many[Column] = Field(default_factory=list)
    """Columns to leave out."""
    include: Many[Column] = Field(default_factory=list)
    """Columns that you vouch for as lawful and known at application. They are used, even if protected,
    and not screened."""
    lender_model: bool = True
    """Use `grade`, `sub_grade`, `int_rate` and `installment`, which come from the lender's own model."""
    leaky: bool = False
    """Use every complete number column, repayments too. Such a model can never be the champion."""

    def by_role(self) -> dict[Role, str]:
        """The columns that are named for a role, with `""` for none."""
        named: dict[Role, str | None] = {
            "id": self.id,
            "time": self.date,
            "weight": self.weight,
            "customer": self.customer,
            "amount": self.amount,
            "term": self.term,
        }
        return {role: name for role, name in named.items() if name is not None}


class ScoreSettings(Scale):
    """A model keeps those that it was trained with, but for `as_of`. Any that is set at scoring wins."""

    wording: Text | None = None
    """A file that says what each column is called in explanations, and which count as one reason."""
    as_of: Month | None = None
    """The date of the applications that have no issue date, such as `2025-03-31`. Unset: today."""


class LoansSplit(SplitSettings):
    kind: Literal["auto", "random", "time"] = "auto"  # type: ignore[assignment]
    """`time` holds out the latest months and `random` hashes each loan; `auto` is `time` where dates
    allow."""
    validation_share: float = Field(0.2, ge=0, le=0.9)
    """The share of the other rows that choose the winner and stop the rounds."""


class LoansRun(RunSettings):
    partitioned: bool = False
    """With `dask`: clean and boost the files by partition on the workers, so that they need not fit
    one machine."""
    piece_mib: int = Field(32, ge=4)
    """About how much of a file is one partition."""
    sample_rows: int = Field(500_000, ge=1000)
    """How many loans of a partitioned run serve for everything but cleaning and boosting."""

    @property
    def partition_bytes(self) -> int | None:
        return self.piece_mib * 2**20 if self.partitioned else None

    @model_validator(mode="after")
    def _partitions_need_dask(self) -> Self:
        if self.partitioned and self.executor != "dask":
            raise ValueError("run.partitioned needs a Dask cluster. Add --set run.executor=dask.")
        return self


class CleaningSettings(Settings):
    """The part of the settings that decides which loans and columns there are."""

    task: Task
    label: LabelSettings
    columns: ColumnSettings
    missing: list[str]
    absent: list[str]
    max_rejected: float
    sample_rows: int | None
    """Set in a partitioned run."""


class BoostingSettings(Settings):
    rounds: Grid[Annotated[int, Field(ge=1, le=limits.ROUNDS)]] = Field(default_factory=lambda: [1000])
    """The most boosting rounds."""
    early_stopping: int = Field(50, ge=0)
    """Stop after this many rounds without a better validation score, and keep the best. 0 is off."""
    device: Literal["auto", "cuda", "cpu"] = "auto"
    """`auto` uses CUDA where it works and the CPU otherwise; `cuda` without a GPU is an error."""
    xgboost: Annotated[dict[str, Any], AfterValidator(check_parameters)] = Field(default_factory=dict)
    """XGBoost's own parameters. A list makes a grid. Unset: a blend of unlike boosters."""

    @property
    def blends(self) -> bool:
        """Unless the settings spell out a booster or a grid."""
        return not self.xgboost and len(self.rounds) == 1 and self.early_stopping > 0


class LoansSettings(BoostingSettings, PipelineSettings):
    name: ModelName = "loans"
    metric: str | None = None
    """The validation metric that chooses the winner. Unset: log loss, RMSE or Poisson deviance."""
    baselines: Many[Annotated[str, AfterValidator(_known_baseline)]] = Field(
        default_factory=lambda: list(BASELINES)
    )
    """Models that are scored on the same test rows: these, or the import path of any scikit-learn
    classifier."""
    loss_given_default: float = Field(0.45, ge=0, le=1)
    """The share of its amount that a bad loan is assumed to lose, in the report's table of cut-offs."""
    data: LoanFileSettings = Field(default_factory=LoanFileSettings)
    label: LabelSettings = Field(default_factory=LabelSettings)
    columns: ColumnSettings = Field(default_factory=ColumnSettings)
    score: ScoreSettings = Field(default_factory=ScoreSettings)
    split: LoansSplit = Field(default_factory=LoansSplit)
    run: LoansRun = Field(default_factory=LoansRun)

    @property
    def is_leaky(self) -> bool:
        return self.columns.leaky

    def import_paths(self) -> list[str]:
        return [name for name in self.baselines if is_import_path(name)]

    def check_plugins(self, loaded: Mapping[str, Any]) -> None:
        for path, named in loaded.items():
            Lazy("fitmill.loans.evaluation.baselines:as_baseline").load()(path, named, self.task, self.seed)

    def cleaning(self) -> CleaningSettings:
        return CleaningSettings(
            task=self.task,
            label=self.label,
            columns=self.columns,
            missing=self.data.missing,
            absent=self.data.absent,
            max_rejected=self.data.max_rejected,
            sample_rows=self.run.sample_rows if self.run.partitioned else None,
        )

    def boosting(self) -> BoostingSettings:
        return BoostingSettings.parse(self.model_dump(include=set(BoostingSettings.model_fields)))

    @property
    def task(self) -> Task:
        return TASKS[grid_axes(self.xgboost).get("objective", ["binary:logistic"])[0]]

    @property
    def deciding_metric(self) -> str:
        return self.metric or METRICS[self.task][0]

    @model_validator(mode="after")
    def _check(self) -> Self:
        axes = grid_axes(self.xgboost)
        check_grid_size(self.rounds, *axes.values())
        is_usual = axes.get("booster", ["gbtree"]) == ["gbtree"] and axes.get("tree_method", ["hist"]) == [
            "hist"
        ]
        if self.run.partitioned and not is_usual:
            raise ValueError("A partitioned run boosts with gbtree and hist only. Remove the other values.")
        if self.deciding_metric not in METRICS[self.task]:
            raise ValueError(
                f"The setting metric cannot be {self.metric!r}. It is one of {', '.join(METRICS[self.task])}."
            )
        return self
