"""From a raw table to features. Training and scoring both come through here."""

import contextlib
import re
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.errors import InputError, name_some
from fitmill.core.numbers import BLANK_WORDS
from fitmill.core.parallel import map_columns
from fitmill.core.raw import RawTable
from fitmill.core.text import factorize_text, loosen, normalize_name
from fitmill.loans.data.schema import Feature, Schema

Parsed = tuple[np.ndarray | pd.Categorical, np.ndarray]
"""A column's values, and which of its cells could not be read."""
Columns = dict[str, Any]
"""An array or a `Categorical` for each feature. For one loan, a DataFrame costs more than all the rest."""
REMEMBERED_CELLS = 20_000
_MONTHS_IN = {"m": 1, "y": 12, "a": 12, "w": 12 / 52, "d": 12 / 365}
"""By a unit's first letter."""
BLANK_LEVELS = BLANK_WORDS - {"none", "na"}
_INFINITE = r"[+-]?(inf|infinity|∞)|#div/0!"
_NO_LEVELS = pd.CategoricalDtype(pd.Index([], dtype="str"))


def read_months(raw: RawTable, name: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Dates as months since 1970, with NaN where there is none or no such column."""
    column = raw.find([name]) if name else None
    if column is None:
        return np.full(len(raw), np.nan, np.float32), np.zeros(len(raw), bool)
    dates, unreadable = raw.dates(column, monthly=True)
    months = np.where(np.isnat(dates), np.nan, dates.astype("datetime64[M]").view(np.int64))
    return months.astype(np.float32), unreadable


def to_month(text: str) -> float:
    """`2018-12` or `today` as months since 1970."""
    return float(np.datetime64(text, "M").view(np.int64))


def name_month(month: float) -> str:
    return str(np.datetime64(int(month), "M"))


def read_category(raw: RawTable, name: str, blanks: Collection[str] = BLANK_LEVELS) -> pd.Categorical:
    """Levels in lower case, so that `INDIVIDUAL` is `Individual`."""
    codes, texts = factorize_text(raw.table[name])
    lower = loosen(texts)
    level_codes, levels = pd.factorize(lower.where(~lower.isin(blanks)))
    return pd.Categorical.from_codes(np.append(level_codes, -1)[codes], levels, validate=False)


def _by_level(
    raw: RawTable, name: str, pattern: str, convert: Callable[[re.Match[str]], float]
) -> tuple[np.ndarray, np.ndarray]:
    codes, texts = factorize_text(raw.table[name])
    levels = [*loosen(texts).tolist(), ""]
    matches = (re.fullmatch(pattern, level) for level in levels)
    values = np.array([convert(match) if match else np.nan for match in matches], np.float32)
    return values[codes], (np.isnan(values) & [level not in BLANK_WORDS for level in levels])[codes]


def read_duration(raw: RawTable, name: str, unit: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """In a `unit` of so many months, which is also that of a bare number. `< 1 year` is 0."""

    def convert(match: re.Match[str]) -> float:
        months = _MONTHS_IN.get(match[3][:1], np.nan) if match[3] else unit
        return 0 if match[1] else float(match[2]) * months / unit

    return _by_level(raw, name, r"(<|less than)?\s*(\d+(?:\.\d+)?)\s*\+?[\s-]*([^\W\d]*)\.?", convert)


def read_grade(raw: RawTable, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Grades in their order: A is 0 and B is 5; A1 is 1 and G5 is 35."""
    return _by_level(
        raw, name, "([a-g])([1-5])?", lambda match: 5 * "abcdefg".index(match[1]) + int(match[2] or 0)
    )


def blank_feature(feature: Feature, rows: int) -> np.ndarray | pd.Categorical:
    if feature.has_levels:
        return pd.Categorical.from_codes(np.full(rows, -1, np.int8), dtype=_NO_LEVELS, validate=False)
    return np.broadcast_to(np.float32("nan"), rows)


def describe_flaw(column: pd.Series) -> str | None:
    """Why a feature has nothing to tell, if so."""
    blanks = column.isna().to_numpy()
    if blanks.any() or not len(column):
        return "empty" if blanks.all() else None
    values = column.cat.codes if column.dtype == "category" else column
    return None if np.ptp(values.to_numpy()) else "one value throughout"


def find_infinite(raw: RawTable, name: str) -> np.ndarray:
    return _by_level(raw, name, _INFINITE, lambda match: 1)[0] == 1


def read_number(raw: RawTable, name: str) -> tuple[np.ndarray, np.ndarray]:
    """`True` is 1 and `False` is 0. A ratio over 0 is a blank."""
    if raw.table[name].null_count == len(raw):  # Older exports have dozens of such columns.
        return np.broadcast_to(np.float32("nan"), len(raw)), np.broadcast_to(False, len(raw))
    values, unreadable = raw.numbers(name)
    if unreadable.any():
        flags = _by_level(raw, name, "(true)|false", lambda match: bool(match[1]))[0]
        values = np.where(unreadable, flags, values)
        unreadable = unreadable & np.isnan(flags) & ~find_infinite(raw, name)
    too_large = np.abs(values) > 1e30
    values = np.where(too_large, np.nan, values) if too_large.any() else values
    return values.astype(np.float32), unreadable | too_large


def read_codes(raw: RawTable, name: str, codes: Sequence[str]) -> pd.Categorical:
    """Which of the codes each cell holds, if any. `-7.0` is the code `-7`."""
    levels = loosen(pd.Index(codes, dtype="str")).unique()
    positions = np.full(len(raw), -1, np.int16)
    if len(levels):
        numbers = raw.numbers(name)[0]
        for position, (code, number) in enumerate(zip(levels, pd.to_numeric(levels, "coerce"), strict=True)):
            if np.isnan(number):
                cells, texts = factorize_text(raw.table[name])
                positions[np.append(loosen(texts) == code, False)[cells]] = position
            else:
                positions[numbers == number] = position
    return pd.Categorical.from_codes(positions, levels)


def require_columns(raw: RawTable, features: Sequence[Feature], absent: Sequence[str]) -> None:
    needed = dict.fromkeys(column for feature in features for column in feature.columns)
    excused = set(map(normalize_name, absent))
    if missing := [name for name in needed if not raw.find([name]) and normalize_name(name) not in excused]:
        listed = ", ".join(f'"{name}"' for name in missing)
        raise InputError(
            f"{raw.source} lacks the model's column {name_some(missing, 20)}. Add "
            f"{'them' if len(missing) > 1 else 'it'}, or read {'them' if len(missing) > 1 else 'it'} as "
            f"blank with --set 'data.absent=[{listed}]'."
        )


def build_features(
    raw: RawTable, schema: Schema, issued: np.ndarray
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """`read_features` of the whole schema, as a table."""
    columns, unreadable = read_features(raw, schema.features, schema.codes, issued)
    return pd.DataFrame(columns, index=pd.RangeIndex(len(raw)), copy=False), unreadable


def read_features(
    raw: RawTable, features: Sequence[Feature], codes: Sequence[str], issued: np.ndarray
) -> tuple[Columns, dict[str, np.ndarray]]:
    """float32 and categorical columns, blank where the file lacks one; and the unreadable cells by column."""

    def read(feature: Feature) -> Parsed:
        name = raw.find(feature.columns)
        if name is None:
            return blank_feature(feature, len(raw)), np.zeros(0, bool)
        values, unreadable = read_column(raw, name, feature.kind, tuple(codes))
        if feature.kind == "history":
            age = issued - values
            return np.where(age < -120, age + 1200, age), unreadable  # `Jan-25` on a loan of 2011 is 1925.
        return values, unreadable

    plain = [feature for feature in features if feature.kind != "ratio"]
    columns, unreadable = {}, {}
    parsed = map_columns(read, plain, len(raw))
    for feature, (values, faults) in zip(plain, parsed, strict=True):
        columns[feature.name] = values
        if faults.any():
            unreadable[raw.find(feature.columns) or feature.name] = faults
    for feature in features:
        if feature.kind == "ratio":
            above, below = (np.asarray(columns[name]) for name in feature.columns)
            columns[feature.name] = above / np.where(below > 1e-6, below, np.float32("nan"))
    return {feature.name: columns[feature.name] for feature in features}, unreadable


def read_column(raw: RawTable, name: str, kind: str, codes: tuple[str, ...] = ()) -> Parsed:
    """Do not change what it gives. A server reads the same cells over and over, so it remembers them."""
    if len(raw) != 1:
        return _parse_column(raw, name, kind, codes)
    cell = raw.table[name][0]
    with contextlib.suppress(InputError):  # The message is to name the cell's own place.
        return _parse_cell(cell.type, cell.as_py(), kind, codes, raw.decimal_mark(name), raw.day_first)
    return _parse_column(raw, name, kind, codes)


@lru_cache(REMEMBERED_CELLS)
def _parse_cell(
    cell_type: pa.DataType,
    cell: object,
    kind: str,
    codes: tuple[str, ...],
    decimal: str | None,
    day_first: bool | None,
) -> Parsed:
    table = pa.table({"cell": pa.array([cell], getattr(cell_type, "value_type", cell_type))})
    raw = RawTable(table, np.zeros(1, int), "", decimal=decimal, day_first=day_first)
    return _parse_column(raw, "cell", kind, codes)


def _parse_column(raw: RawTable, name: str, kind: str, codes: Sequence[str]) -> Parsed:
    if kind == "category":
        return read_category(raw, name), np.zeros(0, bool)
    if kind == "history":
        return read_months(raw, name)
    if kind in ("duration", "years"):
        return read_duration(raw, name, 12 if kind == "years" else 1)
    if kind == "grade":
        return read_grade(raw, name)
    if kind == "code":
        return read_codes(raw, name, codes), np.zeros(0, bool)
    values, unreadable = read_number(raw, name)
    if not codes:
        return values, unreadable
    is_plain = read_codes(raw, name, codes).isna()
    return np.where(is_plain, values, np.float32("nan")), unreadable & is_plain
