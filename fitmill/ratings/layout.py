"""Whether a table has a rating per row or a rating per cell."""

from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.lists.roles import SAMPLE_ROWS
from fitmill.ratings.long import find_named
from fitmill.ratings.settings import DataSettings
from fitmill.ratings.wide import NARROW, looks_like_sheet


def looks_long(raw: RawTable, settings: DataSettings) -> bool:
    """A sheet needs evidence. Any other table is long, and its columns must then show their roles."""
    if settings.layout != "auto":
        return settings.layout == "long"
    if settings.first_rating_column or settings.rows != "auto":
        return False
    found = find_named(raw, settings)
    if (
        "rating" in found
        or {"user", "item"} <= set(found)
        or not looks_like_sheet(raw.head(SAMPLE_ROWS), settings)
    ):
        return True
    # A few full columns of small numbers may just as well be ids and their ratings.
    has_blanks = any(raw.head(SAMPLE_ROWS).text(name).hasnans for name in raw.names[:NARROW])
    is_evident = has_blanks or len(raw) < NARROW or any(map(str.isdigit, raw.names))
    if len(raw.names) > NARROW or (raw.has_header and found and is_evident):
        return False
    raise InputError(
        f"{raw.source} could hold a rating per row or a rating per cell. "
        "Add --set data.layout=long for user, item, rating; or --set data.layout=wide for a sheet."
    )
