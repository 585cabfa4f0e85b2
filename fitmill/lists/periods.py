"""A log's times, and the periods that they fall into."""

import re

import numpy as np

from fitmill.core.raw import RawTable

DAY = 86_400
PERIOD_DAYS = 14
FEWEST_PERIODS = 8
"""A log is at least this many default periods long."""
_SAMPLE = 200_000
_SERIAL_1970 = 25_569
_DATES = (1e8, 5e9)
"""Seconds from 1973 to 2128."""


def read_times(raw: RawTable, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Seconds where the column holds dates, and else its plain numbers; and which cells cannot be read."""
    numbers, others = raw.head(200).numbers(name)
    numbers = numbers[~np.isnan(numbers)]
    is_compact = len(numbers) and all(_is_compact_date(number) for number in numbers)
    if is_compact or others.sum() > len(numbers) or not len(numbers):
        dates, unreadable = raw.dates(name)
        if not np.isnat(dates).all():
            return np.where(np.isnat(dates), np.nan, dates.view(np.int64)), unreadable
    times, unreadable = raw.numbers(name)
    usual = np.median(numbers) if len(numbers) else 0
    if _are_serial_dates(numbers, name):
        return np.round((times - _SERIAL_1970) * DAY), unreadable
    per_second = next((unit for unit in (1e3, 1e6, 1e9) if are_dates(usual / unit)), None)
    return (times / per_second if per_second else times), unreadable


def _are_serial_dates(numbers: np.ndarray, name: str) -> bool:
    """A spreadsheet's days, which a counter of as many digits could pass for but for its name."""
    is_dated = bool(re.search("date|time", name, re.IGNORECASE) or (numbers % 1).any())
    return bool(is_dated and len(numbers) and numbers.min() >= 30_000 and numbers.max() <= 60_000)


def _is_compact_date(number: float) -> bool:
    """Such as 20240131."""
    return 19_700_101 <= number <= 21_001_231 and 1 <= number // 100 % 100 <= 12 and 1 <= number % 100 <= 31


def are_dates(time: float) -> bool:
    return bool(_DATES[0] <= time <= _DATES[1])


def _sample(times: np.ndarray) -> np.ndarray:
    some = times[:: -(-len(times) // _SAMPLE)]
    return some[~np.isnan(some)]


def suggest_periods(times: np.ndarray, days: float | None) -> list[float]:
    """The period, and then longer ones for a log whose users seldom come back. Empty if time stands still."""
    if not len(some := _sample(times)):
        return []
    first, middle, last = np.quantile(some, [0.005, 0.5, 0.995], method="nearest")
    if (span := float(last - first)) == 0:
        return []
    if days:
        return [days * DAY if are_dates(middle) else days]
    period = span / FEWEST_PERIODS
    if are_dates(middle) and period >= DAY:
        period = min(PERIOD_DAYS, period // DAY) * DAY
    return [period * factor for factor in (1, 2, 4, 8) if factor == 1 or 4 * period * factor <= span]


def find_end(times: np.ndarray, period: float) -> float:
    """The latest time, but for a few strays long after all the others, such as a year typed wrong."""
    bulk_end = np.quantile(_sample(times), 0.995, method="nearest")
    tail = np.unique(times[times >= bulk_end])
    gaps = np.flatnonzero(np.diff(tail) > period / 2)
    return float(tail[gaps[0] if len(gaps) else -1])


def describe_period(period: float, end: float) -> str:
    if not are_dates(end):
        return f"{period:,.4g} units of time"
    size, unit = next(
        each
        for each in ((DAY, "day"), (3600, "hour"), (60, "minute"), (1, "second"))
        if period >= each[0] or each[0] == 1
    )
    return f"{period / size:.3g} {unit}{'' if period == size else 's'}"


def describe_time(time: float) -> str:
    return str(np.datetime64(int(time), "s").astype("datetime64[D]")) if are_dates(time) else f"{time:,.10g}"
