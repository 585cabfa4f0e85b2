"""What a log's lists are to find, and which of its rows choose and judge them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.csr import count_each
from fitmill.core.errors import InputError
from fitmill.core.settings import SplitSettings
from fitmill.core.split import Window, mix, split_rows
from fitmill.lists.log import Log
from fitmill.lists.periods import describe_period, describe_time, find_end, suggest_periods
from fitmill.lists.rules import Rules
from fitmill.lists.settings import ListSplit

FEWEST_USERS = 20
"""So many users must come back in a period for it to choose between models."""
REPEAT_SHARE = 0.05
"""Lists repeat where at least this share of a period's pairs are not new."""


@dataclass(frozen=True)
class Split:
    window: Window
    rules: Rules
    notes: list[str]


def split_log(
    log: Log,
    settings: ListSplit,
    seed: int,
    *,
    test: Log | None = None,
    repeats: bool | None = None,
    scale: tuple[float, float] | None = None,
    liked: float | None = None,
    fewest_users: int = FEWEST_USERS,
) -> Split:
    """With given `test` rows, the window's test rows are only those that they repeat, which never train."""
    has_test = bool(settings.test_share) and not test
    period, end, why_not = _settle_period(log, settings, test, has_test, fewest_users)
    if why_not and settings.kind == "time":
        raise InputError(f"Lists cannot be split by time, because {why_not}. Add --set split.kind=random.")
    values = {"period": period, "end": end, "by_time": not why_not, "scale": scale, "liked": liked}
    values["repeats"] = bool(repeats)
    if period and end is not None and not why_not:
        window = _split_by_time(log, period, end, has_test, bool(settings.validation_share))
        notes = [
            f"Lists are {'chosen and tested' if has_test else 'chosen'} on the latest periods of "
            f"{describe_period(period, end)} up to {describe_time(end)}."
        ]
    else:
        shares = SplitSettings(
            test_share=settings.test_share * has_test, validation_share=settings.validation_share
        )
        window = next(split_rows(identify(log, Rules.parse(values)), None, shares, seed))
        notes = (
            [f"Lists are judged on a random share of the rows, because {why_not}."]
            if log.times is not None
            else []
        )
    if not scale:
        values["unit"] = float(np.median(log.values[window.known]))
        values["repeats"], sentence = _settle_repeats(log, window, repeats, by_time=not why_not)
        notes.append(sentence)
    rules = Rules.parse(values)
    if test and (rules.by_time or not rules.repeats):
        window = _hold_out(window, np.isin(identify(log, rules), identify(test, rules)))
    return Split(window, rules, notes)


def identify(log: Log, rules: Rules) -> np.ndarray:
    """A uint64 per row. A pair's events share one, unless some of them may train while others judge."""
    pairs = log.identities()
    if rules.by_time and not rules.scale:
        return mix(pairs, 0 if log.times is None else np.nan_to_num(log.times).view(np.uint64))
    return mix(pairs, pd.Series(pairs).groupby(pairs).cumcount().to_numpy()) if rules.repeats else pairs


def _settle_period(
    log: Log, settings: ListSplit, test: Log | None, has_test: bool, fewest_users: int
) -> tuple[float | None, float | None, str]:
    """The period, the log's end, and why lists cannot go by time, if they cannot."""
    if log.times is None or not (periods := suggest_periods(log.times, settings.days)):
        return None, None, "the rows have no times" if log.times is None else "nearly all rows have one time"
    ends = [find_end(log.times, period) for period in periods]
    if settings.kind == "random":
        return periods[0], ends[0], "that was asked for"
    if (
        settings.kind == "auto"
        and test
        and test.times is not None
        and (test.times < ends[0] - periods[0]).mean() > 0.25
    ):
        return periods[0], ends[0], "the test rows are not the latest"
    for period, end in zip(periods, ends, strict=True):
        window = _split_by_time(log, period, end, has_test, True)
        is_known = count_each(log.user_index[window.train], len(log.user_ids)) > 0
        returning = int((is_known & (count_each(log.user_index[window.validation], len(is_known)) > 0)).sum())
        if returning >= (fewest_users if settings.kind == "auto" else 1):
            return period, end, ""
    return periods[0], ends[0], f"only {returning:,} users come back in {describe_period(period, end)}"


def _split_by_time(log: Log, period: float, end: float, has_test: bool, has_validation: bool) -> Window:
    assert log.times is not None
    cut = end - period if has_test else end
    test = log.times > cut if has_test else np.zeros(len(log), bool)
    validation = (log.times > cut - period) & ~test & has_validation
    return Window(~(test | validation), validation, test, cut if has_test else None)


def _settle_repeats(log: Log, window: Window, asked: bool | None, *, by_time: bool) -> tuple[bool, str]:
    says = {True: "Lists may repeat what a user has had", False: "Lists leave out what a user has had"}
    if asked is not None:
        return asked, f"{says[asked]}, as model.repeats says."
    if not by_time or not window.validation.any():
        return False, f"{says[False]}. To let them repeat it, add --set model.repeats=true."
    is_known = count_each(log.user_index[window.train], len(log.user_ids)) > 0
    later = pd.unique(log.pair_keys(window.validation & is_known[log.user_index]))
    share = float(pd.Index(later).isin(log.pair_keys(window.train)).mean())
    repeats = share >= REPEAT_SHARE
    return repeats, (
        f"{says[repeats]}, because {share:.0%} of what users came back for was a repeat. "
        f"To change that, add --set model.repeats={str(not repeats).lower()}."
    )


def _hold_out(window: Window, repeated: np.ndarray) -> Window:
    if repeated.all():
        raise InputError("Every row is in the test file too, so none is left to train on.")
    train, validation = window.train & ~repeated, window.validation & ~repeated
    return Window(train, validation, repeated) if train.any() else Window(validation, train, repeated)
