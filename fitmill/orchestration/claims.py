"""A flow run as this process's: marked so, stopped by Prefect's Cancel, and never failing in silence."""

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import Abort
from prefect.states import Cancelled

from fitmill.core.errors import RunCancelled
from fitmill.core.privacy import withholding
from fitmill.orchestration import alerts, endings
from fitmill.orchestration.deployments import PROCESS_LABEL
from fitmill.storage.leases import using_steps
from fitmill.storage.processes import Process
from fitmill.storage.workspace import Workspace

WATCH_SECONDS = 2


@dataclass(frozen=True)
class Claim:
    workspace: Workspace
    flow_run: FlowRun
    interrupted: threading.Event = field(default_factory=threading.Event)
    """Set when the run is being given up, so that fits on other threads stop too."""

    def name(self, title: str) -> None:
        with get_client(sync_client=True) as client:
            client.update_flow_run(self.flow_run.id, name=title)

    def conclude(self, result: str, alert: alerts.Alert | None = None) -> None:
        endings.conclude(self.workspace, self.flow_run, result, alert)

    def stop_if_cancelled(self) -> None:
        """Before what cannot be undone."""
        with get_client(sync_client=True) as client:
            if _is_cancelled(client, self.flow_run):
                raise RunCancelled


def _is_cancelled(client: SyncPrefectClient, flow_run: FlowRun) -> bool:
    state = client.read_flow_run(flow_run.id).state
    return bool(state and (state.is_cancelling() or state.is_cancelled()))


def label_with_process() -> FlowRun:
    """Mark the current flow run as this process's, so that it can be closed if that dies."""
    context = FlowRunContext.get()
    assert context and context.flow_run, "Only a flow calls this."
    flow_run = context.flow_run
    if flow_run.labels.get(PROCESS_LABEL) != str(Process.of()):
        with get_client(sync_client=True) as client:
            client.update_flow_run_labels(flow_run.id, {PROCESS_LABEL: str(Process.of())})
    return flow_run


@contextlib.contextmanager
def claimed(workspace: Workspace) -> Iterator[Claim]:
    """The current flow run. A schedule's runs take turns, whoever started them."""
    with using_steps(workspace):
        claim = Claim(workspace, flow_run := label_with_process())
        turn = workspace.lock(f"schedule-{flow_run.deployment_id}")
        try:
            with (
                turn if flow_run.auto_scheduled else contextlib.nullcontext(),
                _watched(claim),
                withholding(),
            ):
                yield claim
        except BaseException as error:
            with contextlib.suppress(Exception):  # The error itself matters more.
                _end_badly(claim, error)
            if isinstance(error, RunCancelled):
                raise Abort(str(error)) from None  # Or Prefect would go on to call it failed.
            raise


def _end_badly(claim: Claim, error: BaseException) -> None:
    """A termination is left to be told as a crash, unless it turns out to be Prefect's Cancel."""
    if isinstance(error, RunCancelled):
        with get_client(sync_client=True) as client:
            client.set_flow_run_state(claim.flow_run.id, Cancelled(message=str(error)), force=True)
    elif isinstance(error, KeyboardInterrupt):
        endings.conclude(claim.workspace, claim.flow_run, "It was interrupted.", is_failure=True)
    elif isinstance(error, Exception):
        alert = alerts.of_error(error, endings.AFTER_FAILURE)
        endings.conclude(claim.workspace, claim.flow_run, alert.cause, alert, is_failure=True)


@contextlib.contextmanager
def _watched(claim: Claim) -> Iterator[None]:
    """Prefect ends only the processes that a worker began."""
    done = threading.Event()

    def watch() -> None:
        with get_client(sync_client=True) as client:
            while not done.wait(WATCH_SECONDS):
                with contextlib.suppress(Exception):
                    if _is_cancelled(client, claim.flow_run):
                        claim.interrupted.set()

    threading.Thread(target=contextvars.copy_context().run, args=(watch,), daemon=True).start()
    try:
        yield
    finally:
        done.set()
