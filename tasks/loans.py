"""The steps of the loan flow, in its order."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import pandas as pd
from prefect.task_runners import TaskRunner

from fitmill.core.device import Gpu, probe_gpu
from fitmill.core.plugins import Plugin
from fitmill.core.promotion import Evidence
from fitmill.core.results import Selection
from fitmill.core.settings import FileSettings
from fitmill.core.split import Window
from fitmill.loans import selection as selecting
from fitmill.loans.boosting import training
from fitmill.loans.boosting.history import BoostedFit
from fitmill.loans.boosting.trial import Trial, plan_trials
from fitmill.loans.data import cleaning, leakage, splitting
from fitmill.loans.data.cleaning import CleanLoans
from fitmill.loans.data.columns import header_names, worth_reading
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, Rows, store_partition
from fitmill.loans.evaluation import review, testing
from fitmill.loans.evaluation.gate import Gate
from fitmill.loans.model import LoanModel
from fitmill.loans.scale import Scale
from fitmill.loans.settings import (
    BoostingSettings,
    CleaningSettings,
    ColumnSettings,
    LabelSettings,
    LoansSettings,
    LoansSplit,
    ScoreSettings,
)
from fitmill.orchestration.step import run_each, step, step_folder
from fitmill.reading.delimited import Request
from fitmill.reading.sources import DataFile
from fitmill.reports.summary import describe_refit
from fitmill.storage.models import Evaluated, Model, Provenance, Shipped, Twin
from fitmill.storage.steps import Source, Step
from fitmill.tasks.shared import Ingested, Report, ingest_file, ingest_files, list_partitions


@dataclass(frozen=True)
class LoanWindow:
    window: Window
    note: str


@dataclass(frozen=True)
class OneHot:
    encoder: Encoder


@dataclass(frozen=True)
class Matrices:
    train: pd.DataFrame
    validation: pd.DataFrame


@dataclass(frozen=True)
class Trials:
    trials: list[Trial]


@step("ingest")
def ingest(
    *,
    source: Source,
    data: FileSettings,
    label: LabelSettings,
    columns: ColumnSettings,
    partition_bytes: int | None,
) -> Ingested:
    """Read the file as a raw table, whole or in partitions."""
    choose = partial(worth_reading, label=label, settings=columns)
    return ingest_file(source, data, Request(header_names(label), choose, partition_bytes or math.inf))


def ingest_each(sources: list[Source], settings: LoansSettings, name: str = "") -> list[Step[Ingested]]:
    return ingest_files(
        ingest,
        sources,
        name,
        data=settings.data.for_reader(),
        label=settings.label,
        columns=settings.columns,
        partition_bytes=settings.run.partition_bytes,
    )


def _map_on_cluster(work: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    from distributed import get_client  # Dask is an extra.

    client = get_client()
    return list(client.gather(client.map(work, *map(list, arguments), pure=False)))


@step("clean")
def clean(
    *, raws: list[Step[Ingested]], test: Step[Ingested] | None, settings: CleaningSettings
) -> CleanLoans:
    """Give the columns their roles, label the loans, and keep those that can teach or judge."""
    cleaned = cleaning.clean(
        [raw.result.partitions.loaders for raw in raws],
        settings,
        test.result.partitions.loaders if test else None,
        keep=partial(store_partition, step_folder() / "loans"),
        map_partitions=_map_on_cluster if settings.sample_rows else map,
    )
    cleaning.require_trainable(cleaned)
    return cleaned


@step("split")
def split(*, cleaned: Step[CleanLoans], split: LoansSplit, seed: int) -> LoanWindow:
    """Hold loans out for validation and for the test: the latest, where there are issue dates."""
    loans = cleaned.result.loans
    (window,) = splitting.split_loans(loans, split, seed)
    return LoanWindow(window, splitting.describe_split(loans, window, split))


@step("one-hot")
def one_hot(*, cleaned: Step[CleanLoans], window: Step[LoanWindow], allowed: list[str]) -> OneHot:
    """Stop at a column that gives the label away, and fit the encoder on the training rows."""
    return OneHot(leakage.fit_screened_encoder(cleaned.result.loans, window.result.window, allowed))


class Prepared(NamedTuple):
    """The steps before any training."""

    cleaned: Step[CleanLoans]
    window: Step[LoanWindow]
    one_hot: Step[OneHot]


@step("dmatrix")
def dmatrix(*, prepared: Prepared) -> Matrices:
    """Write the training and validation matrices, with a category as the position of its hot column."""
    loans, window = prepared.cleaned.result.loans, prepared.window.result.window
    train, validation = selecting.encode_for_grid(loans, window, prepared.one_hot.result.encoder)
    return Matrices(train.coded, validation.coded)


def _as_rows(prepared: Prepared, matrices: Step[Matrices]) -> tuple[Rows, Rows]:
    def label(loans: Loans, coded: pd.DataFrame) -> Rows:
        sample = loans.sample()
        return loans.stood_for_by(Rows(coded, sample.labels, sample.weights))

    train, validation = selecting.select_for_grid(
        prepared.cleaned.result.loans, prepared.window.result.window
    )
    return label(train, matrices.result.train), label(validation, matrices.result.validation)


@step("plan")
def plan(*, prepared: Prepared, boosting: BoostingSettings, gpu: Gpu, seed: int) -> Trials:
    """List the runs that the settings ask for, and try XGBoost's parameters on a few rows."""
    loans, window = prepared.cleaned.result.loans, prepared.window.result.window
    return Trials(plan_trials(boosting, loans, window, prepared.one_hot.result.encoder, seed, gpu))


def plan_here(prepared: Prepared, settings: LoansSettings) -> Step[Trials]:
    """For the GPU of those who will train, so that another machine plans again."""
    if settings.device == "cpu":
        gpu = Gpu(False)
    elif settings.run.partitioned:
        from fitmill.loans.boosting.distributed import probe_workers  # Dask is an extra.

        gpu = probe_workers()
    else:
        gpu = probe_gpu()
    return plan(prepared=prepared, boosting=settings.boosting(), gpu=gpu, seed=settings.seed)


@step("train")
def train(*, prepared: Prepared, matrices: Step[Matrices], trial: Trial) -> BoostedFit:
    """Boost one trial, for all of its round counts."""
    train, validation = _as_rows(prepared, matrices)
    return training.run_trial(train, prepared.one_hot.result.encoder, trial, validation)


def train_each(
    prepared: Prepared, matrices: Step[Matrices], planned: Step[Trials], runner: TaskRunner | None
) -> list[Step[BoostedFit]]:
    calls = [
        train.labelled(trial.name).prepare(prepared=prepared, matrices=matrices, trial=trial)
        for trial in planned.result.trials
    ]
    return run_each(calls, runner)


@step("choose")
def choose(
    *,
    prepared: Prepared,
    matrices: Step[Matrices],
    plan: Step[Trials],
    fits: list[Step[BoostedFit]],
    metric: str,
    allowed: list[str],
) -> Selection:
    """Rank the candidates by their validation scores, and stop at one that is too good to be true."""
    results = [fit.read() for fit in fits]
    rows = _as_rows(prepared, matrices)
    encoder = prepared.one_hot.result.encoder
    selection = selecting.choose(plan.result.trials, results, rows, encoder, metric)
    selecting.screen_winner(selection, results, prepared.cleaned.result.loans, rows[1], encoder, allowed)
    return selection


class Chosen(NamedTuple):
    """The steps up to the choice of a winner."""

    prepared: Prepared
    plan: Step[Trials]
    selection: Step[Selection]

    def recipe(self) -> selecting.Recipe:
        encoder = self.prepared.one_hot.result.encoder
        return selecting.Recipe(self.plan.result.trials, self.selection.result.leaderboard, encoder)


@step("evaluate")
def evaluate(
    *,
    chosen: Chosen,
    fits: list[Step[BoostedFit]],
    baselines: list[str],
    plugins: Mapping[str, Plugin],
    loss_given_default: float,
    seed: int,
) -> Evaluated:
    """Score the winner and the baselines on the test rows."""
    recipe = chosen.recipe()
    return testing.evaluate(
        recipe,
        chosen.prepared.cleaned.result.loans,
        chosen.prepared.window.result.window,
        fits[0].result.booster,
        baselines=baselines,
        plugins=plugins,
        loss_given_default=loss_given_default,
        seed=seed,
    )


@step("refit")
def refit(*, chosen: Chosen, evaluated: Step[Evaluated], refit: bool) -> Shipped:
    """Fit the winner on all rows but those of a test file, or keep the model that was tested."""
    recipe, cleaned = chosen.recipe(), chosen.prepared.cleaned.result
    own = cleaned.loans.without_test_file()
    has_more = evaluated.result.evaluation.train_rows < len(own.sample())
    model = recipe.fit(own)[0] if refit and has_more else evaluated.result.twin.model
    provenance = Provenance(recipe.winner.name, recipe.leaderboard, cleaned.audit)
    return Shipped(replace(model, provenance=provenance), refit and has_more)


@step("present")
def present(*, refitted: Step[Shipped], scale: Scale, wording: Source | None) -> Shipped:
    """Give the model the lender's bands, points, cut-off and wording."""
    shipped = refitted.read()
    return replace(
        shipped, model=cast(LoanModel, shipped.model).presented(scale, wording.path if wording else None)
    )


def present_as_set(refitted: Step[Shipped], score: ScoreSettings, root: Path) -> Step[Shipped]:
    wording = Source.of(DataFile.of(root / score.wording)) if score.wording else None
    return present(refitted=refitted, scale=Scale().updated(score), wording=wording)


class Trained(NamedTuple):
    """The steps up to the model that ships."""

    chosen: Chosen
    evaluated: Step[Evaluated]
    shipped: Step[Shipped]


@step("report")
def report(
    *,
    raws: list[Step[Ingested]],
    chosen: Chosen,
    evaluated: Step[Evaluated],
    shipped: Step[Shipped],
    protected: list[str],
    loss_given_default: float,
) -> Report:
    """Review the tested model's calibration, stability, effects and fairness, and write the report."""
    from fitmill.reports import loans, page  # matplotlib, which a reused report does not need.

    tested, cleaned, recipe = evaluated.result.evaluation, chosen.prepared.cleaned.result, chosen.recipe()
    window, served = chosen.prepared.window.result.window, cast(LoanModel, shipped.result.model)
    twin = cast(LoanModel, evaluated.result.twin.model).presented(served.card.scale, None)
    book = cleaned.loans
    known = book.select(window.known).sample()
    reviewed, moved = {"effects": review.measure_effects(twin, known)}, ""
    if tested.test_rows:
        judged = review.Judged.of(twin, book.select(window.test).sample())
        reviewed |= review.review(judged, list_partitions(raws), protected)
        moved = review.compare_shipped(judged, served) if shipped.result.is_refit else ""
    tables = evaluated.result.tables | reviewed
    sections = [
        *loans.build_sections(chosen.selection.read(), tested, tables, loss_given_default),
        page.data_section(cleaned.audit, "Loans kept and excluded"),
        loans.columns_section(cleaned.columns),
        page.chosen_section(loans.list_choices(recipe.members, served.card)),
    ]
    is_random = window.as_of is None and not book.metadata["given_test"].any()
    device_notes = dict.fromkeys(trial.device_note for trial in recipe.trials if trial.device_note)
    rows = len(book.without_test_file().sample()) if shipped.result.is_refit else None
    return Report(
        page.render_body(sections),
        loans.summarize(tested, tables, is_random=is_random),
        describe_refit(tested, rows, "loans", moved),
        [*cleaned.decisions, *tested.notes, *device_notes, chosen.prepared.window.result.note],
        reviewed,
    )


def compare(
    raws: list[Step[Ingested]],
    prepared: Prepared,
    evaluated: Step[Evaluated],
    shipped: Step[Shipped],
    champion: Twin,
    served: Callable[[], Model],
) -> Evidence:
    """For promotion: the challenger beside the champion, as tested and as served."""
    gate = Gate(
        loans=prepared.cleaned.result.loans,
        is_test=prepared.window.result.window.test,
        partitions=list_partitions(raws),
        losses=evaluated.result.losses,
        served=cast(LoanModel, shipped.result.model),
        champion=champion,
        champion_served=cast(LoanModel, served()),
    )
    return gate.gather()
