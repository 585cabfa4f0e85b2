"""What the models of ratings and of events share: lists and similar items, in outside ids."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.parallel import batches, map_threads, serial_blas
from fitmill.lists.catalogue import Catalogue
from fitmill.lists.filters import find_allowed
from fitmill.lists.history import Users
from fitmill.lists.ids import locate, must_be_text
from fitmill.lists.model import USERS_AT_ONCE, ListModel
from fitmill.lists.ranking import Reason
from fitmill.storage.models import Model, Request

ROWS_AT_ONCE = 2**19
_REASONS = pa.array([reason.name.lower() for reason in Reason], pa.large_string())


class Listed(NamedTuple):
    """A row per listed item, by user and then best first."""

    rows: np.ndarray
    """The user, as a position among those asked for."""
    places: np.ndarray
    items: np.ndarray
    scores: np.ndarray
    reasons: np.ndarray
    leads: np.ndarray
    """The user's item that led to it, or -1."""


def make_lists(
    model: ListModel,
    take: Callable[[np.ndarray], Users],
    user_index: np.ndarray,
    n: int,
    allowed: np.ndarray | None,
) -> Listed:
    """`take` gives the users at some of the indices. The index -1 is a user of whom nothing is known."""
    shape = (len(user_index), n)
    items, leads = np.full(shape, -1, np.int32), np.full(shape, -1, np.int32)
    scores, reasons = np.zeros(shape, np.float32), np.zeros(shape, np.int8)
    known = np.flatnonzero(user_index >= 0)

    def work(some: slice) -> None:
        rows = known[some]
        users = replace(take(user_index[rows]), allowed=allowed)
        lists = model.top(users, n)
        items[rows], scores[rows] = lists.items, lists.scores
        reasons[rows], leads[rows] = model.explain(users, lists)

    with serial_blas():
        map_threads(work, batches(len(known), USERS_AT_ONCE))
    if (is_stranger := user_index < 0).any():
        items[is_stranger], scores[is_stranger], reasons[is_stranger] = model.top_for_strangers(n, allowed)
    is_filled = items >= 0
    return Listed(*np.nonzero(is_filled), *(table[is_filled] for table in (items, scores, reasons, leads)))


@dataclass(frozen=True, repr=False, eq=False)
class Recommender(Model):
    """Ids may be given as text or as numbers; they come back as text.

    Lists take three filters. `where` is a dictionary from the catalogue's columns to a value or a list of
    them, and `only` and `exclude` are lists of ids.
    """

    catalogue: Catalogue = field(default_factory=Catalogue, kw_only=True)

    @property
    @abstractmethod
    def list_model(self) -> ListModel: ...

    @property
    def titles(self) -> pd.Series | None:
        """By item id."""
        return self.catalogue.titles

    def with_items(self, items: Any) -> Self:
        """The same model with another catalogue: a file or a table of item ids, titles and other columns."""
        return replace(self, catalogue=self.catalogue.updated(items, self._item_ids))

    def knows_user(self, user: Any) -> bool:
        return bool(locate([user], self.list_model.history.user_ids).positions[0] >= 0)

    def recommend(
        self, users: Any = None, n: int = 10, *, where: Any = None, only: Any = None, exclude: Any = None
    ) -> pd.DataFrame:
        """`n` items for each user, or for all. An unknown user gets what is trending, or else popular."""
        return pa.concat_tables(self._list_tables(users, n, where, only, exclude)).to_pandas()

    def recommend_batches(
        self, users: Any = None, n: int = 10, *, where: Any = None, only: Any = None, exclude: Any = None
    ) -> Iterator[pd.DataFrame]:
        """The table of `recommend`, a bounded part at a time."""
        return (table.to_pandas() for table in self._list_tables(users, n, where, only, exclude))

    def _list_tables(
        self, users: Any, n: int = 10, where: Any = None, only: Any = None, exclude: Any = None
    ) -> Iterator[pa.Table]:
        """In Arrow, since pandas would take as long over one list as the model does."""
        model, n, allowed = self.list_model, self._list_length(n), self._allow(where, only, exclude)
        if users is None:
            ids, index = pa.array(model.history.user_ids), np.arange(len(model.history.user_ids))
        else:
            located = locate(users, model.history.user_ids)
            ids, index = located.arrow_texts(), located.positions
        for rows in batches(len(index), max(1, ROWS_AT_ONCE // n)) or [slice(0)]:
            listed = make_lists(model, model.take, index[rows], n, allowed)
            own = self._own_columns(index[rows][listed.rows], listed.items)
            yield self._list_table(ids[rows], listed, own, index[rows] < 0, "model")

    def similar(
        self, item: Any, n: int = 10, *, where: Any = None, only: Any = None, exclude: Any = None
    ) -> pd.DataFrame:
        """The items that are most like one. `item` is an id, or a title that only one item has."""
        items, similarities = self.list_model.find_similar(self._find_item(item))
        allowed = self._allow(where, only, exclude)
        kept = (np.arange(len(items)) if allowed is None else np.flatnonzero(allowed[items]))[
            : self._list_length(n)
        ]
        table = {
            "rank": np.arange(len(kept)) + 1,
            "item": self._item_texts.take(items[kept]),
            "similarity": similarities[kept].astype(float),
        }
        return pa.table(table | self._titled("title", items[kept])).to_pandas()

    def answer(self, request: Request, parameters: Mapping[str, Any]) -> pa.Table:
        """Users alone get lists, and items alone similar items."""
        self.refuse_unread(request, parameters)
        if any(pd.isna(request[role]).any() for role in ("user", "item") if role in request):
            raise InputError("An id is blank. MLflow's own server reads NA in CSV as one: send it JSON.")
        if list(request) == ["user"]:
            return pa.concat_tables(self._list_tables(request["user"], **parameters))
        request = pd.DataFrame(request)
        answer = self._answer_similar if list(request) == ["item"] and len(request) else self._answer
        table = answer(request, parameters)
        return pa.table({name: pa.array(column.array, from_pandas=True) for name, column in table.items()})

    @abstractmethod
    def _answer(self, request: pd.DataFrame, parameters: Mapping[str, Any]) -> pd.DataFrame:
        """Any other request."""

    def warm_up(self) -> None:
        self.answer(pd.DataFrame({"user": self.list_model.history.user_ids[:1]}), {})

    def request_columns(self) -> dict[str, bool]:
        return self._id_columns

    @cached_property
    def _id_columns(self) -> dict[str, bool]:
        history = self.list_model.history
        return {"user": must_be_text(history.user_ids), "item": must_be_text(history.item_ids)}

    def request_parameters(self) -> dict[str, Any]:
        return {"n": 10, "where": [], "only": [], "exclude": []}

    def _answer_similar(self, request: pd.DataFrame, parameters: Mapping[str, Any]) -> pd.DataFrame:
        ids = locate(request["item"], self._item_ids).texts()
        tables = [self.similar(item, **parameters).assign(similar_to=item) for item in ids]
        return pd.concat(tables, ignore_index=True)

    @property
    def _item_ids(self) -> pd.Index:
        return self.list_model.history.item_ids

    @cached_property
    def _item_texts(self) -> pa.Array:
        return pa.array(self._item_ids)

    @cached_property
    def _item_titles(self) -> pd.Series | None:
        return None if self.titles is None else self.titles.reindex(self._item_ids).astype("str")

    def _allow(self, where: Any, only: Any, exclude: Any) -> np.ndarray | None:
        return find_allowed(self.catalogue, self._item_ids, where, only, exclude)

    def _list_length(self, n: Any) -> int:
        if isinstance(n, bool) or not isinstance(n, int | float | np.integer) or not n >= 1 or n % 1:
            raise InputError(f"A list needs a whole length of at least 1, not {n!r}.")
        return min(int(n), len(self._item_ids))

    def _find_item(self, item: Any) -> int:
        located = locate([item], self._item_ids)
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

    def _own_columns(self, user_index: np.ndarray, item_index: np.ndarray) -> dict[str, np.ndarray]:
        """What a pipeline adds to the lists of the model's own users."""
        return {}

    def _list_table(
        self,
        user_ids: pa.Array,
        listed: Listed,
        own: Mapping[str, np.ndarray],
        is_stranger: np.ndarray,
        personal: str,
    ) -> pa.Table:
        """`personal` is the source of a list that is the user's own."""
        is_shared = is_stranger | (self.list_model.method in ("popular", "trending"))
        sources = pa.array([personal, "popular"], pa.large_string())
        leads = pa.array(listed.leads, mask=listed.leads < 0)
        table = {
            "user": user_ids.take(listed.rows),
            "rank": listed.places + 1,
            "item": self._item_texts.take(listed.items),
            "score": listed.scores.astype(float),
            **own,
            "source": sources.take(is_shared.astype(np.int8)[listed.rows]),
            **self._titled("title", listed.items),
            "reason": _REASONS.take(listed.reasons),
            "because": self._item_texts.take(leads),
            **self._titled("because_title", leads),
        }
        return pa.table(table)

    def _titled(self, column: str, item_index: np.ndarray | pa.Array) -> dict[str, pa.Array]:
        titles = self._item_titles
        return {} if titles is None else {column: pa.array(titles.array).take(item_index)}
