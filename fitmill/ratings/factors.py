"""The numbers of a fitted factorization, by dense index."""

from dataclasses import dataclass

import numpy as np

from fitmill.core.parallel import batches, map_threads


@dataclass(frozen=True)
class Side:
    """Users or items. One more row at the end, which index -1 reaches, stands for an unknown id."""

    vectors: np.ndarray
    """float32, (ids + 1, rank)."""
    biases: np.ndarray
    variances: np.ndarray | None = None
    """What each row adds to a prediction's variance, where the algorithm knows it."""

    @classmethod
    def with_unknown(
        cls, vectors: np.ndarray, biases: np.ndarray, *, centered: bool, order: np.ndarray | None = None
    ) -> "Side":
        """A copy of the rows, in some `order`. An unknown id gets zeros if centered, else the average row."""
        picks = np.append(np.arange(len(vectors)) if order is None else order, 0)

        def extend(rows: np.ndarray) -> np.ndarray:
            extended = rows.take(picks, axis=0).astype(np.float32, copy=False)
            extended[-1] = 0 if centered else extended[:-1].mean(axis=0)
            return extended

        return cls(extend(vectors), extend(biases))


@dataclass(frozen=True)
class Factors:
    """A rating is `offset + b_u + b_i + p_u . q_i`."""

    users: Side
    items: Side
    offset: float
    mean: float
    has_biases: bool

    def score(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray:
        """Unclipped predictions. Where the known side has no bias to go by, the training mean."""
        scores = np.empty(len(user_index))

        def fill(rows: slice) -> None:
            users, items = user_index[rows], item_index[rows]
            products = np.einsum(
                "nk,nk->n", self.users.vectors.take(users, 0), self.items.vectors.take(items, 0)
            )
            scores[rows] = products + self.users.biases[users] + self.items.biases[items]
            scores[rows] += self.offset
            unknown = (users < 0) & (items < 0) if self.has_biases else (users < 0) | (items < 0)
            scores[rows][unknown] = self.mean

        map_threads(fill, batches(len(scores), 4096))
        return scores

    def is_finite(self) -> bool:
        sides = (self.users, self.items)
        return all(np.isfinite(side.vectors).all() and np.isfinite(side.biases).all() for side in sides)
