"""The flows of events."""

from functools import partial

from prefect import flow

from fitmill.core.backtest import Tried
from fitmill.events.pipeline import PIPELINE
from fitmill.events.settings import EventsSettings
from fitmill.flows.periods import Files, run_periods
from fitmill.orchestration.backtest import BacktestRun
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import open_run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.storage.steps import Source, Step
from fitmill.tasks import events as steps
from fitmill.tasks.backtest import events as backtest
from fitmill.tasks.registration import Artifacts, register
from fitmill.tasks.shared import say_reading


@flow(name="events-train")
def train_events(job: Job) -> TrainingRun:
    """From event logs to a registered model."""
    with open_run(PIPELINE, job) as run:
        raws = steps.ingest_each(run.data, run.settings)
        cleaned = steps.clean(raws=raws, items=run.items, data=run.settings.data)
        say_reading(cleaned)
        settled, evaluated, shipped = _train(cleaned, run.settings, run.test)
        report = steps.report(settled=settled, evaluated=evaluated, shipped=shipped)
        artifacts = Artifacts(
            cleaned=settled.cleaned,
            selection=settled.chosen,
            evaluated=evaluated,
            shipped=shipped,
            report=report,
        )
        return register(artifacts, partial(steps.compare, settled, evaluated))


@flow(name="events-backtest")
def backtest_events(job: Job) -> BacktestRun:
    """Train at each of several past dates, and judge on the period after it."""
    with open_run(PIPELINE, job) as run:
        settings = run.settings

        def train_and_judge(earlier: Files, later: Files) -> Step[Tried]:
            cleaned = steps.clean(raws=earlier, items=None, data=settings.data)
            trained = _train(cleaned, settings.without_baselines(), None)
            return backtest.judge(trained=trained, later=later, data=settings.data)

        raws = steps.ingest_each(run.data, settings)
        timeline = backtest.date(
            raws=raws, data=settings.data, options=job.periods(), days=settings.split.days
        )
        return run_periods(raws, timeline, train_and_judge, job.periods())


def _train(cleaned: Step[steps.Cleaned], settings: EventsSettings, test_file: Source | None) -> steps.Trained:
    test = steps.read_test(test_file, settings) if test_file else None
    windows = steps.split(
        cleaned=cleaned, test=test, split=settings.split, repeats=settings.model.repeats, seed=settings.seed
    )
    fold = steps.add_up(cleaned=cleaned, windows=windows)
    plan = steps.plan_here(cleaned, windows, settings)
    fits = steps.train_each(fold, plan, settings)
    boosted = steps.boost_best(cleaned, windows, fold, plan, fits, settings)
    selection = steps.choose(plan=plan, fits=fits, boosted=boosted, windows=windows)
    settled = steps.Settled(cleaned, windows, selection)
    evaluated = steps.evaluate(settled=settled, baselines=settings.baselines)
    shipped = steps.refit(settled=settled, evaluated=evaluated, refit=settings.refit and not test)
    return steps.Trained(settled, evaluated, shipped)
