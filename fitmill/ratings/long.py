"""Files with a rating per row: which column is which."""

from typing import NamedTuple

import numpy as np

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.text import factorize_text, normalize_name
from fitmill.ratings import names
from fitmill.ratings.settings import DataSettings, RatingsSettings

SAMPLE_ROWS = 2000
LARGEST_RATING = 1000


class LongColumns(NamedTuple):
    user: str
    item: str
    rating: str
    time: str | None = None
    title: str | None = None


def known_names(settings: RatingsSettings) -> set[str]:
    named = (settings.data.user, settings.data.item, settings.data.time, settings.data.title)
    return {*names.KNOWN, *(normalize_name(name) for name in named if name)}


def find_named(raw: RawTable, settings: DataSettings) -> dict[str, str]:
    """The columns that the settings or the header give a role."""
    usual = {
        "user": names.USER,
        "item": names.ITEM,
        "rating": names.RATING,
        "time": names.TIME,
        "title": names.TITLE,
    }
    found = {role: raw.require(name, f"data.{role}") for role in usual if (name := getattr(settings, role))}
    for role, choices in usual.items():
        free = (choice for choice in choices if raw.find([choice]) not in found.values())
        if role not in found and raw.has_header and (name := raw.find(free)):
            found[role] = name
    return found


def looks_long(raw: RawTable, settings: DataSettings) -> bool:
    """Whether the table has a rating per row. Stops where a narrow table could be either."""
    found = find_named(raw, settings)
    if settings.layout != "auto":
        return settings.layout == "long"
    if settings.first_rating_column or settings.rows != "auto":
        return False
    if "rating" in found or {"user", "item"} <= set(found) or len(raw.names) < 3:
        return True
    if len(raw.names) > 4 or (raw.has_header and found):
        return False
    first, second = (factorize_text(raw.table[name][:SAMPLE_ROWS]) for name in raw.names[:2])
    if len(first[1]) < (first[0] >= 0).sum() or not _holds_ratings(raw, raw.names[1]):
        return True
    if len(raw.names) == 4 and _holds_times(raw, raw.names[3]):
        return True
    if not raw.has_header and _sample(raw, raw.names[1])[0].max() > 20 and (second[0] >= 0).all():
        return True
    raise InputError(
        f"{raw.source} could hold a rating per row or a rating per cell. "
        "Add --set data.layout=long for user, item, rating; or --set data.layout=wide for a sheet."
    )


def find_long_columns(raw: RawTable, settings: DataSettings) -> LongColumns:
    """By name where there are names, else in the order user, item, rating, time."""
    found = find_named(raw, settings)
    rest = [name for name in raw.names if name not in found.values()]
    if (
        raw.has_header
        and not {"user", "item"} & set(found)
        and len(rest) > 2
        and normalize_name(rest[0]) in names.ROW_ID
    ):
        rest.pop(0)
    for role in ("user", "item"):
        if role not in found:
            positional = not {"user", "item"} & set(find_named(raw, settings)) and len(raw.names) <= 4
            if not rest or not (positional or not raw.has_header or (len(rest) == 1 and "rating" in found)):
                raise _ask(raw, role)
            found[role] = rest.pop(0)
    if "rating" not in found:
        candidates = [name for name in rest if _holds_ratings(raw, name)]
        if len(candidates) > 1 or not (candidates or len(rest) == 1) or (not candidates and raw.has_header):
            raise _ask(raw, "rating")
        if not candidates and _holds_times(raw, rest[0]):
            raise _ask(raw, "rating")
        found["rating"] = (candidates or rest)[0]
        rest.remove(found["rating"])
    if "time" not in found and len(rest) == 1 and not raw.has_header and _holds_times(raw, rest[0]):
        found["time"] = rest[0]
    return LongColumns(**found)


def _ask(raw: RawTable, role: str) -> InputError:
    without = " A log without ratings is for `fitmill events train`." if role == "rating" else ""
    return InputError(
        f"{raw.source}: it is not clear which column holds the {role}. Its columns are "
        f"{name_some(raw.names, 12)}. Add --set data.{role}=COLUMN, by name or by number.{without}"
    )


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
