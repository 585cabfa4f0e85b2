"""Boosting by `xgboost.dask`, through the current client, on partitions that only the workers hold."""

import os
import socket
from dataclasses import replace
from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np
import xgboost
import xgboost.dask
from distributed import Client, get_client
from scipy import sparse

from fitmill.core.device import Gpu, probe_gpu, require_device
from fitmill.loans.boosting.history import BoostedFit, History
from fitmill.loans.boosting.matrix import predict_outputs
from fitmill.loans.boosting.trial import Trial, boosting, weigh
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, Rows


def probe_workers() -> Gpu:
    """XGBoost takes each worker's first visible GPU, and aborts where two take the same."""
    found = list(get_client().run(_probe_worker).values())
    gpus = [gpu for gpu, _ in found]
    usable = {place for gpu, place in found if gpu.works}
    if len(usable) == len(found):
        return Gpu(True)
    if not usable:
        return max(gpus, key=lambda gpu: gpu.fault)
    return Gpu(
        False,
        f"each of the {len(found)} Dask workers needs a GPU of its own, and they have {len(usable)}. Set "
        "run.workers to that, or start each worker with its own CUDA_VISIBLE_DEVICES",
    )


def _probe_worker() -> tuple[Gpu, tuple[str, str]]:
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    return probe_gpu(), (socket.gethostname(), first)


class _DeviceCheck(xgboost.callback.TrainingCallback):
    """On each worker, since the booster that comes back shows the client's device."""

    def __init__(self, chosen: str) -> None:
        super().__init__()
        self._chosen = chosen

    def after_training(self, model: Any) -> Any:
        require_device(model, self._chosen)
        return model


def _encode(loans: Loans, encoder: Encoder) -> sparse.csr_matrix:
    return encoder.for_trees(encoder.code(loans.features(encoder.names)))


def _matrix(client: Client, loans: Loans, encoder: Encoder, trial: Trial, *, trains: bool) -> Any:
    parts = list(replace(loans, metadata=loans.metadata[["partition", "row"]]).by_partition())
    width, sizes = len(encoder.owners(linear=False)), (tuple(map(len, parts)),)
    blocks = [
        dask.array.from_delayed(
            dask.delayed(partial(_encode, part, encoder))(),
            (len(part), width),
            meta=np.empty((0, 0), np.float32),
        )
        for part in parts
    ]
    rows = client, dask.array.concatenate(blocks), dask.array.from_array(loans.labels, sizes)
    weights = weigh(loans.labels, loans.weights, trial, trains=trains)
    weight = None if weights is None else dask.array.from_array(weights, sizes)
    if trains:
        return xgboost.dask.DaskQuantileDMatrix(
            *rows, weight=weight, max_bin=trial.parameters.get("max_bin", 256)
        )
    return xgboost.dask.DaskDMatrix(*rows, weight=weight)


def run_trial(train: Loans, encoder: Encoder, trial: Trial, validation: Rows | None = None) -> BoostedFit:
    """All validation loans stop the rounds; their sample, which is in this process, scores the candidates."""
    client = get_client()
    with boosting():
        matrices = {"train": _matrix(client, train, encoder, trial, trains=True)}
        if validation and validation.population:
            matrices["validation"] = _matrix(client, validation.population, encoder, trial, trains=False)
        result = xgboost.dask.train(
            client,
            trial.for_xgboost(encoder),
            matrices["train"],
            trial.rounds[-1],
            evals=[(matrix, name) for name, matrix in matrices.items()],
            early_stopping_rounds=trial.early_stopping
            if "validation" in matrices and trial.early_stopping
            else None,
            verbose_eval=False,
            callbacks=[_DeviceCheck(trial.parameters["device"])],
        )
    booster, log, history = result["booster"], result["history"], History(trial)
    booster.set_param({"device": "cpu"})
    for epoch in range(booster.num_boosted_rounds()):
        scores = {f"{rows}_{name}": values[epoch] for rows in log for name, values in log[rows].items()}
        if not history.add(epoch + 1, scores):
            break

    def outputs_at(rounds: int) -> np.ndarray | None:
        if not validation or not len(validation.labels):
            return None
        return predict_outputs(
            booster[:rounds], encoder, validation.coded, linear=False, margins=trial.task == "binary"
        )

    return history.conclude(booster, outputs_at, validation)
