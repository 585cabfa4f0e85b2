"""Files with a rating per row: which column is which."""

from typing import NamedTuple

import numpy as np

from fitmill.core.cells import Cells
from fitmill.core.errors import InputError, name_some
from fitmill.core.text import factorize_text, fold
from fitmill.ratings import names
from fitmill.ratings.settings import DataSettings

SAMPLE_ROWS = 2000
LARGEST_RATING = 1000


class LongColumns(NamedTuple):
    user: str
    item: str
    rating: str
    time: str | None = None
    title: str | None = None


def find_named(cells: Cells, settings: DataSettings) -> dict[str, str]:
    """The columns that the settings or the header give a role."""
    usual = {
        "user": names.USER,
        "item": names.ITEM,
        "rating": names.RATING,
        "time": names.TIME,
        "title": names.TITLE,
    }
    found = {role: cells.require(name, f"data.{role}") for role in usual if (name := getattr(settings, role))}
    for role, choices in usual.items():
        free = (choice for choice in choices if cells.find([choice]) not in found.values())
        if role not in found and cells.has_header and (name := cells.find(free)):
            found[role] = name
    return found


def looks_long(cells: Cells, settings: DataSettings) -> bool:
    """Whether the table has a rating per row. Stops where a narrow table could be either."""
    found = find_named(cells, settings)
    if settings.layout != "auto":
        return settings.layout == "long"
    if settings.first_rating_column or settings.rows != "auto":
        return False
    if "rating" in found or {"user", "item"} <= set(found) or len(cells.names) < 3:
        return True
    if len(cells.names) > 4 or (cells.has_header and found):
        return False
    first, second = (factorize_text(cells.table[name][:SAMPLE_ROWS]) for name in cells.names[:2])
    if len(first[1]) < (first[0] >= 0).sum() or not _holds_ratings(cells, cells.names[1]):
        return True
    if len(cells.names) == 4 and _holds_times(cells, cells.names[3]):
        return True
    if not cells.has_header and _sample(cells, cells.names[1])[0].max() > 20 and (second[0] >= 0).all():
        return True
    raise InputError(
        f"{cells.source} could hold a rating per row or a rating per cell. "
        "Add --set data.layout=long for user, item, rating; or --set data.layout=wide for a sheet."
    )


def find_long_columns(cells: Cells, settings: DataSettings) -> LongColumns:
    """By name where there are names, else in the order user, item, rating, time."""
    found = find_named(cells, settings)
    rest = [name for name in cells.names if name not in found.values()]
    if (
        cells.has_header
        and not {"user", "item"} & set(found)
        and len(rest) > 2
        and fold(rest[0]) in names.ROW_ID
    ):
        rest.pop(0)
    for role in ("user", "item"):
        if role not in found:
            positional = not {"user", "item"} & set(find_named(cells, settings)) and len(cells.names) <= 4
            if not rest or not (positional or not cells.has_header or (len(rest) == 1 and "rating" in found)):
                raise _ask(cells, role)
            found[role] = rest.pop(0)
    if "rating" not in found:
        candidates = [name for name in rest if _holds_ratings(cells, name)]
        if len(candidates) > 1 or not (candidates or len(rest) == 1) or (not candidates and cells.has_header):
            raise _ask(cells, "rating")
        if not candidates and _holds_times(cells, rest[0]):
            raise _ask(cells, "rating")
        found["rating"] = (candidates or rest)[0]
        rest.remove(found["rating"])
    if "time" not in found and len(rest) == 1 and not cells.has_header and _holds_times(cells, rest[0]):
        found["time"] = rest[0]
    return LongColumns(**found)


def _ask(cells: Cells, role: str) -> InputError:
    return InputError(
        f"{cells.source}: it is not clear which column holds the {role}. Its columns are "
        f"{name_some(cells.names, 12)}. Add --set data.{role}=COLUMN, by name or by number."
    )


def _sample(cells: Cells, name: str) -> tuple[np.ndarray, int]:
    """The numbers in a column's first rows, and how many other things are there."""
    values, unreadable = cells.head(SAMPLE_ROWS).numbers(name)
    return values[~np.isnan(values)], int(unreadable.sum())


def _holds_ratings(cells: Cells, name: str) -> bool:
    numbers, others = _sample(cells, name)
    return len(numbers) > others and bool(np.median(np.abs(numbers)) <= LARGEST_RATING)


def _holds_times(cells: Cells, name: str) -> bool:
    numbers, others = _sample(cells, name)
    if len(numbers) > others:
        return bool(np.median(numbers) > LARGEST_RATING)
    return bool((~np.isnat(cells.dates(name)[0])).mean() > 0.5)
