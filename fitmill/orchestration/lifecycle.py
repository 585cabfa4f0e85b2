"""What surrounds every training flow: its twin in MLflow, its executor, and an honest ending."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from fitmill.core.errors import InputError, name_some
from fitmill.core.settings import PipelineSettings, RunSettings, flatten
from fitmill.orchestration import prefect_server
from fitmill.orchestration.daemons import lease
from fitmill.orchestration.deployments import PROCESS_LABEL
from fitmill.orchestration.job import Job, Pipeline
from fitmill.orchestration.step import Run
from fitmill.storage.processes import Process
from fitmill.storage.steps import Source, digest_code, digest_value
from fitmill.storage.workspace import Workspace
from fitmill.tracking import database, tags
from fitmill.tracking.runs import TrackedRun


class Inputs(NamedTuple):
    data: list[Source]
    test: Source | None
    items: Source | None


@contextlib.contextmanager
def claimed(workspace: Workspace) -> Iterator[FlowRun]:
    """Mark the current flow run as this process's. A schedule's runs take turns, whoever started them."""
    context = FlowRunContext.get()
    assert context and context.flow_run, "Only a flow calls this."
    flow_run = context.flow_run
    if flow_run.labels.get(PROCESS_LABEL) != str(Process.of()):
        with get_client(sync_client=True) as client:
            client.update_flow_run_labels(flow_run.id, {PROCESS_LABEL: str(Process.of())})
    turn = (
        workspace.lock(f"schedule-{flow_run.deployment_id}")
        if flow_run.auto_scheduled
        else contextlib.nullcontext()
    )
    with lease(workspace, "run"), turn:
        yield flow_run


@contextlib.contextmanager
def tracked_run(
    workspace: Workspace, pipeline: Pipeline, job: Job, settings: PipelineSettings, prefix: str = ""
) -> Iterator[tuple[Run, Inputs]]:
    paths = job.data_paths(workspace)
    if pipeline == "ratings" and len(paths) != 1:
        raise InputError(f"The ratings flow takes one file, and {job.data[0]} matches {len(paths)}.")
    title = f"{prefix}{name_some((path.name for path in paths), 2)}"
    with claimed(workspace) as flow_run:
        parameters = flatten(settings.model_dump(mode="json", exclude_none=True))
        here = f"{prefect_server.ui_url()}/runs/flow-run/{flow_run.id}"
        marks = {
            tags.PIPELINE: pipeline,
            tags.JOB: job.model_dump_json(exclude={"force_from"}),
            tags.FLOW_RUN: str(flow_run.id),
            tags.FLOW_RUN_URL: here,
            tags.DESCRIPTION: f"[This run in Prefect]({here})",
        }
        tracked = TrackedRun.open(workspace, settings.name, title, marks, parameters)
        run = Run(workspace, tracked, title, job.forced_steps(pipeline), flow_run.auto_scheduled)
        try:
            _link_to_mlflow(flow_run, tracked)
            test, items = (
                Source.of(workspace.root / name) if name else None for name in (job.test, job.items)
            )
            inputs = Inputs([Source.of(path) for path in paths], test, items)
            _log_lineage(tracked, inputs.data, test)
            yield run, inputs
        except BaseException as error:
            with contextlib.suppress(Exception):  # On a full disk the next command closes it.
                tracked.close(
                    "FAILED" if isinstance(error, Exception) else "KILLED", str(error) or type(error).__name__
                )
            raise
        tracked.log_steps(run.steps)
        tracked.close("FINISHED")


def _link_to_mlflow(flow_run: FlowRun, tracked: TrackedRun) -> None:
    page = f"experiments/{tracked.experiment_id}/runs/{tracked.run_id}?{database.TRAINING_VIEW}"
    there = f"{database.ui_url(tracked.workspace)}/#/{page}"
    with get_client(sync_client=True) as client:
        client.update_flow_run_labels(flow_run.id, {"mlflow.run_id": tracked.run_id, "mlflow.url": there})
        if flow_run.run_count <= 1:
            link = f"[This run in MLflow]({there})"
            client.create_artifact(
                ArtifactCreate(
                    key="mlflow-run", type="markdown", data=link, description=link, flow_run_id=flow_run.id
                )
            )


def _log_lineage(tracked: TrackedRun, data: Sequence[Source], test: Source | None) -> None:
    digest = data[0].digest if len(data) == 1 else digest_value([source.digest for source in data])
    marks = {
        tags.DATA: ", ".join(source.path.name for source in data),
        tags.DATA_DIGEST: digest,
        tags.CODE_DIGEST: digest_code(),
    }
    tracked.log(marks=marks | ({tags.TEST_DIGEST: test.digest} if test else {}))
    tracked.log_sources(data, "training")
    tracked.log_sources([test] if test else [], "test")


def executor(settings: RunSettings, threads: int) -> contextlib.AbstractContextManager[TaskRunner | None]:
    """Where the grid's fits run: nowhere else, for one thread. `threads` may run at once in this process."""
    if settings.executor == "threads":
        return ThreadPoolTaskRunner(max_workers=threads) if threads > 1 else contextlib.nullcontext()
    try:
        from fitmill.orchestration.cluster import dask_runner
    except ModuleNotFoundError:
        raise InputError("run.executor=dask needs the extra: install fitmill as '.[dask]'.") from None
    return dask_runner(settings)
