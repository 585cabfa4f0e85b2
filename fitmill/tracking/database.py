"""Where MLflow keeps its records: the workspace's `mlflow.db`, or the server at `MLFLOW_TRACKING_URI`."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import quote

from fitmill.core.environment import require_reachable
from fitmill.storage.files import replacing
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient

LOCATION_TAG = "fitmill.artifacts"
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def team_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def is_served() -> bool:
    """Whether the records are behind an MLflow server, and not in a database that is opened directly."""
    return (team_uri() or "").startswith(("http:", "https:"))


def _sqlite_uri(path: os.PathLike[str]) -> str:
    return f"sqlite:///{quote(str(path))}"


def artifact_root(workspace: Workspace) -> str:
    return workspace.artifacts.as_uri()


def exists(workspace: Workspace) -> bool:
    return bool(team_uri()) or workspace.mlflow_database.exists()


@contextlib.contextmanager
def open_sqlite(workspace: Workspace) -> Iterator[sqlite3.Connection]:
    """The workspace's database, with its stored paths made to follow a move of the workspace."""
    with contextlib.closing(sqlite3.connect(workspace.mlflow_database, timeout=60)) as connection:
        new = artifact_root(workspace)
        query = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
        for (old,) in connection.execute(query, (LOCATION_TAG, new)).fetchall():
            with connection:
                for table, column in _PATH_COLUMNS:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column}, 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": new},
                    )
                connection.execute(
                    "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?",
                    (new, LOCATION_TAG, old),
                )
        yield connection


def may_have_open_runs(workspace: Workspace) -> bool:
    """Without importing MLflow, which takes longer than the rest of most commands."""
    if team_uri() or not exists(workspace):
        return exists(workspace)
    with open_sqlite(workspace) as connection:
        return bool(connection.execute("SELECT 1 FROM runs WHERE status = 'RUNNING'").fetchone())


def connect(workspace: Workspace) -> MlflowClient:
    """A client for the workspace, whose database is made on first use."""
    uri = team_uri()
    return _connect(workspace, uri, "" if uri else workspace.identity())


@cache
def _connect(workspace: Workspace, uri: str | None, identity: str) -> MlflowClient:
    """A folder that was emptied has a new identity, and needs a new client."""
    from mlflow import MlflowClient

    if uri:
        if is_served():
            require_reachable(uri, "MLflow", "MLFLOW_TRACKING_URI")
        return MlflowClient(uri)
    with workspace.lock("mlflow-database"):
        if not workspace.mlflow_database.exists():
            _create(workspace)
    with open_sqlite(workspace):
        uri = _sqlite_uri(workspace.mlflow_database)
    return MlflowClient(f"{uri}?timeout=60", f"{uri}?timeout=60")


def _create(workspace: Workspace) -> None:
    """Under another name until it is whole, since a migration that is cut short cannot be resumed."""
    from mlflow.entities import ExperimentTag
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    for leftover in (*workspace.root.glob(".mlflow.db.*.draft*"), *workspace.root.glob("mlflow.db-journal")):
        leftover.unlink()
    with replacing(workspace.mlflow_database) as draft:
        store = SqlAlchemyStore(_sqlite_uri(draft), artifact_root(workspace))
        store.set_experiment_tag("0", ExperimentTag(LOCATION_TAG, artifact_root(workspace)))
        store.engine.dispose()
