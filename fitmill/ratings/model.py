"""A finished ratings model, which speaks in outside ids."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.csr import Csr
from fitmill.core.errors import InputError, name_some
from fitmill.core.parallel import map_threads
from fitmill.lists.catalogue import Catalogue
from fitmill.lists.history import History, Users, summarize
from fitmill.lists.ids import Located, locate
from fitmill.lists.implicit import ImplicitRanker
from fitmill.lists.log import Log
from fitmill.lists.model import ListModel
from fitmill.lists.recommender import Recommender, make_lists
from fitmill.lists.rules import Rules
from fitmill.ratings.data import Scale
from fitmill.ratings.metrics import clip
from fitmill.ratings.predictors import Predictor
from fitmill.ratings.ranking import RatingRanker
from fitmill.reading.frames import keep_index
from fitmill.storage.files import load_array
from fitmill.storage.tables import read_ids, write_ids

_SOURCES = pa.array(["model", "unknown_user", "unknown_item", "unknown_both"], pa.large_string())


class Ids(NamedTuple):
    user_ids: pd.Index
    item_ids: pd.Index


@dataclass(frozen=True, repr=False, eq=False)
class RatingsModel(Recommender):
    pipeline: ClassVar[str] = "ratings"
    ids: Ids | Log
    """The predictor's. Without `ranked`, the ratings that it was fitted on."""
    predictor: Predictor
    scale: Scale
    ranked: ListModel | None = None
    """Without it, lists go by the predicted rating."""

    @property
    def kind(self) -> str:
        return self.predictor.kind

    @property
    def uses(self) -> tuple[str, ...]:
        return "ratings", "lists"

    @cached_property
    def list_model(self) -> ListModel:
        if self.ranked:
            return self.ranked
        assert isinstance(self.ids, Log)
        rules = Rules(scale=self.scale)
        return _by_rating(ListModel.plain(summarize(self.ids, rules, ordered=False), rules), self.predictor)

    def predict(self, users: Any, items: Any) -> np.ndarray:
        """The rating of each (user, item) pair, clipped to the scale."""
        located = self._locate_pairs(users, items)
        return clip(self.predictor.score(*(side.positions for side in located)), self.scale)

    def predict_table(self, users: Any, items: Any) -> pd.DataFrame:
        """user, item, prediction and source, in the pairs' order; `bayes` adds the standard deviation."""
        located = self._locate_pairs(users, items)
        user_index, item_index = (side.positions for side in located)
        user_ids, item_ids = map_threads(Located.texts, located)
        table = {
            "user": user_ids,
            "item": item_ids,
            "prediction": clip(self.predictor.score(user_index, item_index), self.scale),
            "source": pd.array(_SOURCES.take((user_index < 0) + np.int8(2) * (item_index < 0)), dtype="str"),
        }
        if (deviations := self.predictor.deviations(user_index, item_index)) is not None:
            table["uncertainty"] = deviations
        return keep_index(pd.DataFrame(table, copy=False), users, items)

    def recommend_new(
        self,
        ratings: Mapping[Any, float] | pd.Series,
        n: int = 10,
        user: str = "new",
        *,
        where: Any = None,
        only: Any = None,
        exclude: Any = None,
    ) -> tuple[pd.DataFrame, list[str]]:
        """A list for someone who was not trained on, from their ratings by item; and the unknown items."""
        given = pd.Series(ratings, dtype=np.float32).dropna()
        if len(outside := given[(given < np.float32(self.scale[0])) | (given > np.float32(self.scale[1]))]):
            raise InputError(
                f"The model's scale is {self.scale[0]:g} to {self.scale[1]:g}, and these ratings are "
                f"outside it: {name_some(f'{item}={value:g}' for item, value in outside.items())}."
            )
        located = locate(given.index, self._item_ids)
        ids, index = located.texts(), located.positions
        known = (index >= 0) & ~pd.Index(index).duplicated(keep="last")
        items, values, user_ids = index[known], given.to_numpy()[known], pd.Index([user], dtype="str")
        model, predictor, stand_in = self.list_model, self.predictor, -1
        own_items = self._own_items[items]
        if (is_own := own_items >= 0).any():
            rated = Csr(np.array([0, is_own.sum()]), own_items[is_own], values[is_own])
            predictor, stand_in = predictor.fold_in(rated, self.scale)

        def take(rows: np.ndarray) -> Users:
            rated = Log(user_ids, self._item_ids[items], np.zeros_like(items), np.arange(len(items)), values)
            index = np.array([stand_in]) if model.method == "rating" else None
            return replace(model.fold_in(rated).take(rows, repeats=False), user_index=index)

        lister = _by_rating(model, predictor) if model.method == "rating" else model
        user_index = np.array([0 if known.any() else -1])
        listed = make_lists(lister, take, user_index, self._list_length(n), self._allow(where, only, exclude))
        scores = predictor.score(np.full(len(listed.items), stand_in), self._own_items[listed.items])
        own = {"prediction": clip(scores, self.scale)}
        table = self._list_table(pa.array(user_ids), listed, own, user_index < 0, "given_ratings")
        return table.to_pandas(), list(ids[index < 0])

    def _answer(self, request: pd.DataFrame, parameters: Mapping[str, Any]) -> pd.DataFrame:
        """Users and items get predictions, and items with ratings a new user's list."""
        if {"user", "item"} <= set(request):
            if filters := [name for name in parameters if name != "n"]:
                raise InputError(
                    f"Nothing reads the parameter {filters[0]!r} in predictions. It is for lists."
                )
            return self.predict_table(request["user"], request["item"])
        if {"item", "rating"} <= set(request):
            ratings = pd.to_numeric(request["rating"], errors="coerce")
            if len(unreadable := request["rating"][ratings.isna()].dropna()):
                raise InputError(f"{unreadable.iloc[0]!r} is not a rating.")
            ratings = ratings.set_axis(request["item"])
            return self.recommend_new(ratings, **parameters)[0]
        raise InputError(
            "Send the columns user and item for predictions, user for lists, item for similar items, or "
            "item and rating for a new user."
        )

    def request_columns(self) -> dict[str, bool]:
        return super().request_columns() | {"rating": False}

    def requirements(self) -> dict[str, str]:
        return self.predictor.requirements()

    def _summary(self) -> dict[str, str]:
        users, items = len(self.ids.user_ids), len(self.ids.item_ids)
        method = self.ranked.method if self.ranked else "rating"
        return {
            "knows": f"{users:,} users and {items:,} items, rated {self.scale[0]:g} to {self.scale[1]:g}",
            "lists by": "predicted rating" if method == "rating" else method,
        }

    def _write_parts(self, folder: Path) -> dict[str, Any]:
        self.predictor.write(folder)
        write_ids(folder / "users.parquet", self.ids.user_ids)
        write_ids(folder / "items.parquet", self.ids.item_ids)
        self.list_model.write(folder / "lists")
        self.catalogue.write(folder)
        return {"scale": self.scale}

    @classmethod
    def _read_parts(cls, folder: Path, description: dict[str, Any]) -> Self:
        predictor, scale = Predictor.read(folder), tuple(description["scale"])
        ids = Ids(read_ids(folder / "users.parquet"), read_ids(folder / "items.parquet"))
        if description["format"] < 3:
            ranked = _read_early_lists(folder, description["ranker"], Rules(scale=scale))
        else:
            ranked = ListModel.read(folder / "lists")
        ranked = _by_rating(ranked, predictor) if ranked.method == "rating" else ranked
        if ranked.method == "popular" and "neighbours" not in ranked.rankers:
            ranked = _by_rating(ranked, predictor).ranked_by("popular")  # For similar items.
        return cls(ids, predictor, scale, ranked, catalogue=Catalogue.read(folder))

    def _locate_pairs(self, users: Any, items: Any) -> list[Located]:
        sides = [(users, self.ids.user_ids), (items, self.ids.item_ids)]
        located = map_threads(lambda side: locate(*side), sides)
        if len(located[0].positions) != len(located[1].positions):
            counts = f"{len(located[0].positions):,} users and {len(located[1].positions):,} items"
            raise InputError(f"There are {counts}: give them in pairs.")
        return located

    @cached_property
    def _own_users(self) -> np.ndarray:
        return _translate(self.list_model.history.user_ids, self.ids.user_ids)

    @cached_property
    def _own_items(self) -> np.ndarray:
        return _translate(self._item_ids, self.ids.item_ids)

    def _own_columns(self, user_index: np.ndarray, item_index: np.ndarray) -> dict[str, np.ndarray]:
        scores = self.predictor.score(self._own_users[user_index], self._own_items[item_index])
        return {"prediction": clip(scores, self.scale)}


def _translate(list_ids: pd.Index, own_ids: pd.Index) -> np.ndarray:
    """From the list model's indices, and -1, to the predictor's. They differ where it was tested by time."""
    own = np.arange(len(own_ids)) if list_ids.equals(own_ids) else own_ids.get_indexer(list_ids)
    return np.append(own, -1).astype(np.int32)


def _by_rating(model: ListModel, predictor: Predictor) -> ListModel:
    return model.ranked_by("rating", RatingRanker(predictor, len(model.history.item_ids)))


def _read_early_lists(folder: Path, stored: dict[str, Any] | None, rules: Rules) -> ListModel:
    """Formats 1 and 2 keep them beside the predictor, with one of three rankers."""
    model = ListModel.plain(History.read(folder), rules)
    if not stored or stored["kind"] == "popularity":
        return model if stored else replace(model, method="rating")
    users, items = load_array(folder, "ranker_users"), load_array(folder, "ranker_items")
    every_item = np.arange(len(items), dtype=np.int32)
    return model.ranked_by("als", ImplicitRanker(users, items, stored["penalty"], 1, every_item))
