"""The flows that look after a workspace and its models on a schedule."""

from prefect import flow

from fitmill.core.errors import NoOutcomes
from fitmill.core.pipelines import find_pipeline
from fitmill.orchestration import findings
from fitmill.orchestration.claims import claimed
from fitmill.orchestration.context import current_workspace
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import tidying
from fitmill.tasks import upkeep as tasks


@flow(name="monitor", flow_run_name="monitor {pipeline}")
def monitor(pipeline: str, job: Job, model: str | None = None) -> None:
    """Compare new loans and their scores with those that the model was trained on."""
    with claimed(current_workspace()) as claim:
        drift, version = tasks.measure_drift(claim.workspace, find_pipeline(pipeline), job, model)
        alert = findings.of_drift(drift, version)
        claim.conclude(alert.cause if alert else drift.describe(str(version)), alert)


@flow(name="evaluate", flow_run_name="evaluate {pipeline}")
def evaluate(pipeline: str, job: Job, model: str | None = None) -> None:
    """Judge a registered model on later outcomes, beside what its test promised."""
    with claimed(current_workspace()) as claim, tidying(claim):
        try:
            run = tasks.follow_up(claim.workspace, find_pipeline(pipeline), job, model)
        except NoOutcomes as error:  # As on the day after a retraining.
            claim.conclude(str(error))
        else:
            claim.conclude(run.summary, findings.of_broken_promise(run))


@flow(name="clean", flow_run_name="clean")
def clean(keep: int = 3, versions: bool = False) -> None:
    """Remove the steps and runs that nothing needs, and with `versions` the models that never served."""
    with claimed(current_workspace()) as claim:
        claim.conclude(tasks.clean(claim.workspace, keep, versions=versions))
