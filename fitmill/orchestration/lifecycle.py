"""What surrounds every training flow: its inputs, its twin in MLflow, and an honest ending."""

import contextlib
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

from prefect import get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import ArtifactFilter
from prefect.client.schemas.objects import FlowRun

from fitmill.core.errors import InputError, RunCancelled, name_some, suggest
from fitmill.core.pipelines import Pipeline
from fitmill.core.plugins import find_plugins
from fitmill.core.privacy import shareable
from fitmill.core.settings import PipelineSettings, flatten
from fitmill.orchestration import mlflow_server, prefect_server
from fitmill.orchestration.claims import Claim, claimed
from fitmill.orchestration.context import CURRENT_RUN, Run, current_workspace, holding
from fitmill.orchestration.job import Job
from fitmill.orchestration.retries import retrying
from fitmill.orchestration.step import list_steps
from fitmill.reading.sources import DataFile
from fitmill.reports.progress import step_bar
from fitmill.storage.access import find_readers
from fitmill.storage.code import digest_package
from fitmill.storage.files import digest_value
from fitmill.storage.queries import fetch_rows
from fitmill.storage.steps import Source, Step, digest_sources
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.cleanup import drop_unneeded_steps
from fitmill.tracking.runs import TrackedRun

LINK = "mlflow-run"
"""The key of the artifact in Prefect that leads to MLflow."""


@contextlib.contextmanager
def tidying(claim: Claim) -> Iterator[None]:
    """A tick, whether it fails or not, ends by dropping the steps that no recent run needs."""
    try:
        yield
    finally:
        if claim.flow_run.auto_scheduled:
            with contextlib.suppress(Exception):  # Such as another run, which may need any step.
                drop_unneeded_steps(claim.workspace)


def forced_steps(pipeline: Pipeline, first: str | None) -> list[str]:
    """That step, and all after it."""
    steps = [*list_steps(pipeline.steps.load()), "register"]
    if first and first not in steps:
        raise InputError(
            f"--from {first} is not a step.{suggest(first, steps)} The steps are {', '.join(steps)}."
        )
    return steps[steps.index(first) :] if first else []


@contextlib.contextmanager
def open_run[AnySettings: PipelineSettings](
    pipeline: Pipeline[AnySettings], job: Job
) -> Iterator[Run[AnySettings]]:
    """Steps that are called inside belong to the run."""
    with claimed(current_workspace()) as claim, tidying(claim):
        workspace, flow_run = claim.workspace, claim.flow_run
        settings, files = job.load_settings(workspace, pipeline), job.data_files(workspace)
        if job.items and not pipeline.takes_items:
            raise InputError(f"The {pipeline.name} flow takes no file of items.")
        title = name_some((file.name for file in files), 2)
        title = f"LEAKY {title}" if settings.is_leaky else title
        parameters = flatten(settings.model_dump(mode="json", exclude_none=True))
        if job.backtest:
            title = f"backtest of {title}"
            parameters |= flatten(job.backtest.model_dump(exclude_none=True), "backtest.")
        tracked = TrackedRun.open(
            workspace,
            settings.name,
            title,
            _first_tags(workspace, pipeline, flow_run),
            parameters,
            job.model_dump_json(exclude={"force_from"}),
        )
        try:
            _link_to_mlflow(flow_run, tracked)
            claim.name(f"{tracked.run_id[:8]} {title}")
            run = Run(
                workspace=workspace,
                pipeline=pipeline,
                settings=settings,
                plugins=find_plugins(settings, workspace.root),
                tracked=tracked,
                title=title,
                forced=forced_steps(pipeline, job.force_from),
                claim=claim,
            )
            _take_sources(run, job, files)
            with holding(CURRENT_RUN, run):
                yield run
        except BaseException as error:
            has_failed = isinstance(error, Exception) and not isinstance(error, RunCancelled)
            with contextlib.suppress(Exception):  # On a full disk the next command closes it.
                tracked.close("FAILED" if has_failed else "KILLED", shareable(error) or type(error).__name__)
            raise
        # Only now, since MLflow cannot take an input back, and another attempt may read a mended file.
        tracked.log_sources(run.data, "training")
        tracked.log_sources([run.test] if run.test else [], "test")
        tracked.store_job(job.as_it_ran(settings).model_dump_json(exclude={"force_from"}))
        tracked.log_steps(run.steps)
        tracked.close("FINISHED")


def _take_sources(run: Run, job: Job, files: list[DataFile]) -> None:
    take = partial(_take_source, run, str(job.repeats or run.claim.flow_run.id))
    run.data = list(map(take, files))
    run.test, run.items = (
        take(DataFile.of(run.workspace.root / name)) if name else None for name in (job.test, job.items)
    )
    paths = [source.path for source in (*run.data, run.test, run.items) if source]
    run.readers = find_readers(run.workspace, paths)
    for path in paths:
        run.keep(path.parent)  # A Python caller's table lies among the steps.
    _log_lineage(run)


def _take_source(run: Run, flow_run: str, file: DataFile) -> Source:
    if not file.is_query:
        return Source.of(file)
    began = time.perf_counter()
    with step_bar(name := f"query {file.name}"):
        rows, is_new, why = retrying(lambda: fetch_rows(run.workspace, file, flow_run), "query")()
    source, seconds = Source.of(rows), time.perf_counter() - began
    state: Literal["ran", "reused"] = "ran" if is_new else "reused"
    run.record(Step(name, Source, rows.path.parent, source.digest, state, why, seconds, seconds))
    return source


def _first_tags(workspace: Workspace, pipeline: Pipeline, flow_run: FlowRun) -> dict[str, str]:
    here = f"{prefect_server.ui_url(workspace)}/runs/flow-run/{flow_run.id}"
    return {
        tags.PIPELINE: pipeline.name,
        tags.FLOW_RUN: str(flow_run.id),
        tags.FLOW_RUN_URL: here,
        tags.DESCRIPTION: f"[This run in Prefect]({here})",
    }


def _link_to_mlflow(flow_run: FlowRun, tracked: TrackedRun) -> None:
    page = f"experiments/{tracked.experiment_id}/runs/{tracked.run_id}?{mlflow_server.TRAINING_VIEW}"
    there = f"{mlflow_server.ui_url(tracked.workspace)}/#/{page}"
    with get_client(sync_client=True) as client:
        client.update_flow_run_labels(flow_run.id, {"mlflow.run_id": tracked.run_id, "mlflow.url": there})
        link = f"[This run in MLflow]({there})"
        own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [flow_run.id]}, "key": {"any_": [LINK]}})
        if earlier := client.read_artifacts(artifact_filter=own) if flow_run.run_count > 1 else []:
            client.update_artifact(earlier[0].id, ArtifactUpdate(data=link, description=link))
        else:
            client.create_artifact(
                ArtifactCreate(
                    key=LINK, type="markdown", data=link, description=link, flow_run_id=flow_run.id
                )
            )


def _log_lineage(run: Run) -> None:
    lineage: dict[str, Any] = {
        tags.DATA: name_some((source.name for source in run.data), 50),
        tags.DATA_DIGEST: digest_sources(run.data),
        tags.CODE_DIGEST: digest_value(
            [digest_package(), *(plugin.digest() for plugin in run.plugins.values())]
        ),
    }
    if run.test:
        lineage[tags.TEST_DIGEST] = run.test.digest
    run.tracked.log(run_tags=lineage)
