"""Sheets with a rating per cell: which columns hold ratings, and which way round."""

import re
from collections import Counter
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.text import normalize_name
from fitmill.lists.roles import FEWEST_TO_JUDGE
from fitmill.ratings import names
from fitmill.ratings.long import find_named
from fitmill.ratings.settings import DataSettings

_DESCRIBING = frozenset((*names.ATTRIBUTE, *names.KNOWN))
NARROW = 4
"""Up to so many columns are usual for a rating per row."""
TOP_OF_SCALES = 100
MOST_STRANGERS = 6
"""A table with more columns of other numbers is one of measurements."""


class Sheet(NamedTuple):
    rows_are_users: bool
    id_column: str | None
    """None where the rows have no ids and are numbered from 1."""
    title_column: str | None
    columns: list[str]
    column_ids: list[str]
    notes: list[str]


class _Profile(NamedTuple):
    """What a column's cells are like, leaving out blanks and missing codes."""

    numbers: int
    texts: int
    high: float
    whole: bool


def _profile(raw: RawTable, name: str, missing: list[float]) -> _Profile:
    values, unreadable = raw.numbers(name)
    numbers = values[~np.isnan(values) & ~np.isin(values, missing)]
    high = np.abs(numbers).max() if len(numbers) else np.nan
    return _Profile(len(numbers), int(unreadable.sum()), high, bool((numbers * 2 % 1 == 0).all()))


def looks_like_sheet(raw: RawTable, settings: DataSettings) -> bool:
    """A sheet has a row for each id, and several columns on one scale."""
    profiles = {name: _profile(raw, name, settings.missing or []) for name in raw.names}
    ignored = {raw.require(name, "data.ignore") for name in settings.ignore}
    named = [name for role, name in find_named(raw, settings).items() if role in ("user", "item")]
    columns = _find_rating_columns(raw, profiles, {*ignored, *named})
    filled = [name for name in columns if profiles[name].numbers]
    if len(columns) < 2 or not filled:
        return False
    on_scale = _share_on_scale([raw.numbers(name)[0] for name in filled])
    if not (labels := named or _besides(raw.names, *columns, *ignored)):
        return len(columns) > NARROW and on_scale > 0.85
    fewest = 1 if len(columns) <= NARROW else 0.8
    are_distinct = (texts.nunique() >= fewest * texts.count() for texts in map(raw.text, labels))
    return on_scale > 2 / 3 and (any(are_distinct) if raw.has_header else all(are_distinct))


def _share_on_scale(columns: list[np.ndarray]) -> float:
    """Of the columns, those that end near one number. 0 if one ends far below, as ratings beside ids do."""
    sizes = [np.abs(values[~np.isnan(values)]) for values in columns]
    levels = list(map(np.unique, sizes))
    is_full = np.array(
        [len(each) >= FEWEST_TO_JUDGE and len(own) > 2 for each, own in zip(sizes, levels, strict=True)]
    )
    # The largest value of a full column may be a code for "not rated".
    tops = np.array([own[-2] if full else own[-1] for own, full in zip(levels, is_full, strict=True)])
    usual = np.quantile(tops, 0.5, method="lower")
    is_far_below = is_full & (2 * tops + 5 < usual)
    is_near = tops <= 2 * usual + 5
    if usual > TOP_OF_SCALES or is_far_below.any() or (~is_near).sum() > MOST_STRANGERS:
        return 0
    return float(is_near.mean())


def find_sheet(raw: RawTable, settings: DataSettings) -> Sheet:
    profiles = {name: _profile(raw, name, settings.missing or []) for name in raw.names}
    found, notes = find_named(raw, settings), list[str]()
    ignored = {raw.require(name, "data.ignore") for name in settings.ignore}
    given = {found[role] for role in ("user", "item", "title") if getattr(settings, role)}
    if settings.first_rating_column:
        start = raw.names.index(raw.require(settings.first_rating_column, "data.first_rating_column"))
        columns = _besides(raw.names[start:], *ignored, *given)
    else:
        columns = _find_rating_columns(raw, profiles, ignored | given)
    if not columns:
        raise InputError(
            f"{raw.source} has no column of ratings. Its columns are {name_some(raw.names, 12)}."
        )
    others = _besides(raw.names, *columns, *ignored)
    counter = None
    if not raw.has_header and _counts_ratings(raw, columns[0] if not others else others[0], columns):
        counter = others.pop(0) if others else columns.pop(0)
        notes.append(f"Column {counter} counts each row's ratings, so it is left out.")
    if not settings.first_rating_column:
        _refuse_strangers(raw, columns, profiles)
    if not raw.has_header and settings.header is None and others:
        _refuse_numeric_header(raw, columns)

    rows_are_users = _find_orientation(raw, settings, found, columns)
    id_column, title_column = _find_labels(raw, settings, found, others, profiles, rows_are_users)
    if left := _besides(raw.names, *columns, id_column, title_column, counter):
        notes.append(f"Not read as ratings: {'' if raw.has_header else 'column '}{name_some(left, 12)}.")
    column_ids = columns if raw.has_header else [str(number + 1) for number in range(len(columns))]
    return Sheet(rows_are_users, id_column, title_column, columns, column_ids, notes)


def _besides(names: list[str], *taken: str | None) -> list[str]:
    lookup = set(taken)
    return [name for name in names if name not in lookup]


def _stem(name: str) -> str | None:
    """`user` for `User 12`; None for a name that does not end in a number."""
    found = re.fullmatch(r"(\D*)\d+", normalize_name(re.sub(r" \(\d+\)$", "", name)))
    return found[1] if found else None


def _find_rating_columns(raw: RawTable, profiles: dict[str, _Profile], excluded: set[str]) -> list[str]:
    def may_hold_ratings(name: str) -> bool:
        profile = profiles[name]
        describes = raw.has_header and (normalize_name(name) in _DESCRIBING or name in raw.unnamed)
        return name not in excluded and not describes and profile.texts <= profile.numbers

    candidates = [name for name in raw.names if may_hold_ratings(name)]
    if not raw.has_header:
        first = raw.names[0]
        ids = first in candidates and profiles[first].whole and raw.text(first).nunique() == len(raw)
        beyond = ids and profiles[first].high > np.nanmedian([profile.high for profile in profiles.values()])
        return candidates[1:] if beyond else candidates
    stems = Counter(map(_stem, candidates))
    stem = max(stems, key=stems.__getitem__, default=None)
    wanted = set(candidates)
    runs = [list(run) for fits, run in groupby(raw.names, lambda name: name in wanted) if fits]
    if stem is not None and stems[stem] > len(candidates) / 2:
        # Users are numbered here, so a number column that stands apart from them describes the rows.
        return [name for run in runs if any(_stem(name) == stem for name in run) for name in run]
    return candidates


def _counts_ratings(raw: RawTable, counter: str, columns: list[str]) -> bool:
    """Whether a column says how many cells of its row are not blank, or not the commonest value."""
    block = np.column_stack(
        [raw.head(500).numbers(name)[0] for name in columns if name != counter] or [np.empty(0)]
    )
    if not block.size or np.isnan(block).all():
        return False
    filled, counts = ~np.isnan(block), raw.head(500).numbers(counter)[0]
    commonest = pd.Series(block[filled]).mode()[0]
    tallies = (filled.sum(axis=1), (filled & (block != commonest)).sum(axis=1))
    return len(counts) > 2 and any(np.array_equal(counts, tally) for tally in tallies)


def _refuse_strangers(raw: RawTable, columns: list[str], profiles: dict[str, _Profile]) -> None:
    """Stop at a column of numbers that is unlike the others, such as a year or an average."""
    table = pd.DataFrame([profiles[name] for name in columns], columns).query("numbers > 0")
    if len(table) < 3:
        return
    stems = pd.Series([_stem(name) for name in table.index], table.index, object)
    numbered = stems.notna() & (stems.notna().mean() > 0.5) & raw.has_header
    far = table["high"] > 2 * table["high"].quantile(0.6) + 5
    finer = ~table["whole"] & (table["whole"].mean() > 0.6)
    fuller = (table["numbers"] == len(raw)) & (len(raw) >= 20) & (table["numbers"].median() < 0.5 * len(raw))
    strange = (far | finer | (fuller & raw.has_header)) & ~numbered
    if strangers := list(table.index[strange]):
        listed = ", ".join(f'"{name}"' for name in strangers[:20])
        raise InputError(
            f"{raw.source}: the numbers in column {name_some(strangers)} are unlike the other ratings. If "
            f"they are not ratings, add --set 'data.ignore=[{listed}]'. If they are, add --set "
            f"'data.first_rating_column={columns[0]}'."
        )


def _refuse_numeric_header(raw: RawTable, columns: list[str]) -> None:
    first = np.array([raw.head(1).numbers(name)[0][0] for name in columns])
    if (first % 1 == 0).all() and len(set(first)) == len(first) > 2:
        raise InputError(
            f"{raw.source}, line {raw.lines[0]} could hold ids or ratings. "
            "Add --set data.header=true if it names the columns, else --set data.header=false."
        )


def _find_orientation(
    raw: RawTable, settings: DataSettings, found: dict[str, str], columns: list[str]
) -> bool:
    if settings.rows != "auto":
        return settings.rows == "users"
    if not raw.has_header:
        return True
    stems = Counter(_stem(name) for name in columns)
    stem = stems.most_common(1)[0][0]
    if ("user" in found) != ("item" in found):
        return "user" in found
    if stem in (*names.USER, "u", *names.ITEM, "i", "m"):
        return stem not in (*names.USER, "u")
    if settings.layout == "wide":
        return False
    raise InputError(
        f"{raw.source} is a wide sheet, but its header does not say which way round. Add --set "
        f"data.rows=items if the columns ({name_some(columns, 3)}) are users, or --set data.rows=users if "
        "they are items."
    )


def _find_labels(
    raw: RawTable,
    settings: DataSettings,
    found: dict[str, str],
    others: list[str],
    profiles: dict[str, _Profile],
    rows_are_users: bool,
) -> tuple[str | None, str | None]:
    """The columns of the rows' ids and of their titles. An `id` or `index` wins over a name."""
    role = "user" if rows_are_users else "item"
    texts = [name for name in others if profiles[name].texts > profiles[name].numbers]
    plain = [
        name
        for name in others
        if normalize_name(name) not in names.ATTRIBUTE or normalize_name(name) == "name"
    ]
    named = found.get(role)
    if named and (getattr(settings, role) or normalize_name(named).endswith("id")):
        id_column: str | None = named
    else:
        id_column = raw.find(names.ROW_ID) or named or next((name for name in plain if name in texts), None)
        id_column = id_column or next(iter(plain), None)
    titles = (name for name in texts if normalize_name(name) in (*names.ITEM, "name") and name != id_column)
    title_column = found["title"] if settings.title else next(titles, None)
    return id_column, None if rows_are_users else title_column
