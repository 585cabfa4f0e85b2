"""Schedules: deployments with a cron or an interval."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.client.schemas.sorting import FlowRunSort
from prefect.states import Cancelled
from pydantic import ValidationError

from fitmill.core.errors import InputError, suggest
from fitmill.orchestration.deployments import BY_HAND, deploy, deployment_name, workspace_tag
from fitmill.storage.workspace import Workspace

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Schedule(NamedTuple):
    name: str
    does: str
    when: str
    state: str
    next_run: datetime | None
    last_result: str | None


def parse_timing(cron: str | None, every: str | None, timezone: str) -> CronSchedule | IntervalSchedule:
    if bool(cron) == bool(every):
        raise InputError('Give one of --cron "0 6 * * MON" and --every 7d.')
    try:
        if cron:
            return CronSchedule(cron=cron, timezone=timezone)
        if not (found := re.fullmatch(r"([1-9]\d{0,5}) ?([smhdw])", every or "")):
            raise InputError(f"--every {every}: write a number and s, m, h, d or w, such as 7d.")
        return IntervalSchedule(
            interval=timedelta(seconds=int(found[1]) * _UNITS[found[2]]), timezone=timezone
        )
    except ValidationError as error:
        if any("timezone" in detail["loc"] for detail in error.errors()):
            raise InputError(
                f"--timezone {timezone} is not a time zone. Write one such as Europe/Paris or UTC."
            ) from None
        raise InputError(
            f'--cron {cron!r} is not a cron expression. Write five fields, such as "0 6 * * MON".'
        ) from None


def _deployments(client: SyncPrefectClient, workspace: Workspace) -> dict[str, DeploymentResponse]:
    found = client.read_deployments(
        deployment_filter=DeploymentFilter.model_validate({"tags": {"all_": [workspace_tag(workspace)]}})
    )
    return {item.name.removesuffix(deployment_name(workspace, "")): item for item in found if item.schedules}


def _find(client: SyncPrefectClient, workspace: Workspace, name: str) -> DeploymentResponse:
    deployments = _deployments(client, workspace)
    if name not in deployments:
        raise InputError(
            f"There is no schedule {name!r}.{suggest(name, deployments)} `fitmill schedule list` shows them."
        )
    return deployments[name]


def add(
    workspace: Workspace,
    name: str,
    flow: Flow,
    parameters: dict[str, Any],
    timing: CronSchedule | IntervalSchedule,
    does: str,
) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,60}", name) or name == BY_HAND:
        raise InputError(
            f"{name!r} cannot name a schedule. Use letters, digits and hyphens, such as weekly-ratings."
        )
    with get_client(sync_client=True) as client:
        if name in _deployments(client, workspace):
            raise InputError(
                f"The schedule {name} exists. Remove it first with `fitmill schedule remove {name}`."
            )
        deploy(client, workspace, flow, name, parameters, DeploymentScheduleCreate(schedule=timing), does)
    workspace.schedules_mark.touch()


def set_paused(workspace: Workspace, name: str, paused: bool) -> None:
    with get_client(sync_client=True) as client:
        deployment = _find(client, workspace, name)
        (client.pause_deployment if paused else client.resume_deployment)(deployment.id)
        for run in _waiting(client, {"deployment_id": {"any_": [deployment.id]}}) if paused else ():
            client.delete_flow_run(run.id)


def remove(workspace: Workspace, name: str) -> None:
    """Its past runs stay in both tools."""
    set_paused(workspace, name, True)
    with get_client(sync_client=True) as client:
        client.delete_deployment(_find(client, workspace, name).id)


def _waiting(client: SyncPrefectClient, condition: dict[str, Any]) -> list[FlowRun]:
    """Ticks that have not begun, earliest first. A retry that someone asked for is not a tick."""
    scheduled = FlowRunFilter.model_validate(condition | {"state": {"type": {"any_": ["SCHEDULED"]}}})
    runs = client.read_flow_runs(flow_run_filter=scheduled, sort=FlowRunSort.EXPECTED_START_TIME_ASC)
    return [run for run in runs if run.auto_scheduled and not run.run_count]


def list_schedules(workspace: Workspace) -> list[Schedule]:
    with get_client(sync_client=True) as client:
        return [
            _describe(client, name, deployment)
            for name, deployment in _deployments(client, workspace).items()
        ]


def _describe(client: SyncPrefectClient, name: str, deployment: DeploymentResponse) -> Schedule:
    own = {"deployment_id": {"any_": [deployment.id]}}
    timing = deployment.schedules[0].schedule
    when = (
        f"every {timing.interval}"
        if isinstance(timing, IntervalSchedule)
        else getattr(timing, "cron", "by rule")
    )
    begun = FlowRunFilter.model_validate(own | {"start_time": {"is_null_": False}})
    last = client.read_flow_runs(flow_run_filter=begun, sort=FlowRunSort.START_TIME_DESC, limit=1)
    result = (
        f"{last[0].state_name} ({last[0].start_time.astimezone():%Y-%m-%d %H:%M})"
        if last and last[0].start_time
        else None
    )
    paused = deployment.paused or not deployment.schedules[0].active
    waiting = _waiting(client, own)
    next_run = waiting[0].expected_start_time if waiting and not paused else None
    return Schedule(
        name,
        deployment.description or "",
        f"{when} ({getattr(timing, 'timezone', 'UTC')})",
        "paused" if paused else "active",
        next_run,
        result,
    )


def skip_missed_ticks(workspace: Workspace) -> None:
    """Of each schedule's overdue ticks keep one, since they would all do the same work.

    The worker takes the tick that has waited longest, so the earliest keeps the schedule's turn.
    """
    overdue = {
        "tags": {"all_": [workspace_tag(workspace)]},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    with get_client(sync_client=True) as client:
        runs = _waiting(client, overdue)
        earliest = {run.deployment_id: run.id for run in reversed(runs)}
        for run in runs:
            if run.id != earliest[run.deployment_id]:
                client.set_flow_run_state(
                    run.id, Cancelled(name="Skipped", message="An earlier tick does its work."), force=True
                )
