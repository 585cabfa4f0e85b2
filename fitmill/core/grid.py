"""The candidates of a grid, and their order."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fitmill.core import limits
from fitmill.core.errors import TrainingError
from fitmill.core.metrics import Metrics, as_loss


@dataclass(frozen=True)
class Candidate:
    """One combination of settings and how it did."""

    name: str
    parameters: dict[str, Any]
    iterations: int
    """How many iterations or rounds the candidate's model has."""
    objective: float | None = None
    """The training objective there. None where training diverged."""
    validation: Metrics = field(default_factory=dict)
    """Metrics on validation rows; over several folds their means, with `_spread` for the deviation."""
    trial: int = 0
    """Which fit the candidate came from."""
    note: str = ""
    has_objective: bool = True
    """False for a model that minimizes nothing, such as a count of users."""

    @property
    def diverged(self) -> bool:
        return self.has_objective and self.objective is None


def check_grid_size(*axes: list[Any]) -> None:
    candidates = math.prod(map(len, axes))
    if candidates > limits.GRID_CANDIDATES:
        raise ValueError(
            f"The grid has {candidates:,} candidates; the limit is {limits.GRID_CANDIDATES}. Shorten a list."
        )


def expand_grid(axes: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Every combination of the axes' values, once."""
    distinct = [[value for at, value in enumerate(axis) if value not in axis[:at]] for axis in axes.values()]
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*distinct)]


def name_candidate(kind: str, parameters: Mapping[str, Any]) -> str:
    """A telling name, such as `sgd learning_rate=0.1 iterations=20`."""
    return " ".join([kind, *(f"{key}={value}" for key, value in parameters.items())])


def all_diverged(advice: str) -> TrainingError:
    return TrainingError(f"Training diverged for every candidate of the grid. {advice}")


def rank_candidates(candidates: Iterable[Candidate], metric: str, advice: str) -> list[Candidate]:
    """Best first by a validation metric, or by the objective without validation rows; diverged last."""

    def badness(candidate: Candidate) -> tuple[int, float]:
        if candidate.diverged:
            return 2, 0.0
        if metric in candidate.validation:
            return 0, as_loss(metric, candidate.validation[metric])
        return 1, candidate.objective or 0.0

    ranked = sorted(candidates, key=badness)
    if ranked[0].diverged:
        raise all_diverged(advice)
    return ranked
