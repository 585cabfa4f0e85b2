"""The flows of loans. XGBoost uses every core itself, and a partitioned fit the whole cluster."""

from functools import partial

from prefect import flow
from prefect.task_runners import TaskRunner

from fitmill.core.backtest import Tried
from fitmill.flows.periods import Files, run_periods
from fitmill.loans.data.cleaning import CleanLoans, describe_columns
from fitmill.loans.pipeline import PIPELINE
from fitmill.loans.settings import LoansSettings
from fitmill.orchestration.backtest import BacktestRun
from fitmill.orchestration.context import Run
from fitmill.orchestration.executors import executor
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import open_run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.storage.steps import Step
from fitmill.tasks import loans as steps
from fitmill.tasks.backtest import loans as backtest
from fitmill.tasks.registration import Artifacts, register
from fitmill.tasks.shared import say_reading


@flow(name="loans-train")
def train_loans(job: Job) -> TrainingRun:
    """From loan files to a registered model."""
    with open_run(PIPELINE, job) as run, executor(run.settings.run, threads=1) as runner:
        settings = run.settings
        raws = steps.ingest_each(run.data, settings)
        tests = steps.ingest_each([run.test], settings, "test") if run.test else []
        cleaned = steps.clean(raws=raws, test=tests[0] if tests else None, settings=settings.cleaning())
        say_reading(cleaned, describe_columns(cleaned.result.columns))
        chosen, evaluated, shipped = _train(run, cleaned, settings, runner)
        report = steps.report(
            raws=raws + tests,
            chosen=chosen,
            evaluated=evaluated,
            shipped=shipped,
            protected=settings.columns.protected,
            loss_given_default=settings.loss_given_default,
        )
        artifacts = Artifacts(
            cleaned=chosen.prepared.cleaned,
            selection=chosen.selection,
            evaluated=evaluated,
            shipped=shipped,
            report=report,
        )
        return register(artifacts, partial(steps.compare, raws + tests, chosen.prepared, evaluated, shipped))


@flow(name="loans-backtest")
def backtest_loans(job: Job) -> BacktestRun:
    """Train at each of several past dates, and judge on the loans issued in the period after it."""
    with open_run(PIPELINE, job) as run, executor(run.settings.run, threads=1) as runner:
        settings = backtest.for_mature_loans(run.settings)

        def train_and_judge(earlier: Files, later: Files) -> Step[Tried]:
            known = steps.clean(raws=earlier, test=None, settings=settings.cleaning())
            return backtest.judge(
                trained=_train(run, known, settings.without_baselines(), runner),
                later=later,
                cleaning=settings.cleaning(),
                baselines=settings.baselines,
                plugins=run.plugins,
                seed=settings.seed,
            )

        raws = steps.ingest_each(run.data, settings)
        cleaned = steps.clean(raws=raws, test=None, settings=run.settings.cleaning())
        timeline = backtest.date(raws=raws, cleaned=cleaned, options=job.periods())
        return run_periods(raws, timeline, train_and_judge, job.periods())


def _train(
    run: Run, cleaned: Step[CleanLoans], settings: LoansSettings, runner: TaskRunner | None
) -> steps.Trained:
    window = steps.split(cleaned=cleaned, split=settings.split, seed=settings.seed)
    one_hot = steps.one_hot(cleaned=cleaned, window=window, allowed=settings.columns.include)
    prepared = steps.Prepared(cleaned, window, one_hot)
    matrices = steps.dmatrix(prepared=prepared)
    plan = steps.plan_here(prepared, settings)
    fits = steps.train_each(prepared, matrices, plan, None if settings.run.partitioned else runner)
    selection = steps.choose(
        prepared=prepared,
        matrices=matrices,
        plan=plan,
        fits=fits,
        metric=settings.deciding_metric,
        allowed=settings.columns.include,
    )
    chosen = steps.Chosen(prepared, plan, selection)
    evaluated = steps.evaluate(
        chosen=chosen,
        fits=fits,
        baselines=settings.baselines,
        plugins=run.plugins,
        loss_given_default=settings.loss_given_default,
        seed=settings.seed,
    )
    refitted = steps.refit(chosen=chosen, evaluated=evaluated, refit=settings.refit)
    return steps.Trained(
        chosen, evaluated, steps.present_as_set(refitted, settings.score, run.workspace.root)
    )
