"""The events flow."""

from functools import partial

from prefect import flow

from fitmill.events.pipeline import PIPELINE
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import open_run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.tasks import events as steps
from fitmill.tasks.registration import Artifacts, register


@flow(name="events-train")
def train_events(job: Job) -> TrainingRun:
    """From event logs to a registered model."""
    with open_run(PIPELINE, job) as run:
        settings, seed = run.settings, run.settings.seed
        raws = steps.ingest_each(run.data, settings)
        cleaned = steps.clean(raws=raws, items=run.items, data=settings.data)
        test = steps.read_test(run.test, settings) if run.test else None
        windows = steps.split(
            cleaned=cleaned, test=test, split=settings.split, repeats=settings.model.repeats, seed=seed
        )
        fold = steps.add_up(cleaned=cleaned, windows=windows)
        plan = steps.plan_here(cleaned, windows, settings)
        fits = steps.train_each(fold, plan, settings)
        boosted = steps.boost_best(cleaned, windows, fold, plan, fits, settings)
        selection = steps.choose(plan=plan, fits=fits, boosted=boosted, windows=windows)
        settled = steps.Settled(cleaned, windows, selection)
        evaluated = steps.evaluate(settled=settled, baselines=settings.baselines)
        shipped = steps.refit(settled=settled, evaluated=evaluated, refit=settings.refit and not test)
        report = steps.report(
            title=run.title, settled=settled, evaluated=evaluated, settings=settings.for_report()
        )
        artifacts = Artifacts(
            cleaned=cleaned, selection=selection, evaluated=evaluated, shipped=shipped, report=report
        )
        return register(artifacts, partial(steps.compare, settled, evaluated))
