"""What the booster reads of the whole graph of users and items, beyond each item's nearest neighbours."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fitmill.core.csr import Csr, count_each
from fitmill.core.parallel import serial_blas
from fitmill.lists.history import History, Users
from fitmill.lists.sparse import top_products
from fitmill.storage.files import load_array

SIMILAR_USERS = 200
ITEM_USERS = 2000
"""Similar users are looked for among at most so many of each item's."""
COMPARED_ITEMS = 300
"""And through at most so many of a user's latest items."""
RANK = 256
VECTOR_ITEMS = 50_000
VECTOR_PAIRS, VECTOR_USERS = 2_000_000, 100_000
"""A larger log's singular vectors are those of a sample of its users."""


@dataclass(frozen=True)
class Graph:
    item_users: Csr
    """The values are one over the root of the item's count."""
    user_scales: np.ndarray
    """One over the root of each user's count."""
    vectors: np.ndarray
    """The first right singular vectors of the 0/1 matrix, scaled on both sides as above: a row per item."""
    vector_items: np.ndarray
    """The items that have such a row, ascending."""

    @classmethod
    def of(cls, history: History) -> Self:
        pairs, counts = history.by_user, history.item_counts
        user_scales, item_scales = (
            np.float32(1) / np.sqrt(each, dtype=np.float32) for each in (pairs.lengths(), counts)
        )
        # Shuffled, so that those who stand for a popular item are not the ones with the lowest ids.
        order = np.random.default_rng(0).permutation(pairs.height).astype(np.int32)
        shuffled, _ = pairs.take(order)
        users, items = order[shuffled.row_index()], shuffled.indices
        item_users = Csr.from_pairs(items, users, item_scales[items], counts).head(ITEM_USERS)
        vector_items = history.most_popular(VECTOR_ITEMS)
        sampled = int(np.searchsorted(shuffled.indptr[1 : VECTOR_USERS + 1], VECTOR_PAIRS, "right"))
        sample = shuffled.rows(slice(0, max(1, sampled)))
        return cls(
            item_users,
            user_scales,
            _singular_vectors(sample.among(vector_items), len(vector_items)),
            vector_items,
        )

    def find_similar(self, users: Users) -> tuple[np.ndarray, np.ndarray]:
        """(users, n) of other users, and their similarity as a share of the user's own with themself."""
        own = users.pairs.head(COMPARED_ITEMS).ones()
        item_scales = self.item_users.data[self.item_users.indptr[own.indices]]
        ceilings = np.bincount(own.row_index(), item_scales) / np.sqrt(users.pairs.lengths())
        itself = (
            Csr.empty(len(users))
            if users.user_index is None
            else Csr.from_lists(users.user_index.astype(np.int32)[:, None])
        )
        others, similarities = top_products(own, self.item_users, itself, self.user_scales, SIMILAR_USERS)
        similarities /= ceilings[:, None]
        # One with the same items has nothing to add, and may be the user, whose history came as a new one.
        is_same = similarities > 0.9999
        return np.where(is_same, np.int32(-1), others), np.where(is_same, np.float32(0), similarities)

    def write(self, folder: Path) -> None:
        for name, array in (vars(self) | self.item_users._asdict()).items():
            if isinstance(array, np.ndarray):
                np.save(folder / f"graph_{name}.npy", array)

    @classmethod
    def read(cls, folder: Path) -> Self:
        item_users = Csr(*(load_array(folder, f"graph_{part}") for part in Csr._fields))
        return cls(
            item_users,
            *(load_array(folder, f"graph_{name}") for name in ("user_scales", "vectors", "vector_items")),
        )


def _singular_vectors(pairs: Csr, width: int) -> np.ndarray:
    from scipy.sparse import csr_array
    from sklearn.utils.extmath import randomized_svd

    products = pairs.lengths()[pairs.row_index()] * count_each(pairs.indices, width)[pairs.indices]
    matrix = csr_array(
        ((products**-0.5).astype(np.float32), pairs.indices, pairs.indptr), shape=(pairs.height, width)
    )
    rank = max(1, min(RANK, min(matrix.shape) // 16))
    with serial_blas():
        return np.ascontiguousarray(
            randomized_svd(matrix, rank, n_iter=3, random_state=0, flip_sign=False)[2].T
        )
