"""After a kill, both tools would show a run as running for ever. This closes such runs."""

from datetime import UTC, datetime, timedelta

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Cancelled, Crashed

from fitmill.orchestration.daemons import Daemon
from fitmill.orchestration.deployments import PROCESS_LABEL, STARTING, workspace_tag
from fitmill.orchestration.endings import tell_silent_failures
from fitmill.orchestration.prefect_server import team_url
from fitmill.storage.leases import has_left
from fitmill.storage.processes import Process
from fitmill.storage.workspace import Workspace
from fitmill.tracking import database

_OPEN = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
HISTORY_DELAY = timedelta(seconds=10)
"""Task states reach the server a little after their flow's."""


def close_dead(workspace: Workspace) -> None:
    with get_client(sync_client=True) as client:
        ours = {"tags": {"all_": [workspace_tag(workspace)]}}
        for run in client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(ours | {"state": _OPEN})
        ):
            if _is_dead(workspace, run):
                ending = Cancelled if run.state and run.state.is_cancelling() else Crashed
                client.set_flow_run_state(
                    run.id, ending(message="Its process ended before the run did."), force=True
                )
        _close_tasks(client, ours)
        tell_silent_failures(client, workspace)
    if database.may_have_open_runs(workspace):
        from fitmill.tracking.history import close_dead_runs

        close_dead_runs(workspace)


def _is_dead(workspace: Workspace, run: FlowRun) -> bool:
    """A run that a worker has taken but not begun has no process of its own yet, or an earlier attempt's."""
    by_worker = run.state is not None and run.state.is_pending() and run.state.name != STARTING
    if by_worker:
        return not team_url() and not Daemon(workspace, "worker").running()
    return PROCESS_LABEL in run.labels and has_left(workspace, Process.parse(str(run.labels[PROCESS_LABEL])))


def _close_tasks(client: SyncPrefectClient, ours: dict) -> None:
    ended = FlowRunFilter.model_validate(
        ours | {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}}
    )
    for task_run in client.read_task_runs(
        flow_run_filter=ended, task_run_filter=TaskRunFilter.model_validate({"state": _OPEN})
    ):
        state = client.read_flow_run(task_run.flow_run_id).state if task_run.flow_run_id else None
        if state and (state.is_crashed() or datetime.now(UTC) - state.timestamp > HISTORY_DELAY):
            client.set_task_run_state(task_run.id, Crashed(message="Its end was never reported."), force=True)


if __name__ == "__main__":  # For the server, whose environment points at itself.
    close_dead(Workspace.locate())
