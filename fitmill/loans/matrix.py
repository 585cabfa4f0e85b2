"""Coded rows as XGBoost's DMatrix."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.parallel import batches
from fitmill.loans.encoder import Encoder
from fitmill.loans.trial import Trial

BATCH_CELLS = 2**22


def batch_rows(encoder: Encoder) -> int:
    return max(1, BATCH_CELLS // len(encoder.owners(linear=True)))


class _Batches(xgboost.DataIter):
    """Expands a batch at a time, so that the whole one-hot matrix is never in memory."""

    def __init__(self, coded: pd.DataFrame, encoder: Encoder) -> None:
        super().__init__(release_data=True)
        self._coded, self._encoder = coded, encoder
        self.reset()

    def reset(self) -> None:
        self._remaining = iter(batches(len(self._coded), batch_rows(self._encoder)))

    def next(self, input_data: Callable[..., Any]) -> bool:
        if rows := next(self._remaining, None):
            input_data(data=self._encoder.expand(self._coded.iloc[rows]))
        return rows is not None


def build_matrix(
    coded: pd.DataFrame, labels: np.ndarray, encoder: Encoder, trial: Trial, *, trains: bool
) -> xgboost.DMatrix:
    """Rows that train by histograms come binned, at a quarter of the size. Predicting from bins is slow."""
    parameters = trial.parameters
    matrix: xgboost.DMatrix
    if (
        not trains
        or trial.is_linear
        or "updater" in parameters
        or parameters.get("tree_method") in ("exact", "approx")
    ):
        matrix = xgboost.DMatrix(encoder.expand(coded, linear=trial.is_linear))
    else:
        matrix = xgboost.QuantileDMatrix(_Batches(coded, encoder), max_bin=parameters.get("max_bin", 256))
    matrix.set_label(labels)
    return matrix


def predict_outputs(
    booster: xgboost.Booster, encoder: Encoder, coded: pd.DataFrame, *, linear: bool, margins: bool
) -> np.ndarray:
    """The booster's own outputs, a batch at a time."""

    def predict(rows: slice) -> np.ndarray:
        matrix = encoder.expand(coded.iloc[rows], linear=linear)
        if linear:
            return booster.predict(xgboost.DMatrix(matrix), output_margin=margins)
        return np.array(booster.inplace_predict(matrix, predict_type="margin" if margins else "value"))

    return np.concatenate([predict(rows) for rows in batches(len(coded), batch_rows(encoder))], dtype=float)
