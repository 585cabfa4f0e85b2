"""From a table to a model in one call."""

from dataclasses import replace
from typing import Any

import pandas as pd

from fitmill.core.grid import Candidate, rank_candidates
from fitmill.core.raw import RawTable
from fitmill.ratings.cleaning import clean
from fitmill.ratings.data import Ratings
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.ranking import compare_rankers, fit_ranker
from fitmill.ratings.settings import DataSettings, ModelSettings, RatingsSettings
from fitmill.ratings.splitting import list_folds, split_ratings, take_fold
from fitmill.ratings.training import ADVICE, fit_best, merge_folds, run_trial
from fitmill.ratings.trial import Trial, plan_trials


def fit(frame: pd.DataFrame, *, ranking: bool | None = None, **options: Any) -> RatingsModel:
    """Fit a model on all rows of a table with the columns user, item and rating.

    `options` are the `model.*` and `data.*` settings without their prefix, and `seed`, `metric`, `folds` and
    `validation_share`. A list makes a grid, and validation rows choose from it. `ranking` also fits a model
    for lists; it is on by default for `algorithm="auto"`.
    """
    settings = _settings(options)
    ratings, _, titles = clean(RawTable.from_frame(frame), settings.data)
    ranking = settings.model.algorithm == "auto" if ranking is None else ranking
    trials, _ = plan_trials(ratings, settings.model, settings.seed, validated=True)
    ranked, ranker_name = [Candidate("", {}, trials[0].iterations[-1], objective=0.0)], None
    if len(trials) > 1 or len(trials[0].iterations) > 1 or settings.model.early_stopping or ranking:
        trials, ranked, ranker_name = _choose(ratings, settings, ranking)
    factors, _ = fit_best(ratings, trials, ranked)
    ranker = (
        fit_ranker(ranker_name, ratings, factors, settings.ranking, settings.seed) if ranker_name else None
    )
    return RatingsModel(ratings, factors, settings.data.scale or ratings.scale, ranker, titles)


def _settings(options: dict[str, Any]) -> RatingsSettings:
    tables: dict[str, dict[str, Any]] = {"data": {}, "model": {}, "split": {"test_share": 0}}
    top = {key: options.pop(key) for key in ("seed", "metric") if key in options}
    for key, value in options.items():
        is_data = key in DataSettings.model_fields and key not in ModelSettings.model_fields
        tables["split" if key in ("folds", "validation_share") else "data" if is_data else "model"][key] = (
            value
        )
    return RatingsSettings.parse(top | tables)


def _choose(
    ratings: Ratings, settings: RatingsSettings, ranking: bool
) -> tuple[list[Trial], list[Candidate], str | None]:
    """The trials, their cells from best to worst, and the best ranker's name."""
    parts = split_ratings(ratings, settings.split, settings.seed)
    folds = [take_fold(ratings, parts, fold) for fold in list_folds(settings.split).values()]
    trials, _ = plan_trials(folds[0][0], settings.model, settings.seed, validated=bool(folds[-1][1]))
    inputs = [
        (train.centered() if settings.model.center else train, validation) for train, validation in folds
    ]
    candidates, last_factors = [], []
    for number, trial in enumerate(trials):
        fits = [
            run_trial(train, trial, held, metric=settings.metric, scale=settings.data.scale)
            for train, held in inputs
        ]
        candidates += [
            replace(candidate, trial=number) for candidate in merge_folds([fit.candidates for fit in fits])
        ]
        last_factors.append(fits[-1].factors)
    ranked = rank_candidates(candidates, settings.metric, ADVICE)
    if not ranking:
        return trials, ranked, None
    return (
        trials,
        ranked,
        compare_rankers(*folds[-1], last_factors[ranked[0].trial], settings.ranking, settings.seed)[0],
    )
