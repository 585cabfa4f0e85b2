"""Which rows train, which choose the winner and which judge it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads
from fitmill.core.settings import SplitSettings


@dataclass(frozen=True)
class Window:
    """Three masks over the same rows."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    as_of: float | None = None
    """The time that the window stands at, in the unit of the rows' times: the rows before it train or
    validate, and the test rows lie from it on. None where the test rows are not the latest."""

    @property
    def known(self) -> np.ndarray:
        """The rows that the winner is fitted on before its test."""
        return self.train | self.validation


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


def draw_uniform(identities: np.ndarray, salt: int) -> np.ndarray:
    """A number from 0 up to 1 that is each identity's own."""
    return (mix(identities, salt) >> np.uint64(11)) * 2.0**-53


def split_rows(
    identities: np.ndarray, times: np.ndarray | None, settings: SplitSettings, seed: int, folds: int = 1
) -> Iterator[Window]:
    """Hold rows out by `times` where they are given, else by each row's identity alone.

    Rows with one time stay together, and rows with none train. Several folds are always random, and come
    after a window that has no validation rows.
    """

    def draw(salt: int, kind: type, convert: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Something for each row, from a uniform number between 0 and 1 that is its own."""
        drawn: np.ndarray = np.empty(len(identities), kind)

        def fill(rows: slice) -> None:
            drawn[rows] = convert(draw_uniform(identities[rows], 2 * seed + salt))

        map_threads(fill, batches(len(drawn), 2**16))
        return drawn

    nothing, as_of = np.zeros(len(identities), bool), None
    if times is None:
        test = draw(0, bool, lambda uniform: uniform < settings.test_share)
    else:
        test = _latest(times, ~np.isnan(times), settings.test_share)
        as_of = float(times[test].min()) if test.any() else None

    if folds > 1:
        yield Window(~test, nothing, test, as_of)
        fold_of_row = draw(1, np.int8, lambda uniform: uniform * folds)
        for fold in range(folds):
            held = fold_of_row == fold
            yield Window(~held & ~test, held & ~test, test, as_of)
        return
    if times is None:
        validation = draw(1, bool, lambda uniform: uniform < settings.validation_share) & ~test
    else:
        validation = _latest(times, ~np.isnan(times) & ~test, settings.validation_share)
    train = ~(validation | test)
    if train.any():
        yield Window(train, validation, test, as_of)
    else:
        yield Window(~nothing, nothing, nothing)  # A handful of rows, and the hash held all of them out.


def _latest(times: np.ndarray, among: np.ndarray, share: float) -> np.ndarray:
    """The rows from the time that comes nearest to leaving `share` of them on the late side."""
    if share == 0:
        return np.zeros(len(times), bool)
    distinct, counts = np.unique(times[among], return_counts=True)
    if len(distinct) < 2:
        raise InputError("There are too few different dates to split by time. Add --set split.kind=random.")
    late_shares = 1 - np.cumsum(counts)[:-1] / counts.sum()
    return among & (times >= distinct[1 + np.argmin(np.abs(late_shares - share))])
