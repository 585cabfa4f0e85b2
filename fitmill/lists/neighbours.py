"""Each item's nearest neighbours, so that a list costs in proportion to its user's history."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitmill.core.csr import Csr, count_each
from fitmill.core.parallel import batches, map_threads
from fitmill.lists.history import LATEST_ITEMS, History, Users
from fitmill.lists.ranking import Lists, Reason
from fitmill.lists.sparse import Terms, terms_at, top_products

NEIGHBOURS = 200
MOST_COMPARISONS = 2e9
"""Where the users' items make more pairs than this, a sample of the users is compared."""
POPULARITY_POWER = 0.15
"""The cosine alone favours rare items too much."""
EASE_ITEMS = 4000
EASE_NEIGHBOURS = 500
EASE_FEWEST_USERS = 3


@dataclass(frozen=True)
class Neighbours:
    weights: Csr
    """Row i holds what having item i says for each of its neighbours."""
    scales: np.ndarray
    """Multiplies each item's score."""

    def reach(self, rows: Csr, users: Users, n: int) -> Lists:
        """The best neighbours of any weighted items, among those that these users may get."""
        scales = self.scales if users.allowed is None else self.scales * users.allowed
        return Lists.of(*top_products(rows, self.weights, users.banned, scales, n), Reason.SIMILAR)

    def terms(self, rows: Csr, wanted: Csr, *other_values: np.ndarray) -> Terms:
        terms = terms_at(rows, self.weights, wanted, len(self.scales), *other_values)
        return terms._replace(totals=terms.totals * self.scales[wanted.indices])

    def totals(self, rows: Csr, wanted: Csr) -> np.ndarray:
        return np.asarray(self.terms(rows, wanted).totals[0])

    def top(self, users: Users, n: int) -> Lists:
        return self.reach(users.latest.ones(), users, n)

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        own, wanted, leads = users.latest, Csr.from_lists(items), np.full_like(items, -1)
        places = self.terms(own, wanted).lead.astype(int)
        leads[items >= 0] = np.where(places, own.indices[own.indptr[wanted.row_index()] + places - 1], -1)
        return leads


def fit_neighbours(history: History, kind: Literal["neighbours", "ease"]) -> Neighbours:
    pairs = _compared_pairs(history)
    return _fit_ease(pairs, history) if kind == "ease" else _fit_cosines(pairs, history)


def _compared_pairs(history: History) -> Csr:
    pairs = history.by_user.head(LATEST_ITEMS).ones()
    share = MOST_COMPARISONS / np.square(pairs.lengths(), dtype=float).sum()
    if share >= 1:
        return pairs
    return pairs.take(np.flatnonzero(np.random.default_rng(0).random(pairs.height) < share))[0]


def _fit_cosines(pairs: Csr, history: History) -> Neighbours:
    """The users whom two items share, over the root of their counts. One with `n` items is `1 / sqrt(n)`."""
    items = len(history.item_ids)
    counts = count_each(pairs.indices, items)
    inverse_lengths = (np.maximum(counts, 1) ** -0.5).astype(np.float32)
    weights = (np.maximum(pairs.lengths(), 1) ** -0.5).astype(np.float32)[pairs.row_index()]
    by_item = pairs._replace(data=weights * inverse_lengths[pairs.indices]).transposed(counts)
    itself = Csr.from_lists(np.arange(items, dtype=np.int32)[:, None])

    scales = (history.item_counts**POPULARITY_POWER).astype(np.float32)

    def nearest(rows: slice) -> Csr:
        """Those that add most to a score, once it is scaled."""
        columns, scores = top_products(
            by_item.rows(rows), pairs, itself.rows(rows), inverse_lengths * scales, NEIGHBOURS
        )
        return Csr.from_lists(columns, scores / scales[columns])

    return Neighbours(Csr.stack(map_threads(nearest, batches(items, 256))), scales)


def _fit_ease(pairs: Csr, history: History) -> Neighbours:
    """EASE (Steck, 2019): each popular item regressed on all the others. Each keeps its largest weights."""
    from scipy.linalg import inv

    from fitmill.lists.kernels import add_products

    items, head = len(history.item_ids), history.most_popular(EASE_ITEMS)
    head = head[history.item_counts[head] >= EASE_FEWEST_USERS]
    if len(head) < 2:
        return Neighbours(Csr.empty(items), np.ones(items, np.float32))
    pairs = pairs.among(head)
    counts = count_each(pairs.indices, len(head))
    by_item, gram = pairs.transposed(counts), np.zeros((len(head), len(head)), np.float32)
    map_threads(
        lambda rows: add_products(by_item.rows(rows).frozen(), pairs.frozen(), gram[rows]),
        batches(len(head), 64),
    )
    gram[np.diag_indices(len(head))] += 50 + 2.5 * counts.mean()
    weights = np.ascontiguousarray(inv(gram.T, overwrite_a=True, check_finite=False, assume_a="pos").T)
    weights /= -weights.diagonal().copy()
    np.fill_diagonal(weights, 0)
    kept = min(EASE_NEIGHBOURS, len(head) - 1)

    def largest(rows: slice) -> Csr:
        columns = np.argpartition(-np.abs(weights[rows]), kept, axis=1)[:, :kept]
        return Csr.from_lists(head[columns], np.take_along_axis(weights[rows], columns, 1))

    _, indices, data = Csr.stack(map_threads(largest, batches(len(head), 256)))
    indptr = kept * np.searchsorted(head, np.arange(items + 1))
    return Neighbours(Csr(indptr, indices, data), np.ones(items, np.float32))
