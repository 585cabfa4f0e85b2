"""Margins of loans from boosters that did not train on them."""

from collections.abc import Sequence

import numpy as np
import xgboost

from fitmill.core.split import draw_uniform
from fitmill.loans.boosting.matrix import predict_outputs
from fitmill.loans.boosting.training import train_again
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, Rows

FOLDS = 3
ENOUGH_LOANS = 5000
"""So many held-out loans of the rarer class settle a calibration."""
SPARE_SHARE = 0.08
"""A booster does not miss up to this share of its loans."""


def _draw(loans: Loans) -> np.ndarray:
    """A uniform number that a customer keeps from week to week."""
    return draw_uniform(loans.groups, 2**41)


def _enough_share(loans: Loans) -> float:
    bad = int(np.count_nonzero(loans.labels))
    return ENOUGH_LOANS / max(1, min(bad, len(loans) - bad)) / min(1, loans.sample_share or 1)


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


def cross_fit(
    members: Sequence[Trial], loans: Loans, rows: Rows, encoder: Encoder
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of some of the loans' rows, and their out-of-fold margins with a column per member.

    The folds are random, so the margins stand for all periods alike, as the booster's own rows do.
    """
    folds, row_folds = ((_draw(each) * FOLDS).astype(int) for each in (loans, loans.sample()))
    positions, margins = [np.empty(0, int)], [np.empty((0, len(members)))]
    for fold in range(min(FOLDS, int(np.ceil(_enough_share(loans) * FOLDS)))):
        held, others = np.flatnonzero(row_folds == fold), rows.take(row_folds != fold)
        if len(held) and len(np.unique(others.labels)) == 2:
            train = loans.select(folds != fold).stood_for_by(others)
            boosters = train_again(train, encoder, members)
            positions.append(held)
            margins.append(predict_margins(boosters, members, encoder, rows.take(held)))
    return np.concatenate(positions), np.concatenate(margins)
