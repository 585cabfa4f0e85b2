"""What the booster knows of a user and a candidate item.

A stored booster reads these columns by position, so a change to them needs a new format.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fitmill.core.csr import Csr
from fitmill.lists.graph import Graph
from fitmill.lists.history import HALF_LIVES, History, Users
from fitmill.lists.implicit import ImplicitRanker
from fitmill.lists.neighbours import Neighbours
from fitmill.lists.ranking import TREND_HALF_LIFE, faded_counts
from fitmill.lists.rules import Rules
from fitmill.lists.sparse import dense_products_at, find_entries, terms_at

TREND_HALF_LIVES = (0.04, TREND_HALF_LIFE, 0.5, 2)
"""In periods."""

Columns = dict[str, np.ndarray]


def describe_items(history: History, neighbours: Neighbours, rules: Rules) -> Columns:
    """As shares and ratios, which stay comparable as the log grows."""
    pairs, counts = history.by_user, history.item_counts
    activity = np.log(pairs.lengths(), dtype=np.float32)[pairs.row_index()]
    items = {
        "share": counts / len(history.user_ids),
        "neighbourhood": np.bincount(neighbours.weights.row_index(), neighbours.weights.data, len(counts)),
        "users_activity": history.sum_by_item(activity) / counts,
        "strength": (history.sum_by_item(pairs.data) + 2 * pairs.data.mean()) / (counts + 2),
    }
    if rules.repeats:
        items["repeat_rate"] = (history.sum_by_item(history.facts["count"]) + 1) / (counts + 1)
    if rules.by_time:
        faded = {str(life): faded_counts(history, life) for life in TREND_HALF_LIVES}
        items |= {f"trend_{life}": users / max(users.sum(), 1e-9) for life, users in faded.items()}
        for (life, late), (_, early) in pairwise([*faded.items(), ("ever", counts)]):
            items[f"rise_{life}"] = (late + 0.5) / (early + 1) * early.sum() / max(late.sum(), 1e-9)
        items["age"] = np.zeros(len(counts), np.float32)
        np.maximum.at(items["age"], pairs.indices, history.facts["age"])
    return {name: values.astype(np.float32) for name, values in items.items()}


@dataclass(frozen=True)
class Candidates:
    """Some users' candidates, with what retrieving them has already worked out."""

    items: Csr
    """Its values are 1 for those that a user would have without any filter, and 0 for the others."""
    reasons: np.ndarray
    first_hop: Csr
    """The best neighbours of each user's items, with their scores."""
    second_hop: Csr
    similar_users: Csr


class _Table:
    """Columns with a row per candidate."""

    def __init__(self, users: Users, candidates: Csr) -> None:
        self.columns: Columns = {}
        self.users, self.candidates, self.rows = users, candidates, candidates.row_index()
        self._pair_rows = users.pairs.row_index()
        self._standardized: list[int] = []

    def add_standardized(self, name: str, values: np.ndarray) -> None:
        self._standardized.append(len(self.columns))
        self.columns[f"{name}_standardized"] = values

    def add_both(self, name: str, values: np.ndarray) -> None:
        self.columns[name] = values
        self.add_standardized(name, values)

    def users_mean(self, by_pair: np.ndarray) -> np.ndarray:
        sums = np.bincount(self._pair_rows, by_pair, len(self.users))
        return (sums / np.maximum(self.users.pairs.lengths(), 1))[self.rows]

    def to_matrix(self) -> np.ndarray:
        matrix = np.array(list(self.columns.values()), np.float32)
        deviations = matrix[self._standardized] - self._usual_mean(matrix[self._standardized])
        matrix[self._standardized] = deviations / (np.sqrt(self._usual_mean(deviations**2)) + 1e-12)
        return np.ascontiguousarray(matrix.T)

    def _usual_mean(self, columns: np.ndarray) -> np.ndarray:
        """Over the user's unfiltered candidates, so that a filter changes no item's score."""
        lengths, is_usual = self.candidates.lengths(), self.candidates.data
        starts = self.candidates.indptr[:-1][lengths > 0]
        sums = np.add.reduceat(columns * is_usual, starts, axis=1, dtype=float)
        means = sums / np.maximum(np.add.reduceat(is_usual, starts), 1)
        return np.repeat(means.astype(np.float32), lengths[lengths > 0], axis=1)


@dataclass(frozen=True)
class Features:
    neighbours: Neighbours
    ease: Neighbours
    als: ImplicitRanker
    graph: Graph
    history: History
    items: Columns
    rules: Rules

    def build(self, users: Users, candidates: Candidates) -> np.ndarray:
        """float32, with a row per candidate."""
        table = _Table(users, candidates.items)
        columns, share = table.columns, self.items["share"]
        columns |= {f"item_{name}": self.items[name][candidates.items.indices] for name in sorted(self.items)}
        columns["user_items"] = users.pairs.lengths()[table.rows]
        columns["user_strength"] = table.users_mean(users.pairs.data)
        columns["rarer_than_usual"] = table.users_mean(np.log(share[users.pairs.indices])) - np.log(
            columns["item_share"]
        )
        self._add_neighbours(table, candidates)
        self._add_als(table)
        self._add_similar_users(table, candidates.similar_users)
        self._add_vectors(table)
        if self.rules.by_time:
            self._add_times(table)
        if self.rules.repeats:
            self._add_repeats(table)
        return table.to_matrix()

    def _add_neighbours(self, table: _Table, candidates: Candidates) -> None:
        own, wanted = table.users.latest, candidates.items
        rarity = self.items["share"][own.indices] ** np.float32(-0.4)
        terms = self.neighbours.terms(own.ones(), wanted, own.data, rarity)
        hop, by_strength, by_rarity = terms.totals
        table.add_both("hop", hop)
        table.columns["nearest"] = terms.largest
        table.columns["links"] = terms.number
        table.columns["linked_share"] = terms.number / own.lengths()[table.rows]
        table.columns["hop_per_item"] = hop / own.lengths()[table.rows]
        table.columns["hop_per_neighbourhood"] = hop / (table.columns["item_neighbourhood"] + 1e-6)
        table.add_standardized("hop_by_strength", by_strength)
        table.columns["linked_strength"] = (
            (by_strength + 1e-9) / (hop + 1e-9) / table.columns["user_strength"]
        )
        table.add_standardized("hop_by_rarity", by_rarity)
        first = candidates.first_hop
        sharpened = first.data**2 / np.sqrt(self.items["share"][first.indices])
        second_hop, second_by_rarity = self.neighbours.terms(first, wanted, sharpened).totals
        table.add_both("second_hop", second_hop)
        table.add_standardized("second_hop_by_rarity", second_by_rarity)
        table.add_standardized("third_hop", self.neighbours.totals(candidates.second_hop, wanted))
        table.add_both("ease", self.ease.totals(own.ones(), wanted))

    def _add_als(self, table: _Table) -> None:
        users = self.als.vectors(table.users)
        products, cosines = dense_products_at(users, self.als.items, table.candidates, users.shape[1])
        table.add_both("als", products)
        table.add_both("als_cosine", cosines)

    def _add_similar_users(self, table: _Table, similar: Csr) -> None:
        """The candidate's score from the similar users, at three sharpnesses."""
        columns, best = table.columns, np.zeros(similar.height, np.float32)
        np.maximum.at(best, similar.row_index(), similar.data)
        shares = similar.data / best[similar.row_index()]
        weights = np.sqrt(self.graph.user_scales[similar.indices])
        terms = terms_at(
            similar._replace(data=shares**2 * weights),
            self.history.by_user,
            table.candidates,
            len(self.history.item_ids),
            shares * weights,
            shares**5 * weights,
        )
        usually, broadly, sharply = terms.totals
        counts = self.history.item_counts[table.candidates.indices]
        table.add_both("users", usually * counts**-0.1)
        table.add_standardized("users_broadly", broadly * counts**-0.3)
        table.add_standardized("users_sharply", sharply)
        columns["nearest_user"], columns["linked_users"] = terms.largest, terms.number
        columns["linked_users_share"], columns["best_user"] = terms.number / counts, best[table.rows]

    def _add_vectors(self, table: _Table) -> None:
        """The user's row, projected on the first few and on all of the singular vectors."""
        from scipy.sparse import csr_array

        vectors, listed, counts = self.graph.vectors, self.graph.vector_items, self.history.item_counts
        own = table.users.latest
        own = own._replace(data=(counts[own.indices] ** -0.3).astype(np.float32)).among(listed)
        users = csr_array((own.data, own.indices, own.indptr), shape=(own.height, len(listed))) @ vectors
        wanted = table.candidates._replace(data=np.arange(len(table.rows))).among(listed)
        boosts = counts[table.candidates.indices] ** 0.3
        for name, rank in (("coarse", -(-vectors.shape[1] // 8)), ("fine", vectors.shape[1])):
            products, cosines = np.zeros((2, len(table.rows)), np.float32)
            products[wanted.data], cosines[wanted.data] = dense_products_at(
                users, vectors, wanted.ones(), rank
            )
            table.add_standardized(f"vectors_{name}", products * boosts)
            table.add_standardized(f"vectors_{name}_cosine", cosines)

    def _add_times(self, table: _Table) -> None:
        columns, pairs, ages = table.columns, table.users.pairs, table.users.facts["age"]
        columns["away"] = ages[pairs.indptr[table.rows]]
        columns["new_since_visit"] = columns["away"] - columns["item_age"]
        columns["user_age"] = table.users_mean(ages)
        columns["user_lateness"] = table.users_mean(
            np.log1p(np.maximum(self.items["age"][pairs.indices] - ages, 0))
        )
        faded = pairs._replace(data=np.exp2(-ages)).head(table.users.latest.lengths().max(initial=0))
        table.add_both("hop_by_age", self.neighbours.totals(faded, table.candidates))
        momentum = columns[f"item_trend_{TREND_HALF_LIFE}"] / columns["item_share"] ** 0.65
        table.add_standardized("trend", columns[f"item_trend_{TREND_HALF_LIFE}"])
        table.add_standardized("hop_by_trend", columns["hop"] * momentum)
        table.add_standardized("als_by_trend", columns["als"] * momentum)

    def _add_repeats(self, table: _Table) -> None:
        columns, users = table.columns, table.users
        places = find_entries(users.pairs, table.candidates)

        def own(by_pair: np.ndarray, otherwise: float = 0) -> np.ndarray:
            return np.where(places >= 0, by_pair[places], np.float32(otherwise))

        table.add_both("own_count", own(users.facts["count"]))
        columns["own_strength"] = own(users.pairs.data)
        columns["user_repeat_rate"] = table.users_mean(users.facts["count"])
        most = np.maximum.reduceat(users.facts["count"], users.pairs.indptr[:-1])
        columns["own_share"] = columns["own_count"] / most[table.rows]
        if self.rules.by_time:
            for life in HALF_LIVES:
                table.add_both(f"own_faded_{life}", own(users.facts[f"faded_{life}"]))
            columns["own_age"] = own(users.facts["age"], np.nan)
            columns["own_age_at_visit"] = columns["own_age"] - columns["away"]
            table.add_both(
                "own_by_trend",
                columns[f"own_faded_{HALF_LIVES[-1]}"] * np.sqrt(columns[f"item_trend_{TREND_HALF_LIFE}"]),
            )
