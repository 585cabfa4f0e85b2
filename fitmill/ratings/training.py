"""Run one trial: its curves, and a result for each of its iteration counts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fitmill.core.errors import TrainingError
from fitmill.core.grid import Candidate, name_candidate
from fitmill.core.parallel import serial_blas
from fitmill.ratings.algorithms import start_trainer
from fitmill.ratings.data import Ratings
from fitmill.ratings.factors import Factors
from fitmill.ratings.metrics import clip, measure_errors
from fitmill.ratings.trial import Trial

DIVERGED_RATIO = 100
"""An objective this many times that of predicting nothing has diverged."""
ADVICE = "Try a model.learning_rate ten times lower, or a higher model.regularization."

Report = Callable[[int], None]
"""Told how many iterations are done."""


@dataclass(frozen=True)
class Fit:
    curve: pd.DataFrame
    """By `iteration`: the objective, and the validation metrics where they were checked."""
    candidates: list[Candidate]
    factors: Factors | None
    """The model of the cell with the best validation score, else of the last. None if all diverged."""


def _checkpoints(last: int) -> set[int]:
    """Every iteration up to 8, then a quarter more each time: the same whatever the grid's counts."""
    points = [1]
    while points[-1] < last:
        points.append(points[-1] + max(1, points[-1] // 4))
    return set(points[:-1])


def run_trial(
    train: Ratings,
    trial: Trial,
    validation: Ratings | None = None,
    *,
    metric: str = "rmse",
    scale: tuple[float, float] | None = None,
    report: Report = lambda done: None,
) -> Fit:
    """Train on `train`, already centered if the trial says so, and check on `validation`."""
    checks = _checkpoints(trial.iterations[-1]) if validation or trial.algorithm == "user_sgd" else set()
    pairs = validation.indexed_by(train.user_ids, train.item_ids) if validation else None
    pieces: list[tuple[np.ndarray, np.ndarray]] = []
    checked: dict[int, dict[str, float]] = {}
    kept: Factors | None = None
    kept_error = np.inf
    done, ending = 0, ""
    with serial_blas(), np.errstate(all="ignore"):
        trainer = start_trainer(train, trial)
        ceiling = DIVERGED_RATIO * (train.square_sum + len(train) + _start_size(train, trial))
        for stop in sorted(checks | set(trial.iterations)):
            while done < stop and not ending:
                steps, objectives = trainer.advance(stop - done, ceiling)
                done += steps
                pieces.append((np.arange(done - len(objectives), done) + 1, objectives))
                ending = "converged" if not steps else "" if objectives[-1] <= ceiling else "diverged"
                report(done)
            is_cell = bool(ending or trial.early_stopping) or stop in trial.iterations
            if ending == "diverged" or not (validation or is_cell):
                pass
            elif not (factors := trainer.factors()).is_finite():
                ending = "diverged"
            elif validation and pairs:
                checked[done] = measure_errors(
                    clip(factors.score(*pairs), scale or train.scale), validation.values
                )
                if is_cell and checked[done][metric] < kept_error:
                    kept, kept_error = factors, checked[done][metric]
                best = min(checked, key=lambda at: checked[at][metric])
                if 0 < trial.early_stopping <= sum(at > best for at in checked):
                    ending = ending or "stopped early"
            else:
                kept = factors
            if ending:
                break
    iterations, objectives = (np.concatenate(part) for part in zip(*pieces, strict=True))
    curve = pd.DataFrame({"iteration": iterations, "objective": objectives})
    if checked:
        curve = curve.join(
            pd.DataFrame.from_dict(checked, orient="index").add_prefix("validation_"), on="iteration"
        )

    def candidate(count: int) -> Candidate:
        parameters = trial.numbers() | {"iterations": count}
        name = name_candidate(trial.name, {"iterations": count})
        if ending == "diverged" and count >= done:
            return Candidate(name, parameters, done, note=f"diverged at {done:,}")
        at, note = min(count, done), f"{ending} at {done:,}" if count > done else ""
        if trial.early_stopping and checked:
            at = min((point for point in checked if point <= count), key=lambda point: checked[point][metric])
            note = f"best at {at:,}" if at < count else note
        objective = float(objectives[np.searchsorted(iterations, at)]) if done else train.square_sum
        return Candidate(name, parameters, max(at, 1), objective, checked.get(at, {}), note=note)

    return Fit(curve, [candidate(count) for count in trial.iterations], kept)


def _start_size(train: Ratings, trial: Trial) -> float:
    """About what the random start adds to the objective, so that a wide start is not taken for divergence."""
    variance = (trial.start_deviation or 0.1 * np.sqrt(train.spread)) ** 2
    return float(len(train) * trial.factors * variance * (variance + 2 * (trial.regularization or 0)))


def merge_folds(folds: Sequence[Sequence[Candidate]]) -> list[Candidate]:
    """A trial's cells on the first of `list_folds`, with the mean and the spread of the others' scores."""
    if len(folds) == 1:
        return list(folds[0])
    merged = []
    for candidate, *parts in zip(*folds, strict=True):
        if failed := next((part for part in (candidate, *parts) if part.diverged), None):
            merged.append(replace(candidate, objective=None, note=failed.note))
            continue
        scores = pd.DataFrame([part.validation for part in parts if part.validation])
        validation = scores.mean().to_dict() | scores.std().add_suffix("_spread").dropna().to_dict()
        iterations = int(np.median([part.iterations for part in parts]))
        note = candidate.note if iterations >= candidate.iterations else f"best at {iterations:,}"
        merged.append(replace(candidate, validation=validation, iterations=iterations, note=note))
    return merged


def merge_curves(folds: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The objective on the first of `list_folds`, with the mean of the others' validation curves."""
    if len(folds) == 1:
        return folds[0]
    checks = pd.concat(folds[1:]).drop(columns="objective").dropna().groupby("iteration")
    return folds[0].join(checks.mean()[checks.size() == len(folds) - 1], on="iteration")


def fit_candidate(
    ratings: Ratings, trials: Sequence[Trial], candidate: Candidate, report: Report = lambda done: None
) -> Factors | None:
    """A cell's settings on other rows, or None if they diverge there."""
    trial = trials[candidate.trial].stopped_at(candidate.iterations)
    return run_trial(ratings.centered() if trial.center else ratings, trial, report=report).factors


def fit_best(
    ratings: Ratings, trials: Sequence[Trial], ranked: Sequence[Candidate], report: Report = lambda done: None
) -> tuple[Factors, int]:
    """Fit the best cell that does not diverge on these rows, and give its place in `ranked`.

    A rate that was safe on the training rows can be too high on more.
    """
    for place, candidate in enumerate(ranked):
        if not candidate.diverged and (factors := fit_candidate(ratings, trials, candidate, report)):
            return factors, place
    raise TrainingError(f"Training diverged in every cell of the grid. {ADVICE}")
