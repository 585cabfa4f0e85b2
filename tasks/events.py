"""The steps of the events flow, in its order."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from fitmill.core.audit import RowAudit
from fitmill.core.promotion import Evidence
from fitmill.core.results import Fit, Selection
from fitmill.core.settings import FileSettings
from fitmill.events import cleaning, evaluation
from fitmill.events.columns import known_names
from fitmill.events.model import EventsModel
from fitmill.events.settings import EventsData, EventsSettings
from fitmill.lists import selection as selecting
from fitmill.lists.catalogue import Catalogue
from fitmill.lists.log import Log
from fitmill.lists.roles import Columns
from fitmill.lists.selection import BoosterFit, Fold, Plan, Recipe, Trial
from fitmill.lists.settings import ListBaseline, ListSettings, ListSplit
from fitmill.lists.splitting import Split, split_log
from fitmill.orchestration.executors import executor
from fitmill.orchestration.step import run_each, step
from fitmill.reading.delimited import Request
from fitmill.reports.summary import describe_refit
from fitmill.storage.models import Evaluated, Model, Provenance, Shipped, Twin
from fitmill.storage.steps import Source, Step
from fitmill.tasks.shared import Ingested, Report, ingest_file, ingest_files, list_partitions


@dataclass(frozen=True)
class Cleaned:
    log: Log
    catalogue: Catalogue
    columns: Columns
    weights: dict[str, float]
    audit: RowAudit
    sizes: dict[str, int]


@dataclass(frozen=True)
class EventWindows(Split):
    test: Log


@dataclass(frozen=True)
class Chosen(Selection):
    recipe: Recipe


@step("ingest")
def ingest(*, source: Source, data: FileSettings, known: Collection[str]) -> Ingested:
    """Read a file as a raw table."""
    return ingest_file(source, data, Request(set(known)))


def ingest_each(sources: Sequence[Source], settings: EventsSettings, label: str = "") -> list[Step[Ingested]]:
    return ingest_files(
        ingest, sources, label, data=settings.data.for_reader(), known=sorted(known_names(settings))
    )


@step("clean")
def clean(
    *, raws: list[Step[Ingested]], items: Source | None, data: EventsData, is_test: bool = False
) -> Cleaned:
    """Weigh the events, and drop returns and rows without a user."""
    cleaned = cleaning.clean((load() for load in list_partitions(raws)), data)
    if not is_test:
        cleaning.require_trainable(cleaned, data)
    log, catalogue = cleaned.log, Catalogue(cleaned.titles)
    if items:
        catalogue = catalogue.updated(items.path, log.item_ids)
    sizes = {"users": len(log.user_ids), "items": len(log.item_ids)}
    return Cleaned(log, catalogue, cleaned.columns, data.weights, cleaned.audit, sizes)


def read_test(source: Source, settings: EventsSettings) -> Step[Cleaned]:
    return clean.labelled("test")(
        raws=ingest_each([source], settings, "test"), items=None, data=settings.data, is_test=True
    )


@step("split")
def split(
    *, cleaned: Step[Cleaned], test: Step[Cleaned] | None, split: ListSplit, repeats: bool | None, seed: int
) -> EventWindows:
    """Hold out the latest periods or a random share, and learn whether lists repeat."""
    log, given = cleaned.result.log, test.result.log if test else None
    found = split_log(log, split, seed, test=given, repeats=repeats)
    if given and (shared := int(found.window.test.sum())):
        found.notes.append(f"{shared:,} events are in the test file too, and do not train.")
    return EventWindows(found.window, found.rules, found.notes, given or log.select(found.window.test))


@step("sum")
def add_up(*, cleaned: Step[Cleaned], windows: Step[EventWindows]) -> Fold:
    """Add up the training events by user and item."""
    return Fold.of(cleaned.result.log, windows.result.window, windows.result.rules)


def plan_here(cleaned: Step[Cleaned], windows: Step[EventWindows], settings: EventsSettings) -> Plan:
    return selecting.plan_trials(settings.model, windows.result.rules, cleaned.result.log, settings.seed)


@step("train")
def train(*, fold: Step[Fold], model: Trial) -> Fit:
    """Fit one simple way of making lists, and score it on the validation rows."""
    return selecting.run_trial(fold.read(), model)


def train_each(fold: Step[Fold], plan: Plan, settings: EventsSettings) -> list[Step[Fit]]:
    calls = [train.labelled(trial.name).prepare(fold=fold, model=trial) for trial in plan.trials]
    with executor(settings.run, threads=1) as runner:  # Each fit uses every core itself.
        return run_each(calls, runner)


@step("boost")
def boost(
    *,
    cleaned: Step[Cleaned],
    windows: Step[EventWindows],
    fold: Step[Fold],
    trial: Trial,
    model: ListSettings,
) -> BoosterFit:
    """Train XGBoost to order the retrievers' candidates, and score it on the validation rows."""
    return selecting.run_booster(
        cleaned.result.log.select(windows.result.window.train), fold.read(), trial, model
    )


def boost_best(
    cleaned: Step[Cleaned],
    windows: Step[EventWindows],
    fold: Step[Fold],
    plan: Plan,
    fits: list[Step[Fit]],
    settings: EventsSettings,
) -> Step[BoosterFit] | None:
    if "xgboost" not in plan.methods:
        return None
    trial = selecting.plan_booster(plan, [fit.read() for fit in fits])
    return boost(cleaned=cleaned, windows=windows, fold=fold, trial=trial, model=settings.model)


@step("choose")
def choose(
    *, plan: Plan, fits: list[Step[Fit]], boosted: Step[BoosterFit] | None, windows: Step[EventWindows]
) -> Chosen:
    """Rank the candidates by their validation scores."""
    selection, recipe = selecting.choose(
        plan, [fit.read() for fit in fits], boosted.read() if boosted else None, windows.result.rules
    )
    return Chosen(selection.leaderboard, selection.trial_names, selection.curves, recipe)


class Settled(NamedTuple):
    """The steps up to the choice of a winner."""

    cleaned: Step[Cleaned]
    windows: Step[EventWindows]
    chosen: Step[Chosen]

    def fit(self, log: Log) -> EventsModel:
        cleaned = self.cleaned.result
        return EventsModel.of(
            self.chosen.result.recipe.fit(log), log, cleaned.columns, cleaned.weights, cleaned.catalogue
        )


@step("evaluate")
def evaluate(*, settled: Settled, baselines: list[ListBaseline]) -> Evaluated:
    """Fit the winner on training and validation rows, and score it and the baselines on the test rows."""
    windows, chosen = settled.windows.result, settled.chosen.result
    known = settled.cleaned.result.log.select(windows.window.known)
    return evaluation.evaluate(
        settled.fit(known), chosen.recipe, chosen.leaderboard.winner, known, windows.test, baselines
    )


@step("refit")
def refit(*, settled: Settled, evaluated: Step[Evaluated], refit: bool) -> Shipped:
    """Fit the winner on all rows, or keep the model that was tested."""
    tested, cleaned = evaluated.result.evaluation, settled.cleaned.result
    is_refit = refit and tested.test_rows > 0
    model = settled.fit(cleaned.log) if is_refit else evaluated.result.twin.model
    return Shipped(
        replace(
            model, provenance=Provenance(tested.winner.name, settled.chosen.result.leaderboard, cleaned.audit)
        ),
        is_refit,
    )


class Trained(NamedTuple):
    """The steps up to the model that ships."""

    settled: Settled
    evaluated: Step[Evaluated]
    shipped: Step[Shipped]


@step("report")
def report(*, settled: Settled, evaluated: Step[Evaluated], shipped: Step[Shipped]) -> Report:
    """Write the HTML report."""
    from fitmill.reports import lists, page  # matplotlib, which a reused report does not need.

    selection, tested = settled.chosen.read(), evaluated.result.evaluation
    recipe, audit = selection.recipe, settled.cleaned.result.audit
    sections = [
        *lists.test_sections(tested, evaluated.result.tables),
        lists.choice_section(selection.leaderboard, lists.draw_objectives(selection)),
        page.data_section(audit),
        page.chosen_section({"lists": lists.list_choices(tested.winner, recipe.rules)}),
    ]
    notes = [*settled.windows.result.notes, *selection.leaderboard.notes]
    rows = audit.kept if shipped.result.is_refit else None
    refitted = describe_refit(tested, rows, "events", lists.SAME_BOOSTER if recipe.booster else "")
    return Report(
        page.render_body(sections), lists.summarize(tested, by_time=recipe.rules.by_time), refitted, notes
    )


def compare(
    settled: Settled, evaluated: Step[Evaluated], champion: Twin, served: Callable[[], Model]
) -> Evidence:
    """For promotion: the tested model beside the champion's, on the test rows that are new to both."""
    challenger = cast(EventsModel, evaluated.result.twin.model)
    return evaluation.compare(
        challenger, cast(EventsModel, champion.model), champion.seen, settled.windows.result.test
    )
