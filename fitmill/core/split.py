"""Which rows train, which choose the winner and which judge it."""

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads
from fitmill.core.settings import SplitSettings

TEST = -1
TRAIN = -2
VALIDATION = 0
"""Parts from 0 up are validation folds. A plain validation set is the only fold."""


def hash_texts(texts: pd.Index | pd.Series) -> np.ndarray:
    """A uint64 per text, the same in every process and release."""
    return pd.util.hash_array(np.asarray(texts, object), categorize=False)


def mix(hashes: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """New hashes from old ones and a salt, by SplitMix64's finalizer."""
    mixed = hashes * np.uint64(0x9E3779B97F4A7C15) + np.asarray(salt, np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))


def assign_parts(
    identities: np.ndarray, times: np.ndarray | None, settings: SplitSettings, seed: int, folds: int = 1
) -> np.ndarray:
    """Each row's part, as int8: by `times` where they are given, else by the row's identity alone.

    Rows with one time stay together, and rows with none train. Several folds are always random.
    """
    parts = np.full(len(identities), TRAIN, np.int8)

    def draw(rows: slice, salt: int) -> np.ndarray:
        return (mix(identities[rows], 2 * seed + salt) >> np.uint64(11)) * 2.0**-53

    def assign(rows: slice) -> None:
        if folds > 1:
            parts[rows] = draw(rows, 1) * folds
        elif times is None:
            parts[rows][draw(rows, 1) < settings.validation_share] = VALIDATION
        if times is None:
            parts[rows][draw(rows, 0) < settings.test_share] = TEST

    map_threads(assign, batches(len(parts), 2**16))
    if times is not None:
        dated = ~np.isnan(times)
        parts[_latest(times, dated, settings.test_share)] = TEST
        if folds == 1:
            parts[_latest(times, dated & (parts != TEST), settings.validation_share)] = VALIDATION
    elif folds == 1 and not (parts == TRAIN).any():
        parts[:] = TRAIN  # A handful of rows, and the hash held all of them out.
    return parts


def _latest(times: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
    """The rows from the time that comes nearest to leaving `share` of them on the late side."""
    if share == 0:
        return np.zeros(len(times), bool)
    distinct, counts = np.unique(times[among], return_counts=True)
    if len(distinct) < 2:
        raise InputError("There are too few different dates to split by time. Add --set split.kind=random.")
    late_shares = 1 - np.cumsum(counts)[:-1] / counts.sum()
    return among & (times >= distinct[1 + np.argmin(np.abs(late_shares - share))])
