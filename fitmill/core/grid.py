"""The cells of a grid, and their order."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fitmill.core.errors import TrainingError


@dataclass(frozen=True)
class Candidate:
    """One combination of settings and how it did."""

    name: str
    parameters: dict[str, Any]
    iterations: int
    """How many iterations or rounds the cell's model has."""
    objective: float | None = None
    """The training objective there. None where training diverged."""
    validation: dict[str, float] = field(default_factory=dict)
    """Metrics on validation rows; over several folds their means, with `_spread` for the deviation."""
    trial: int = 0
    """Which fit the cell came from."""
    note: str = ""

    @property
    def diverged(self) -> bool:
        return self.objective is None


def name_candidate(kind: str, parameters: Mapping[str, Any]) -> str:
    """A telling name, such as `sgd learning_rate=0.1 iterations=20`."""
    return " ".join([kind, *(f"{key}={value}" for key, value in parameters.items())])


def rank_candidates(
    candidates: Iterable[Candidate], metric: str, advice: str, *, higher_wins: bool = False
) -> list[Candidate]:
    """Best first by a validation metric, or by the objective without validation rows; diverged last."""

    def badness(candidate: Candidate) -> tuple[int, float]:
        if metric in candidate.validation and not candidate.diverged:
            return 0, -candidate.validation[metric] if higher_wins else candidate.validation[metric]
        return (2, 0.0) if candidate.objective is None else (1, candidate.objective)

    ranked = sorted(candidates, key=badness)
    if ranked[0].diverged:
        raise TrainingError(f"Training diverged in every cell of the grid. {advice}")
    return ranked
