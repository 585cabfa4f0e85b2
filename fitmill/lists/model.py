"""The list model of events and of ratings, by dense index."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import batches, map_threads, serial_blas
from fitmill.lists.features import Columns, Features, describe_items
from fitmill.lists.graph import Graph
from fitmill.lists.history import History, Users, summarize
from fitmill.lists.implicit import ImplicitRanker
from fitmill.lists.log import Log
from fitmill.lists.neighbours import Neighbours
from fitmill.lists.ranking import Lists, Popularity, Ranker, Reason, Repeats
from fitmill.lists.reranking import Reranker, Retrievers
from fitmill.lists.rules import Rules
from fitmill.lists.sparse import find_entries
from fitmill.storage.files import load_array, read_json, write_json

USERS_AT_ONCE = 256


@dataclass(frozen=True)
class ListModel:
    history: History
    rules: Rules
    method: str
    """Which of the `rankers` makes the lists."""
    rankers: Mapping[str, Any]
    """By method. `popular` is always there, and `trending` wherever there are times."""
    now: float | None = None
    """The time that the history's ages count from."""

    @classmethod
    def plain(cls, history: History, rules: Rules, now: float | None = None) -> Self:
        """With the rankers that learn nothing."""
        rankers: dict[str, Ranker] = {"popular": Popularity(history.item_counts)}
        if "age" in history.facts:
            rankers["trending"] = Popularity.trending(history)
        if rules.repeats:
            rankers["repeats"] = Repeats()
        return cls(history, rules, "popular", rankers, now)

    def ranked_by(self, method: str, ranker: Ranker | None = None) -> Self:
        return replace(self, method=method, rankers={**self.rankers, method: ranker or self.rankers[method]})

    @cached_property
    def fallback(self) -> Popularity:
        """For users of whom nothing is known, and for the places that a ranker leaves empty."""
        return self.rankers["trending" if self.rules.by_time else "popular"]

    def take(self, user_index: np.ndarray) -> Users:
        return self.history.take(user_index, repeats=self.rules.repeats)

    def fold_in(self, log: Log) -> History:
        """Of other users, who have only items that the model knows. Rows without a time are from now."""
        item_ids = self.history.item_ids
        items = item_ids.get_indexer(log.item_ids).astype(np.int32)[log.item_index]
        times = (
            np.full(len(log), self.now or 0)
            if log.times is None
            else np.nan_to_num(log.times, nan=self.now or 0)
        )
        return summarize(
            Log(log.user_ids, item_ids, log.user_index, items, log.values, times), self.rules, self.now
        )

    def top(self, users: Users, n: int) -> Lists:
        """Full lists for users who each have an item."""
        return self.fallback.fill(users, self.rankers[self.method].top(users, n))

    def top_for_strangers(self, n: int, allowed: np.ndarray | None = None) -> Lists:
        """The one list of all who have no item."""
        ranker: Popularity = self.rankers.get("trending", self.fallback)
        return ranker.top(Users(Csr.empty(1), {}, None, Csr.empty(1), allowed), n)

    def top_items(self, user_index: np.ndarray, n: int, banned: Csr | None = None) -> np.ndarray:
        """For any number of known users. `banned` takes the place of what the model would leave out."""

        def work(rows: slice) -> np.ndarray:
            users = self.take(user_index[rows])
            return self.top(replace(users, banned=banned.rows(rows)) if banned else users, n).items

        with serial_blas():
            return np.vstack(
                [np.empty((0, n), np.int32), *map_threads(work, batches(len(user_index), USERS_AT_ONCE))]
            )

    def explain(self, users: Users, lists: Lists) -> tuple[np.ndarray, np.ndarray]:
        """Each place's reason, and the user's item that led to it, or -1."""
        reasons, leads = lists.reasons.copy(), np.full_like(lists.items, -1)
        if (is_similar := reasons == Reason.SIMILAR).any():
            leads = self.rankers[self.method].leads(users, np.where(is_similar, lists.items, np.int32(-1)))
            leads[~is_similar] = -1
        if self.rules.repeats:
            is_own = np.zeros(reasons.shape, bool)
            is_own[lists.items >= 0] = find_entries(users.pairs, Csr.from_lists(lists.items)) >= 0
            reasons[is_own], leads[is_own] = Reason.REPEAT, lists.items[is_own]
        return reasons, leads

    def find_similar(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Other items and their cosines with one, the nearest first."""
        if neighbours := self.rankers.get("neighbours"):
            _, items, cosines = neighbours.weights.rows(slice(item, item + 1))
            order = np.argsort(-cosines, kind="stable")
            return items[order], cosines[order]
        vectors = (self.rankers.get("als") or self.rankers["rating"]).item_vectors()
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
        cosines = vectors @ vectors[item] / (lengths * lengths[item])
        order = np.argsort(-cosines, kind="stable")
        return order[order != item], cosines[order[order != item]]

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self.history.write(folder)
        about: dict[str, Any] = {"method": self.method, "rules": self.rules.model_dump(), "now": self.now}
        arrays = {}
        if trending := self.rankers.get("trending"):
            arrays["trending"] = trending.scores
        for name in {"neighbours", "ease"} & set(self.rankers):
            ranker = self.rankers[name]
            arrays |= {f"{name}_{part}": array for part, array in ranker.weights._asdict().items()}
            arrays[f"{name}_scales"] = ranker.scales
        if als := self.rankers.get("als"):
            arrays |= {"als_users": als.users, "als_items": als.items, "als_listed": als.listed}
            about["als"] = {"regularization": als.regularization, "confidence": als.confidence}
        if reranker := self.rankers.get("xgboost"):
            items = reranker.retrievers.features.items
            reranker.retrievers.features.graph.write(folder)
            arrays |= {f"feature_{name}": values for name, values in items.items()}
            about["item_features"] = sorted(items)
            (folder / "booster.ubj").write_bytes(reranker.booster)
        for name, array in arrays.items():
            np.save(folder / f"{name}.npy", array)
        write_json(folder / "lists.json", about | {"rankers": sorted(self.rankers)})

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Without a ranker that lives outside the folder."""
        about, history = read_json(folder / "lists.json"), History.read(folder)
        rules, stored = Rules.parse(about["rules"]), set(about["rankers"])
        rankers: dict[str, Any] = {"popular": Popularity(history.item_counts)}
        if "trending" in stored:
            rankers["trending"] = Popularity(load_array(folder, "trending"), Reason.TRENDING)
        if "repeats" in stored:
            rankers["repeats"] = Repeats()
        for name in {"neighbours", "ease"} & stored:
            weights = Csr(*(load_array(folder, f"{name}_{part}") for part in Csr._fields))
            rankers[name] = Neighbours(weights, load_array(folder, f"{name}_scales"))
        if "als" in stored:
            arrays: dict[str, Any] = {
                part: load_array(folder, f"als_{part}") for part in ("users", "items", "listed")
            }
            rankers["als"] = ImplicitRanker(**arrays, **about["als"])
        model = cls(history, rules, about["method"], rankers, about["now"])
        if "xgboost" not in stored:
            return model
        items = {name: load_array(folder, f"feature_{name}") for name in about["item_features"]}
        return model.boosted(
            model.retrievers(Graph.read(folder), items), (folder / "booster.ubj").read_bytes()
        )

    def retrievers(self, graph: Graph, items: Columns | None = None) -> Retrievers:
        """`items` are the items' features, if they are stored."""
        neighbours, ease, als = (self.rankers[name] for name in ("neighbours", "ease", "als"))
        history = self.history.without_caches()
        items = items or describe_items(history, neighbours, self.rules)
        return Retrievers(Features(neighbours, ease, als, graph, history, items, self.rules), self.fallback)

    def boosted(self, retrievers: Retrievers, booster: bytes) -> Self:
        return self.ranked_by("xgboost", Reranker(retrievers, booster))
