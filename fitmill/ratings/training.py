"""Run one trial: its curves, and a candidate for each of its iteration counts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.grid import Candidate, name_candidate
from fitmill.core.metrics import Metrics
from fitmill.core.parallel import serial_blas
from fitmill.core.progress import report_progress
from fitmill.core.results import Fit
from fitmill.ratings.algorithms.base import Algorithm, Fitted, IterativeAlgorithm
from fitmill.ratings.custom import CustomPredictor
from fitmill.ratings.data import Ratings, Scale
from fitmill.ratings.metrics import clip, measure_errors
from fitmill.ratings.predictors import Predictor
from fitmill.ratings.trial import Trial

DIVERGED_RATIO = 100
"""An objective this many times that of predicting nothing has diverged."""
OBJECTIVE_ROWS = 200_000
"""The objective of an algorithm that is fitted in one go is estimated from so many ratings."""
ADVICE = "Try a model.learning_rate ten times lower, or a higher model.regularization."


@dataclass(frozen=True)
class RatingsFit(Fit):
    predictor: Predictor | None
    """That of the candidate with the best validation score, else of the last. None if all diverged."""


class _Validation:
    """The validation scores of a run so far, and the best model that a candidate could be."""

    def __init__(self, train: Ratings, rows: Ratings | None, metric: str, scale: Scale | None) -> None:
        self.rows, self._metric = rows or None, metric
        if rows:
            self._pairs = rows.indexed_by(train.user_ids, train.item_ids)
            self._scale = scale or train.scale
        self.scores: dict[int, Metrics] = {}
        self.kept: Predictor | None = None
        self._kept_error = np.inf

    def check(self, predictor: Predictor, done: int, *, may_keep: bool) -> bool:
        """False if the model is not finite."""
        if not predictor.is_finite():
            return False
        if not self.rows:
            self.kept = predictor
            return True
        predictions = predictor.score(*self._pairs)
        if not np.isfinite(predictions).all():
            return False
        self.scores[done] = measure_errors(clip(predictions, self._scale), self.rows.values)
        if may_keep and self.scores[done][self._metric] < self._kept_error:
            self.kept, self._kept_error = predictor, self.scores[done][self._metric]
        return True

    def best_until(self, count: int) -> int:
        return min((at for at in self.scores if at <= count), key=lambda at: self.scores[at][self._metric])

    def checks_since_best(self, done: int) -> int:
        best = self.best_until(done) if self.scores else done
        return sum(at > best for at in self.scores)

    def add_to(self, curve: pd.DataFrame) -> pd.DataFrame:
        if not self.scores:
            return curve
        return curve.join(
            pd.DataFrame.from_dict(self.scores, orient="index").add_prefix("validation_"), on="iteration"
        )


def run_trial(
    train: Ratings,
    trial: Trial,
    validation: Ratings | None = None,
    *,
    metric: str = "rmse",
    scale: Scale | None = None,
) -> RatingsFit:
    """Train on `train`, already centered if the trial says so, and check on `validation`."""
    algorithm, checks = trial.build(), _Validation(train, validation, metric, scale)
    with np.errstate(all="ignore"):
        if isinstance(algorithm, IterativeAlgorithm):
            with serial_blas():
                return _iterate(train, trial, algorithm, checks)
        return _fit_at_once(train, trial, algorithm, checks)


def _as_predictor(fitted: Fitted, train: Ratings, trial: Trial) -> Predictor:
    if isinstance(fitted, Predictor):
        return fitted
    assert trial.plugin, "Built-in algorithms give predictors."
    return CustomPredictor.around(fitted, trial.plugin, train)


def _fit_at_once(train: Ratings, trial: Trial, algorithm: Algorithm, checks: _Validation) -> RatingsFit:
    """The objective is the sum of the squared errors."""
    report_progress(0, 1)
    predictor = _as_predictor(algorithm.fit(train.read_only(), trial.seed), train, trial)
    some = np.s_[:: -(-len(train) // OBJECTIVE_ROWS)]
    errors = (
        predictor.score(train.user_index[some], train.item_index[some]) - train.offset - train.values[some]
    )
    objective = float(np.square(errors).mean() * len(train))
    if np.isfinite(objective) and checks.check(predictor, 1, may_keep=True):
        candidate = Candidate(trial.name, trial.parameters(), 1, objective, checks.scores.get(1, {}))
    else:
        candidate = Candidate(trial.name, trial.parameters(), 1, note="its predictions are not finite")
    return RatingsFit(
        checks.add_to(pd.DataFrame({"iteration": [1], "objective": objective})), [candidate], checks.kept
    )


def _checkpoints(last: int) -> set[int]:
    """Every iteration up to 8, then a quarter more each time: the same whatever the grid's counts."""
    points = [1]
    while points[-1] < last:
        points.append(points[-1] + max(1, points[-1] // 4))
    return set(points[:-1])


def _iterate(train: Ratings, trial: Trial, algorithm: IterativeAlgorithm, checks: _Validation) -> RatingsFit:
    stops = set(trial.iterations)
    if checks.rows or not algorithm.has_objective_per_iteration:
        stops |= _checkpoints(algorithm.iterations)
    trainer = algorithm.start(train.read_only() if trial.plugin else train, trial.seed)
    ceiling = DIVERGED_RATIO * (train.square_sum + len(train) + algorithm.start_size(train))
    stretches: list[tuple[np.ndarray, np.ndarray]] = []
    done, ending = 0, ""
    for stop in sorted(stops):
        while done < stop and not ending:
            steps, objectives = trainer.advance(stop - done, ceiling)
            done += steps
            stretches.append((np.arange(done - len(objectives), done) + 1, objectives))
            if not steps:
                ending = "converged"
            elif not objectives[-1] <= ceiling:
                ending = "diverged"
            report_progress(done, algorithm.iterations)
        is_candidate = bool(ending or trial.early_stopping) or stop in trial.iterations
        if ending != "diverged" and (checks.rows or is_candidate):
            if not checks.check(_as_predictor(trainer.snapshot(), train, trial), done, may_keep=is_candidate):
                ending = "diverged"
            elif 0 < trial.early_stopping <= checks.checks_since_best(done):
                ending = ending or "stopped early"
        if ending:
            break
    iterations, objectives = (np.concatenate(part) for part in zip(*stretches, strict=True))

    def candidate(count: int) -> Candidate:
        name = name_candidate(trial.name, {"iterations": count})
        parameters = trial.parameters() | {"iterations": count}
        if ending == "diverged" and count >= done:
            return Candidate(name, parameters, done, note=f"diverged at {done:,}")
        at = min(count, done)
        note = f"{ending} at {done:,}" if count > done else ""
        if trial.early_stopping and checks.scores:
            at = checks.best_until(count)
            note = f"best at {at:,}" if at < count else note
        objective = float(objectives[np.searchsorted(iterations, at)]) if done else train.square_sum
        return Candidate(name, parameters, max(at, 1), objective, checks.scores.get(at, {}), note=note)

    curve = checks.add_to(pd.DataFrame({"iteration": iterations, "objective": objectives}))
    return RatingsFit(curve, [candidate(count) for count in trial.iterations], checks.kept)
