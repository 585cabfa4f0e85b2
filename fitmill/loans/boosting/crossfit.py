"""Margins of loans from boosters that did not train on them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xgboost
from threadpoolctl import threadpool_limits

from fitmill.core.parallel import map_threads, thread_count
from fitmill.core.split import draw_uniform
from fitmill.loans.boosting.matrix import LARGE_ROWS, predict_outputs
from fitmill.loans.boosting.training import train_again
from fitmill.loans.boosting.trial import Trial, boosting
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, Rows

FOLDS = 3
ENOUGH_LOANS = 5000
"""So many held-out loans of the rarer class settle a calibration."""
ENOUGH_WIDE_LOANS = 150
"""So many must do on a wide table, where the folds would be most of a run."""
SPARE_SHARE = 0.08
"""A booster does not miss up to this share of its loans."""


def _draw(loans: Loans) -> np.ndarray:
    """A uniform number that a customer keeps from week to week."""
    return draw_uniform(loans.groups, 2**41)


def _enough_share(loans: Loans, enough: int = ENOUGH_LOANS) -> float:
    bad = int(np.count_nonzero(loans.labels))
    return enough / max(1, min(bad, len(loans) - bad)) / min(1, loans.sample_share or 1)


def find_spare(loans: Loans) -> np.ndarray:
    """Of a very large book, the few loans that calibrate and never train. Of any other, none."""
    if loans.target.task != "binary" or (share := _enough_share(loans)) > SPARE_SHARE:
        return np.zeros(len(loans), bool)
    return _draw(loans) < share


def predict_margins(
    boosters: Sequence[xgboost.Booster], members: Sequence[Trial], encoder: Encoder, rows: Rows
) -> np.ndarray:
    """A column per member."""
    columns = [
        predict_outputs(booster, encoder, rows.coded, linear=member.is_linear, margins=True)
        for booster, member in zip(boosters, members, strict=True)
    ]
    return np.column_stack(columns)


class CrossFit(NamedTuple):
    boosters: list[xgboost.Booster]
    """The members, on all of the loans."""
    positions: np.ndarray
    """Of the rows that have been held out."""
    margins: np.ndarray
    """Theirs, with a column per member."""


def cross_fit(
    members: Sequence[Trial],
    loans: Loans,
    rows: Rows,
    encoder: Encoder,
    boosters: list[xgboost.Booster] | None,
) -> CrossFit:
    """The folds are random, so the margins stand for all periods alike, as the booster's own rows do.

    `boosters` are the members, if they are trained already.
    """
    folds, row_folds = ((_draw(each) * FOLDS).astype(int) for each in (loans, loans.sample()))

    def hold_out(fold: int) -> tuple[np.ndarray, np.ndarray]:
        held, others = np.flatnonzero(row_folds == fold), rows.take(row_folds != fold)
        if not len(held) or len(np.unique(others.labels)) < 2:
            return np.empty(0, int), np.empty((0, len(members)))
        trained = train_again(loans.select(folds != fold).stood_for_by(others), encoder, members)
        return held, predict_margins(trained, members, encoder, rows.take(held))

    share = _enough_share(loans, ENOUGH_WIDE_LOANS if encoder.is_wide else ENOUGH_LOANS)
    count = min(FOLDS, int(np.ceil(share * FOLDS)))
    fits: list[Callable[[], Any]] = [lambda: boosters or train_again(rows, encoder, members)]
    fits += [partial(hold_out, fold) for fold in range(count)]
    is_small = (
        len(rows.labels) < LARGE_ROWS and not rows.population and members[0].parameters["device"] == "cpu"
    )
    whole, *held_out = _side_by_side(fits) if is_small else [fit() for fit in fits]
    return CrossFit(whole, *map(np.concatenate, zip(*held_out, strict=True)))


def _side_by_side(fits: Sequence[Callable[[], Any]]) -> list[Any]:
    """On few rows, XGBoost's own threads spend much of their time waiting for each other."""

    def run(fit: Callable[[], Any]) -> Any:
        with threadpool_limits(max(1, thread_count() // len(fits)), "openmp"):
            return fit()

    with boosting():  # Around all threads, since the filter of warnings is the whole process's.
        return map_threads(run, fits)
