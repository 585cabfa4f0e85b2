"""Run one trial: its curves, and a result for each of its round counts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import InputError, TrainingError
from fitmill.core.grid import Cell, name_cell
from fitmill.core.settings import flatten
from fitmill.loans.calibration import Calibration, fit_calibration, sigmoid
from fitmill.loans.device import device_of
from fitmill.loans.encoder import Encoder
from fitmill.loans.matrix import build_matrix
from fitmill.loans.metrics import measure
from fitmill.loans.parameters import TASKS
from fitmill.loans.trial import Trial, refusal

ADVICE = "Try a lower xgboost.eta."
_HIGHER_WINS = ("auc", "map", "ndcg", "pre", "ams")

Report = Callable[[int], None]
"""Told how many rounds are done."""


class Rows(NamedTuple):
    coded: pd.DataFrame
    labels: np.ndarray


@dataclass(frozen=True)
class Fit:
    curve: pd.DataFrame
    """By `iteration`: the last of XGBoost's metrics on training rows as `objective`, and all of them by
    name."""
    cells: list[Cell]
    booster: xgboost.Booster
    """After the last round that ran."""


def calibration_of(cell: Cell) -> Calibration:
    """The calibration that was fitted for a cell."""
    if "calibration_slope" in cell.validation:
        return Calibration(cell.validation["calibration_slope"], cell.validation["calibration_intercept"])
    return fit_calibration(np.empty(0), np.empty(0), cell.parameters.get("scale_pos_weight", 1))


def run_trial(
    train: Rows,
    encoder: Encoder,
    trial: Trial,
    validation: Rows | None = None,
    report: Report = lambda done: None,
) -> Fit:
    """Early stopping follows the last of XGBoost's metrics on the validation rows."""
    task = TASKS[trial.parameters["objective"]]
    bad_weight = trial.parameters.get("scale_pos_weight", 1)
    matrices = {"train": build_matrix(*train, encoder, trial)}
    if validation and len(validation.labels):
        matrices["validation"] = build_matrix(*validation, encoder, trial, like=matrices["train"])
        if task == "binary" and bad_weight != 1:  # Or the weighted model would look worse with every round.
            matrices["validation"].set_weight(np.where(validation.labels == 1, bad_weight, 1))
    watcher = _Watcher(trial, matrices.get("validation"), task == "binary", report)
    try:
        with warnings.catch_warnings(action="ignore"):  # Planning has dealt with them.
            evaluations = [(matrix, name) for name, matrix in matrices.items()]
            booster = xgboost.train(
                trial.for_xgboost(encoder),
                matrices["train"],
                trial.rounds[-1],
                evals=evaluations,
                verbose_eval=False,
                callbacks=[watcher],
            )
    except xgboost.core.XGBoostError as error:
        raise (
            refusal(error) if "label" in str(error).partition("Stack trace")[0].lower() else error
        ) from None
    if (device := device_of(booster)) != trial.parameters["device"]:
        raise TrainingError(
            f"XGBoost trained on {device}, though it was told to use {trial.parameters['device']}."
        )
    curve = pd.DataFrame(watcher.rows)

    def cell(count: int) -> Cell:
        name, parameters = (
            name_cell(trial.name, {"rounds": count}),
            flatten(trial.parameters) | {"rounds": count},
        )
        rounds, outputs = watcher.kept.get(count, watcher.best)
        if watcher.diverged and count >= len(curve):
            return Cell(name, parameters, len(curve), note=f"diverged at {len(curve):,}")
        scores: dict[str, float] = {}
        if validation and outputs is not None:
            if task == "binary":
                calibration = fit_calibration(outputs, validation.labels, bad_weight)
                scores = {
                    "calibration_slope": calibration.slope,
                    "calibration_intercept": calibration.intercept,
                }
                outputs = sigmoid(calibration.logits(outputs))
            scores = measure(outputs, validation.labels, task) | scores
        note = f"best at {rounds:,}" if rounds < count else ""
        return Cell(name, parameters, rounds, float(curve["objective"][rounds - 1]), scores, note=note)

    cells = [cell(count) for count in trial.rounds]
    return Fit(curve, cells, booster)


class _Watcher(xgboost.callback.TrainingCallback):
    """Keeps the curves, and the validation outputs of each count's best round.

    They are taken as training goes, because `dart` and `gblinear` cannot be cut back to an earlier round.
    """

    def __init__(
        self, trial: Trial, validation: xgboost.DMatrix | None, margins: bool, report: Report
    ) -> None:
        self._trial, self._validation, self._margins, self._report = trial, validation, margins, report
        self._lowest = np.inf
        self.rows: list[dict[str, float]] = []
        self.best: tuple[int, np.ndarray | None] = 1, None
        self.kept: dict[int, tuple[int, np.ndarray | None]] = {}
        self.diverged = False

    def after_iteration(
        self, model: xgboost.Booster, epoch: int, evals_log: xgboost.callback.TrainingCallback.EvalsLog
    ) -> bool:
        done, trial = epoch + 1, self._trial
        if not evals_log:
            raise InputError("With xgboost.disable_default_eval_metric, name one in xgboost.eval_metric.")
        scores = {
            f"{rows}_{name}": float(cast(float, values[-1]))
            for rows, log in evals_log.items()
            for name, values in log.items()
        }
        deciding = list(evals_log["train"])[-1]
        self.rows.append({"iteration": done, "objective": scores[f"train_{deciding}"]} | scores)
        self._report(done)
        self.diverged = not np.isfinite(self.rows[-1]["objective"])
        stops = bool(trial.early_stopping and self._validation)
        loss = scores.get(f"validation_{deciding}", 0) * (
            -1 if deciding.startswith(_HIGHER_WINS) and deciding != "mape" else 1
        )
        if not self.diverged and (loss < self._lowest if stops else done in trial.rounds):
            outputs = (
                model.predict(self._validation, output_margin=self._margins) if self._validation else None
            )
            self._lowest, self.best = loss, (done, outputs)
            self.diverged = outputs is not None and not np.isfinite(outputs).all()
        if done in trial.rounds:
            self.kept[done] = self.best
        return self.diverged or (stops and done - self.best[0] >= trial.early_stopping)
