"""Implicit-feedback ALS (Hu, Koren and Volinsky): every pair that is not listed is a 0 of weight 1."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fitmill.core.alignment import aligned_zeros
from fitmill.core.csr import Csr
from fitmill.core.parallel import batches, map_threads, serial_blas
from fitmill.core.progress import report_progress
from fitmill.core.ridge import Regressors, pad, solve
from fitmill.core.settings import Settings
from fitmill.lists.history import History, Users
from fitmill.lists.ranking import Lists, nearest_own, top_of_all
from fitmill.lists.sparse import dense_products_at

STEPS = 2
"""Of conjugate gradients, for each row in a sweep."""
LISTED_ITEMS = 50_000
"""Lists come from so many of the most popular items, which bounds the cost of one."""


@dataclass(frozen=True)
class ImplicitRanker:
    users: np.ndarray
    items: np.ndarray
    regularization: float
    confidence: float
    listed: np.ndarray
    """The items that lists come from, ascending."""

    @cached_property
    def _item_columns(self) -> np.ndarray:
        return np.ascontiguousarray(self.items[self.listed].T)

    @cached_property
    def _solve_users(self) -> Callable[[Csr], np.ndarray]:
        return _solver(self.items, self.regularization)

    def shortened(self, most: int) -> ImplicitRanker:
        """It lists only the items with the longest vectors. The others hardly ever score high."""
        lengths = np.linalg.norm(self.items[self.listed], axis=1)
        return replace(self, listed=np.sort(self.listed[np.argsort(-lengths, kind="stable")[:most]]))

    def vectors(self, users: Users) -> np.ndarray:
        if users.user_index is None:
            return self._solve_users(_weigh(users.pairs, self.confidence))
        return self.users[users.user_index]

    def top(self, users: Users, n: int) -> Lists:
        vectors, columns = self.vectors(users), self._item_columns
        allowed = None if users.allowed is None else users.allowed[self.listed]
        banned = users.banned.among(self.listed)
        lists = top_of_all(lambda rows: vectors[rows] @ columns, banned, allowed, len(self.listed), n)
        return lists._replace(items=np.where(lists.items < 0, np.int32(-1), self.listed[lists.items]))

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        return nearest_own(users, self.items, items)

    def item_vectors(self) -> np.ndarray:
        return self.items


class ImplicitAls(Settings):
    factors: int
    regularization: float
    confidence: float
    """A pair's extra weight is this times its strength."""
    iterations: int

    def fit(self, history: History, seed: int, objectives: list[float] | None = None) -> ImplicitRanker:
        """`objectives` gets the objective after each sweep."""
        by_user, by_item = _weigh(history.by_user, self.confidence), _weigh(history.by_item, self.confidence)
        shape, penalty = (by_item.height, self.factors), self.regularization
        items = np.random.default_rng(seed).standard_normal(shape, np.float32) * 0.1
        with serial_blas():
            users = _refine(by_user, items, np.zeros((by_user.height, self.factors), np.float32), penalty)
            for sweep in range(self.iterations):
                items = _refine(by_item, users, items, penalty)
                if sweep + 1 < self.iterations:
                    users = _refine(by_user, items, users, penalty)
                else:  # Exactly, so that a user's history gives that user's vector.
                    users = _solver(items, penalty)(by_user)
                if objectives is not None:
                    objectives.append(_objective(by_user, users, items, penalty))
                report_progress(sweep + 1, self.iterations)
        return ImplicitRanker(users, items, penalty, self.confidence, history.most_popular(LISTED_ITEMS))


def _weigh(pairs: Csr, confidence: float) -> Csr:
    return pairs if confidence == 1 else pairs._replace(data=pairs.data * np.float32(confidence))


def _solver(fixed: np.ndarray, penalty: float) -> Callable[[Csr], np.ndarray]:
    """Gives one side's vectors from its pairs' extra weights, with the other side `fixed`."""
    prior = fixed.T @ fixed + penalty * np.eye(fixed.shape[1])
    regressors = Regressors.of(fixed, has_biases=False)
    return lambda weights: solve(weights, regressors, prior, implicit=True)


def _refine(weights: Csr, fixed: np.ndarray, start: np.ndarray, penalty: float) -> np.ndarray:
    """A few steps from `start` to `_solver`'s vectors, in the basis in which all unlisted pairs sum to I."""
    from fitmill.lists.kernels import refine_rows

    rank = fixed.shape[1]
    root = np.linalg.cholesky((fixed.T @ fixed).astype(float) + penalty * np.eye(rank))
    there, back = root.astype(np.float32), np.linalg.inv(root).astype(np.float32)
    whitened, refined = pad(fixed @ back.T), np.empty_like(start)

    def work(rows: slice) -> None:
        solutions = pad(start[rows] @ there)
        refine_rows(
            weights.rows(rows).frozen(), whitened, solutions, STEPS, aligned_zeros(3, whitened.shape[1])
        )
        refined[rows] = solutions[:, :rank] @ back

    map_threads(work, batches(len(start), 512))
    return refined


def _objective(weights: Csr, users: np.ndarray, items: np.ndarray, penalty: float) -> float:
    """All pairs as zeros of weight 1, and then what the listed ones change."""

    def listed(rows: slice) -> float:
        own = weights.rows(rows)
        scores = dense_products_at(users[rows], items, own, users.shape[1])[0]
        return float(((1 + own.data) * np.square(1 - scores) - np.square(scores)).sum(dtype=float))

    grams = [(side.T @ side).astype(float) for side in (users, items)]
    zeros = (grams[0] * grams[1]).sum() + penalty * sum(map(np.trace, grams))
    return float(zeros + sum(map_threads(listed, batches(len(users), 4096))))
