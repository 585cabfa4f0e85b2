"""Run one trial: its curves, and a result for each of its round counts."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import InputError, TrainingError
from fitmill.core.grid import Candidate, name_candidate
from fitmill.core.settings import flatten
from fitmill.loans.boosting.calibration import Calibration, fit_calibration, sigmoid
from fitmill.loans.boosting.device import device_of
from fitmill.loans.boosting.matrix import LARGE_ROWS, build_matrix
from fitmill.loans.boosting.trial import Trial, refusal
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.evaluation.metrics import measure

ADVICE = "Try a lower xgboost.eta."
LARGE_STRIDE = 5
"""On many rows, the metrics cost over half as much as a round, so they are taken every so many rounds."""
_HIGHER_WINS = ("auc", "map", "ndcg", "pre", "ams")

Report = Callable[[int], None]
"""Told how many rounds are done."""


class Rows(NamedTuple):
    coded: pd.DataFrame
    labels: np.ndarray


@dataclass(frozen=True)
class Fit:
    curve: pd.DataFrame
    """By `iteration`: XGBoost's metrics by name, and the last one on training rows as `objective`."""
    candidates: list[Candidate]
    booster: xgboost.Booster
    """After the last round that ran."""


def calibration_of(candidate: Candidate) -> Calibration:
    """The calibration that was fitted for a cell."""
    if "calibration_slope" in candidate.validation:
        return Calibration(
            candidate.validation["calibration_slope"], candidate.validation["calibration_intercept"]
        )
    return fit_calibration(np.empty(0), np.empty(0), candidate.parameters.get("scale_pos_weight", 1))


def weigh_validation(labels: np.ndarray, trial: Trial) -> np.ndarray | None:
    """Bad loans weigh as they do in training, or a weighted model would look worse with every round."""
    weight = trial.parameters.get("scale_pos_weight", 1)
    return (
        np.where(labels == 1, weight, 1).astype(np.float32)
        if trial.task == "binary" and weight != 1
        else None
    )


@contextmanager
def boosting() -> Iterator[None]:
    """Labels that XGBoost refuses are a user's mistake. Its warnings were dealt with in planning."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except xgboost.core.XGBoostError as error:
        raise (
            refusal(error) if "label" in str(error).partition("Stack trace")[0].lower() else error
        ) from None


def run_trial(
    train: Rows,
    encoder: Encoder,
    trial: Trial,
    validation: Rows | None = None,
    report: Report = lambda done: None,
) -> Fit:
    """Early stopping follows the last of XGBoost's metrics on the validation rows."""
    matrices = {"train": build_matrix(*train, encoder, trial, trains=True)}
    if validation and len(validation.labels):
        matrices["validation"] = build_matrix(*validation, encoder, trial, trains=False)
        if (weights := weigh_validation(validation.labels, trial)) is not None:
            matrices["validation"].set_weight(weights)
    history, outputs = History(trial), dict[int, np.ndarray]()
    stride = LARGE_STRIDE if len(train.labels) >= LARGE_ROWS else 1

    def check(booster: xgboost.Booster, done: int) -> bool:
        """Outputs are taken on the way, because dart and gblinear cannot be cut back to a round."""
        report(done)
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


def train_again(
    train: Rows, encoder: Encoder, trial: Trial, report: Report = lambda done: None
) -> xgboost.Booster:
    """A trial whose rounds are settled, and which so needs no curves."""

    def check(booster: xgboost.Booster, done: int) -> bool:
        report(done)
        return True

    return _boost([build_matrix(*train, encoder, trial, trains=True)], encoder, trial, check)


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
            if not goes_on(booster, done + 1):
                break
    if (device := device_of(booster)) != trial.parameters["device"]:
        raise TrainingError(
            f"XGBoost trained on {device}, though it was told to use {trial.parameters['device']}."
        )
    return booster.reset()


class History:
    """A run's curves, and the round that serves each of its counts."""

    def __init__(self, trial: Trial) -> None:
        self._trial, self._lowest, self._diverged = trial, np.inf, False
        self._rows: list[dict[str, float]] = []
        self.best = 1
        self.kept: dict[int, int] = {}

    def add(self, done: int, scores: dict[str, float]) -> bool:
        """Note XGBoost's metrics, such as `train_logloss`, and say whether training goes on."""
        if not scores:
            raise InputError("With xgboost.disable_default_eval_metric, name one in xgboost.eval_metric.")
        trial, deciding = self._trial, list(scores)[-1].partition("_")[2]
        self._rows.append({"iteration": done, "objective": scores[f"train_{deciding}"]} | scores)
        self._diverged = not np.isfinite(scores[f"train_{deciding}"])
        stops = bool(trial.early_stopping) and f"validation_{deciding}" in scores
        sign = -1 if deciding.startswith(_HIGHER_WINS) and deciding != "mape" else 1
        loss = sign * scores.get(f"validation_{deciding}", 0)
        if not self._diverged and (loss < self._lowest if stops else done in trial.rounds):
            self._lowest, self.best = loss, done
        if done in trial.rounds:
            self.kept[done] = self.best
        return not self._diverged and not (stops and done - self.best >= trial.early_stopping)

    def conclude(
        self,
        booster: xgboost.Booster,
        outputs_at: Callable[[int], np.ndarray | None],
        validation: Rows | None,
    ) -> Fit:
        """`outputs_at` gives the validation rows' outputs after some round: margins, for two classes."""
        trial, curve = self._trial, pd.DataFrame(self._rows)
        objectives = dict(zip(curve["iteration"], curve["objective"], strict=True))
        last = max(objectives)

        def candidate(count: int) -> Candidate:
            name, parameters = (
                name_candidate(trial.name, {"rounds": count}),
                flatten(trial.parameters) | {"rounds": count},
            )
            rounds = self.kept.get(count, self.best)
            outputs = outputs_at(rounds)
            if (self._diverged and count >= last) or (outputs is not None and not np.isfinite(outputs).all()):
                return Candidate(name, parameters, last, note=f"diverged at {last:,}")
            scores = (
                _validate(outputs, validation.labels, trial) if validation and outputs is not None else {}
            )
            note = f"best at {rounds:,}" if rounds < count else ""
            return Candidate(name, parameters, rounds, objectives[rounds], scores, note=note)

        return Fit(curve, [candidate(count) for count in trial.rounds], booster)


def _validate(outputs: np.ndarray, labels: np.ndarray, trial: Trial) -> dict[str, float]:
    if trial.task != "binary":
        return measure(outputs, labels, trial.task)
    calibration = fit_calibration(outputs, labels, trial.parameters.get("scale_pos_weight", 1))
    fitted = {"calibration_slope": calibration.slope, "calibration_intercept": calibration.intercept}
    return measure(sigmoid(calibration.logits(outputs)), labels, trial.task) | fitted
