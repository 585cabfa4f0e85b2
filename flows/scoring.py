"""The flow of scheduled batch scoring."""

from datetime import date

from prefect import flow, get_run_logger

from fitmill.core.pipelines import find_by_action, find_pipeline
from fitmill.orchestration.claims import claimed
from fitmill.orchestration.context import current_workspace
from fitmill.orchestration.job import Filters, Job
from fitmill.tasks.scoring import write_answers


@flow(name="score", flow_run_name="{action}")
def score(
    action: str,
    job: Job,
    out: str,
    model: str | None = None,
    n: int = 10,
    pipeline: str | None = None,
    filters: Filters | None = None,
) -> None:
    """Write a model's output for a file, or its lists for all users. `{date}` in `out` is today.

    The pipeline is by default the first that has the action.
    """
    workspace = current_workspace()
    with claimed(workspace) as claim:
        lines = write_answers(
            workspace=workspace,
            pipeline=find_pipeline(pipeline) if pipeline else find_by_action(action),
            action=action,
            job=job,
            target=workspace.root / out.replace("{date}", date.today().isoformat()),
            reference=model,
            n=n,
            filters=filters or Filters(),
        )
        claim.conclude(lines[-1])
    for line in lines:
        get_run_logger().info("%s", line)
