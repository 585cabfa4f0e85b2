"""Prefect deployments. Every run belongs to one, because the UI's Retry refuses a run that does not."""

import contextlib
import os
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound

from fitmill.core.environment import NO_TELEMETRY
from fitmill.orchestration.prefect_server import team_url
from fitmill.storage.workspace import VARIABLE, Workspace

BY_HAND = "by-hand"
PROCESS_LABEL = "fitmill.process"
STARTING = "Starting"
"""The pending state of a run that the labelled process runs itself, without a worker."""


def work_pool_name() -> str:
    return os.environ.get("FITMILL_WORK_POOL") or "fitmill"


def deployment_name(workspace: Workspace, name: str) -> str:
    """A team's server holds many workspaces' deployments."""
    return f"{name}-{workspace.identity()}" if team_url() else name


def workspace_tag(workspace: Workspace) -> str:
    return f"fitmill-{workspace.identity()}"


def ensure_work_pool(client: SyncPrefectClient) -> None:
    try:
        client.read_work_pool(work_pool_name())
    except ObjectNotFound:
        from prefect.workers.process import ProcessWorker

        template = ProcessWorker.get_default_base_job_template()
        with contextlib.suppress(ObjectAlreadyExists):
            client.create_work_pool(
                WorkPoolCreate(name=work_pool_name(), type="process", base_job_template=template)
            )


def deploy(
    client: SyncPrefectClient,
    workspace: Workspace,
    flow: Flow,
    name: str,
    parameters: dict[str, Any] | None = None,
    schedule: DeploymentScheduleCreate | None = None,
    description: str | None = None,
) -> UUID:
    """The entry point is a module path, which holds wherever fitmill is installed.

    The workspace's own worker knows its folder, even after a move; a team's worker has to be told.
    """
    ensure_work_pool(client)
    return client.create_deployment(
        client.create_flow_from_name(flow.name),
        deployment_name(workspace, name),
        entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
        work_pool_name=work_pool_name(),
        parameters=parameters,
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=False,
        schedules=[schedule] if schedule else [],
        description=description,
        tags=[workspace_tag(workspace)],
        job_variables={"env": {VARIABLE: str(workspace.root), **NO_TELEMETRY}} if team_url() else {},
    )
