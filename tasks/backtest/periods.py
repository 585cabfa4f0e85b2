"""The files as they stood at a date, and the rows of the period after it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.backtest import Period
from fitmill.core.raw import RawTable
from fitmill.orchestration.step import step
from fitmill.storage.results import Batches
from fitmill.storage.steps import Step
from fitmill.tasks.shared import Ingested


@dataclass(frozen=True)
class Timeline:
    dates: Batches[pd.DataFrame]
    """For each partition of each file, a row's times: when it `happened`, and from when it was `known`."""
    periods: list[Period]
    notes: list[str]
    audit: RowAudit


def as_dates(times: np.ndarray) -> pd.DataFrame:
    """For rows that are known as they happen."""
    return pd.DataFrame({"happened": times, "known": times})


def _choose_rows(period: Period, is_earlier: bool) -> Callable[[pd.DataFrame], np.ndarray]:
    return period.find_earlier if is_earlier else period.find_within


@step("cut")
def cut(
    *, raw: Step[Ingested], timeline: Step[Timeline], first: int, period: int, is_earlier: bool
) -> Ingested:
    """Take a file's raw rows from before a period, or from within it, so that no step sees any others.

    `first` is the place of the file's first partition in the timeline.
    """
    choose = _choose_rows(timeline.result.periods[period], is_earlier)

    def partitions() -> Iterator[RawTable]:
        for load, dates in zip(
            raw.result.partitions.loaders, timeline.result.dates.loaders[first:], strict=False
        ):
            if len(rows := choose(dates())):
                yield load().take(rows)

    return Ingested(Batches(partitions()))


def cut_each(
    raws: list[Step[Ingested]], timeline: Step[Timeline], period: int, *, is_earlier: bool
) -> list[Step[Ingested]]:
    """Without the files that have no such row."""
    firsts = accumulate((len(raw.result.partitions.loaders) for raw in raws), initial=0)
    side = "before" if is_earlier else "within"
    cuts = [
        cut.labelled(f"{side} {number + 1}" if len(raws) > 1 else side)(
            raw=raw, timeline=timeline, first=first, period=period, is_earlier=is_earlier
        )
        for number, (raw, first) in enumerate(zip(raws, firsts, strict=False))
    ]
    return [each for each in cuts if each.result.partitions.loaders]
