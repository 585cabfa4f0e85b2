"""A backtest's own steps for events."""

from typing import cast

from fitmill.core.audit import RowAudit
from fitmill.core.backtest import Tried
from fitmill.core.errors import InputError
from fitmill.core.settings import BacktestOptions
from fitmill.events.columns import find_columns
from fitmill.events.followup import follow_up
from fitmill.events.model import EventsModel
from fitmill.events.settings import EventsData
from fitmill.lists.backtest import plan_periods
from fitmill.lists.periods import read_times
from fitmill.orchestration.step import step
from fitmill.storage.results import Batches
from fitmill.storage.steps import Step
from fitmill.tasks.backtest.periods import Timeline, as_dates
from fitmill.tasks.events import Trained
from fitmill.tasks.shared import Ingested, list_partitions


@step("date")
def date(
    *, raws: list[Step[Ingested]], data: EventsData, options: BacktestOptions, days: float | None
) -> Timeline:
    """Read each row's time, and count the periods back from the last."""
    times = []
    for raw in (load() for load in list_partitions(raws)):
        if not (column := find_columns(raw, data).get("time")):
            raise InputError(
                f"A backtest needs times, and {raw.source} has none. Add --set data.time=COLUMN."
            )
        times.append(read_times(raw, column)[0])
    return Timeline(Batches(map(as_dates, times)), *plan_periods(times, options, days), RowAudit())


@step("judge")
def judge(*, trained: Trained, later: list[Step[Ingested]], data: EventsData) -> Tried:
    """Score the shipped model and the baselines on the period after its date."""
    model, tested = cast(EventsModel, trained.shipped.result.model), trained.evaluated.result.evaluation
    raws, recipe = [load() for load in list_partitions(later)], trained.settled.chosen.result.recipe
    found = follow_up(model, raws, data, tested.promised, recipe)
    return Tried(tested.winner.name, trained.settled.cleaned.result.audit.kept, tested.all_metrics, found)
