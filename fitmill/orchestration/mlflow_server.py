"""MLflow's UI: the workspace's own, or that of the server at `MLFLOW_TRACKING_URI`."""

import os

from fitmill.core.privacy import bare_address
from fitmill.orchestration.daemons import HOST, Daemon, Record
from fitmill.orchestration.guard import derive_token
from fitmill.orchestration.prefect_server import read_secret
from fitmill.storage.workspace import VARIABLE, Workspace
from fitmill.tracking import database
from fitmill.tracking.database import connect, is_served, team_uri
from fitmill.tracking.internals import server_variables
from fitmill.tracking.sqlite import artifact_root

TRAINING_VIEW = "workflowType=machine_learning"
"""Without this in a link, the UI opens on its pages for language models."""


def ui_url(workspace: Workspace) -> str:
    if is_served():
        return bare_address(str(team_uri(workspace))).rstrip("/")
    return f"http://{HOST}:{Daemon(workspace, 'mlflow').port()}"


def start_ui(workspace: Workspace) -> Record | None:
    """Start MLflow's UI on the records, unless they are on a server that has its own."""
    client = connect(workspace)
    if is_served():
        return None
    settings = {
        VARIABLE: str(workspace.root),
        **server_variables(client.tracking_uri, artifact_root(workspace)),
        database.VARIABLE: client.tracking_uri,
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return Daemon(workspace, "mlflow").start(
        lambda port: (["fitmill.orchestration.serve", "mlflow", str(port)], os.environ | settings)
    )[0]


def link_to_runs(workspace: Workspace, experiment_id: str | None) -> str:
    """For the workspace's own UI, with what lets a browser in."""
    token = "" if is_served() else f"?token={derive_token(read_secret(workspace))}"
    page = f"/{experiment_id}/runs" if experiment_id else ""
    return f"{ui_url(workspace)}/{token}#/experiments{page}?{TRAINING_VIEW}"
