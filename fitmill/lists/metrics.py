"""How many held-out favourites the lists find."""

from typing import NamedTuple, Self

import numpy as np

from fitmill.core.csr import count_each
from fitmill.core.metrics import Metrics

LIST_LENGTH = 10
JUDGED_USERS = 20_000
"""Lists are judged on a seeded sample of at most this many users."""


class Favourites(NamedTuple):
    """The held-out pairs that lists should find. Every user has at least one."""

    user_index: np.ndarray
    rows: np.ndarray
    """Each pair's user, as a position in `user_index`."""
    items: np.ndarray
    """-1 for one outside the catalogue."""
    gains: np.ndarray

    @classmethod
    def sample(cls, users: np.ndarray, items: np.ndarray, gains: np.ndarray, known_users: int) -> Self:
        judged = np.sort(
            np.random.default_rng(0).permutation(np.flatnonzero(count_each(users, known_users)))[
                :JUDGED_USERS
            ]
        )
        kept = np.isin(users, judged)
        return cls(judged, np.searchsorted(judged, users[kept]), items[kept], gains[kept])


def _find(lists: np.ndarray, favourites: Favourites) -> np.ndarray:
    """(pairs, n): where in its user's list each pair stands."""
    return (lists[favourites.rows] == favourites.items[:, None]) & (favourites.items[:, None] >= 0)


def ndcg_by_user(lists: np.ndarray, favourites: Favourites) -> np.ndarray:
    """`lists` is (users, n), with -1 for an empty place."""
    users, n = lists.shape
    rows, gains = favourites.rows, favourites.gains
    discounts = 1 / np.log2(np.arange(n) + 2)
    wanted, order = np.bincount(rows, minlength=users), np.lexsort((-gains, rows))
    ideal_place = np.arange(len(rows)) - (np.cumsum(wanted) - wanted)[rows[order]]
    ideal = np.bincount(
        rows[order], gains[order] * np.append(discounts, 0)[np.minimum(ideal_place, n)], users
    )
    return np.bincount(rows, gains * (_find(lists, favourites) @ discounts), users) / np.maximum(ideal, 1e-12)


def measure_lists(lists: np.ndarray, favourites: Favourites, catalogue: int) -> Metrics:
    """Precision, recall and nDCG averaged over the lists, and the share of the catalogue that they show."""
    users, n = lists.shape
    hits = np.bincount(favourites.rows, _find(lists, favourites).any(axis=1), users)
    return {
        f"precision_at_{n}": float(hits.mean() / n),
        f"recall_at_{n}": float((hits / np.bincount(favourites.rows, minlength=users)).mean()),
        f"ndcg_at_{n}": float(ndcg_by_user(lists, favourites).mean()),
        "coverage": len(np.unique(lists[lists >= 0])) / catalogue,
    }
