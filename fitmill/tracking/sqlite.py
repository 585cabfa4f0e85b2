"""All SQL on `mlflow.db`, whose tables are MLflow's own affair. tests/test_internals.py guards it.

Importing MLflow takes longer than all the rest of a prediction, and it cannot follow a moved folder.
"""

import contextlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fitmill.storage.workspace import Workspace

LOCATION_TAG = "fitmill.artifacts"
PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def artifact_root(workspace: Workspace) -> str:
    return workspace.artifacts.as_uri()


def _open(path: Path) -> contextlib.closing[sqlite3.Connection]:
    return contextlib.closing(sqlite3.connect(path, timeout=60))


def _list_old_roots(workspace: Workspace, connection: sqlite3.Connection) -> list[str]:
    query = "SELECT DISTINCT value FROM experiment_tags WHERE key = ? AND value != ?"
    return [root for (root,) in connection.execute(query, (LOCATION_TAG, artifact_root(workspace)))]


def follow_move(workspace: Workspace) -> None:
    """Point the stored paths at where the workspace is now, unless it is read-only."""
    new = artifact_root(workspace)
    with _open(workspace.mlflow_database) as connection:
        try:
            for old in _list_old_roots(workspace, connection):
                with connection:
                    for table, column in PATH_COLUMNS:
                        connection.execute(
                            f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                            f"WHERE substr({column}, 1, length(:old) + 1) = :old || '/'",
                            {"old": old, "new": new},
                        )
                    connection.execute(
                        "UPDATE experiment_tags SET value = ? WHERE key = ? AND value = ?",
                        (new, LOCATION_TAG, old),
                    )
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise


def has_open_runs(workspace: Workspace) -> bool:
    with _open(workspace.mlflow_database) as connection:
        return bool(connection.execute("SELECT 1 FROM runs WHERE status = 'RUNNING'").fetchone())


def read_versions(workspace: Workspace) -> Iterator[dict[str, Any]]:
    """The fields of each `Version`."""
    follow_move(workspace)
    tags, aliases = defaultdict[tuple, dict[str, str]](dict), defaultdict[tuple, list[str]](list)
    with _open(workspace.mlflow_database) as connection:
        connection.execute("BEGIN")  # One moment's state, though a run is registering.
        old_roots = _list_old_roots(workspace, connection)
        for name, number, key, value in connection.execute(
            "SELECT name, version, key, value FROM model_version_tags"
        ):
            tags[name, number][key] = value
        for name, number, alias in connection.execute(
            "SELECT name, version, alias FROM registered_model_aliases"
        ):
            aliases[name, number].append(alias)
        rows = connection.execute(
            "SELECT name, version, run_id, source, creation_time FROM model_versions "
            "WHERE current_stage != 'Deleted_Internal'"
        ).fetchall()
    for name, number, run_id, source, created in rows:
        old = next((root for root in old_roots if (source or "").startswith(f"{root}/")), None)
        yield {
            "name": name,
            "number": number,
            "run_id": run_id,
            "source": artifact_root(workspace) + source.removeprefix(old) if old else source,
            "created": created / 1000,
            "aliases": aliases[name, number],
            "tags": tags[name, number],
        }


def read_schema_revision(path: Path) -> str:
    with _open(path) as connection:
        return str(connection.execute("SELECT version_num FROM alembic_version").fetchone()[0])


def copy_database(source: Path, target: Path) -> None:
    """In one transaction, so that a process that has the target open sees all of it or nothing."""
    with _open(source) as reading, _open(target) as writing:
        reading.backup(writing)
