"""From raw tables to a log, with an audit of every row."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit, RowFilter, by_file, join_audits, show_rows
from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.text import factorize_ids, factorize_text, normalize_name, to_text
from fitmill.events.columns import find_columns
from fitmill.events.settings import EventsData
from fitmill.lists.catalogue import join_titles
from fitmill.lists.ids import LOST_DIGITS, find_rounded
from fitmill.lists.log import Log, join_logs
from fitmill.lists.periods import describe_time, read_times
from fitmill.lists.plausibility import note_lookalikes, require_plausible
from fitmill.lists.roles import Columns

LARGEST_WEIGHT = 1e30
_UNDOING = re.compile(r"^(return(ed|s)?$|refund|cancel|remove|dislike|unlike|unfollow|unsubscribe)")
NEW_USER = "new"
UNWEIGHED = "a kind of event that weighs 0"


@dataclass(frozen=True)
class CleanEvents:
    log: Log
    audit: RowAudit
    titles: pd.Series | None
    """By item id."""
    columns: Columns


def clean(raws: Iterable[RawTable], settings: EventsData) -> CleanEvents:
    """Several tables are one log, though each may have its own names for the columns."""
    files = by_file((raw.source, read_events(raw, find_columns(raw, settings), settings)) for raw in raws)
    parts, audit = list(files.values()), join_audits({name: part.audit for name, part in files.items()})
    if not audit.kept:
        raise InputError(f"{name_some(files)} holds no events{audit.mention_dropped()}.")
    log = join_logs({name: part.log for name, part in files.items()})
    audit.notes += [*note_lookalikes(log), _describe(log)]
    return CleanEvents(log, audit, join_titles([part.titles for part in parts]), parts[0].columns)


def require_trainable(cleaned: CleanEvents, settings: EventsData) -> None:
    if not settings.confirmed:
        require_plausible(cleaned.log, cleaned.audit, _name_roles(cleaned.columns), [UNWEIGHED])


def _name_roles(columns: Columns) -> str:
    return f"An event per row: {', '.join(f'{role} in column {name}' for role, name in columns.items())}."


def read_events(raw: RawTable, columns: Columns, settings: EventsData) -> CleanEvents:
    """Without a column of users, all rows are those of one called `new`."""
    rows, show = RowFilter(raw, raw.lines, settings.max_rejected), show_rows(raw, list(columns.values()))
    unused = [name for name in raw.names if name not in columns.values()]
    rows.audit.notes.append(_name_roles(columns) + (f" Not used: {name_some(unused, 8)}." if unused else ""))
    items, item_ids = factorize_ids(raw.table[columns["item"]])
    users, user_ids = np.zeros(len(raw), np.int32), pd.Index([NEW_USER], dtype="str")
    if "user" in columns:
        users, user_ids = factorize_ids(raw.table[columns["user"]])
        rows.reject(find_rounded(raw.table[columns["user"]], users, user_ids), LOST_DIGITS, show)
    rows.reject(find_rounded(raw.table[columns["item"]], items, item_ids), LOST_DIGITS, show)
    rows.drop(users < 0, "no user")
    rows.drop(items < 0, "no item")
    weights, times = np.ones(len(raw)), None
    if "amount" in columns:
        weights, unreadable = raw.numbers(columns["amount"])
        rows.reject(unreadable, "amount is not a number", show)
        rows.drop(weights < 0, "returns")
        rows.drop(weights == 0, "an amount of 0")
        weights = np.nan_to_num(weights, nan=1)
    if "event" in columns:
        weights *= _weigh_kinds(raw, columns["event"], settings.weights, rows)
    if "time" in columns:
        times, unreadable = read_times(raw, columns["time"])
        rows.reject(unreadable, "time is not a date", show)
        if undated := int((np.isnan(times) & rows.keep).sum()):
            rows.audit.notes.append(f"{undated:,} events have no time, and count as the earliest.")
    values = np.clip(weights, 1 / LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.float32)
    titles = None
    if "title" in columns:
        has_title = rows.keep & np.asarray(raw.table[columns["title"]].is_valid())
        firsts = pd.Series(items)[has_title].drop_duplicates()
        titles = to_text(raw.table[columns["title"]].take(firsts.index.to_numpy())).set_axis(item_ids[firsts])
    log = Log(user_ids, item_ids, users, items, values, times)
    return CleanEvents(log if rows.keep.all() else log.select(rows.keep), rows.audit, titles, columns)


def _weigh_kinds(raw: RawTable, column: str, given: Mapping[str, float], rows: RowFilter) -> np.ndarray:
    """Each row's weight by its kind, in any letter case. A row without a kind has the lowest above 0."""
    codes, kinds = factorize_text(raw.table[column])
    named = {normalize_name(kind): weight for kind, weight in given.items()}
    keys = [normalize_name(kind) for kind in kinds]
    is_return = np.array([key not in named and bool(_UNDOING.match(key)) for key in keys] + [False])
    strange = [
        kind
        for kind, key, undoes in zip(kinds, keys, is_return, strict=False)
        if key not in named and not undoes
    ]
    if given and strange:
        raise InputError(
            f"{raw.source}: data.weights has no weight for {name_some(map(repr, strange))} in column "
            f"{column}. Give every kind one; 0 leaves a kind out."
        )
    if len({normalize_name(kind) for kind in strange}) > 1:
        rows.audit.notes.append(
            f"Every kind of event weighs 1: {name_some(sorted(strange), 8)}. To make one count for more, "
            "set data.weights."
        )
    lowest = min((weight for weight in named.values() if weight), default=1)
    weights = np.array([named.get(key, 1) for key in keys] + [lowest], float)[codes]
    rows.drop(is_return[codes], "returns")
    rows.drop(weights == 0, UNWEIGHED)
    return weights


def _describe(log: Log) -> str:
    sentence = f"{len(log.user_ids):,} users and {len(log.item_ids):,} items"
    if log.times is None or np.isnan(log.times).all():
        return f"{sentence}, without times."
    return f"{sentence}, from {describe_time(np.nanmin(log.times))} to {describe_time(np.nanmax(log.times))}."
