"""What the matrix factorizations share: some settings, random factors in, and a model out."""

import math
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from fitmill.core import limits
from fitmill.ratings.algorithms.base import IterativeAlgorithm
from fitmill.ratings.factors import Factors, Side

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

Rate = Annotated[float, Field(gt=0)]


class Factorization(IterativeAlgorithm):
    factors: Annotated[int, Field(ge=1, le=limits.FACTORS)]
    """The rank."""
    biases: bool = True
    """Learn a bias per user and per item."""
    start_deviation: Annotated[float, Field(gt=0)] | None = None
    """The standard deviation of the random factors at the start."""

    def start_size(self, ratings: Ratings) -> float:
        variance = (self.start_deviation or 0.1 * np.sqrt(ratings.spread)) ** 2
        return float(
            len(ratings) * self.factors * variance * (variance + 2 * getattr(self, "regularization", 0))
        )

    def draw_start(
        self, random: np.random.Generator, rows: int, ratings: Ratings, usual: float
    ) -> np.ndarray:
        """Normal factors, (rows, rank). `usual` is the algorithm's deviation for ratings of unit spread."""
        factors = random.standard_normal((rows, self.factors), np.float32)
        factors *= np.float32(self.start_deviation or usual * np.sqrt(ratings.spread))
        return factors

    def assemble(
        self, ratings: Ratings, users: tuple[np.ndarray, np.ndarray], items: tuple[np.ndarray, np.ndarray]
    ) -> Factors:
        """A model from each side's (vectors, biases)."""
        user_side, item_side = (
            Side.with_unknown(*side, centered=ratings.is_centered) for side in (users, items)
        )
        return Factors(user_side, item_side, ratings.offset, ratings.mean, self.biases)


class PenalizedFactorization(Factorization):
    regularization: Annotated[float, Field(ge=0)]
    """The L2 penalty."""


def rating_unit(ratings: Ratings) -> float:
    """Plain gradients and penalties grow with the ratings' spread. Coarse, so that it stays put."""
    return 2.0 ** round(math.log2(ratings.spread))
