"""Descent on `sum e^2 + penalty |weights|^2`: full batch, a user at a time, or by L-BFGS."""

import warnings
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, cast

import numpy as np

from fitmill.ratings.algorithms.base import Axes, Trainer
from fitmill.ratings.algorithms.factorization import PenalizedFactorization, Rate, rating_unit
from fitmill.ratings.factors import Factors

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

CALL_RATINGS = 20_000_000
"""Ratings visited in one kernel call, which nothing can interrupt."""
LBFGS_MEMORY = 10
LBFGS_TOLERANCE = 1e-6
"""L-BFGS has converged when its last five steps together lowered the objective by less than this share."""


class _Descent(PenalizedFactorization):
    learning_rate: Rate | Literal["auto"]


class GradientDescent(_Descent):
    learning_rate: Rate | Literal["auto"]
    """The step size. With `auto`, `gd` needs none and stops by itself."""

    @classmethod
    def default_grid(cls, ratings: Ratings, given: Mapping[str, list[Any]]) -> Axes:
        penalty = 12 * rating_unit(ratings)
        return {"factors": [16], "learning_rate": ["auto"], "regularization": [penalty], "iterations": [300]}

    def start(self, ratings: Ratings, seed: int) -> Trainer:
        return (LbfgsTrainer if self.learning_rate == "auto" else BatchTrainer)(ratings, self, seed)


class UserSgd(_Descent):
    learning_rate: Rate
    has_objective_per_iteration: ClassVar[bool] = False

    @classmethod
    def default_grid(cls, ratings: Ratings, given: Mapping[str, list[Any]]) -> Axes:
        unit, users = rating_unit(ratings), len(ratings.user_ids)
        rates = [0.0003] if "iterations" in given else [0.0001, 0.0003, 0.001]
        return {
            "factors": [16],
            "learning_rate": [rate / unit for rate in rates],
            "regularization": [12 * unit],
            "iterations": [100 * users, 300 * users],
        }

    def start(self, ratings: Ratings, seed: int) -> Trainer:
        return UserTrainer(ratings, self, seed)


class _GradientTrainer:
    def __init__(self, ratings: Ratings, algorithm: _Descent, seed: int) -> None:
        from fitmill.ratings.kernels import gradient  # Checking settings needs no numba.

        self._kernels = gradient
        self._ratings, self._algorithm = ratings, algorithm
        self._users = len(ratings.user_ids)
        self._random = np.random.default_rng(seed)
        self._penalty = float(algorithm.regularization)
        indptr, items, values = ratings.by_user
        self._by_user = indptr, items + np.int32(self._users), values
        self.weights = np.zeros((self._users + len(ratings.item_ids), algorithm.factors + 1))
        self.weights[:, :-1] = algorithm.draw_start(self._random, len(self.weights), ratings, 0.05)
        self._objective, self._gradient = self.evaluate(self.weights)

    def evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The objective and its gradient."""
        gradient = np.empty_like(weights)
        return self._kernels.fill_gradient(
            *self._by_user, weights, self._algorithm.biases, self._penalty, gradient
        ), gradient

    def snapshot(self) -> Factors:
        users, items = ((side[:, :-1], side[:, -1]) for side in np.split(self.weights, [self._users]))
        return self._algorithm.assemble(self._ratings, users, items)


class BatchTrainer(_GradientTrainer):
    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        objectives = np.empty(min(most, 1 + CALL_RATINGS // len(self._ratings)))
        model = self.weights, self._algorithm.biases, self._penalty, self._gradient
        steps = self._kernels.descend_batch(
            *self._by_user, *model, cast(float, self._algorithm.learning_rate), ceiling, objectives
        )
        return steps, objectives[:steps]


class UserTrainer(_GradientTrainer):
    """Each rating bears an equal part of its item's penalty, so the steps average to the whole gradient."""

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        steps = min(most, 1 + CALL_RATINGS * self._users // len(self._ratings))
        drawn = (self._random.random(steps) * self._users).astype(np.int64)
        penalties = self._penalty / np.append(np.ones(self._users), self._ratings.item_counts)
        model = self.weights, self._algorithm.biases, penalties, np.zeros_like(self.weights)
        self._kernels.descend_users(*self._by_user, *model, cast(float, self._algorithm.learning_rate), drawn)
        return steps, np.array([self.evaluate(self.weights)[0]])


class LbfgsTrainer(_GradientTrainer):
    """SciPy's L-BFGS cannot pause between iterations, so only its line search is used."""

    def __init__(self, ratings: Ratings, algorithm: _Descent, seed: int) -> None:
        super().__init__(ratings, algorithm, seed)
        self._memory: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=LBFGS_MEMORY)
        self._recent: deque[float] = deque(maxlen=6)

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        recent = self._recent
        converged = len(recent) == recent.maxlen and recent[0] - recent[-1] <= LBFGS_TOLERANCE * recent[0]
        if converged or not self._step():
            return 0, np.empty(0)
        recent.append(self._objective)
        return 1, np.array([self._objective])

    def _direction(self) -> np.ndarray:
        direction, shares = -self._gradient.ravel(), []
        for move, change, curvature in reversed(self._memory):
            shares.append(move @ direction / curvature)
            direction -= shares[-1] * change
        if self._memory:
            direction *= self._memory[-1][2] / (self._memory[-1][1] @ self._memory[-1][1])
        else:
            direction /= np.linalg.norm(direction) or 1
        for (move, change, curvature), share in zip(self._memory, reversed(shares), strict=True):
            direction += (share - change @ direction / curvature) * move
        return direction

    def _step(self) -> bool:
        """Move along the L-BFGS direction, or else along the gradient. False where neither descends."""
        from scipy.optimize import line_search

        here, slope, direction = self.weights.ravel(), self._gradient.ravel(), self._direction()
        last: dict[str, np.ndarray] = {}

        def objective(point: np.ndarray) -> float:
            value, last["gradient"] = self.evaluate(point.reshape(self.weights.shape))
            return value

        with warnings.catch_warnings(action="ignore"):
            # The search asks for a gradient only at the point whose objective it has just asked for.
            length, _, _, value, _, new_slope = line_search(
                objective,
                lambda _: last["gradient"].ravel(),
                here,
                direction,
                slope,
                self._objective,
                maxiter=40,
            )
        if new_slope is None:
            had_memory = bool(self._memory)
            self._memory.clear()
            return had_memory and self._step()
        move, change = length * direction, last["gradient"].ravel() - slope
        self._memory.append((move, change, move @ change))
        self.weights, self._objective = (here + move).reshape(self.weights.shape), value
        self._gradient = last["gradient"]
        return True
