"""The periods of a backtest of ratings or events."""

from collections.abc import Sequence

import numpy as np

from fitmill.core.backtest import Period, count_back
from fitmill.core.errors import InputError
from fitmill.core.settings import BacktestOptions
from fitmill.lists.periods import DAY, are_dates, describe_period, describe_time, find_end, suggest_periods


def plan_periods(
    parts: Sequence[np.ndarray], options: BacktestOptions, days: float | None
) -> tuple[list[Period], list[str]]:
    """From each file's times.

    The last period ends with the log's last day. `days` is the recipe's own length.
    """
    times = np.concatenate(parts)
    if not (lengths := suggest_periods(times, options.length or days)):
        raise InputError("A backtest needs rows from different times, and nearly all of these have one.")
    length = lengths[0] if lengths[0] < 1 or options.length or days else lengths[0] // 1
    last = find_end(times, length)
    is_daily = are_dates(last) and length % DAY == 0
    unit = DAY if is_daily else 1 if length >= 1 else length / 1000

    def describe(time: float) -> str:
        return str(np.datetime64(int(time), "s")) if are_dates(last) and not is_daily else describe_time(time)

    spans = count_back(float(np.nanmin(times)), (last // unit + 1) * unit, length, options.periods)
    periods = [Period(start, end, (describe(start), describe(end)), describe(start)) for start, end in spans]
    notes = [f"Each period has {describe_period(length, last)}, and is named by its start."]
    if undated := int(np.isnan(times).sum()):
        notes.append(f"{undated:,} rows have no time, and neither train nor judge.")
    return periods, notes
