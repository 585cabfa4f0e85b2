"""Alternating ridge solves, with the penalty scaled by each row's count."""

import numpy as np

from fitmill.core.parallel import map_threads
from fitmill.core.ridge import Regressors, solve, squared_errors
from fitmill.ratings.algorithms.start import assemble, draw_start
from fitmill.ratings.data import Ratings
from fitmill.ratings.factors import Factors
from fitmill.ratings.trial import Trial

SMALLEST_PENALTY = 1e-4
"""Keeps a row with fewer ratings than factors solvable in float32."""
OVERSHOOT = 1.4
"""A row moves this many times the way to its solution. Below 2 the objective still falls, and faster."""


class AlsTrainer:
    """The objective is `sum e^2 + penalty sum count |row|^2`. A row's last column is its bias, if any."""

    def __init__(self, ratings: Ratings, trial: Trial) -> None:
        self._ratings, self._trial = ratings, trial
        self._by_user, self._by_item = map_threads(
            lambda side: getattr(ratings, side), ["by_user", "by_item"]
        )
        random, size = np.random.default_rng(trial.seed), trial.factors + trial.biases
        self._penalties = np.full(size, max(trial.regularization or 0, SMALLEST_PENALTY * ratings.spread))
        self._penalties[trial.factors :] /= ratings.spread
        self.users = np.zeros((len(ratings.user_ids), size), np.float32)
        self.items = np.zeros((len(ratings.item_ids), size), np.float32)
        self.items[:, : trial.factors] = draw_start(random, len(self.items), ratings, trial, 0.1)
        self._reach = np.float32(1)  # From the random start, a row goes to its solution and no further.

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        ratings, biases, prior = self._ratings, self._trial.biases, np.diag(self._penalties)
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

    def factors(self) -> Factors:
        rank = self._trial.factors
        users, items = ((side[:, :rank], side[:, rank:].sum(axis=1)) for side in (self.users, self.items))
        return assemble(self._ratings, self._trial, users, items)
