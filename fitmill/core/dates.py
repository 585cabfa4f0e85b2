"""Dates as people and spreadsheets write them."""

import contextlib
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from fitmill.core.numbers import BLANK_WORDS, AmbiguousCell
from fitmill.core.text import as_column, factorize_text

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
# Excel takes `Jun-16` for the 16th of June and saves `16-Jun`, so a lone number beside a month is a year.
_MONTH_FORMS = (
    rf"^{_MONTH}[-/ ']+(?P<year>\d{{2}}|\d{{4}})$",
    rf"^(?P<year>\d{{1,2}}|\d{{4}})[-/ ]{_MONTH}$",
    r"^(?P<month>\d{1,2})[-/.](?P<year>\d{4})$",
    r"^(?P<year>19\d\d|20\d\d)(?P<month>0[1-9]|1[0-2])$",
)
_THREE_NUMBERS = r"^(?P<first>\d{1,2})(?P<mark>[-/.])(?P<second>\d{1,2})[-/.](?:\d{4}|\d{2})(?:\D|$)"
_SECONDS = "datetime64[s]"
_NO_DATE = np.datetime64("NaT", "s")

Found = tuple[pd.Index, np.ndarray]
"""The texts that have one form, and their dates."""


def parse_dates(
    column: pa.ChunkedArray, day_first: bool | None, *, monthly: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The column as UTC seconds with NaT for what is not a date, and which of those cells are not blank.

    `monthly` says that the column names months, so that a part which is always 1 is the day.
    """
    if pa.types.is_temporal(column.type) or column.type in (pa.string(), pa.large_string()):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):  # It reads plain ISO 8601.
            # A failing cast is slow, so fail on a few cells.
            column[:200].cast(pa.timestamp("s"), safe=False)
            return column.cast(pa.timestamp("s"), safe=False).to_numpy(), np.zeros(len(column), bool)
    codes, distinct = factorize_text(column)
    texts, dates = pd.Series(distinct), np.full(len(distinct) + 1, _NO_DATE)
    filled, known = np.append(~distinct.str.lower().isin(BLANK_WORDS), False), dates[:-1]

    def three_numbers(rest: pd.Series) -> Found:
        parts, is_day_first = _extract(rest, _THREE_NUMBERS), day_first
        if is_day_first is None and len(parts):
            is_day_first = _find_day_first(parts, monthly)
            unclear = parts.index[parts["first"].astype(int) != parts["second"].astype(int)]
            if is_day_first is None and len(unclear):
                question = "is the day first? Add --set data.day_first=true if so, else data.day_first=false"
                raise AmbiguousCell(int(np.argmax(codes == unclear[0])), distinct[unclear[0]], question)
        return _convert(rest[parts.index], "mixed", bool(is_day_first))

    readers: list[Callable[[pd.Series], Found]] = [
        *(partial(_months, form) for form in _MONTH_FORMS),
        partial(_counted, r"\d{5}(\.\d+)?", "D", "1899-12-30"),
        partial(_counted, r"\d{9,10}", "s", "unix"),
        three_numbers,
        lambda rest: _convert(rest[rest.str.contains(r"^\d{4}")], "ISO8601", False),
        lambda rest: _convert(rest[rest.str.contains(r"\d.*[-/., ].*\d\d")], "mixed", False),
    ]
    for read in readers:
        if not (unread := np.isnat(known) & filled[:-1]).any():
            break
        positions, found = read(texts[unread])
        known[positions] = found
    return dates[codes], (np.isnat(dates) & filled)[codes]


def _extract(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """The named groups of the texts that match. pandas would do this text by text."""
    groups = pc.extract_regex(as_column(texts), pattern)
    matches = groups.is_valid()
    return (
        pa.Table.from_struct_array(groups.filter(matches))
        .to_pandas()
        .set_axis(texts.index[matches.to_numpy()])
    )


def _counted(pattern: str, unit: str, origin: str, texts: pd.Series) -> Found:
    found = texts[texts.str.fullmatch(pattern)]
    return found.index, pd.to_datetime(found.astype(float), unit=unit, origin=origin).to_numpy(_SECONDS)


def _find_day_first(parts: pd.DataFrame, monthly: bool) -> bool | None:
    first, second = parts["first"].astype(int).max(), parts["second"].astype(int).max()
    if (first > 12) != (second > 12):
        return bool(first > 12)
    if (parts["mark"] == ".").all():
        return True
    return bool(first == 1) if monthly and len(parts) > 2 and (first == 1) != (second == 1) else None


def _months(form: str, texts: pd.Series) -> Found:
    found = _extract(texts.str.lower(), form)
    year, months = found["year"].to_numpy(int), found["month"]
    month = np.array([int(name) if name.isdigit() else _MONTHS.index(name) + 1 for name in months], int)
    next_year = pd.Timestamp.now().year + 1
    year = np.where(year >= 100, year, next_year - (next_year - year) % 100)
    dates = ((year - 1970) * 12 + month - 1).astype("datetime64[M]").astype(_SECONDS)
    return found.index, np.where((month >= 1) & (month <= 12), dates, _NO_DATE)


def _convert(texts: pd.Series, form: str, day_first: bool) -> Found:
    """Working out each text's form is slow, so `mixed` ones are first tried in the form of the first."""

    def parse(some: pd.Series, how: str) -> np.ndarray:
        dates = pd.to_datetime(some, format=how, dayfirst=day_first, utc=True, errors="coerce", cache=False)
        return dates.dt.tz_localize(None).to_numpy(_SECONDS, copy=True)

    with warnings.catch_warnings(action="ignore"):
        first = guess_datetime_format(texts.iloc[0], day_first) if form == "mixed" and len(texts) else None
        if not first or first.startswith("%m" if day_first else "%d"):
            return texts.index, parse(texts, form)
        dates = parse(texts, first)
        dates[np.isnat(dates)] = parse(texts[np.isnat(dates)], form)
    return texts.index, dates
