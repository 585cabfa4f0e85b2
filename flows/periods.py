"""What the backtests of all pipelines share: a child flow for each period."""

from collections.abc import Callable
from functools import partial

from prefect import flow, tags

from fitmill.core.backtest import PeriodResult, Tried
from fitmill.core.errors import InputError
from fitmill.core.settings import BacktestOptions
from fitmill.orchestration.backtest import BacktestRun
from fitmill.orchestration.claims import label_with_process
from fitmill.orchestration.context import current_workspace
from fitmill.orchestration.deployments import workspace_tag
from fitmill.reports.progress import say
from fitmill.storage.steps import Step
from fitmill.tasks.backtest.periods import Timeline, cut_each
from fitmill.tasks.backtest.recording import record
from fitmill.tasks.shared import Ingested

Files = list[Step[Ingested]]
TrainAndJudge = Callable[[Files, Files], Step[Tried]]
"""Takes the rows from before a period, and those from within it."""


@flow(name="backtest-period", flow_run_name="{name}", validate_parameters=False)
def backtest_period(name: str, work: Callable[[], Step[Tried]]) -> Step[Tried]:
    """Train as at the start of a period, and judge on that period."""
    label_with_process()
    return work()


def run_periods(
    raws: Files, timeline: Step[Timeline], train_and_judge: TrainAndJudge, options: BacktestOptions
) -> BacktestRun:
    """A period whose rows cannot train or judge a model says why, unless that holds for all."""

    def work(number: int) -> Step[Tried]:
        earlier, within = (cut_each(raws, timeline, number, is_earlier=side) for side in (True, False))
        if not earlier or not within:
            raise InputError("It has no rows." if earlier else "No outcome was known before it.")
        return train_and_judge(earlier, within)

    results = []
    for number, period in enumerate(timeline.result.periods):
        say(f"Period {period.name}")
        try:
            with tags(workspace_tag(current_workspace())):
                tried = backtest_period(period.name, partial(work, number)).read()
            results.append(
                PeriodResult(period, tried, "" if tried.found.metrics else "It has nothing to judge by.")
            )
        except InputError as error:
            results.append(PeriodResult(period, None, str(error)))
    if not any(result.metrics for result in results):
        raise InputError(f"No period could be judged. {results[-1].period.name}: {results[-1].note}")
    return record(timeline, results, options)
