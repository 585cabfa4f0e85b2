"""The periods of a backtest, and what each gave."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.followup import FollowUp
from fitmill.core.metrics import Metrics


@dataclass(frozen=True)
class Period:
    start: float
    end: float
    """The first time after it, in the unit of the rows' times."""
    dates: tuple[str, str]
    """Those two, for people."""
    name: str

    def find_earlier(self, dates: pd.DataFrame) -> np.ndarray:
        """The rows that may train. `known` is the time from which a row's outcome was known."""
        return np.flatnonzero(dates["known"] < self.start)

    def find_within(self, dates: pd.DataFrame) -> np.ndarray:
        return np.flatnonzero(dates["happened"].between(self.start, self.end, inclusive="left"))


def count_back(first: float, end: float, length: float, periods: int) -> list[tuple[float, float]]:
    """The start and the end of each period, the earliest first. Rows from `first` on must precede them."""
    room = int(np.ceil((end - first) / length)) - 1
    if periods > room:
        advice = f"Ask for at most {room}, or for shorter ones." if room > 0 else "Ask for shorter ones."
        raise InputError(f"The data is too short for {periods} such periods with rows before them. {advice}")
    return [(end - number * length, end - (number - 1) * length) for number in range(periods, 0, -1)]


@dataclass(frozen=True)
class Tried:
    """A model as it would have shipped at a period's start, on that period."""

    winner: str
    train_rows: int
    promised: Metrics
    found: FollowUp


@dataclass(frozen=True)
class PeriodResult:
    period: Period
    tried: Tried | None
    note: str = ""
    """Why nothing was tried, or why it has no figures."""

    @property
    def metrics(self) -> Metrics:
        return self.tried.found.metrics if self.tried else {}

    @property
    def baselines(self) -> dict[str, Metrics]:
        return self.tried.found.baselines if self.tried else {}


def average_periods(results: list[PeriodResult]) -> tuple[Metrics, dict[str, Metrics]]:
    """The model's means, and those of the baselines that have a figure wherever it has one."""
    own = pd.DataFrame([result.metrics for result in results])
    baselines = {}
    for name in dict.fromkeys(name for result in results for name in result.baselines):
        theirs = pd.DataFrame([result.baselines.get(name, {}) for result in results])
        whole = [metric for metric in theirs if theirs[metric].notna().equals(own[metric].notna())]
        if whole:
            baselines[name] = theirs[whole].mean().to_dict()
    return own.mean().to_dict(), baselines
