"""One fit of a grid, and the fits that some settings ask for."""

import math
from typing import Any, Literal

from fitmill.core.grid import name_candidate
from fitmill.core.settings import Settings, expand_grid
from fitmill.ratings.data import Ratings
from fitmill.ratings.settings import Algorithm, ModelSettings

FEW_RATINGS = 300_000
BAYES_MOST_RATINGS = 12_000_000
BAYES_MOST_IDS = 500_000


class Trial(Settings):
    """One number for everything but the iterations: one fit serves all of their counts."""

    algorithm: Algorithm
    factors: int
    iterations: list[int]
    learning_rate: float | Literal["auto"] | None = None
    regularization: float | None = None
    center: bool = True
    biases: bool = True
    schedule: Literal["adaptive", "constant"] = "adaptive"
    start_deviation: float | None = None
    early_stopping: int = 0
    seed: int = 0
    varied: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    """The numbers that tell this trial from the others."""

    @property
    def name(self) -> str:
        return name_candidate(self.algorithm, {key: getattr(self, key) for key in self.varied})

    def numbers(self) -> dict[str, Any]:
        """What a cell's parameters are, but for the iterations."""
        return self.model_dump(
            include={"algorithm", "factors", "learning_rate", "regularization"}, exclude_none=True
        )

    def stopped_at(self, iterations: int) -> "Trial":
        return Trial.parse(self.model_dump() | {"iterations": [iterations], "early_stopping": 0})


def _defaults(algorithm: Algorithm, settings: ModelSettings, train: Ratings) -> dict[str, list[Any]]:
    """The numbers that an algorithm has. Plain gradients and penalties grow with the ratings' spread."""
    unit = 2.0 ** round(math.log2(train.spread))  # Coarse, so that it stays put as the file grows.
    users, adaptive = len(train.user_ids), settings.schedule == "adaptive"
    als_penalty = round(min(0.12, max(0.04, 0.6 * math.sqrt((users + len(train.item_ids)) / len(train)))), 2)
    defaults: dict[str, dict[str, list[Any]]] = {
        "sgd": {
            "factors": [64],
            "learning_rate": [0.08, 0.15, 0.25] if adaptive else [0.005 / unit, 0.01 / unit, 0.02 / unit],
            "regularization": [(0.07 if len(train) < FEW_RATINGS else 0.05) * unit],
            "iterations": [5, 10, 20] if adaptive else [10, 20, 40],
        },
        "gd": {
            "factors": [16],
            "learning_rate": ["auto"],
            "regularization": [12 * unit],
            "iterations": [300],
        },
        "user_sgd": {
            "factors": [16],
            "learning_rate": [0.0001 / unit, 0.0003 / unit, 0.001 / unit],
            "regularization": [12 * unit],
            "iterations": [100 * users, 300 * users],
        },
        "als": {"factors": [31], "regularization": [als_penalty * unit], "iterations": [10]},
        "bayes": {"factors": [23], "iterations": [200]},
    }
    return defaults[algorithm]


def plan_trials(
    train: Ratings, settings: ModelSettings, seed: int, *, validated: bool
) -> tuple[list[Trial], list[str]]:
    """The fits to run on data of this size, and what a user should know about the choice."""
    numbers, notes, users = settings.numbers(), [], len(train.user_ids)
    algorithms: list[Algorithm] = ["sgd"] if settings.algorithm == "auto" else [settings.algorithm]
    if settings.algorithm == "auto":
        if numbers:
            notes.append(f"bayes is left out because model.{next(iter(numbers))} is set, which asks for sgd.")
        elif len(train) > BAYES_MOST_RATINGS or users + len(train.item_ids) > BAYES_MOST_IDS:
            notes.append(
                f"bayes is left out above {BAYES_MOST_RATINGS:,} ratings or {BAYES_MOST_IDS:,} users and "
                "items, where it takes many minutes. --set model.algorithm=bayes runs it anyway."
            )
        else:
            algorithms = ["sgd", "bayes"] if validated else ["bayes"]
    shared = settings.model_dump(
        include={"center", "biases", "schedule", "start_deviation", "early_stopping"}
    )
    trials = []
    for algorithm in algorithms:
        axes = _defaults(algorithm, settings, train)
        notes += [f"{algorithm} has no use for model.{key}." for key in numbers if key not in axes]
        if "iterations" in numbers and "learning_rate" in axes:  # Whoever counts the passes expects one fit.
            axes["learning_rate"] = [axes["learning_rate"][len(axes["learning_rate"]) // 2]]
        axes = {key: numbers.get(key, default) for key, default in axes.items()}
        iterations = sorted(set(axes.pop("iterations")))
        varied = [key for key, values in axes.items() if len(values) > 1 or key == "learning_rate"]
        trials += [
            Trial(algorithm=algorithm, iterations=iterations, seed=seed, varied=varied, **shared, **values)
            for values in expand_grid(axes)
        ]
    return trials, notes
