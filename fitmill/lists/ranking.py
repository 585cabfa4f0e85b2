"""What orders a list, and the rankers that learn nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import batches
from fitmill.lists.history import HALF_LIVES, History, Users

SCORES_AT_ONCE = 2**20
"""How many scores a thread holds at a time, unless 64 users have more."""
LEADING_ITEMS = 64
"""Vectors explain an item by one of so many of the user's latest."""
TREND_HALF_LIFE = 0.125
"""In periods."""


class Reason(IntEnum):
    SIMILAR = 0
    REPEAT = 1
    TRENDING = 2
    POPULAR = 3


class Lists(NamedTuple):
    """Each is (users, n), best first."""

    items: np.ndarray
    """With -1 for an empty place."""
    scores: np.ndarray
    reasons: np.ndarray

    @classmethod
    def of(cls, items: np.ndarray, scores: np.ndarray, reason: Reason) -> Self:
        return cls(items, scores, np.full(items.shape, reason, np.int8))

    @classmethod
    def empty(cls, users: int, n: int) -> Self:
        return cls.of(
            np.full((users, n), -1, np.int32), np.full((users, n), -np.inf, np.float32), Reason.SIMILAR
        )

    @classmethod
    def from_ranked(cls, users: int, n: int, rows: np.ndarray, *columns: np.ndarray) -> Self:
        """From items, scores and reasons that are sorted by their users' `rows`, and then best first."""
        places = np.arange(len(rows)) - np.searchsorted(rows, np.arange(users))[rows]
        lists, kept = cls.empty(users, n), places < n
        for table, values in zip(lists, columns, strict=True):
            table[rows[kept], places[kept]] = values[kept]
        return lists


class Ranker(Protocol):
    def top(self, users: Users, n: int) -> Lists:
        """A list may fall short where the ranker knows nothing of the other items."""

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        """For each listed item, the user's own that did most to bring it there, or -1."""


@dataclass(frozen=True)
class Popularity:
    """One order for everyone."""

    scores: np.ndarray
    reason: Reason = Reason.POPULAR

    @classmethod
    def trending(cls, history: History) -> Self:
        return cls(faded_counts(history, TREND_HALF_LIFE), Reason.TRENDING)

    @cached_property
    def _order(self) -> np.ndarray:
        return np.argsort(-self.scores, kind="stable").astype(np.int32)

    def top(self, users: Users, n: int) -> Lists:
        items = self.fill(users, Lists.empty(len(users), n)).items
        return Lists.of(items, self.scores[items].astype(np.float32), self.reason)

    def fill(self, users: Users, lists: Lists) -> Lists:
        """Make the lists as full as the eligible items allow. What is added scores no more than 0."""
        from fitmill.lists.kernels import fill_in_order  # Predicting needs no numba.

        if not (is_empty := lists.items < 0).any():
            return lists
        order = self._order if users.allowed is None else self._order[users.allowed[self._order]]
        items = lists.items.copy()
        fill_in_order(order, users.banned.frozen(), items, np.zeros(len(self.scores), np.int32))
        lowest = lists.scores.min(axis=1, keepdims=True, initial=0, where=~is_empty)
        return Lists(
            items,
            np.where(is_empty, lowest, lists.scores),
            np.where(is_empty, np.int8(self.reason), lists.reasons),
        )

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        return np.full_like(items, -1)


def faded_counts(history: History, half_life: float) -> np.ndarray:
    """Each item's users, of whom one counts half for each `half_life` since their last event with it."""
    return history.sum_by_item(np.exp2(-history.facts["age"] / np.float32(half_life)))


@dataclass(frozen=True)
class Repeats:
    """The user's own items, the most frequent first."""

    popularity: np.ndarray | None = None
    """For the baseline, in which this breaks ties. Without it, late events count for more."""

    def top(self, users: Users, n: int) -> Lists:
        rows, items, counts = users.pairs.row_index(), users.pairs.indices, users.facts["count"]
        if self.popularity is None:
            counts = users.facts.get(f"faded_{HALF_LIVES[-1]}", counts)
            order = np.lexsort((-counts, rows))
        else:
            order = np.lexsort((-self.popularity[items], -counts, rows))
        order = order if users.allowed is None else order[users.allowed[items[order]]]
        reasons = np.full(len(order), Reason.REPEAT)
        return Lists.from_ranked(len(users), n, rows[order], items[order], counts[order], reasons)

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        return items


def top_of_all(
    score: Callable[[slice], np.ndarray], banned: Csr, allowed: np.ndarray | None, width: int, n: int
) -> Lists:
    """For a ranker that scores each of `width` items. `score` gives a new float32 array for some users."""
    from fitmill.lists.kernels import select_top

    lists = Lists.empty(banned.height, n)
    barred = None if allowed is None else np.where(allowed, np.float32(0), np.float32(-np.inf))
    for rows in batches(banned.height, max(64, SCORES_AT_ONCE // width)):
        scores, own = score(rows), banned.rows(rows)
        scores[own.row_index(), own.indices] = -np.inf
        if barred is not None:
            scores += barred
        select_top(scores, lists.scores[rows], lists.items[rows])
    return lists


def nearest_own(users: Users, vectors: np.ndarray, items: np.ndarray) -> np.ndarray:
    """`Ranker.leads`, for a ranker that has a vector for each item."""
    from fitmill.lists.kernels import find_nearest

    nearest = np.full_like(items, -1)
    find_nearest(
        users.pairs.head(LEADING_ITEMS).frozen(), np.ascontiguousarray(vectors, np.float32), items, nearest
    )
    return nearest
