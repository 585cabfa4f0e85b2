"""How a finished model did on later outcomes, beside what it promised."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError, NoOutcomes
from fitmill.core.metrics import Metrics, as_loss
from fitmill.core.promotion import FEWEST_CASES

TOLERANCE = 0.05
"""A promise is broken by a result that is worse beyond chance, and by more than this share."""
TRAINED_ON = "the model trained on it"

Standing = Literal["kept", "broken", "too few to judge", "not comparable"]


@dataclass(frozen=True)
class Promise:
    metric: str
    source: str
    """Where the promised figure is from, such as `its test`."""
    promised: float
    happened: float
    standing: Standing


@dataclass(frozen=True)
class FollowUp:
    metrics: Metrics
    """Empty where no row is left to judge by."""
    headline_metric: str
    audit: RowAudit
    promises: list[Promise] = field(default_factory=list)
    baselines: dict[str, Metrics] = field(default_factory=dict)
    span: tuple[str, str] | None = None
    """The first and the last date of the rows that judge."""
    notes: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    @property
    def standing(self) -> Standing:
        found = {promise.standing for promise in self.promises}
        order: tuple[Standing, ...] = ("broken", "kept", "too few to judge", "not comparable")
        return next((each for each in order if each in found), "too few to judge")

    def require_rows(self, source: str) -> None:
        if not self.audit.kept:
            raise NoOutcomes(
                f"{source} has no later outcome to judge the model by: {self.audit.explain_dropped()}."
            )
        if not self.metrics:
            raise InputError(f"No user in {source} is known to the model and has an item that it could list.")


def judge_promise(
    metric: str, promised: float, happened: float, error: float, cases: float, source: str = "its test"
) -> Promise:
    """`error` is the standard error of the difference."""
    shortfall = as_loss(metric, happened) - as_loss(metric, promised)
    standing: Standing = "broken" if shortfall > max(1.96 * error, TOLERANCE * abs(promised)) else "kept"
    return Promise(
        metric, source, promised, happened, standing if cases >= FEWEST_CASES else "too few to judge"
    )


def judge_mean(metric: str, promised: Metrics, values: np.ndarray, test_cases: float | None) -> Promise:
    """For the mean of the values, or for `rmse` its root.

    The test's cases are taken to have varied as much.
    """
    happened = float(values.mean())
    error = float(values.std() * np.sqrt(1 / len(values) + 1 / (test_cases or len(values))))
    if metric == "rmse":
        happened = happened**0.5
        error /= 2 * happened or 1
    return judge_promise(metric, promised[metric], happened, error, len(values))
