"""The ratings flow."""

from functools import partial

from prefect import flow

from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import open_run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.ratings.pipeline import PIPELINE
from fitmill.tasks import ratings as steps
from fitmill.tasks.registration import Artifacts, register


@flow(name="ratings-train")
def train_ratings(job: Job) -> TrainingRun:
    """From a ratings file to a registered model."""
    with open_run(PIPELINE, job) as run:
        settings, seed = run.settings, run.settings.seed
        raw = steps.ingest(source=run.data[0], data=settings.data.for_reader())
        cleaned = steps.clean(raw=raw, items=run.items, data=settings.data)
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
        report = steps.report(
            title=run.title,
            settled=settled,
            evaluated=evaluated,
            shipped=shipped,
            settings=settings.for_report(),
        )
        artifacts = Artifacts(
            cleaned=cleaned, selection=selection, evaluated=evaluated, shipped=shipped, report=report
        )
        return register(artifacts, partial(steps.compare, settled, evaluated))
