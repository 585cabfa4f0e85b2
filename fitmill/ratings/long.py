"""Files with a rating per row: which column is which."""

import re
from functools import partial
from typing import NamedTuple

import numpy as np

from fitmill.core.raw import RawTable
from fitmill.core.text import normalize_name
from fitmill.lists import roles
from fitmill.lists.names import SPOKEN_FOR, is_id
from fitmill.lists.roles import FEWEST_TO_JUDGE, SAMPLE_ROWS, Columns, Reading, list_free, spread_sample
from fitmill.ratings import names
from fitmill.ratings.settings import DataSettings, RatingsSettings

LARGEST_RATING = 1000
USUAL_NAMES = {
    "user": names.USER,
    "item": names.ITEM,
    "rating": names.RATING,
    "time": names.TIME,
    "title": names.TITLE,
}
_OTHER_MEASURE = re.compile(
    "price|cost|amount|quantity|qty|units|count|weight|hours|plays|views|clicks|event|type|year|month|day|week"
)


class LongColumns(NamedTuple):
    user: str
    item: str
    rating: str
    time: str | None = None
    title: str | None = None


def known_names(settings: RatingsSettings) -> set[str]:
    named = (settings.data.user, settings.data.item, settings.data.time, settings.data.title)
    return {*names.KNOWN, *(normalize_name(name) for name in named if name)}


def find_named(raw: RawTable, settings: DataSettings) -> Columns:
    return roles.find_named(raw, settings, USUAL_NAMES)


def find_long_columns(raw: RawTable, settings: DataSettings) -> LongColumns:
    def otherwise(role: str) -> str:
        if role == "rating":
            return "A log without ratings is for `fitmill events train`."
        if "rating" in find_named(raw, settings):
            return "Training needs the ratings of many users on many items."
        return (
            "If it is a sheet with a rating per cell, say what its rows are: data.rows=users or "
            "data.rows=items. Any other table holds no ratings."
        )

    return LongColumns(**roles.settle(raw, partial(_read, raw, settings), otherwise))


def _read(raw: RawTable, settings: DataSettings, given: Columns) -> Reading:
    named = find_named(raw, DataSettings.parse(dict(settings) | given))
    ids = roles.find_ids(raw, named, SPOKEN_FOR)
    if ids.open_role:
        return ids
    found = ids.columns
    if "rating" not in found:
        free = list_free(raw, found)
        numeric = [name for name in free if _holds_ratings(raw, name)]
        candidates = [name for name in numeric if not (raw.has_header and _is_named_otherwise(name))]
        if not len(numeric) == len(candidates) == 1:
            return Reading(found, "rating", [name for name in candidates if np.ptp(_sample(raw, name)[0])])
        found["rating"] = candidates[0]
        placed = [found[role] for role in ("user", "item") if role not in named]
        if rivals := [name for name in placed if _is_narrower(raw, name, found["rating"])]:
            return Reading(named, "rating", [*rivals, found["rating"]])
    free = list_free(raw, found)
    if settings.time is None and not raw.has_header and len(free) == 1 and _holds_times(raw, free[0]):
        found["time"] = free[0]
    return Reading(found)


def _is_named_otherwise(name: str) -> bool:
    normalized = normalize_name(name)
    return normalized in SPOKEN_FOR or is_id(name) or bool(_OTHER_MEASURE.search(normalized))


def _is_narrower(raw: RawTable, name: str, rating: str) -> bool:
    """Whether a column that only its place makes an id looks more like a scale than the rating's does."""
    own, ratings = (_sample(spread_sample(raw), each)[0] for each in (name, rating))
    if len(own) < FEWEST_TO_JUDGE or (ratings * 2 % 1).any() or np.abs(own).max() > 100:
        return False
    return len(np.unique(own)) < len(np.unique(ratings)) and np.abs(own).max() < np.abs(ratings).max()


def _sample(raw: RawTable, name: str) -> tuple[np.ndarray, int]:
    """The numbers in a column's first rows, and how many other things are there."""
    values, unreadable = raw.head(SAMPLE_ROWS).numbers(name)
    return values[~np.isnan(values)], int(unreadable.sum())


def _holds_ratings(raw: RawTable, name: str) -> bool:
    numbers, others = _sample(raw, name)
    return len(numbers) > others and bool(np.median(np.abs(numbers)) <= LARGEST_RATING)


def _holds_times(raw: RawTable, name: str) -> bool:
    numbers, others = _sample(raw, name)
    if len(numbers) > others:
        return bool(np.median(numbers) > LARGEST_RATING)
    return bool((~np.isnat(raw.dates(name)[0])).mean() > 0.5)
