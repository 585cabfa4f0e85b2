"""From a grid's fits to a finished model. The flow's steps and `fit` both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fitmill.core.grid import Candidate, all_diverged
from fitmill.core.results import Fit, Leaderboard, Selection, select, split_curves
from fitmill.lists.catalogue import Catalogue
from fitmill.ratings.data import Ratings, Scale
from fitmill.ratings.diagnosis import diagnose
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.predictors import Predictor
from fitmill.ratings.training import ADVICE, run_trial
from fitmill.ratings.trial import Plan, Trial


def choose(plan: Plan, fits: Sequence[Sequence[Fit]], metric: str) -> Selection:
    """Rank the candidates by their validation scores. `fits` are by trial and then by fold."""
    selection = select(list(map(merge_folds, fits)), [trial.name for trial in plan.trials], metric, ADVICE)
    findings = diagnose(plan.trials, split_curves(selection), selection.leaderboard.candidates, metric)
    return replace(selection, leaderboard=replace(selection.leaderboard, notes=plan.notes + findings))


def merge_folds(folds: Sequence[Fit]) -> Fit:
    """The fit without validation rows, with the mean and the spread of the folds' validation scores."""
    whole, *others = folds
    if not others:
        return whole
    checks = pd.concat(fit.curve for fit in others).drop(columns="objective").dropna().groupby("iteration")
    curve = whole.curve.join(checks.mean()[checks.size() == len(others)], on="iteration")
    by_count = zip(*(fit.candidates for fit in folds), strict=True)
    return Fit(curve, [_merge_candidate(candidate, parts) for candidate, *parts in by_count])


def _merge_candidate(candidate: Candidate, parts: Sequence[Candidate]) -> Candidate:
    if failed := next((part for part in (candidate, *parts) if part.diverged), None):
        return replace(candidate, objective=None, note=failed.note)
    scores = pd.DataFrame([part.validation for part in parts if part.validation])
    validation = scores.mean().to_dict() | scores.std().add_suffix("_spread").dropna().to_dict()
    iterations = int(np.median([part.iterations for part in parts]))
    note = candidate.note if iterations >= candidate.iterations else f"best at {iterations:,}"
    return replace(candidate, validation=validation, iterations=iterations, note=note)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that validation rows have settled, ready to be fitted on any ratings."""

    trials: Sequence[Trial]
    leaderboard: Leaderboard
    scale: Scale | None
    catalogue: Catalogue

    def fit(self, ratings: Ratings, candidate: Candidate) -> RatingsModel | None:
        """None if the candidate diverges on these rows."""
        trial = self.trials[candidate.trial].stopped_at(candidate.iterations)
        predictor = run_trial(ratings.centered() if trial.center else ratings, trial).predictor
        return self.finish(ratings, predictor) if predictor else None

    def fit_best(self, ratings: Ratings) -> tuple[RatingsModel, Candidate]:
        """The best candidate that does not diverge: a rate that was safe can be too high on more rows."""
        for candidate in self.leaderboard.candidates:
            if not candidate.diverged and (model := self.fit(ratings, candidate)):
                return model, candidate
        raise all_diverged(ADVICE)

    def finish(self, ratings: Ratings, predictor: Predictor) -> RatingsModel:
        """Its lists go by the predicted rating, until it is given a list model."""
        return RatingsModel(ratings, predictor, self.scale or ratings.scale, catalogue=self.catalogue)
