"""The steps of the ratings flow, in its order."""

import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.parallel import thread_count
from fitmill.core.plugins import Plugin
from fitmill.core.promotion import Evidence, find_unseen
from fitmill.core.results import Fit, Selection
from fitmill.core.settings import FileSettings
from fitmill.core.split import Window
from fitmill.orchestration.executors import executor
from fitmill.orchestration.step import run_each, step
from fitmill.ratings import cleaning, evaluation, names, queries, splitting, training
from fitmill.ratings import selection as selecting
from fitmill.ratings.data import Ratings, Scale
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.ranking import RankerChoice, choose_ranker
from fitmill.ratings.settings import (
    Baseline,
    DataSettings,
    ModelSettings,
    RankingSettings,
    RatingsSettings,
    RatingsSplit,
)
from fitmill.ratings.splitting import Fold
from fitmill.ratings.training import RatingsFit
from fitmill.ratings.trial import Plan, Trial, plan_trials
from fitmill.reading.delimited import Request
from fitmill.storage.models import Evaluated, Model, Provenance, Shipped, Twin
from fitmill.storage.results import Batches
from fitmill.storage.steps import Source, Step
from fitmill.tasks.shared import Ingested, Report, ingest_file

SIDE_BY_SIDE_RATINGS = 3_000_000
"""Above this, one fit keeps every core busy, and a second would only double the memory."""


@dataclass(frozen=True)
class Cleaned:
    ratings: Ratings
    times: np.ndarray | None
    titles: pd.Series | None
    audit: RowAudit
    sizes: dict[str, int]


@dataclass(frozen=True)
class RatingWindows:
    windows: Batches[Window]
    test: Ratings
    notes: list[str]


@dataclass(frozen=True)
class ChosenRanker:
    choice: RankerChoice
    liked: float | None


@step("ingest")
def ingest(*, source: Source, data: FileSettings) -> Ingested:
    """Read the file as a raw table."""
    return ingest_file(source, data, Request(names.KNOWN))


@step("clean")
def clean(*, raw: Step[Ingested], items: Source | None, data: DataSettings) -> Cleaned:
    """Melt a wide sheet, and keep one rating per user and item."""
    ratings, audit, titles, _ = cleaning.clean(raw.result.partitions.loaders[0](), data)
    sizes = {"users": len(ratings.user_ids), "items": len(ratings.item_ids)}
    return Cleaned(ratings, ratings.times, queries.read_titles(items.path) if items else titles, audit, sizes)


def read_test(source: Source, data: DataSettings) -> Step[Cleaned]:
    raw = ingest.labelled("test")(source=source, data=data.for_reader())
    return clean.labelled("test")(raw=raw, items=None, data=data)


@step("split")
def split(
    *, cleaned: Step[Cleaned], test: Step[Cleaned] | None, split: RatingsSplit, seed: int
) -> RatingWindows:
    """Hold rows out for validation and for the test. A pair that the test file has too never trains."""
    ratings, given = cleaned.result.ratings, test.result.ratings if test else None
    times = cleaned.result.times if split.kind == "time" else None
    windows = splitting.split_ratings(replace(ratings, times=times), split, seed, given)
    first, notes = next(windows), []
    if given and (shared := int(first.test.sum())):
        notes.append(f"{shared:,} ratings are in the test file too, and do not train.")
    return RatingWindows(
        Batches(itertools.chain([first], windows)), given or ratings.select(first.test), notes
    )


@step("center")
def center(*, cleaned: Step[Cleaned], windows: Step[RatingWindows], window: int, center: bool) -> Fold:
    """Take a window's training rows, less their mean, and its validation rows."""
    return splitting.take_fold(
        cleaned.result.ratings, windows.result.windows.loaders[window](), center=center
    )


def center_each(
    cleaned: Step[Cleaned], windows: Step[RatingWindows], settings: RatingsSettings
) -> list[Step[Fold]]:
    return [
        center.labelled(name)(cleaned=cleaned, windows=windows, window=number, center=settings.model.center)
        for number, name in enumerate(splitting.name_folds(settings.split))
    ]


@step("plan")
def plan(*, folds: list[Step[Fold]], model: ModelSettings, plugins: Mapping[str, Plugin], seed: int) -> Plan:
    """List the fits that the settings ask for."""
    return plan_trials(
        folds[0].result.train, model, plugins, seed, validated=bool(folds[-1].result.validation)
    )


@step("train")
def train(*, fold: Step[Fold], model: Trial, metric: str, scale: Scale | None) -> RatingsFit:
    """Fit one trial, for all of its iteration counts."""
    return training.run_trial(fold.result.train, model, fold.result.validation, metric=metric, scale=scale)


def train_each(
    cleaned: Step[Cleaned], folds: list[Step[Fold]], planned: Step[Plan], settings: RatingsSettings
) -> list[list[Step[RatingsFit]]]:
    """By trial and then by fold."""
    calls = [
        train.labelled(f"{trial.name} {name}").prepare(
            fold=fold, model=trial, metric=settings.metric, scale=settings.data.scale
        )
        for trial in planned.result.trials
        for name, fold in zip(splitting.name_folds(settings.split), folds, strict=True)
    ]
    threads = thread_count() if cleaned.result.audit.kept < SIDE_BY_SIDE_RATINGS else 1
    with executor(settings.run, threads) as runner:
        fits = run_each(calls, runner)
    return [fits[start : start + len(folds)] for start in range(0, len(fits), len(folds))]


@step("choose")
def choose(*, plan: Step[Plan], fits: list[list[Step[RatingsFit]]], metric: str) -> Selection:
    """Rank the candidates by their validation scores."""
    by_trial = [[Fit(fit.result.curve, fit.result.candidates) for fit in folds] for folds in fits]
    return selecting.choose(plan.read(), by_trial, metric)


@step("rank")
def rank(*, fold: Step[Fold], fit: Step[RatingsFit], ranking: RankingSettings, seed: int) -> ChosenRanker:
    """Choose on validation rows how lists are ranked."""
    predictor = fit.result.predictor
    assert predictor, "A candidate that is ranked first has not diverged."
    return ChosenRanker(
        choose_ranker(fold.result.train, fold.result.validation, predictor, ranking, seed), ranking.liked
    )


def rank_winner(
    folds: list[Step[Fold]],
    fits: list[list[Step[RatingsFit]]],
    selection: Step[Selection],
    settings: RatingsSettings,
) -> Step[ChosenRanker]:
    best = fits[selection.result.leaderboard.winner.trial]
    return rank(fold=folds[-1], fit=best[-1], ranking=settings.ranking, seed=settings.seed)


class Settled(NamedTuple):
    """The steps up to the choice of a winner."""

    cleaned: Step[Cleaned]
    windows: Step[RatingWindows]
    plan: Step[Plan]
    selection: Step[Selection]
    ranker: Step[ChosenRanker] | None
    scale: Scale | None

    def recipe(self) -> selecting.Recipe:
        return selecting.Recipe(
            trials=self.plan.result.trials,
            leaderboard=self.selection.result.leaderboard,
            ranker=self.ranker.result.choice if self.ranker else None,
            scale=self.scale,
            titles=self.cleaned.result.titles,
        )


@step("evaluate")
def evaluate(*, settled: Settled, baselines: list[Baseline], seed: int) -> Evaluated:
    """Fit the winner on training and validation rows, and score it and the baselines on the test rows."""
    windows = settled.windows.result
    known = settled.cleaned.result.ratings.select(windows.windows.loaders[0]().known)
    liked = settled.ranker.result.liked if settled.ranker else None
    return evaluation.evaluate(
        settled.recipe(), known, windows.test, baselines=baselines, liked=liked, seed=seed
    )


@step("refit")
def refit(*, settled: Settled, evaluated: Step[Evaluated], refit: bool) -> Shipped:
    """Fit the winner on all rows, or keep the model that was tested."""
    tested, recipe, cleaned = evaluated.result.evaluation, settled.recipe(), settled.cleaned.result
    model, notes = None, []
    if refit and tested.test_rows and not (model := recipe.fit(cleaned.ratings, tested.winner)):
        notes.append(
            f"{tested.winner.name} diverged on all rows, so the model is the one without the test rows."
        )
    provenance = Provenance(tested.winner.name, recipe.leaderboard, cleaned.audit)
    return Shipped(replace(model or evaluated.result.twin.model, provenance=provenance), notes)


@step("report")
def report(
    *,
    title: str,
    settled: Settled,
    evaluated: Step[Evaluated],
    shipped: Step[Shipped],
    settings: dict[str, Any],
) -> Report:
    """Write the HTML report."""
    from fitmill.reports import page, ratings  # matplotlib, which a reused report does not need.

    selection, tested = settled.selection.read(), evaluated.result.evaluation
    sections = ratings.build_sections(selection, tested, cast(RatingsModel, shipped.result.model))
    sections.append(page.data_section(settled.cleaned.result.audit))
    notes = [
        *settled.windows.result.notes,
        *selection.leaderboard.notes,
        *tested.notes,
        *shipped.result.notes,
    ]
    return Report(page.render(title, tested, notes, sections, settings).encode(), notes)


def compare(
    settled: Settled,
    evaluated: Step[Evaluated],
    liked: float | None,
    champion: Twin,
    served: Callable[[], Model],
) -> Evidence:
    """For promotion: the tested model beside the champion's, on the test rows that are new to both."""
    test = settled.windows.result.test
    unseen = test.select(find_unseen(test.identities(), champion.seen))
    challenger = cast(RatingsModel, evaluated.result.twin.model)
    return Evidence(evaluation.compare(challenger, cast(RatingsModel, champion.model), unseen, liked))
