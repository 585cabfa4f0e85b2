"""From a raw table to clean ratings, with an audit of every row."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.audit import RowAudit, RowFilter, by_file, join_audits, show_rows
from fitmill.core.errors import InputError, name_some
from fitmill.core.parallel import batches, map_threads
from fitmill.core.raw import RawTable
from fitmill.core.text import factorize_ids, to_text
from fitmill.lists.catalogue import join_titles
from fitmill.lists.ids import LOST_DIGITS, find_rounded
from fitmill.lists.log import join_logs
from fitmill.lists.periods import read_times
from fitmill.lists.plausibility import note_lookalikes, require_plausible
from fitmill.ratings.data import Ratings
from fitmill.ratings.layout import looks_long
from fitmill.ratings.long import find_long_columns
from fitmill.ratings.scale import check_values, refuse_constant
from fitmill.ratings.settings import DataSettings
from fitmill.ratings.wide import find_sheet

IN_TURN_ROWS = 20_000_000
"""Above this, columns are read one after another, to keep the peak of memory down."""
NOT_RATED, REPLACED = "marked as not rated", "replaced by a later rating"
_LONG, _WIDE = "A rating per row", "A wide sheet"

Layout = Literal["long", "wide"]


class CleanRatings(NamedTuple):
    ratings: Ratings
    audit: RowAudit
    titles: pd.Series | None
    """By item id."""
    layout: Layout


@dataclass
class _Melted:
    """A possible rating per row, with -1 for a blank id and NaN where there is no number."""

    ratings: Ratings
    lines: np.ndarray
    unreadable: np.ndarray
    rounded: list[np.ndarray]
    """For each column of ids, the rows in which it has lost digits."""
    show: Callable[[np.ndarray], list[str]]
    notes: list[str]
    titles: pd.Series | None
    has_blanks: bool = False


@dataclass
class _File:
    """The rows that hold a rating, and their lines."""

    ratings: Ratings
    lines: np.ndarray
    audit: RowAudit
    titles: pd.Series | None
    layout: Layout
    has_blanks: bool


def clean(raws: Iterable[RawTable], settings: DataSettings) -> CleanRatings:
    """Several tables are one, though each may have its own layout."""
    files = by_file(map(partial(_read_file, settings=settings), raws))
    parts, ratings = list(files.values()), join_logs({name: file.ratings for name, file in files.items()})
    if len(ratings) > IN_TURN_ROWS:
        pa.default_memory_pool().release_unused()  # The text is twice the size of the ratings.
    starts = np.cumsum([0, *(len(file.ratings) for file in parts)])

    def find_line(row: int) -> str:
        number = int(np.searchsorted(starts, row, "right")) - 1
        line = f"line {parts[number].lines[row - starts[number]]}"
        return f"{line} of {list(files)[number]}" if len(files) > 1 else line

    source = name_some(files)
    check_values(ratings.values, find_line, source, settings, any(file.has_blanks for file in parts))
    superseded = _superseded(ratings)
    for file, rows in zip(parts, np.split(superseded, starts[1:-1]), strict=True):
        file.audit.count(REPLACED, int(rows.sum()))
    audit = join_audits({name: file.audit for name, file in files.items()})
    if not audit.kept:
        raise InputError(f"{source} holds no ratings{audit.mention_dropped()}.")
    ratings = ratings.select(~superseded) if superseded.any() else ratings
    audit.notes += [_describe(ratings), *note_lookalikes(ratings)]
    return CleanRatings(ratings, audit, join_titles(file.titles for file in parts), parts[0].layout)


def require_trainable(cleaned: CleanRatings, settings: DataSettings) -> None:
    refuse_constant(cleaned.ratings, settings)
    require_plausible_ratings(cleaned, settings)


def require_plausible_ratings(cleaned: CleanRatings, settings: DataSettings) -> None:
    if not settings.confirmed:
        # Several exports may well overlap.
        expected = [NOT_RATED, REPLACED] if len(cleaned.audit.files) > 1 else [NOT_RATED]
        roles = next((note for note in cleaned.audit.notes if _LONG in note or _WIDE in note), "")
        require_plausible(cleaned.ratings, cleaned.audit, roles, expected)


def _read_file(raw: RawTable, settings: DataSettings) -> tuple[str, _File]:
    is_long = looks_long(raw, settings)
    melted = _read_long(raw, settings) if is_long else _melt(raw, settings)
    ratings, lines = melted.ratings, melted.lines
    row_filter = RowFilter(raw, lines, settings.max_rejected)
    row_filter.audit.notes += melted.notes
    row_filter.reject(melted.unreadable, "rating is not a number", melted.show)
    row_filter.drop(np.isnan(ratings.values), "no rating")
    row_filter.reject((ratings.user_index | ratings.item_index) < 0, "no user or no item", melted.show)
    for rounded in melted.rounded:
        row_filter.reject(rounded, LOST_DIGITS, melted.show)
    if settings.missing:
        row_filter.drop(np.isin(ratings.values, np.array(settings.missing, np.float32)), NOT_RATED)
    if melted.has_blanks or not row_filter.keep.all():
        ratings, lines = ratings.select(row_filter.keep), lines[row_filter.keep]
    layout: Layout = "long" if is_long else "wide"
    return raw.source, _File(ratings, lines, row_filter.audit, melted.titles, layout, melted.has_blanks)


def _describe(ratings: Ratings) -> str:
    low, high = ratings.scale
    return (
        f"{len(ratings.user_ids):,} users, {len(ratings.item_ids):,} items; ratings from {low:g} to "
        f"{high:g}, with mean {ratings.mean:.3f}."
    )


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
    rounded = [
        find_rounded(raw.table[columns.user], users, user_ids),
        find_rounded(raw.table[columns.item], items, item_ids),
    ]
    return _Melted(ratings, raw.lines, unreadable, rounded, show, [f"{_LONG}: {roles}.", *notes], titles)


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
        f"{_WIDE} with a row per {row_role} ({ids}) and a column per {column_role} "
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
    rounded = [find_rounded(labels, row_index[rows], row_ids)]
    return _Melted(ratings, raw.lines[rows], unreadable, rounded, show, notes, titles, has_blanks)


def _superseded(ratings: Ratings) -> np.ndarray:
    """The rows whose pair has a later rating: by time, and then by place in the files."""
    key_type: Any = np.uint32 if len(ratings.user_ids) * len(ratings.item_ids) < 2**32 else np.uint64
    width = key_type(len(ratings.item_ids))

    def keys(rows: slice | np.ndarray) -> np.ndarray:
        return ratings.user_index[rows].astype(key_type) * width + ratings.item_index[rows].astype(key_type)

    ordered = np.empty(len(ratings), key_type)
    for batch in batches(len(ratings), 2**16):
        ordered[batch] = keys(batch)
    ordered.sort()
    repeated = pd.Index(np.unique(ordered[1:][ordered[1:] == ordered[:-1]]))
    superseded = np.zeros(len(ratings), bool)
    if len(repeated):
        del ordered
        involved = np.concatenate(
            [repeated.get_indexer(keys(rows)) >= 0 for rows in batches(len(ratings), 2**20)]
        )
        rows = np.flatnonzero(involved)
        if ratings.times is not None:
            rows = rows[np.argsort(np.nan_to_num(ratings.times[rows], nan=-np.inf), kind="stable")]
        superseded[rows[pd.Index(keys(rows)).duplicated(keep="last")]] = True
    return superseded
