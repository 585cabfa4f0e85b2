"""Implicit-feedback ALS (Hu, Koren and Volinsky): every pair that is not listed is a 0 of weight 1."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import serial_blas
from fitmill.core.ridge import Regressors, solve
from fitmill.core.settings import Settings


@dataclass(frozen=True)
class ImplicitRanker:
    users: np.ndarray
    items: np.ndarray
    regularization: float

    @cached_property
    def _item_columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.items.T)

    def score_items(self, user_index: np.ndarray) -> np.ndarray:
        return self.users[user_index] @ self._item_columns

    def fold_in(self, weights: Csr) -> Self:
        """A ranker whose users are the rows of `weights`."""
        return replace(self, users=solve_implicit(weights, self.items, self.regularization))


class ImplicitAls(Settings):
    factors: int
    regularization: float
    iterations: int

    def fit(self, by_user: Csr, by_item: Csr, seed: int) -> ImplicitRanker:
        """The values are the extra weight that a listed pair has over another."""
        shape, penalty = (len(by_item.indptr) - 1, self.factors), self.regularization
        items = np.random.default_rng(seed).standard_normal(shape, np.float32) * 0.1
        with serial_blas():
            for _ in range(self.iterations):
                items = solve_implicit(by_item, solve_implicit(by_user, items, penalty), penalty)
            return ImplicitRanker(solve_implicit(by_user, items, penalty), items, penalty)


def solve_implicit(weights: Csr, fixed: np.ndarray, penalty: float) -> np.ndarray:
    """One side's vectors, given the other's."""
    prior = fixed.T @ fixed + penalty * np.eye(fixed.shape[1])
    return solve(weights, Regressors.of(fixed, has_biases=False), prior, implicit=True)
