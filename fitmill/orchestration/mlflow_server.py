"""MLflow's UI: the workspace's own, or that of the server at `MLFLOW_TRACKING_URI`."""

import os

from fitmill.orchestration.daemons import HOST, Daemon, Record
from fitmill.storage.workspace import VARIABLE, Workspace
from fitmill.tracking.database import artifact_root, connect, is_served, team_uri

TRAINING_VIEW = "workflowType=machine_learning"
"""Without this in a link, the UI opens on its pages for language models."""


def ui_url(workspace: Workspace) -> str:
    if is_served():
        scheme, _, rest = str(team_uri()).rstrip("/").partition("://")
        return f"{scheme}://{rest.rpartition('@')[2]}"  # Without a password that the address may hold.
    return f"http://{HOST}:{Daemon(workspace, 'mlflow').port()}"


def start_ui(workspace: Workspace) -> Record | None:
    """Start MLflow's UI on the records, unless they are on a server that has its own."""
    from mlflow.server import constants

    client = connect(workspace)
    if is_served():
        return None
    settings = {
        VARIABLE: str(workspace.root),
        constants.BACKEND_STORE_URI_ENV_VAR: client.tracking_uri,
        constants.REGISTRY_STORE_URI_ENV_VAR: client.tracking_uri,
        constants.ARTIFACT_ROOT_ENV_VAR: artifact_root(workspace),
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return Daemon(workspace, "mlflow").start(
        lambda port: (["fitmill.orchestration.serve", "mlflow", str(port)], os.environ | settings)
    )[0]
