"""A finished ratings model, which speaks in outside ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.csr import Csr
from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.parallel import batches, map_threads
from fitmill.core.text import as_column, factorize_text, relabel
from fitmill.ratings.data import Ratings
from fitmill.ratings.factors import Factors
from fitmill.ratings.metrics import clip
from fitmill.ratings.ranker import Ranker, top_items

ROWS_AT_ONCE = 2**19
_SOURCES = pa.array(["model", "unknown_user", "unknown_item", "unknown_both"], pa.large_string())


class History(NamedTuple):
    """What a saved model keeps of its ratings: who has seen what, but not the values."""

    user_ids: pd.Index
    item_ids: pd.Index
    by_user: Csr
    item_counts: np.ndarray


class _Located(NamedTuple):
    positions: np.ndarray
    """The values' positions among the known ids, with -1 for the others."""
    codes: np.ndarray
    distinct: pd.Index

    def texts(self) -> pd.api.extensions.ExtensionArray:
        return pd.array(pa.array(self.distinct).take(pa.array(self.codes, mask=self.codes < 0)), dtype="str")


def _locate(values: Any, known_ids: pd.Index) -> _Located:
    codes, ids = factorize_text(as_column(values))
    return _Located(relabel(codes, np.append(known_ids.get_indexer(ids), -1).astype(np.int32)), codes, ids)


@dataclass(frozen=True)
class RatingsModel:
    """Ids may be given as text or as numbers; they come back as text."""

    history: Ratings | History
    factors: Factors
    scale: tuple[float, float]
    ranker: Ranker | None = None
    """Without one, lists are ranked by the predicted rating."""
    titles: pd.Series | None = None
    """By item id."""

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The rating of each (user, item) pair, clipped to the scale."""
        located = self._locate_pairs(users, items)
        return clip(self.factors.score(*(side.positions for side in located)), self.scale)

    def predict_table(self, users: Any, items: Any) -> pd.DataFrame:
        """user, item, prediction and source, in the pairs' order; `bayes` adds the standard deviation."""
        located = self._locate_pairs(users, items)
        user_index, item_index = (side.positions for side in located)
        user_ids, item_ids = map_threads(_Located.texts, located)
        table = {
            "user": user_ids,
            "item": item_ids,
            "prediction": clip(self.factors.score(user_index, item_index), self.scale),
            "source": pd.array(_SOURCES.take((user_index < 0) + np.int8(2) * (item_index < 0)), dtype="str"),
        }
        user_variances, item_variances = self.factors.users.variances, self.factors.items.variances
        if user_variances is not None and item_variances is not None:
            table["uncertainty"] = np.sqrt(
                user_variances[user_index] + item_variances[item_index], dtype=float
            )
        return pd.DataFrame(table, copy=False)

    def recommend(self, users: Any = None, n: int = 10) -> pd.DataFrame:
        """Up to `n` unseen items for each user, or for all. An unknown user gets the most rated items."""
        return pd.concat(self.recommend_batches(users, n), ignore_index=True)

    def recommend_batches(self, users: Any = None, n: int = 10) -> Iterator[pd.DataFrame]:
        """The table of `recommend`, a bounded piece at a time."""
        known_ids, n = self.history.user_ids, self._list_length(n)
        if users is None:
            ids, index = known_ids.array, np.arange(len(known_ids))
        else:
            ids, index = (located := _locate(users, known_ids)).texts(), located.positions
        starts, seen, _ = self.history.by_user
        popular = np.argsort(-self.history.item_counts, kind="stable")[:n]
        for rows in batches(len(index), max(1, ROWS_AT_ONCE // n)) or [slice(0)]:
            part = index[rows]
            items, scores = top_items(
                self._ranker.users[part], self._ranker.items, starts[part], starts[part + 1], seen, n
            )
            items[part < 0], scores[part < 0] = popular, self.history.item_counts[popular]
            sources = np.where((part < 0) | (self._ranker.kind == "popularity"), "popular", "model")
            yield self._list_table(ids[rows], items, scores, self.factors, part, sources)

    def recommend_new(
        self, ratings: Mapping[Any, float] | pd.Series, n: int = 10, user: str = "new"
    ) -> tuple[pd.DataFrame, list[str]]:
        """A list for someone who was not trained on, from their ratings by item; and the unknown items."""
        from fitmill.ratings.fold_in import fold_in

        given = pd.Series(ratings, dtype=np.float32).dropna()
        if len(outside := given[(given < np.float32(self.scale[0])) | (given > np.float32(self.scale[1]))]):
            raise InputError(
                f"The model's scale is {self.scale[0]:g} to {self.scale[1]:g}, and these ratings are "
                f"outside it: {name_some(f'{item}={value:g}' for item, value in outside.items())}."
            )
        located = _locate(given.index, self.history.item_ids)
        ids, index = located.texts(), located.positions
        known = (index >= 0) & ~pd.Index(index).duplicated(keep="last")
        if not known.any():
            raise InputError(
                f"The model knows none of the rated items ({name_some(ids) or 'none was given'})."
            )
        group = Csr(np.array([0, known.sum()]), index[known].astype(np.int32), given.to_numpy()[known])
        factors, vector = fold_in(group, self.factors, self._ranker, self.scale)
        items, scores = top_items(
            vector,
            self._ranker.items,
            group.indptr[:1],
            group.indptr[1:],
            group.indices,
            self._list_length(n),
        )
        source = np.array(["popular" if self._ranker.kind == "popularity" else "given_ratings"])
        table = self._list_table(
            pd.array([user], dtype="str"), items, scores, factors, np.zeros(1, int), source
        )
        return table, list(ids[index < 0])

    def knows_user(self, user: Any) -> bool:
        return bool(_locate([user], self.history.user_ids).positions[0] >= 0)

    def similar(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The items whose vectors are nearest by cosine.

        `item` is an id, or a title that only one item has.
        """
        position = self._find_item(item)
        vectors = self._ranker.items if self._ranker.kind == "implicit" else self.factors.items.vectors[:-1]
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
        cosines = vectors @ vectors[position] / (lengths * lengths[position])
        order = np.argsort(-cosines, kind="stable")
        nearest = order[order != position][: self._list_length(n)]
        table = {"rank": np.arange(len(nearest)) + 1, "item": self.history.item_ids.array.take(nearest)}
        return self._with_titles(
            pd.DataFrame(table | {"similarity": cosines[nearest].astype(float)}), nearest
        )

    @cached_property
    def _ranker(self) -> Ranker:
        return self.ranker or Ranker.by_rating(self.factors)

    @cached_property
    def _item_titles(self) -> pd.Series | None:
        return None if self.titles is None else self.titles.reindex(self.history.item_ids)

    def _locate_pairs(self, users: Any, items: Any) -> list[_Located]:
        sides = [(users, self.history.user_ids), (items, self.history.item_ids)]
        located = map_threads(lambda side: _locate(*side), sides)
        if len(located[0].positions) != len(located[1].positions):
            counts = f"{len(located[0].positions):,} users and {len(located[1].positions):,} items"
            raise InputError(f"There are {counts}: give them in pairs.")
        return located

    def _list_length(self, n: int) -> int:
        if n < 1:
            raise InputError(f"A list needs a length of at least 1, not {n}.")
        return min(int(n), len(self.history.item_ids))

    def _find_item(self, item: Any) -> int:
        located = _locate([item], self.history.item_ids)
        (text,), (position,) = located.texts(), located.positions
        if position >= 0:
            return int(position)
        titles = pd.Series([], dtype="str") if self._item_titles is None else self._item_titles
        matches = np.flatnonzero(titles.str.casefold() == str(text).casefold())
        if len(matches) > 1:
            raise InputError(
                f"Several items are called {text!r}. Give one id: {name_some(titles.index[matches])}."
            )
        if not len(matches):
            raise InputError(f"The model has no item {text!r}.{suggest(str(text), titles.dropna()[:50_000])}")
        return int(matches[0])

    def _list_table(
        self,
        user_ids: pd.api.extensions.ExtensionArray,
        items: np.ndarray,
        scores: np.ndarray,
        factors: Factors,
        user_index: np.ndarray,
        sources: np.ndarray,
    ) -> pd.DataFrame:
        rows, places = np.nonzero(items >= 0)
        listed = items[rows, places]
        table = {
            "user": user_ids.take(rows),
            "rank": places + 1,
            "item": self.history.item_ids.array.take(listed),
            "score": scores[rows, places].astype(float),
            "prediction": clip(factors.score(user_index[rows], listed), self.scale),
            "source": pd.array(sources, dtype="str").take(rows),
        }
        return self._with_titles(pd.DataFrame(table, copy=False), listed)

    def _with_titles(self, table: pd.DataFrame, item_index: np.ndarray) -> pd.DataFrame:
        return (
            table
            if self._item_titles is None
            else table.assign(title=self._item_titles.array.take(item_index))
        )
