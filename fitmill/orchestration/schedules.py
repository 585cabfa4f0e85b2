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
from fitmill.orchestration.endings import ALERT_LABEL, describe_result
from fitmill.orchestration.internals import has_ticks
from fitmill.storage.workspace import Workspace

_PAGE = 200
"""The most that Prefect gives at once."""
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Schedule(NamedTuple):
    name: str
    does: str
    when: str
    state: str
    next_run: datetime | None
    last_result: str | None
    trouble: str | None
    """What its last tick says, if that needs a person."""


def parse_timing(cron: str | None, every: str | None, timezone: str) -> CronSchedule | IntervalSchedule:
    if bool(cron) == bool(every):
        raise InputError('Give one of --cron "0 6 * * MON" and --every 7d.')
    try:
        if cron:
            return _check_cron(CronSchedule(cron=cron, timezone=timezone))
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


def _check_cron(timing: CronSchedule) -> CronSchedule:
    """Prefect takes a sixth field for seconds, which other tools put first; and a day that never comes."""
    if len(fields := timing.cron.split()) > 5:
        raise InputError(
            f'--cron {timing.cron!r} has {len(fields)} fields. Write five, with no seconds:  "0 6 * * MON".'
        )
    if not has_ticks(timing):
        raise InputError(f"--cron {timing.cron!r} names a day that never comes.")
    return timing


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
    """By the switches of its timetables, which are what Prefect's page shows."""
    with get_client(sync_client=True) as client:
        deployment = _find(client, workspace, name)
        for timetable in deployment.schedules:
            client.update_deployment_schedule(deployment.id, timetable.id, active=not paused)
        if deployment.paused and not paused:
            client.resume_deployment(deployment.id)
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
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(
        flow_run_filter=scheduled, sort=FlowRunSort.EXPECTED_START_TIME_ASC, offset=len(runs), limit=_PAGE
    ):
        runs += page
        if len(page) < _PAGE:
            break
    return [run for run in runs if run.auto_scheduled and not run.run_count]


def list_schedules(workspace: Workspace) -> list[Schedule]:
    with get_client(sync_client=True) as client:
        return [
            _describe(client, name, deployment)
            for name, deployment in _deployments(client, workspace).items()
        ]


def _describe(client: SyncPrefectClient, name: str, deployment: DeploymentResponse) -> Schedule:
    own = {"deployment_id": {"any_": [deployment.id]}}
    ticking = [] if deployment.paused else [each for each in deployment.schedules if each.active]
    begun, ended = (
        _find_last_run(client, own, condition)
        for condition in ({}, {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}})
    )
    waiting = _waiting(client, own) if ticking else []
    return Schedule(
        name,
        deployment.description or "",
        "; ".join(_describe_timing(each.schedule) for each in ticking or deployment.schedules),
        "active" if ticking else "paused",
        waiting[0].expected_start_time if waiting else None,
        f"{begun.state_name} ({begun.start_time.astimezone():%Y-%m-%d %H:%M})"
        if begun and begun.start_time
        else None,
        _find_trouble(ended) if ended else None,
    )


def _find_last_run(
    client: SyncPrefectClient, own: dict[str, Any], condition: dict[str, Any]
) -> FlowRun | None:
    """With no condition, the last that began."""
    chosen = FlowRunFilter.model_validate(own | (condition or {"start_time": {"is_null_": False}}))
    runs = client.read_flow_runs(flow_run_filter=chosen, sort=FlowRunSort.START_TIME_DESC, limit=1)
    return runs[0] if runs else None


def _describe_timing(timing: Any) -> str:
    when = (
        f"every {timing.interval}"
        if isinstance(timing, IntervalSchedule)
        else getattr(timing, "cron", "by rule")
    )
    return f"{when} ({getattr(timing, 'timezone', None) or 'UTC'})"


def _find_trouble(run: FlowRun) -> str | None:
    """The registry knows better whether a model is still held back, or still the champion."""
    if run.state and not run.state.is_completed():
        return f"{run.state.type.value.lower()}: {describe_result(run)}"
    return f"found drift: {describe_result(run)}" if run.labels.get(ALERT_LABEL) == "found drift" else None


def skip_missed_ticks(client: SyncPrefectClient, workspace: Workspace) -> None:
    """Of each schedule's overdue ticks keep one, since they would all do the same work.

    The worker takes the tick that has waited longest, so the earliest keeps the schedule's turn.
    """
    overdue = {
        "tags": {"all_": [workspace_tag(workspace)]},
        "expected_start_time": {"before_": datetime.now(UTC)},
    }
    runs = _waiting(client, overdue)
    earliest = {run.deployment_id: run.id for run in reversed(runs)}
    for run in runs:
        if run.id != earliest[run.deployment_id]:
            client.set_flow_run_state(
                run.id, Cancelled(name="Skipped", message="An earlier tick does its work."), force=True
            )
