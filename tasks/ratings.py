"""The steps of the ratings flow, in its order."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from fitmill.core.audit import RowAudit
from fitmill.core.parallel import thread_count
from fitmill.core.plugins import Plugin
from fitmill.core.promotion import Evidence, find_unseen
from fitmill.core.results import Fit, Selection
from fitmill.core.settings import FileSettings
from fitmill.core.split import Window
from fitmill.lists.catalogue import Catalogue
from fitmill.orchestration.executors import executor
from fitmill.orchestration.step import run_each, step
from fitmill.ratings import cleaning, evaluation, names, splitting, training
from fitmill.ratings import selection as selecting
from fitmill.ratings.data import Ratings, Scale
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.ranking import Ranking, choose_ranking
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
from fitmill.reports.summary import describe_refit
from fitmill.storage.models import Evaluated, Model, Provenance, Shipped, Twin
from fitmill.storage.results import Batches
from fitmill.storage.steps import Source, Step
from fitmill.tasks.shared import Ingested, Report, ingest_file, ingest_files, list_partitions

SIDE_BY_SIDE_RATINGS = 3_000_000
"""Above this, one fit keeps every core busy, and a second would only double the memory."""
RATINGS_PER_ID = 10
"""A user or an item takes the memory of so many ratings."""


@dataclass(frozen=True)
class Cleaned:
    ratings: Ratings
    times: np.ndarray | None
    catalogue: Catalogue
    audit: RowAudit
    sizes: dict[str, int]


@dataclass(frozen=True)
class RatingWindows:
    windows: Batches[Window]
    test: Ratings
    notes: list[str]
    is_random: bool


def _with_times(cleaned: Step[Cleaned]) -> Ratings:
    return replace(cleaned.result.ratings, times=cleaned.result.times)


@step("ingest")
def ingest(*, source: Source, data: FileSettings) -> Ingested:
    """Read the file as a raw table."""
    return ingest_file(source, data, Request(names.KNOWN))


def ingest_each(sources: Sequence[Source], data: DataSettings, label: str = "") -> list[Step[Ingested]]:
    return ingest_files(ingest, sources, label, data=data.for_reader())


@step("clean")
def clean(
    *, raws: list[Step[Ingested]], items: Source | None, data: DataSettings, is_test: bool = False
) -> Cleaned:
    """Melt a wide sheet, and keep one rating per user and item."""
    ratings, audit, titles, _ = cleaned = cleaning.clean((load() for load in list_partitions(raws)), data)
    if not is_test:
        cleaning.require_trainable(cleaned, data)
    sizes = {"users": len(ratings.user_ids), "items": len(ratings.item_ids)}
    catalogue = Catalogue(titles).updated(items.path, ratings.item_ids) if items else Catalogue(titles)
    return Cleaned(ratings, ratings.times, catalogue, audit, sizes)


def read_test(source: Source, data: DataSettings) -> Step[Cleaned]:
    return clean.labelled("test")(
        raws=ingest_each([source], data, "test"), items=None, data=data, is_test=True
    )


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
        Batches(itertools.chain([first], windows)),
        given or ratings.select(first.test),
        notes,
        not given and first.as_of is None,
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
    size = cleaned.result.audit.kept + RATINGS_PER_ID * sum(cleaned.result.sizes.values())
    threads = thread_count() if size < SIDE_BY_SIDE_RATINGS else 1
    with executor(settings.run, threads) as runner:
        fits = run_each(calls, runner)
    return [fits[start : start + len(folds)] for start in range(0, len(fits), len(folds))]


@step("choose")
def choose(*, plan: Step[Plan], fits: list[list[Step[RatingsFit]]], metric: str) -> Selection:
    """Rank the candidates by their validation scores."""
    by_trial = [[Fit(fit.result.curve, fit.result.candidates) for fit in folds] for folds in fits]
    return selecting.choose(plan.read(), by_trial, metric)


@step("rank")
def rank(
    *,
    cleaned: Step[Cleaned],
    test: Step[Cleaned] | None,
    ranking: RankingSettings,
    split: RatingsSplit,
    scale: Scale | None,
    seed: int,
) -> Ranking:
    """Choose on validation rows how lists are made."""
    return choose_ranking(
        _with_times(cleaned), _with_times(test) if test else None, ranking, split, scale, seed
    )


def rank_if_asked(
    cleaned: Step[Cleaned], test: Step[Cleaned] | None, settings: RatingsSettings
) -> Step[Ranking] | None:
    if not settings.ranking.enabled:
        return None
    return rank(
        cleaned=cleaned,
        test=test,
        ranking=settings.ranking,
        split=settings.split,
        scale=settings.data.scale,
        seed=settings.seed,
    )


class Settled(NamedTuple):
    """The steps up to the choice of a winner."""

    cleaned: Step[Cleaned]
    windows: Step[RatingWindows]
    plan: Step[Plan]
    selection: Step[Selection]
    ranking: Step[Ranking] | None
    has_test_file: bool
    scale: Scale | None

    def recipe(self) -> selecting.Recipe:
        return selecting.Recipe(
            trials=self.plan.result.trials,
            leaderboard=self.selection.result.leaderboard,
            scale=self.scale,
            catalogue=self.cleaned.result.catalogue,
        )

    def list_test(self) -> Ratings:
        """The rows that judge the lists."""
        if self.has_test_file or not self.ranking:
            return self.windows.result.test
        return self.cleaned.result.ratings.select(~self.ranking.result.known)


@step("evaluate")
def evaluate(*, settled: Settled, baselines: list[Baseline], seed: int) -> Evaluated:
    """Fit the winner on training and validation rows, and score it and the baselines on the test rows."""
    windows = settled.windows.result
    known = settled.cleaned.result.ratings.select(windows.windows.loaders[0]().known)
    lists_task = None
    if ranking := settled.ranking and settled.ranking.result:
        lists_task = ranking.recipe, _with_times(settled.cleaned).select(ranking.known), settled.list_test()
    return evaluation.evaluate(
        settled.recipe(), known, windows.test, baselines=baselines, lists_task=lists_task, seed=seed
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
    shipped = model or cast(RatingsModel, evaluated.result.twin.model)
    if model and settled.ranking:
        shipped = replace(model, ranked=settled.ranking.result.recipe.fit(_with_times(settled.cleaned)))
    provenance = Provenance(tested.winner.name, recipe.leaderboard, cleaned.audit)
    return Shipped(replace(shipped, provenance=provenance), model is not None, notes)


class Trained(NamedTuple):
    """The steps up to the model that ships."""

    settled: Settled
    evaluated: Step[Evaluated]
    shipped: Step[Shipped]


@step("report")
def report(
    *,
    settled: Settled,
    evaluated: Step[Evaluated],
    shipped: Step[Shipped],
) -> Report:
    """Write the HTML report."""
    from fitmill.reports import lists, page, ratings  # matplotlib, which a reused report does not need.

    selection, tested = settled.selection.read(), evaluated.result.evaluation
    model, audit = cast(RatingsModel, shipped.result.model), settled.cleaned.result.audit
    summary = ratings.summarize(tested, model.scale, is_random=settled.windows.result.is_random)
    choices, booster = {"ratings": tested.winner.parameters}, ""
    list_sections = lists.test_sections(tested, evaluated.result.tables)
    if settled.ranking:
        list_sections.append(lists.choice_section(settled.ranking.result.leaderboard, {}))
        ranking = settled.ranking.result
        summary += lists.summarize(tested, by_time=ranking.recipe.rules.by_time)
        choices["lists"] = lists.list_choices(ranking.leaderboard.winner, ranking.recipe.rules)
        booster = lists.SAME_BOOSTER if ranking.recipe.booster else ""
    sections = ratings.build_sections(selection, tested, model, list_sections)
    sections += [page.data_section(audit), page.chosen_section(choices)]
    notes = [
        *settled.windows.result.notes,
        *selection.leaderboard.notes,
        *(settled.ranking.result.notes if settled.ranking else ()),
        *tested.notes,
        *shipped.result.notes,
    ]
    refitted = describe_refit(tested, audit.kept if shipped.result.is_refit else None, "ratings", booster)
    return Report(page.render_body(sections), summary, refitted, notes)


def compare(
    settled: Settled,
    evaluated: Step[Evaluated],
    champion: Twin,
    served: Callable[[], Model],
) -> Evidence:
    """For promotion: the tested model beside the champion's, on the test rows that are new to both."""
    test = settled.windows.result.test
    unseen = test.select(find_unseen(test.identities(), champion.seen))
    challenger = cast(RatingsModel, evaluated.result.twin.model)
    return Evidence(
        evaluation.compare(challenger, cast(RatingsModel, champion.model), unseen, settled.list_test())
    )
