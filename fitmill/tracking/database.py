"""Where MLflow keeps its records: the workspace's `mlflow.db`, or the server at `MLFLOW_TRACKING_URI`."""

import os
import shutil
import subprocess
import sys
from functools import cache
from importlib.metadata import version as installed_version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from fitmill.core.environment import require_reachable
from fitmill.core.errors import ServiceError
from fitmill.storage.files import replacing
from fitmill.storage.workspace import Workspace
from fitmill.tracking import internals, sqlite

if TYPE_CHECKING:
    from mlflow import MlflowClient

VARIABLE = "MLFLOW_TRACKING_URI"
_SQLITE = "sqlite:///"


def team_uri(workspace: Workspace) -> str | None:
    """None for the workspace's own database, also where the variable names that.

    A relative path starts from the workspace, since a worker's current folder is a temporary one.
    """
    uri = os.environ.get(VARIABLE, "")
    if not uri.startswith(_SQLITE):
        return uri or None
    name, mark, options = uri.removeprefix(_SQLITE).partition("?")
    path = (workspace.root / unquote(name)).resolve()
    return None if path == workspace.mlflow_database.resolve() else _sqlite_uri(path) + mark + options


def is_served() -> bool:
    """Whether the records are behind an MLflow server, and not in a database that is opened directly."""
    return os.environ.get(VARIABLE, "").startswith(("http:", "https:"))


def _sqlite_uri(path: Path) -> str:
    return _SQLITE + quote(str(path))


def exists(workspace: Workspace) -> bool:
    return bool(team_uri(workspace)) or workspace.mlflow_database.exists()


def may_have_open_runs(workspace: Workspace) -> bool:
    """Without importing MLflow, which takes longer than the rest of most commands."""
    return bool(team_uri(workspace)) or (exists(workspace) and sqlite.has_open_runs(workspace))


def connect(workspace: Workspace) -> MlflowClient:
    """A client for the workspace, whose database is made on first use and follows MLflow's releases."""
    uri = team_uri(workspace)
    return _connect(workspace, uri, "" if uri else workspace.identity())


@cache
def _connect(workspace: Workspace, uri: str | None, identity: str) -> MlflowClient:
    """A folder that was emptied has a new identity, and needs a new client."""
    from mlflow import MlflowClient

    if uri:
        if is_served():
            require_reachable(uri, "MLflow", VARIABLE)
        return MlflowClient(uri, uri if uri.startswith(_SQLITE) else None)
    uri = f"{_sqlite_uri(workspace.mlflow_database)}?timeout=60"
    with workspace.lock("mlflow-database"):
        if not workspace.mlflow_database.exists():
            _create(workspace)
        elif sqlite.read_schema_revision(workspace.mlflow_database) != internals.latest_schema_revision():
            _migrate(workspace)
    sqlite.follow_move(workspace)
    return MlflowClient(uri, uri)


def _create(workspace: Workspace) -> None:
    """Under another name until it is whole, since a migration that is cut short cannot be resumed."""
    for leftover in (*workspace.root.glob(".mlflow.db.*.draft*"), *workspace.root.glob("mlflow.db-journal")):
        leftover.unlink()
    root = sqlite.artifact_root(workspace)
    with replacing(workspace.mlflow_database) as draft:
        internals.create_database(_sqlite_uri(draft), root, {sqlite.LOCATION_TAG: root})


def _migrate(workspace: Workspace) -> None:
    """On a copy, so that a failure or a kill leaves the database as it was."""
    database, draft = workspace.mlflow_database, workspace.state() / "migrating.db"
    revision, release = sqlite.read_schema_revision(database), installed_version("mlflow")
    backup = database.with_name(f"{database.name}.{revision}.backup")
    print(f"Migrating {database} to MLflow {release}.", file=sys.stderr)
    try:
        sqlite.copy_database(database, draft)
        command = [sys.executable, "-P", "-m", "mlflow", "db", "upgrade", _sqlite_uri(draft)]
        upgrade = subprocess.run(command, capture_output=True, text=True, check=False)
        if upgrade.returncode:
            raise ServiceError(
                f"MLflow {release} cannot migrate {database}, which is unchanged. If a later MLflow wrote "
                f"it, install that one. It says: {upgrade.stderr.strip().rpartition('\n')[2]}"
            )
        with replacing(backup) as copy:
            copy.touch()
            shutil.copymode(database, copy)
            sqlite.copy_database(database, copy)
        sqlite.copy_database(draft, database)
    finally:
        for leftover in draft.parent.glob(f"{draft.name}*"):
            leftover.unlink()
    print(f"The database as it was is in {backup}.", file=sys.stderr)
