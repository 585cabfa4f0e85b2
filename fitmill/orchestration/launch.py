"""Run a flow in this process, as a run of its deployment."""

from typing import Any
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.exceptions import Abort, ObjectNotFound
from prefect.states import Pending

from fitmill.core.errors import RunCancelled
from fitmill.core.pipelines import Pipeline
from fitmill.core.privacy import original_of
from fitmill.orchestration import internals
from fitmill.orchestration.deployments import BY_HAND, PROCESS_LABEL, STARTING, deploy, deployment_name
from fitmill.orchestration.job import Job
from fitmill.reports.progress import showing_bars
from fitmill.storage.processes import Process
from fitmill.storage.workspace import Workspace


def launch(workspace: Workspace, pipeline: Pipeline, job: Job, again: UUID | None = None) -> Any:
    """Call inside a session. Gives a `TrainingRun`, or for a backtest's job a `BacktestRun`.

    `again` names a flow run to make another attempt of. If Prefect no longer has it, a new one starts.
    """
    flow = (pipeline.backtest if job.backtest else pipeline.flow).load()
    labels: dict[str, Any] = {PROCESS_LABEL: str(Process.of())}
    with internals.shared_client() as context, showing_bars():
        client = context.client
        flow_run = _reopen(client, again, labels) if again else None
        if not flow_run:
            try:
                deployment = client.read_deployment_by_name(
                    f"{flow.name}/{deployment_name(workspace, BY_HAND)}"
                ).id
            except ObjectNotFound:
                deployment = deploy(
                    client,
                    workspace,
                    flow,
                    BY_HAND,
                    description="Runs started from the command line or from Python.",
                )
            parameters = {"job": job.model_dump(mode="json", exclude={"force_from"})}
            flow_run = client.create_flow_run_from_deployment(
                deployment, parameters=parameters, state=Pending(name=STARTING), labels=labels
            )
        try:
            return internals.run_here(flow, flow_run, {"job": job})
        except Abort as error:
            raise RunCancelled from error
        except Exception as error:
            failure = original_of(error)  # The caller may see all that the records may not.
        raise failure


def _reopen(client: SyncPrefectClient, flow_run_id: UUID, labels: dict[str, Any]) -> FlowRun | None:
    try:
        client.read_flow_run(flow_run_id)
        client.update_flow_run_labels(flow_run_id, labels)
        client.set_flow_run_state(flow_run_id, Pending(name=STARTING), force=True)
        return client.read_flow_run(flow_run_id)
    except ObjectNotFound:
        return None
