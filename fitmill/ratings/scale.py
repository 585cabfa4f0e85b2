"""Values that are not ratings: codes for "not rated", and values off the scale."""

from collections.abc import Callable

import numpy as np

from fitmill.core.errors import InputError, name_some
from fitmill.ratings.data import Ratings
from fitmill.ratings.settings import DataSettings

FEWEST_TO_JUDGE = 20
_TO_EVENTS = "For lists from such a log, use `fitmill events train`."


def check_values(
    values: np.ndarray, find_line: Callable[[int], str], source: str, settings: DataSettings, has_blanks: bool
) -> None:
    """Stop at values outside `data.scale`, or else at one that looks like a code for "not rated".

    `has_blanks` says that the file has its own way to leave a rating out, so a 0 is meant.
    """
    if settings.scale:
        low, high = np.array(settings.scale, np.float32)
        if len(outside := np.flatnonzero((values < low) | (values > high))):
            examples = name_some((f"{find_line(at)} ({values[at]:g})" for at in outside[:5]), 5)
            raise InputError(
                f"{source}: {len(outside):,} ratings are outside data.scale, {low:g} to {high:g}: "
                f"{examples}. "
                f'Mend them or the scale. If a value means "not rated", add '
                f"--set 'data.missing=[{values[outside[0]]:g}]'."
            )
    elif settings.missing is None and len(values):
        distinct, counts = np.unique(values, return_counts=True)
        _refuse_counts(distinct, counts, source)
        if len(codes := _find_codes(distinct, counts, has_blanks)):
            suspect = np.isin(distinct, codes)
            listed, rest = ", ".join(f"{code:g}" for code in codes), distinct[~suspect]
            raise InputError(
                f"{source}: {counts[suspect].sum():,} of {len(values):,} values are {listed} (first on "
                f"{find_line(int(np.argmax(np.isin(values, codes))))}), and the rest run from {rest[0]:g} to "
                f"{rest[-1]:g}. If that means \"not rated\", add --set 'data.missing=[{listed}]'. If all "
                "are ratings, add --set 'data.missing=[]'."
            )


def _refuse_counts(distinct: np.ndarray, counts: np.ndarray, source: str) -> None:
    """A scale has an end. Plays and quantities have a tail of many values, far above the usual one."""
    median = distinct[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    if distinct[0] >= 0 and distinct[-1] > 100 and (distinct > 10 * max(median, 1)).sum() > 5:
        raise InputError(
            f"{source}: the values run up to {distinct[-1]:,.0f}, and half are at most {median:g}, so they "
            f"are counts and not ratings. {_TO_EVENTS} If they are ratings, give their scale as data.scale."
        )


def refuse_constant(ratings: Ratings, settings: DataSettings) -> None:
    """No model of them could beat their mean, and so none would ever be promoted."""
    low, high = ratings.scale
    if low == high and len(ratings) >= FEWEST_TO_JUDGE and not settings.scale:
        raise InputError(f"Every rating is {low:g}, so there is no rating to predict. {_TO_EVENTS}")


def _find_codes(distinct: np.ndarray, counts: np.ndarray, has_blanks: bool) -> np.ndarray:
    if len(distinct) < 3:
        return distinct[:0]
    cut = int(np.argmax(np.diff(distinct))) + 1
    gap = distinct[cut] - distinct[cut - 1]
    for codes, rest in ((distinct[cut:], distinct[:cut]), (distinct[:cut], distinct[cut:])):
        if (
            len(codes) <= min(3, len(rest) - 1)
            and gap > np.ptp(rest)
            and np.abs(codes).min() > 10
            and gap > 10
        ):
            return codes
    if distinct[0] < 0 <= distinct[1] and distinct[-1] > 1 and distinct[-1] != -distinct[0]:
        return distinct[:1]
    # The end of a scale is rarer than its neighbour, or at least no commoner beyond chance.
    is_common = counts[0] > counts.sum() / 2 or counts[0] - counts[1] > 4 * np.sqrt(counts[0] + counts[1])
    return (
        distinct[:1]
        if distinct[0] == 0 and distinct[1] >= 0.5 and is_common and not has_blanks
        else distinct[:0]
    )
