"""How a flow run ended: kept as its labels in Prefect, and told once where it needs a person."""

import contextlib
from datetime import UTC, datetime, timedelta
from typing import Any

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort

from fitmill.orchestration import alerts
from fitmill.orchestration.alerts import Alert
from fitmill.orchestration.deployments import BY_HAND, deployment_name, workspace_tag
from fitmill.storage.workspace import Workspace

RESULT_LABEL = "fitmill.result"
ALERT_LABEL = "fitmill.alert"
"""The kind of alert that the latest attempt gave, if any."""
TOLD_LABEL = "fitmill.told"
"""The attempt whose failure has been dealt with."""
STALE = timedelta(days=1)
"""A failure that old is no news, as when alerts are first switched on."""
AFTER_FAILURE = "Mend the cause. Then use Retry in Prefect (`fitmill ui`), or for training `fitmill rerun`."
AFTER_CRASH = (
    "Check the machine's memory and disk. Then use Retry in Prefect (`fitmill ui`), or for training "
    "`fitmill rerun`."
)


def name_schedule(client: SyncPrefectClient, workspace: Workspace, run: FlowRun) -> str | None:
    """None for a run by hand, and where Prefect cannot say."""
    with contextlib.suppress(Exception):
        if run.deployment_id:
            name = client.read_deployment(run.deployment_id).name.removesuffix(deployment_name(workspace, ""))
            return None if name == BY_HAND else name
    return None


def _send(client: SyncPrefectClient, workspace: Workspace, run: FlowRun, alert: Alert | None) -> None:
    if alert and alerts.is_wanted():
        schedule = name_schedule(client, workspace, run)
        alerts.send(workspace, alert, f"The schedule {schedule}" if schedule else alerts.BY_HAND)


def conclude(
    workspace: Workspace, run: FlowRun, result: str, alert: Alert | None = None, *, is_failure: bool = False
) -> None:
    """Called by the run itself. `result` is one sentence."""
    labels: dict[str, Any] = {RESULT_LABEL: result[:1000], ALERT_LABEL: alert.kind if alert else ""}
    if is_failure:
        labels[TOLD_LABEL] = run.run_count
    with get_client(sync_client=True) as client:
        _send(client, workspace, run, alert)
        client.update_flow_run_labels(run.id, labels)


def describe_result(run: FlowRun) -> str:
    """A run that could not speak for itself has only its state's message."""
    has_spoken = run.state and (run.state.is_completed() or run.labels.get(TOLD_LABEL) == run.run_count)
    own = run.labels.get(RESULT_LABEL) if has_spoken else None
    return str(own or (run.state and run.state.message) or "")


def list_ended(
    client: SyncPrefectClient, workspace: Workspace, types: list[str], sort: FlowRunSort, most: int
) -> list[FlowRun]:
    """Without the periods of a backtest."""
    ours = {"tags": {"all_": [workspace_tag(workspace)]}, "parent_task_run_id": {"is_null_": True}}
    condition = FlowRunFilter.model_validate(ours | {"state": {"type": {"any_": types}}})
    return client.read_flow_runs(flow_run_filter=condition, sort=sort, limit=most)


def tell_silent_failures(client: SyncPrefectClient, workspace: Workspace) -> None:
    """Of runs that were killed, or never began. Any process with the addresses may see one first."""
    if not alerts.is_wanted():
        return
    with workspace.lock("alerts"):
        for run in list_ended(
            client, workspace, ["FAILED", "CRASHED"], FlowRunSort.EXPECTED_START_TIME_DESC, 50
        ):
            is_news = run.state and datetime.now(UTC) - run.state.timestamp < STALE
            if run.state and is_news and run.labels.get(TOLD_LABEL) != run.run_count:
                cause = alerts.without_quoted(run.state.message or "No cause was recorded.")
                if run.state.is_crashed():
                    alert = Alert("crashed", cause, AFTER_CRASH)
                else:
                    alert = Alert("failed", cause, AFTER_FAILURE)
                _send(client, workspace, run, alert)
                told: dict[str, Any] = {TOLD_LABEL: run.run_count, RESULT_LABEL: cause[:1000]}
                client.update_flow_run_labels(run.id, told)
