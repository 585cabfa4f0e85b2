"""Alternating ridge solves, with the penalty scaled by each row's count."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fitmill.core.csr import count_each
from fitmill.core.parallel import map_threads
from fitmill.core.ridge import Regressors, solve, squared_errors
from fitmill.ratings.algorithms.base import Axes, Trainer
from fitmill.ratings.algorithms.factorization import PenalizedFactorization, rating_unit
from fitmill.ratings.factors import Factors

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

SMALLEST_PENALTY = 1e-4
"""Keeps a row with fewer ratings than factors solvable in float32."""
START_SHRINKAGE = 10
"""An item's bias starts as its mean, as if it had so many more ratings of 0."""
OVERSHOOT = 1.4
"""A row moves this many times the way to its solution. Below 2 the objective still falls, and faster."""


class Als(PenalizedFactorization):
    @classmethod
    def default_grid(cls, ratings: Ratings, given: Mapping[str, list[Any]]) -> Axes:
        ids = len(ratings.user_ids) + len(ratings.item_ids)
        penalty = round(min(0.12, max(0.04, 0.6 * math.sqrt(ids / len(ratings)))), 2)
        return {"factors": [31], "regularization": [penalty * rating_unit(ratings)], "iterations": [10]}

    def start(self, ratings: Ratings, seed: int) -> Trainer:
        return AlsTrainer(ratings, self, seed)


class AlsTrainer:
    """The objective is `sum e^2 + penalty sum count |row|^2`. A row's last column is its bias, if any."""

    def __init__(self, ratings: Ratings, algorithm: Als, seed: int) -> None:
        self._ratings, self._algorithm = ratings, algorithm
        self._by_user, self._by_item = map_threads(
            lambda side: getattr(ratings, side), ["by_user", "by_item"]
        )
        random = np.random.default_rng(seed)
        size = algorithm.factors + algorithm.biases
        self._penalties = np.full(size, max(algorithm.regularization, SMALLEST_PENALTY * ratings.spread))
        self._penalties[algorithm.factors :] /= ratings.spread
        self.users = np.zeros((len(ratings.user_ids), size), np.float32)
        self.items = np.zeros((len(ratings.item_ids), size), np.float32)
        self.items[:, : algorithm.factors] = algorithm.draw_start(random, len(self.items), ratings, 0.1)
        if algorithm.biases:
            sums = count_each(ratings.item_index, len(self.items), ratings.values)
            self.items[:, -1] = sums / (ratings.item_counts + START_SHRINKAGE)
        self._reach = np.float32(1)  # From the random start, a row goes to its solution and no further.

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        ratings, biases, prior = self._ratings, self._algorithm.biases, np.diag(self._penalties)
        solved = solve(
            self._by_user, Regressors.of(self.items, biases), prior, prior_scales=ratings.user_counts
        )
        self._approach(self.users, solved)
        fixed = Regressors.of(self.users, biases)
        self._approach(self.items, solve(self._by_item, fixed, prior, prior_scales=ratings.item_counts))
        self._reach = np.float32(OVERSHOOT)
        size = ratings.user_counts @ np.square(self.users) + ratings.item_counts @ np.square(self.items)
        return 1, np.array([squared_errors(self._by_item, fixed, self.items).sum() + size @ self._penalties])

    def _approach(self, rows: np.ndarray, solved: np.ndarray) -> None:
        solved -= rows
        solved *= self._reach
        rows += solved

    def snapshot(self) -> Factors:
        rank = self._algorithm.factors
        users, items = ((side[:, :rank], side[:, rank:].sum(axis=1)) for side in (self.users, self.items))
        return self._algorithm.assemble(self._ratings, users, items)
