"""A backtest's own steps for ratings."""

from dataclasses import replace
from typing import cast

from fitmill.core.audit import RowAudit
from fitmill.core.backtest import Tried
from fitmill.core.errors import InputError
from fitmill.core.settings import BacktestOptions
from fitmill.lists.backtest import plan_periods
from fitmill.lists.periods import read_times
from fitmill.orchestration.step import step
from fitmill.ratings.evaluation import measure_baselines, pair_up
from fitmill.ratings.followup import follow_up, select_later
from fitmill.ratings.layout import looks_long
from fitmill.ratings.long import find_long_columns
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import Baseline, DataSettings
from fitmill.storage.results import Batches
from fitmill.storage.steps import Step
from fitmill.tasks.backtest.periods import Timeline, as_dates
from fitmill.tasks.ratings import Trained
from fitmill.tasks.shared import Ingested, list_partitions


@step("date")
def date(
    *, raws: list[Step[Ingested]], data: DataSettings, options: BacktestOptions, days: float | None
) -> Timeline:
    """Read each rating's time, and count the periods back from the last."""
    times = []
    for raw in (load() for load in list_partitions(raws)):
        if not looks_long(raw, data) or not (column := find_long_columns(raw, data).time):
            raise InputError(
                f"A backtest needs times, and {raw.source} has none. Add --set data.time=COLUMN."
            )
        times.append(read_times(raw, column)[0])
    return Timeline(Batches(map(as_dates, times)), *plan_periods(times, options, days), RowAudit())


@step("judge")
def judge(
    *, trained: Trained, later: list[Step[Ingested]], data: DataSettings, baselines: list[Baseline], seed: int
) -> Tried:
    """Score the shipped model and the baselines on the period after its date."""
    model, evaluated = cast(RatingsModel, trained.shipped.result.model), trained.evaluated.result
    known = trained.settled.cleaned.result.ratings
    ranking = trained.settled.ranking
    tested = evaluated.evaluation
    rows, audit = select_later(model, evaluated.twin.seen, [load() for load in list_partitions(later)], data)
    found = follow_up(model, rows, audit, tested.promised, ranking.result.recipe if ranking else None)
    scores, notes = measure_baselines(baselines, known, pair_up(known, rows, model.scale), seed)
    found = replace(found, baselines=scores | found.baselines, notes=found.notes + notes)
    return Tried(tested.winner.name, len(known), tested.all_metrics, found)
