"""Run one trial: its curves, and a result for each of its round counts."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import xgboost

from fitmill.core.device import require_device
from fitmill.core.progress import report_progress
from fitmill.loans.boosting.history import BoostedFit, History
from fitmill.loans.boosting.matrix import LARGE_ROWS, build_matrix, load_booster
from fitmill.loans.boosting.teacher import teach
from fitmill.loans.boosting.trial import Trial, boosting
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Rows

LARGE_STRIDE = 5
"""On many rows, the metrics cost over half as much as a round, so they are taken every so many rounds."""


def run_trial(
    train: Rows,
    encoder: Encoder,
    trial: Trial,
    validation: Rows | None = None,
) -> BoostedFit:
    """Early stopping follows the last of XGBoost's metrics on the validation rows."""
    if trial.is_taught:
        train = teach(train, encoder)
    if train.population:
        from fitmill.loans.boosting import distributed  # Dask is an extra.

        return distributed.run_trial(train.population, encoder, trial, validation)
    matrices = {"train": build_matrix(train, encoder, trial, trains=True)}
    if validation and len(validation.labels):
        matrices["validation"] = build_matrix(validation, encoder, trial, trains=False)
    history, outputs = History(trial), dict[int, np.ndarray]()
    stride = LARGE_STRIDE if len(train.labels) >= LARGE_ROWS else 1

    def check(booster: xgboost.Booster, done: int) -> bool:
        """Outputs are taken on the way, because dart and gblinear cannot be cut back to a round."""
        if done > stride and done % stride and done not in trial.rounds:
            return True
        line = booster.eval_set([(matrix, name) for name, matrix in matrices.items()])
        pairs = (pair.rsplit(":", 1) for pair in line.split()[1:])
        goes_on = history.add(done, {name.replace("-", "_", 1): float(score) for name, score in pairs})
        if history.best == done and "validation" in matrices:
            outputs[done] = booster.predict(matrices["validation"], output_margin=trial.task == "binary")
            for stale in set(outputs) - {done, *history.kept.values()}:
                del outputs[stale]
        return goes_on

    return history.conclude(_boost(list(matrices.values()), encoder, trial, check), outputs.get, validation)


def train_again(train: Rows, encoder: Encoder, members: Sequence[Trial]) -> list[xgboost.Booster]:
    """Trials whose rounds are settled, and which so need no curves. The members of a blend share a matrix."""
    if train.population:
        return [load_booster(run_trial(train, encoder, member).booster) for member in members]
    shared = cache(lambda: build_matrix(train, encoder, members[0], trains=True))

    def boost(member: Trial) -> xgboost.Booster:
        matrix = (
            build_matrix(teach(train, encoder), encoder, member, trains=True)
            if member.is_taught
            else shared()
        )
        return _boost([matrix], encoder, member, lambda booster, done: True)

    return list(map(boost, members))


def _boost(
    matrices: list[xgboost.DMatrix],
    encoder: Encoder,
    trial: Trial,
    goes_on: Callable[[xgboost.Booster, int], bool],
) -> xgboost.Booster:
    """The first matrix trains, and the booster keeps its predictions for all of them up to date."""
    with boosting():
        booster = xgboost.Booster(trial.for_xgboost(encoder), matrices)
        for done in range(trial.rounds[-1]):
            booster.update(matrices[0], done)
            report_progress(done + 1, trial.rounds[-1])
            if not goes_on(booster, done + 1):
                break
    require_device(booster, trial.parameters["device"])
    booster.set_param({"device": "cpu"})  # Wherever it was trained, it scores anywhere.
    return booster.reset()
