"""Coded rows as XGBoost's DMatrix."""

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.matrix import bin_batches
from fitmill.core.parallel import batches
from fitmill.loans.boosting.trial import Trial, weigh
from fitmill.loans.data.encoder import Coded, Encoder
from fitmill.loans.data.loans import Rows

BATCH_CELLS = 2**22
LARGE_ROWS = 150_000
PILOT_ROWS = 20_000


def batch_rows(encoder: Encoder, *, dense: bool) -> int:
    """A sparse row has an entry per slot, and a dense one per column of the one-hot matrix."""
    return 1 + BATCH_CELLS // len(encoder.owners(linear=True) if dense else encoder.slots)


def build_matrix(rows: Rows, encoder: Encoder, trial: Trial, *, trains: bool) -> xgboost.DMatrix:
    """Rows that train by histograms come binned, at half the size. Predicting from bins is slow."""
    coded, labels, parameters = rows.coded, rows.labels, trial.parameters
    weights = weigh(labels, rows.weights, trial, trains=trains)
    if trial.is_linear:
        return xgboost.DMatrix(encoder.expand(coded, linear=True), labels, weight=weights)
    if not trains or "updater" in parameters or parameters.get("tree_method") in ("exact", "approx"):
        return xgboost.DMatrix(encoder.for_trees(coded), labels, weight=weights)
    is_large = len(labels) >= LARGE_ROWS and parameters["device"] == "cpu"
    order = _alike_together(coded, labels, encoder) if is_large else np.s_[:]
    coded, parts = coded.iloc[order], batches(len(labels), batch_rows(encoder, dense=False))
    matrix = bin_batches(
        lambda: (encoder.for_trees(coded.iloc[rows]) for rows in parts), parameters.get("max_bin", 256)
    )
    matrix.set_info(label=labels[order], weight=None if weights is None else weights[order])
    return matrix


def _alike_together(coded: pd.DataFrame, labels: np.ndarray, encoder: Encoder) -> np.ndarray:
    """The rows by their leaves in a few small trees.

    Neighbours then mostly share a node in any tree, and the processor's caches and branch prediction make a
    round about a quarter shorter.
    """
    sample = np.s_[:: len(labels) // PILOT_ROWS]
    taught = xgboost.DMatrix(encoder.for_trees(coded.iloc[sample]), labels[sample])
    pilot = xgboost.train({"max_depth": 3, "colsample_bytree": 0.5}, taught, 4)
    leaves = [
        pilot.predict(xgboost.DMatrix(encoder.for_trees(coded.iloc[rows])), pred_leaf=True).astype(np.uint8)
        for rows in batches(len(labels), 2**16)
    ]
    return np.lexsort(np.concatenate(leaves).T[::-1])


def load_booster(stored: bytes) -> xgboost.Booster:
    return xgboost.Booster(model_file=bytearray(stored))


def predict_outputs(
    booster: xgboost.Booster, encoder: Encoder, coded: Coded, *, linear: bool, margins: bool
) -> np.ndarray:
    """The booster's own outputs, a batch at a time."""

    def predict(rows: slice) -> np.ndarray:
        if linear:
            dense = encoder.expand(coded[rows], linear=True)
            return booster.predict(xgboost.DMatrix(dense), output_margin=margins)
        matrix = encoder.for_trees(coded[rows])
        return np.array(booster.inplace_predict(matrix, predict_type="margin" if margins else "value"))

    size = batch_rows(encoder, dense=linear)
    return np.concatenate([predict(rows) for rows in batches(len(coded), size)], dtype=float)
