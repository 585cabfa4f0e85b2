"""A finished ratings model, which speaks in outside ids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.csr import Csr
from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.parallel import batches, map_threads
from fitmill.core.text import as_column, factorize_text, relabel
from fitmill.lists.history import History, read_history, write_history
from fitmill.lists.implicit import ImplicitRanker
from fitmill.lists.ranking import Lists, Popularity, Ranker, top_items
from fitmill.ratings.data import Scale
from fitmill.ratings.metrics import clip
from fitmill.ratings.predictors import Predictor
from fitmill.ratings.ranking import with_confidence
from fitmill.reading.frames import keep_index
from fitmill.storage.files import load_array
from fitmill.storage.models import Model
from fitmill.storage.tables import read_series, write_series

ROWS_AT_ONCE = 2**19
_SOURCES = pa.array(["model", "unknown_user", "unknown_item", "unknown_both"], pa.large_string())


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


@dataclass(frozen=True, repr=False, eq=False)
class RatingsModel(Model):
    """Ids may be given as text or as numbers; they come back as text."""

    pipeline: ClassVar[str] = "ratings"
    history: History
    predictor: Predictor
    scale: Scale
    ranker: ImplicitRanker | Popularity | None = None
    """Without one, lists are ranked by the predicted rating."""
    titles: pd.Series | None = None
    """By item id."""

    @property
    def kind(self) -> str:
        return self.predictor.kind

    @property
    def uses(self) -> tuple[str, ...]:
        return "ratings", "lists"

    @property
    def list_ranker(self) -> Ranker:
        return self.ranker or self.predictor

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The rating of each (user, item) pair, clipped to the scale."""
        located = self._locate_pairs(users, items)
        return clip(self.predictor.score(*(side.positions for side in located)), self.scale)

    def predict_table(self, users: Any, items: Any) -> pd.DataFrame:
        """user, item, prediction and source, in the pairs' order; `bayes` adds the standard deviation."""
        located = self._locate_pairs(users, items)
        user_index, item_index = (side.positions for side in located)
        user_ids, item_ids = map_threads(_Located.texts, located)
        table = {
            "user": user_ids,
            "item": item_ids,
            "prediction": clip(self.predictor.score(user_index, item_index), self.scale),
            "source": pd.array(_SOURCES.take((user_index < 0) + np.int8(2) * (item_index < 0)), dtype="str"),
        }
        if (deviations := self.predictor.deviations(user_index, item_index)) is not None:
            table["uncertainty"] = deviations
        return keep_index(pd.DataFrame(table, copy=False), users, items)

    def recommend(self, users: Any = None, n: int = 10) -> pd.DataFrame:
        """Up to `n` unseen items for each user, or for all. An unknown user gets the most rated items."""
        return pd.concat(self.recommend_batches(users, n), ignore_index=True)

    def recommend_batches(self, users: Any = None, n: int = 10) -> Iterator[pd.DataFrame]:
        """The table of `recommend`, a bounded part at a time."""
        history, n = self.history, self._list_length(n)
        if users is None:
            ids, index = history.user_ids.array, np.arange(len(history.user_ids))
        else:
            located = _locate(users, history.user_ids)
            ids, index = located.texts(), located.positions
        popular = np.argsort(-history.item_counts, kind="stable")[:n]
        for rows in batches(len(index), max(1, ROWS_AT_ONCE // n)) or [slice(0)]:
            part = index[rows]
            lists = top_items(self.list_ranker, part, history.by_user, part, len(history.item_ids), n)
            lists.items[part < 0] = popular
            lists.scores[part < 0] = history.item_counts[popular]
            sources = np.where((part < 0) | isinstance(self.ranker, Popularity), "popular", "model")
            yield self._list_table(ids[rows], lists, self.predictor, part, sources)

    def recommend_new(
        self, ratings: Mapping[Any, float] | pd.Series, n: int = 10, user: str = "new"
    ) -> tuple[pd.DataFrame, list[str]]:
        """A list for someone who was not trained on, from their ratings by item; and the unknown items."""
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
        rated = Csr(np.array([0, known.sum()]), index[known].astype(np.int32), given.to_numpy()[known])
        predictor, stand_in = self.predictor.fold_in(rated, self.scale)
        user_index, only_row = np.array([stand_in]), np.zeros(1, int)
        if isinstance(self.ranker, ImplicitRanker):
            ranker: Ranker = self.ranker.fold_in(with_confidence(rated, self.scale))
            ranked_as = only_row
        else:
            ranker, ranked_as = self.ranker or predictor, user_index
        lists = top_items(
            ranker, ranked_as, rated, only_row, len(self.history.item_ids), self._list_length(n)
        )
        source = np.array(["popular" if isinstance(self.ranker, Popularity) else "given_ratings"])
        table = self._list_table(pd.array([user], dtype="str"), lists, predictor, user_index, source)
        return table, list(ids[index < 0])

    def knows_user(self, user: Any) -> bool:
        return bool(_locate([user], self.history.user_ids).positions[0] >= 0)

    def similar(self, item: Any, n: int = 10) -> pd.DataFrame:
        """The items whose vectors are nearest by cosine.

        `item` is an id, or a title that only one item has.
        """
        position = self._find_item(item)
        vectors = (
            self.ranker.items if isinstance(self.ranker, ImplicitRanker) else self.predictor.item_vectors()
        )
        lengths = np.maximum(np.linalg.norm(vectors, axis=1), 1e-12)
        cosines = vectors @ vectors[position] / (lengths * lengths[position])
        order = np.argsort(-cosines, kind="stable")
        nearest = order[order != position][: self._list_length(n)]
        table = {"rank": np.arange(len(nearest)) + 1, "item": self.history.item_ids.array.take(nearest)}
        return self._with_titles(
            pd.DataFrame(table | {"similarity": cosines[nearest].astype(float)}), nearest
        )

    def answer(self, request: pd.DataFrame, parameters: Mapping[str, Any]) -> pd.DataFrame:
        """Users and items get predictions, users alone lists, and items with ratings a new user's list."""
        n = int(parameters.get("n", 10))
        if request.filter(["user", "item"]).isna().any(axis=None):
            raise InputError("An id is blank. MLflow reads the id NA in CSV as a blank: send JSON.")
        if {"user", "item"} <= set(request):
            return self.predict_table(request["user"], request["item"])
        if "user" in request:
            return self.recommend(request["user"], n)
        if {"item", "rating"} <= set(request):
            return self.recommend_new(pd.to_numeric(request["rating"]).set_axis(request["item"]), n)[0]
        raise InputError(
            "Send the columns user and item for predictions, user for lists, or item and rating for a new "
            "user."
        )

    def request_columns(self) -> dict[str, bool]:
        """Ids may be numbers or text, unless reading them as numbers would change some, as it does `007`."""
        ids = {"user": self.history.user_ids, "item": self.history.item_ids}
        fragile = r"0\d+|\d+[.eE]\d+|\+\d+"
        return {name: bool(known.str.fullmatch(fragile).any()) for name, known in ids.items()} | {
            "rating": False
        }

    def request_parameters(self) -> dict[str, int]:
        return {"n": 10}

    def requirements(self) -> dict[str, str]:
        return self.predictor.requirements()

    def _summary(self) -> dict[str, str]:
        ranked_by = {ImplicitRanker: "implicit ALS", Popularity: "popularity", type(None): "predicted rating"}
        users, items = len(self.history.user_ids), len(self.history.item_ids)
        return {
            "knows": f"{users:,} users and {items:,} items, rated {self.scale[0]:g} to {self.scale[1]:g}",
            "lists by": ranked_by[type(self.ranker)],
        }

    def _write_parts(self, folder: Path) -> dict[str, Any]:
        self.predictor.write(folder)
        write_history(folder, self.history)
        if self.titles is not None:
            write_series(folder / "titles.parquet", self.titles)
        ranker: dict[str, Any] | None = {"kind": "popularity"} if self.ranker else None
        if isinstance(self.ranker, ImplicitRanker):
            ranker = {"kind": "implicit", "penalty": self.ranker.regularization}
            np.save(folder / "ranker_users.npy", self.ranker.users)
            np.save(folder / "ranker_items.npy", self.ranker.items)
        return {"scale": self.scale, "ranker": ranker}

    @classmethod
    def _read_parts(cls, folder: Path, description: dict[str, Any]) -> Self:
        history, stored = read_history(folder), description["ranker"]
        ranker: ImplicitRanker | Popularity | None = Popularity(history.item_counts) if stored else None
        if stored and stored["kind"] == "implicit":
            ranker = ImplicitRanker(
                load_array(folder, "ranker_users"), load_array(folder, "ranker_items"), stored["penalty"]
            )
        titles = read_series(folder / "titles.parquet") if (folder / "titles.parquet").exists() else None
        return cls(history, Predictor.read(folder), tuple(description["scale"]), ranker, titles)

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
        lists: Lists,
        predictor: Predictor,
        user_index: np.ndarray,
        sources: np.ndarray,
    ) -> pd.DataFrame:
        rows, places = np.nonzero(lists.items >= 0)
        listed = lists.items[rows, places]
        table = {
            "user": user_ids.take(rows),
            "rank": places + 1,
            "item": self.history.item_ids.array.take(listed),
            "score": lists.scores[rows, places].astype(float),
            "prediction": clip(predictor.score(user_index[rows], listed), self.scale),
            "source": pd.array(sources, dtype="str").take(rows),
        }
        return self._with_titles(pd.DataFrame(table, copy=False), listed)

    def _with_titles(self, table: pd.DataFrame, item_index: np.ndarray) -> pd.DataFrame:
        return (
            table
            if self._item_titles is None
            else table.assign(title=self._item_titles.array.take(item_index))
        )
