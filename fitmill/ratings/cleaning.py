"""From a raw table to clean ratings, with an audit of every row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.audit import RowAudit, RowFilter, show_rows
from fitmill.core.errors import InputError, name_some
from fitmill.core.parallel import batches, map_threads
from fitmill.core.raw import RawTable
from fitmill.core.text import factorize_ids, loosen, to_text
from fitmill.lists.periods import read_times
from fitmill.ratings.data import Ratings
from fitmill.ratings.long import find_long_columns, looks_long
from fitmill.ratings.scale import check_values
from fitmill.ratings.settings import DataSettings
from fitmill.ratings.wide import find_sheet

IN_TURN_ROWS = 20_000_000
"""Above this, columns are read one after another, to keep the peak of memory down."""


class CleanRatings(NamedTuple):
    ratings: Ratings
    audit: RowAudit
    titles: pd.Series | None
    """By item id."""
    layout: Literal["long", "wide"]


@dataclass
class _Melted:
    """A possible rating per row, with -1 for a blank id and NaN where there is no number."""

    ratings: Ratings
    lines: np.ndarray
    unreadable: np.ndarray
    show: Callable[[np.ndarray], list[str]]
    notes: list[str]
    titles: pd.Series | None
    has_blanks: bool = False


def clean(raw: RawTable, settings: DataSettings) -> CleanRatings:
    is_long = looks_long(raw, settings)
    melted = _read_long(raw, settings) if is_long else _melt(raw, settings)
    ratings = melted.ratings
    row_filter = RowFilter(raw, melted.lines, settings.max_rejected)
    row_filter.audit.notes += [*melted.notes, *_note_lookalikes(ratings)]
    row_filter.reject(melted.unreadable, "rating is not a number", melted.show)
    row_filter.drop(np.isnan(ratings.values), "no rating")
    row_filter.reject((ratings.user_index | ratings.item_index) < 0, "no user or no item", melted.show)
    source, lines, has_blanks, titles = raw.source, melted.lines, melted.has_blanks, melted.titles
    del raw, melted  # The text is twice the size of the ratings, and is not needed from here on.
    if len(ratings) > IN_TURN_ROWS:
        pa.default_memory_pool().release_unused()
    if settings.missing:
        row_filter.drop(
            np.isin(ratings.values, np.array(settings.missing, np.float32)), "marked as not rated"
        )
    kept = slice(None) if row_filter.keep.all() else row_filter.keep
    check_values(ratings.values[kept], lines[kept], source, settings, has_blanks)
    row_filter.drop(_superseded(ratings, row_filter.keep), "replaced by a later rating")
    if not row_filter.audit.kept:
        raise InputError(f"{source} holds no ratings{row_filter.audit.mention_dropped()}.")
    whole = row_filter.keep.all() and not has_blanks
    return CleanRatings(
        ratings if whole else ratings.select(row_filter.keep),
        row_filter.audit,
        titles,
        "long" if is_long else "wide",
    )


def _note_lookalikes(ratings: Ratings) -> Iterator[str]:
    for role, ids in (("Users", ratings.user_ids), ("Items", ratings.item_ids)):
        if not ids.str.isdigit().all() and (alike := (loose := loosen(ids)).duplicated(keep=False)).any():
            listed = name_some(map(repr, ids[alike][loose[alike].argsort()]), 6)
            yield f"{role} whose ids differ only in letter case, width or a period are kept apart: {listed}."


def _read_long(raw: RawTable, settings: DataSettings) -> _Melted:
    columns = find_long_columns(raw, settings)

    values, unreadable = _narrow(*raw.numbers(columns.rating))
    readers: list[Callable[[], tuple]] = [
        lambda: factorize_ids(raw.table[columns.user]),
        lambda: factorize_ids(raw.table[columns.item]),
        lambda: _read_times(raw, columns.time),
    ]

    def in_turn(read: Callable[[], tuple]) -> tuple:
        pa.default_memory_pool().release_unused()
        return read()

    read = (
        list(map(in_turn, readers)) if len(raw) > IN_TURN_ROWS else map_threads(lambda read: read(), readers)
    )
    (users, user_ids), (items, item_ids), (times, notes) = read
    roles = ", ".join(f"{role} in column {name}" for role, name in columns._asdict().items() if name)
    titles = None
    if columns.title:
        first = pd.Series(items).drop_duplicates().loc[lambda index: index >= 0]
        titles = to_text(raw.table[columns.title].take(first.index.to_numpy())).set_axis(item_ids[first])
    ratings, show = Ratings(user_ids, item_ids, users, items, values, times), show_rows(raw, columns[:3])
    return _Melted(ratings, raw.lines, unreadable, show, [f"A rating per row: {roles}.", *notes], titles)


def _narrow(values: np.ndarray, unreadable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """float32, in which a number that does not fit is as unreadable as a word."""
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    return narrow, unreadable | np.isinf(narrow)


def _read_times(raw: RawTable, name: str | None) -> tuple[np.ndarray | None, list[str]]:
    if name is None:
        return None, []
    times, unreadable = read_times(raw, name)
    if unreadable.any():
        place = f"{unreadable.sum():,} times (first on line {raw.lines[np.argmax(unreadable)]})"
        return times, [f"{place} cannot be read; those ratings count as the earliest."]
    return times, []


def _melt(raw: RawTable, settings: DataSettings) -> _Melted:
    sheet = find_sheet(raw, settings)
    labels = raw.table[sheet.id_column] if sheet.id_column else pa.chunked_array([np.arange(len(raw)) + 1])
    row_index, row_ids = factorize_ids(labels)
    pieces = []
    for position, name in enumerate(sheet.columns):
        values, unreadable = _narrow(*raw.numbers(name))
        rows = np.flatnonzero(~np.isnan(values) | unreadable).astype(np.int32)
        pieces.append((rows, np.full(len(rows), position, np.int32), values[rows], unreadable[rows]))
    rows, columns, values, unreadable = (np.concatenate(part) for part in zip(*pieces, strict=True))

    def show(positions: np.ndarray) -> list[str]:
        places = ((sheet.columns[columns[at]], int(rows[at])) for at in positions)
        return [f"{name}: {raw.table[name][row].as_py()}" for name, row in places]

    sides = [(row_ids, row_index[rows]), (pd.Index(sheet.column_ids, dtype="str"), columns)]
    (user_ids, users), (item_ids, items) = sides if sheet.rows_are_users else sides[::-1]
    row_role, column_role = ("user", "item") if sheet.rows_are_users else ("item", "user")
    ids = f"ids in column {sheet.id_column}" if sheet.id_column else "numbered from 1"
    notes = [
        f"A wide sheet with a row per {row_role} ({ids}) and a column per {column_role} "
        f"({sheet.columns[0]} to {sheet.columns[-1]}). Filled cells count as rows.",
        *sheet.notes,
    ]
    if repeated := list(row_ids[np.bincount(row_index[row_index >= 0], minlength=len(row_ids)) > 1]):
        notes.append(f"Rows that share an id are one {row_role}: {name_some(repeated)}.")
    titles = None
    if sheet.title_column:
        titles = raw.text(sheet.title_column)[row_index >= 0].set_axis(row_ids[row_index[row_index >= 0]])
        titles = titles[~titles.index.duplicated()]
    has_blanks = len(values) < len(raw) * len(sheet.columns)
    ratings = Ratings(user_ids, item_ids, users, items, values)
    return _Melted(ratings, raw.lines[rows], unreadable, show, notes, titles, has_blanks)


def _superseded(ratings: Ratings, kept: np.ndarray) -> np.ndarray:
    """Kept rows whose pair has a later kept rating: by time, and then by place in the file."""
    key_type: Any = np.uint32 if len(ratings.user_ids) * len(ratings.item_ids) < 2**32 else np.uint64
    width = key_type(len(ratings.item_ids))

    def keys(rows: slice | np.ndarray) -> np.ndarray:
        return ratings.user_index[rows].astype(key_type) * width + ratings.item_index[rows].astype(key_type)

    ordered = np.empty(len(ratings), key_type)
    for batch in batches(len(ratings), 2**16):
        ordered[batch] = keys(batch)
    ordered = ordered if kept.all() else ordered[kept]
    ordered.sort()
    repeated = pd.Index(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
    superseded = np.zeros(len(ratings), bool)
    if len(repeated):
        del ordered
        involved = np.concatenate(
            [repeated.get_indexer(keys(rows)) >= 0 for rows in batches(len(ratings), 2**20)]
        )
        rows = np.flatnonzero(involved & kept)
        if ratings.times is not None:
            rows = rows[np.argsort(np.nan_to_num(ratings.times[rows], nan=-np.inf), kind="stable")]
        superseded[rows[pd.Index(keys(rows)).duplicated(keep="last")]] = True
    return superseded
