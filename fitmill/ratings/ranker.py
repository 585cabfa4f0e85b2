"""The order of a list: any model whose score is a user's vector times an item's."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from fitmill.core.parallel import batches, map_threads, serial_blas
from fitmill.ratings.factors import Factors

SCORES_AT_ONCE = 2**20
"""How many scores a thread holds at a time, unless 64 users have more."""


@dataclass(frozen=True)
class Ranker:
    kind: Literal["implicit", "rating", "popularity"]
    users: np.ndarray
    items: np.ndarray
    penalty: float = 0.0

    @property
    def name(self) -> str:
        return f"implicit regularization={self.penalty:g}" if self.kind == "implicit" else self.kind

    @classmethod
    def by_rating(cls, factors: Factors) -> Self:
        """The score is the unclipped prediction."""
        users, items = factors.users, factors.items
        user_rows = np.column_stack(
            [users.vectors, users.biases + factors.offset, np.ones_like(users.biases)]
        )
        item_rows = np.column_stack([items.vectors, np.ones_like(items.biases), items.biases])
        return cls("rating", user_rows[:-1], item_rows[:-1])

    @classmethod
    def by_popularity(cls, users: int, item_counts: np.ndarray) -> Self:
        """The score is how many ratings the item has."""
        return cls("popularity", np.ones((users, 1), np.float32), item_counts.astype(np.float32)[:, None])


def top_items(
    user_vectors: np.ndarray,
    item_vectors: np.ndarray,
    seen_from: np.ndarray,
    seen_to: np.ndarray,
    seen: np.ndarray,
    n: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's `n` best items outside `seen[from:to]`, and their scores. An empty place holds -1."""
    from fitmill.ratings.kernels.selection import select_top  # Predicting needs no numba.

    items = np.full((len(user_vectors), n), -1, np.int32)
    scores = np.full(items.shape, -np.inf, np.float32)
    columns = np.ascontiguousarray(item_vectors.T)

    def work(rows: slice) -> None:
        select_top(
            user_vectors[rows] @ columns, seen_from[rows], seen_to[rows], seen, scores[rows], items[rows]
        )

    with serial_blas():
        map_threads(work, batches(len(user_vectors), max(64, SCORES_AT_ONCE // len(item_vectors))))
    return items, scores
