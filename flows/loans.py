"""The loan flow."""

from functools import partial

from prefect import flow

from fitmill.loans.pipeline import PIPELINE
from fitmill.orchestration.executors import executor
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import open_run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.tasks import loans as steps
from fitmill.tasks.registration import Artifacts, register


@flow(name="loans-train")
def train_loans(job: Job) -> TrainingRun:
    """From loan files to a registered model."""
    # XGBoost uses every core itself, and a partitioned fit the whole cluster.
    with open_run(PIPELINE, job) as run, executor(run.settings.run, threads=1) as runner:
        settings, seed = run.settings, run.settings.seed
        raws = steps.ingest_each(run.data, settings)
        tests = steps.ingest_each([run.test], settings, "test") if run.test else []
        cleaned = steps.clean(raws=raws, test=tests[0] if tests else None, settings=settings.cleaning())
        window = steps.split(cleaned=cleaned, split=settings.split, seed=seed)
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
            seed=seed,
        )
        shipped = steps.refit(chosen=chosen, evaluated=evaluated, refit=settings.refit)
        report = steps.report(
            title=run.title, chosen=chosen, evaluated=evaluated, settings=settings.for_report()
        )
        artifacts = Artifacts(
            cleaned=cleaned, selection=selection, evaluated=evaluated, shipped=shipped, report=report
        )
        return register(artifacts, partial(steps.compare, raws + tests, prepared, evaluated, shipped))
