"""The flows of ratings."""

from functools import partial

from prefect import flow

from fitmill.core.backtest import Tried
from fitmill.flows.periods import Files, run_periods
from fitmill.orchestration.backtest import BacktestRun
from fitmill.orchestration.context import Run
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import open_run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.ratings.pipeline import PIPELINE
from fitmill.ratings.settings import RatingsSettings
from fitmill.storage.steps import Step
from fitmill.tasks import ratings as steps
from fitmill.tasks.backtest import ratings as backtest
from fitmill.tasks.registration import Artifacts, register
from fitmill.tasks.shared import say_reading


@flow(name="ratings-train")
def train_ratings(job: Job) -> TrainingRun:
    """From files of ratings to a registered model."""
    with open_run(PIPELINE, job) as run:
        raws = steps.ingest_each(run.data, run.settings.data)
        cleaned = steps.clean(raws=raws, items=run.items, data=run.settings.data)
        say_reading(cleaned)
        settled, evaluated, shipped = _train(run, cleaned, run.settings)
        report = steps.report(settled=settled, evaluated=evaluated, shipped=shipped)
        artifacts = Artifacts(
            cleaned=settled.cleaned,
            selection=settled.selection,
            evaluated=evaluated,
            shipped=shipped,
            report=report,
        )
        return register(artifacts, partial(steps.compare, settled, evaluated))


@flow(name="ratings-backtest")
def backtest_ratings(job: Job) -> BacktestRun:
    """Train at each of several past dates, and judge on the period after it."""
    with open_run(PIPELINE, job) as run:
        settings = run.settings

        def train_and_judge(earlier: Files, later: Files) -> Step[Tried]:
            cleaned = steps.clean(raws=earlier, items=run.items, data=settings.data)
            trained = _train(run, cleaned, settings.without_baselines())
            return backtest.judge(
                trained=trained,
                later=later,
                data=settings.data,
                baselines=settings.baselines,
                seed=settings.seed,
            )

        raws = steps.ingest_each(run.data, settings.data)
        timeline = backtest.date(
            raws=raws, data=settings.data, options=job.periods(), days=settings.ranking.days
        )
        return run_periods(raws, timeline, train_and_judge, job.periods())


def _train(run: Run, cleaned: Step[steps.Cleaned], settings: RatingsSettings) -> steps.Trained:
    seed = settings.seed
    test = steps.read_test(run.test, settings.data) if run.test else None
    windows = steps.split(cleaned=cleaned, test=test, split=settings.split, seed=seed)
    folds = steps.center_each(cleaned, windows, settings)
    plan = steps.plan(folds=folds, model=settings.model, plugins=run.plugins, seed=seed)
    fits = steps.train_each(cleaned, folds, plan, settings)
    selection = steps.choose(plan=plan, fits=fits, metric=settings.metric)
    ranking = steps.rank_if_asked(cleaned, test, settings)
    settled = steps.Settled(cleaned, windows, plan, selection, ranking, bool(test), settings.data.scale)
    evaluated = steps.evaluate(settled=settled, baselines=settings.baselines, seed=seed)
    shipped = steps.refit(settled=settled, evaluated=evaluated, refit=settings.refit and not test)
    return steps.Trained(settled, evaluated, shipped)
