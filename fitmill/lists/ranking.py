"""The order of a list."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import batches, map_threads, serial_blas

SCORES_AT_ONCE = 2**20
"""How many scores a thread holds at a time, unless 64 users have more."""


class Ranker(Protocol):
    def score_items(self, user_index: np.ndarray) -> np.ndarray:
        """A new float32 array, (users, items). Higher comes first."""


@dataclass(frozen=True)
class Popularity:
    """The score is how many users an item has."""

    item_counts: np.ndarray

    def score_items(self, user_index: np.ndarray) -> np.ndarray:
        return np.tile(self.item_counts.astype(np.float32), (len(user_index), 1))


class Lists(NamedTuple):
    items: np.ndarray
    """(users, n), with -1 for an empty place."""
    scores: np.ndarray


def top_items(
    ranker: Ranker, user_index: np.ndarray, seen: Csr, seen_rows: np.ndarray, catalogue: int, n: int
) -> Lists:
    """Each user's `n` best of a `catalogue` of items, outside that user's row of `seen`."""
    from fitmill.lists.kernels import select_top  # Predicting needs no numba.

    items = np.full((len(user_index), n), -1, np.int32)
    scores = np.full(items.shape, -np.inf, np.float32)
    begins, ends = seen.indptr[seen_rows], seen.indptr[seen_rows + 1]

    def work(rows: slice) -> None:
        every = ranker.score_items(user_index[rows])
        select_top(every, begins[rows], ends[rows], seen.indices, scores[rows], items[rows])

    with serial_blas():
        map_threads(work, batches(len(user_index), max(64, SCORES_AT_ONCE // catalogue)))
    return Lists(items, scores)
