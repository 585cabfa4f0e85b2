"""Boosting by `xgboost.dask`, on pieces that only the workers hold."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
import pandas as pd
import xgboost
import xgboost.dask
from distributed import Client
from scipy import sparse

from fitmill.loans.boosting.matrix import predict_outputs
from fitmill.loans.boosting.training import Fit, History, Rows, boosting, weigh_validation
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.encoder import Encoder


class Part(NamedTuple):
    """Some rows of one piece."""

    load: Callable[[], pd.DataFrame]
    """Reads their features, on a worker."""
    labels: np.ndarray


def _encode(load: Callable[[], pd.DataFrame], encoder: Encoder) -> sparse.csr_matrix:
    return encoder.for_trees(encoder.code(load()))


def _matrix(client: Client, parts: Sequence[Part], encoder: Encoder, trial: Trial, *, trains: bool) -> Any:
    width, sizes = len(encoder.owners(linear=False)), (tuple(len(part.labels) for part in parts),)
    blocks = [
        dask.array.from_delayed(
            dask.delayed(_encode)(part.load, encoder),
            (len(part.labels), width),
            meta=np.empty((0, 0), np.float32),
        )
        for part in parts
    ]
    labels = np.concatenate([part.labels for part in parts])
    rows = client, dask.array.concatenate(blocks), dask.array.from_array(labels, sizes)
    if trains:
        return xgboost.dask.DaskQuantileDMatrix(*rows, max_bin=trial.parameters.get("max_bin", 256))
    weights = weigh_validation(labels, trial)
    return xgboost.dask.DaskDMatrix(
        *rows, weight=None if weights is None else dask.array.from_array(weights, sizes)
    )


def run_trial(
    client: Client,
    train: Sequence[Part],
    encoder: Encoder,
    trial: Trial,
    validation: Sequence[Part] = (),
    sample: Rows | None = None,
) -> Fit:
    """All validation rows stop the rounds; their `sample`, which is in this process, scores the cells."""
    with boosting():
        matrices = {"train": _matrix(client, train, encoder, trial, trains=True)}
        if validation:
            matrices["validation"] = _matrix(client, validation, encoder, trial, trains=False)
        result = xgboost.dask.train(
            client,
            trial.for_xgboost(encoder),
            matrices["train"],
            trial.rounds[-1],
            evals=[(matrix, name) for name, matrix in matrices.items()],
            early_stopping_rounds=trial.early_stopping if validation and trial.early_stopping else None,
            verbose_eval=False,
        )
    booster, log, history = result["booster"], result["history"], History(trial)
    for epoch in range(booster.num_boosted_rounds()):
        scores = {f"{rows}_{name}": values[epoch] for rows in log for name, values in log[rows].items()}
        if not history.add(epoch + 1, scores):
            break

    def outputs_at(rounds: int) -> np.ndarray | None:
        if not sample or not len(sample.labels):
            return None
        return predict_outputs(
            booster[:rounds], encoder, sample.coded, linear=False, margins=trial.task == "binary"
        )

    return history.conclude(booster, outputs_at, sample)
