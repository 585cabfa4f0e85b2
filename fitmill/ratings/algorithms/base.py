"""What a rating algorithm is: its settings, and a way from ratings to something that scores pairs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import ConfigDict, Field

from fitmill.core import limits
from fitmill.core.settings import Settings

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

Axes = dict[str, list[Any]]
"""The values to try for some settings."""


class Fitted(Protocol):
    def score(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray: ...


class Algorithm(Settings):
    """Its fields are its settings. Each is given as `model.NAME`, where a list makes a grid."""

    # A user's class is built while its module is at hand.
    model_config = ConfigDict(defer_build=False)

    def fit(self, ratings: Ratings, seed: int) -> Fitted:
        """A dataclass of arrays and numbers whose `score` predicts `ratings.values`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method fit(self, ratings, seed).")

    @classmethod
    def default_grid(cls, ratings: Ratings, given: Mapping[str, list[Any]]) -> Axes:
        """What to try for settings that are not `given`, where that is several values or follows the data."""
        return {}


class Trainer(Protocol):
    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        """Run between one and `most` iterations, or none once converged.

        Returns how many ran, and the objectives after the last few of them. An objective above `ceiling`
        means divergence, and ends the call.
        """

    def snapshot(self) -> Fitted:
        """A copy of the model as it stands."""


class IterativeAlgorithm(Algorithm):
    """One that has `start` in place of `fit`. It gets curves and early stopping, and one run of it serves
    every count of iterations in a grid."""

    iterations: Annotated[int, Field(ge=1, le=limits.ITERATIONS)]
    """Passes for `sgd`, steps for `gd` and `user_sgd`, sweeps for `als`, draws for `bayes`."""
    has_objective_per_iteration: ClassVar[bool] = True
    """If not, it gives one for each call of `advance`, and is stopped often enough to draw a curve."""

    def start(self, ratings: Ratings, seed: int) -> Trainer:
        raise NotImplementedError(f"{type(self).__name__} needs a method start(self, ratings, seed).")

    def start_size(self, ratings: Ratings) -> float:
        """About what the start adds to the objective, so that a wide one is not taken for divergence."""
        return 0.0
