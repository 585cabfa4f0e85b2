"""A boosting run's curves, and the candidate that each of its round counts gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import InputError
from fitmill.core.grid import Candidate, name_candidate
from fitmill.core.metrics import as_loss
from fitmill.core.results import Fit
from fitmill.core.settings import flatten
from fitmill.loans.boosting.calibration import fit_calibration, sigmoid
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.loans import Rows
from fitmill.loans.evaluation.metrics import measure

ADVICE = "Try a lower xgboost.eta."


@dataclass(frozen=True)
class BoostedFit(Fit):
    """Its curve has XGBoost's metrics by name, and the last one on training rows as `objective`."""

    booster: bytes
    """After the last round that ran."""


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
        loss = as_loss(deciding, scores.get(f"validation_{deciding}", 0))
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
    ) -> BoostedFit:
        """`outputs_at` gives the validation rows' outputs after some round: margins, for two classes."""
        trial, curve = self._trial, pd.DataFrame(self._rows)
        objectives = dict(zip(curve["iteration"], curve["objective"], strict=True))
        last = max(objectives)

        def candidate(count: int) -> Candidate:
            name = name_candidate(trial.name, {"rounds": count})
            parameters = flatten(trial.parameters) | {"rounds": count}
            rounds = self.kept.get(count, self.best)
            outputs = outputs_at(rounds)
            if (self._diverged and count >= last) or (outputs is not None and not np.isfinite(outputs).all()):
                return Candidate(name, parameters, last, note=f"diverged at {last:,}")
            scores = validate(outputs, validation, trial) if validation and outputs is not None else {}
            note = f"best at {rounds:,}" if rounds < count else ""
            return Candidate(name, parameters, rounds, objectives[rounds], scores, note=note)

        return BoostedFit(curve, [candidate(count) for count in trial.rounds], bytes(booster.save_raw()))


def validate(outputs: np.ndarray, rows: Rows, trial: Trial) -> dict[str, float]:
    """Margins are put on the rows' own level first, so that candidates differ only in how they rank."""
    if trial.task == "binary":
        outputs = sigmoid(
            fit_calibration(outputs, rows.labels, rows.weights, trial.bad_weight).logits(outputs)
        )
    return measure(outputs, rows.labels, trial.task, rows.weights)
