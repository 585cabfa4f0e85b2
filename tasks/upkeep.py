"""The tasks of scheduled monitoring, evaluation and cleaning."""

from typing import TYPE_CHECKING

from fitmill.core.pipelines import Pipeline
from fitmill.orchestration.followup import FollowUpRun, evaluate_version
from fitmill.orchestration.job import Job
from fitmill.orchestration.retries import retrying
from fitmill.storage.batch import Batch
from fitmill.storage.workspace import Workspace
from fitmill.tracking import cleanup
from fitmill.tracking.versions import Version, load_version, resolve

if TYPE_CHECKING:
    from fitmill.loans.scoring import Drift


def measure_drift(
    workspace: Workspace, pipeline: Pipeline, job: Job, reference: str | None
) -> tuple[Drift, Version]:
    from fitmill.loans.batch import monitor  # It imports XGBoost.

    def work() -> tuple:
        settings = job.load_settings(workspace, pipeline)
        version = resolve(workspace, pipeline.name, settings.name, reference)
        return monitor(load_version(workspace, version), Batch(settings, job.new_files(workspace))), version

    return retrying(work, "monitor")()


def follow_up(workspace: Workspace, pipeline: Pipeline, job: Job, reference: str | None) -> FollowUpRun:
    def work() -> FollowUpRun:
        settings = job.load_settings(workspace, pipeline)
        version = resolve(workspace, pipeline.name, settings.name, reference)
        return evaluate_version(workspace, pipeline, version, settings, job.data_files(workspace))

    return retrying(work, "evaluate")()


def clean(workspace: Workspace, keep: int, *, versions: bool) -> str:
    def work() -> str:
        try:
            plan = cleanup.plan_cleanup(workspace, keep, versions=versions)
            cleanup.carry_out(workspace, plan)
        except cleanup.InUse:
            return "Nothing was removed, because another run may need any step."
        return f"Freed {cleanup.describe_size(plan)}."

    return retrying(work, "clean")()
