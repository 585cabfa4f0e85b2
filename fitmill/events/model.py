"""A finished model of events, which speaks in outside ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.text import ArrowStream, as_column
from fitmill.events.cleaning import read_events
from fitmill.events.columns import KNOWN, find_columns, find_named
from fitmill.events.settings import EventsData
from fitmill.lists.catalogue import Catalogue
from fitmill.lists.ids import respell
from fitmill.lists.log import Log
from fitmill.lists.model import ListModel
from fitmill.lists.recommender import Recommender, make_lists
from fitmill.lists.roles import Columns
from fitmill.reading.frames import read_frame


@dataclass(frozen=True, repr=False, eq=False)
class EventsModel(Recommender):
    pipeline: ClassVar[str] = "events"
    fitted: ListModel
    columns: Columns
    """Those of the log that it was fitted on."""
    weights: dict[str, float]
    """By kind of event."""
    strays: list[float] = field(default_factory=list)
    """The times of those of its events that lie long after the rest, and so would pass for later ones."""

    @classmethod
    def of(
        cls, fitted: ListModel, log: Log, columns: Columns, weights: dict[str, float], catalogue: Catalogue
    ) -> Self:
        """`log` is what the lists were fitted on."""
        strays = (
            []
            if log.times is None or fitted.now is None
            else np.unique(log.times[log.times > fitted.now]).tolist()
        )
        return cls(fitted, columns, weights, strays, catalogue=catalogue)

    @property
    def list_model(self) -> ListModel:
        return self.fitted

    @property
    def kind(self) -> str:
        return self.fitted.method

    @property
    def uses(self) -> tuple[str, ...]:
        return ("lists",)

    @property
    def repeats(self) -> bool:
        """Whether a list may hold what its user has had."""
        return self.fitted.rules.repeats

    def recommend_new(
        self, history: Any, n: int = 10, *, where: Any = None, only: Any = None, exclude: Any = None
    ) -> tuple[pd.DataFrame, list[str]]:
        """Lists from events alone, without retraining; and the items that the model does not know.

        `history` is a list of item ids, or a table like the log. Without a user it is that of one called
        `new`.
        """
        is_table = isinstance(history, pd.DataFrame) or (
            isinstance(history, ArrowStream) and hasattr(history, "columns")
        )
        table = history if is_table else pd.DataFrame({"item": as_column(history).to_pandas()})
        raw = read_frame(table, EventsData(), KNOWN)
        return self.recommend_from(raw, EventsData(), n, where=where, only=only, exclude=exclude)

    def recommend_from(
        self,
        raw: RawTable,
        settings: EventsData,
        n: int,
        *,
        where: Any = None,
        only: Any = None,
        exclude: Any = None,
    ) -> tuple[pd.DataFrame, list[str]]:
        """`recommend_new` for a table that has been read."""
        settings = EventsData.parse(dict(settings) | {"weights": self.weights, "max_rejected": 0})
        columns = self._find_history_columns(raw, settings)
        log = read_events(raw, columns, settings).log
        log = replace(log, item_ids=respell(log.item_ids, self._item_ids))
        if "user" in columns:  # Also those who have only returns.
            user_ids = pd.Index(raw.text(columns["user"]).dropna().unique())
        else:
            user_ids = pd.Index(["new"], dtype="str")
        is_known = self._item_ids.get_indexer(log.item_ids) >= 0
        history = self.fitted.fold_in(log.select(is_known[log.item_index]))
        user_index = history.user_ids.get_indexer(user_ids)

        def take(rows: np.ndarray) -> Any:
            return replace(history.take(rows, repeats=self.repeats), user_index=None)

        listed = make_lists(
            self.fitted, take, user_index, self._list_length(n), self._allow(where, only, exclude)
        )
        table = self._list_table(pa.array(user_ids), listed, {}, user_index < 0, "history")
        return table.to_pandas(), list(log.item_ids[~is_known])

    def _find_history_columns(self, raw: RawTable, settings: EventsData) -> Columns:
        """A setting for a column that the log had need not find one here. A role that it lacked stays
        unused."""
        roles = {*self.columns, "user", "item"} - {"title"}
        unset = {
            role: None if role in roles else ""
            for role in ("user", "item", "time", "amount", "event", "title")
        }
        given = {role: name for role in roles if (name := getattr(settings, role)) and raw.find([name])}
        settings = EventsData.parse(unset | given)
        found = find_named(raw, settings, self.columns)
        if len(raw.names) == 1:
            return {"item": raw.names[0]}
        if not raw.has_header and not found:
            found = find_columns(raw, settings)
        if "item" not in found:
            raise InputError(
                f"{raw.source} needs a column of items, and has {name_some(raw.names, 12)}. Name one with "
                "--set data.item=COLUMN."
            )
        return found

    def _answer(self, request: pd.DataFrame, parameters: Mapping[str, Any]) -> pd.DataFrame:
        """Users with items get the lists for those histories."""
        if "item" not in request:
            raise InputError(
                "Send the column user for lists, item for similar items, or both for a history's list."
            )
        return self.recommend_new(request, **parameters)[0]

    def request_columns(self) -> dict[str, bool]:
        return super().request_columns() | {
            role: False for role in ("time", "amount", "event") if role in self.columns
        }

    def _summary(self) -> dict[str, str]:
        history = self.fitted.history
        return {
            "knows": f"{len(history.user_ids):,} users and {len(history.item_ids):,} items",
            "repeats": "yes" if self.repeats else "no",
        }

    def _write_parts(self, folder: Path) -> dict[str, Any]:
        self.fitted.write(folder)
        self.catalogue.write(folder)
        return {"columns": self.columns, "weights": self.weights, "strays": self.strays}

    @classmethod
    def _read_parts(cls, folder: Path, description: dict[str, Any]) -> Self:
        return cls(
            ListModel.read(folder),
            description["columns"],
            description["weights"],
            description["strays"],
            catalogue=Catalogue.read(folder),
        )
