"""What fitmill relies on in Prefect and MLflow beyond their public interfaces, and older databases."""

import ast
import contextlib
import inspect
import json
import sqlite3
from dataclasses import asdict

import mlflow.pyfunc
import pytest
import sqlalchemy
from alembic import command as alembic
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base as FirstTables

from fitmill.core.errors import ServiceError
from fitmill.orchestration import prefect_server
from fitmill.orchestration.schedules import parse_timing
from fitmill.storage.workspace import Workspace
from fitmill.tracking import database, sqlite, tags, versions
from harness import ROOT, Shell, command, message

PUBLIC = {
    "mlflow": ("entities", "models", "pyfunc", "types", "types.schema"),
    "prefect": (
        *("cache_policies", "client.orchestration", "context", "exceptions", "settings", "states"),
        *("task_runners", "workers.process"),
        *(
            f"client.schemas.{name}"
            for name in ("actions", "filters", "objects", "responses", "schedules", "sorting")
        ),
    ),
}


def test_only_three_files_reach_into_the_libraries():
    allowed = {f"{library}.{name}" for library, names in PUBLIC.items() for name in names} | set(PUBLIC)
    reaching = set()
    for path in (ROOT / "fitmill").rglob("*.py", recurse_symlinks=True):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        modules |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
        is_private = any(name.partition(".")[0] in PUBLIC for name in modules - allowed)
        if is_private or "sqlite3.connect" in path.read_text():
            reaching.add(path.relative_to(ROOT / "fitmill").as_posix())
    assert reaching == {"orchestration/internals.py", "tracking/internals.py", "tracking/sqlite.py"}


def test_the_private_functions_take_what_they_are_given():
    from mlflow.server.fastapi_app import app
    from prefect.events.worker import EventsWorker
    from prefect.flow_engine import run_flow
    from prefect.logging.handlers import APILogWorker
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface

    from fitmill.tracking.internals import server_variables

    names = list(inspect.signature(mlflow.pyfunc._validate_prediction_input).parameters)
    assert names == ["data", "params", "input_schema", "params_schema", "flavor"]
    assert {"flow_run", "parameters"} <= set(inspect.signature(run_flow).parameters)
    assert all(
        next(iter(inspect.signature(each.drain_all).parameters)) == "timeout"
        for each in (EventsWorker, APILogWorker)
    )
    assert (
        all(map(callable, (app, create_app, provide_database_interface)))
        and len(server_variables("", "")) == 3
    )


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """A workspace with two versions and a deleted one, written through MLflow's client."""
    workspace = Workspace(tmp_path_factory.mktemp("registry").resolve())
    client = database.connect(workspace)
    client.set_experiment_tag("0", tags.OURS, "true")
    client.create_registered_model("shop", {tags.OURS: "true"})
    for _ in range(3):
        run = client.create_run("0").info
        client.create_model_version(
            "shop", f"{run.artifact_uri}/model", run.run_id, {tags.PIPELINE: "ratings"}
        )
    client.create_logged_model("0", "model")
    client.set_registered_model_alias("shop", "champion", "2")
    client.delete_model_version("shop", "3")
    return workspace


def copy_of(workspace, folder):
    sqlite.copy_database(workspace.mlflow_database, folder / "mlflow.db")
    return Workspace(folder.resolve())


def dump(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump())


def test_the_sql_reads_what_the_client_does(registry):
    by_client = sorted(map(asdict, versions._ask_client(registry)), key=lambda each: each["number"])
    assert list(map(asdict, versions.list_versions(registry))) == by_client and len(by_client) == 2
    assert sqlite.has_open_runs(registry)


def test_no_column_keeps_the_old_path_after_a_move(registry, tmp_path):
    moved = copy_of(registry, tmp_path)
    assert str(registry.root) in dump(moved.mlflow_database)
    sqlite.follow_move(moved)
    assert str(registry.root) not in dump(moved.mlflow_database)


def write_with_older_schema(registry, path, steps_back):
    """MLflow's own migrations build the tables as they were, and the rows are copied in."""
    config = _get_alembic_config(f"sqlite:///{path}")
    script = ScriptDirectory.from_config(config)
    revision = [each.revision for each in script.walk_revisions()][steps_back]
    engine = sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool)
    FirstTables.metadata.create_all(engine)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        alembic.upgrade(config, revision)
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("ATTACH ? AS today", (str(registry.mlflow_database),))
        for table in (
            "experiments",
            "experiment_tags",
            "runs",
            "registered_models",
            "registered_model_tags",
            "model_versions",
            "model_version_tags",
            "registered_model_aliases",
        ):
            columns = ", ".join(
                f'"{row[1]}"' for row in connection.execute(f"PRAGMA main.table_info({table})")
            )
            connection.execute(f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM today.{table}")
    return revision


@pytest.mark.parametrize("steps_back", [pytest.param(1, marks=pytest.mark.slow), 12])
def test_a_database_of_an_older_schema_is_backed_up_and_migrated(registry, tmp_path, steps_back):
    revision = write_with_older_schema(registry, tmp_path / "mlflow.db", steps_back)
    before = dump(tmp_path / "mlflow.db")
    printed = command(Shell(tmp_path), "history", "shop", "--json")
    assert json.loads(printed.splitlines()[-1])["changes"][0]["version"] == 2
    (backup,) = tmp_path.glob("*.backup")
    assert backup.name in printed and sqlite.read_schema_revision(backup) == revision
    assert dump(backup) == before.replace(str(registry.root), str(tmp_path))
    assert sqlite.read_schema_revision(tmp_path / "mlflow.db") == sqlite.read_schema_revision(
        registry.mlflow_database
    )


def test_a_database_of_a_later_mlflow_is_left_as_it_is(registry, tmp_path):
    later = copy_of(registry, tmp_path)
    with contextlib.closing(sqlite3.connect(later.mlflow_database)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = 'ffffffffffff'")
    before = dump(later.mlflow_database)
    with pytest.raises(ServiceError, match="If a later MLflow wrote it"):
        database.connect(later)
    assert dump(later.mlflow_database) == before and not list(tmp_path.glob("*.backup"))


@pytest.mark.parametrize(
    "uri", ["sqlite:///mlflow.db", "sqlite:///./mlflow.db?timeout=5", "sqlite:///{root}/mlflow.db"]
)
def test_a_variable_that_names_the_workspaces_database_is_not_a_teams(uri, tmp_path, monkeypatch):
    workspace = Workspace((tmp_path / "my models").resolve())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri.format(root=workspace.root))
    assert database.team_uri(workspace) is None
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///../team.db")
    assert database.team_uri(workspace) == f"sqlite:///{tmp_path.resolve()}/team.db"


@pytest.mark.parametrize(
    ("api", "page", "login"),
    [
        ("https://me:p%40ss@prefect.test/api/", "https://prefect.test", "me:p@ss"),
        (
            "https://api.prefect.cloud/api/accounts/A/workspaces/W",
            "https://app.prefect.cloud/account/A/workspace/W",
            None,
        ),
    ],
)
def test_links_to_a_teams_prefect_hold_no_password(api, page, login, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", api)
    assert (prefect_server.ui_url(Workspace(tmp_path)), prefect_server.team_login()) == (page, login)


def test_a_cron_with_seconds_or_without_a_day_is_refused():
    assert "6 fields" in message(parse_timing, "0 0 6 * * *", None, "UTC")
    assert "never comes" in message(parse_timing, "0 0 31 2 *", None, "UTC")
    for cron in ("0 0 29 2 *", "@daily", "0 6 * * MON"):
        assert parse_timing(cron, None, "Europe/Paris").cron == cron
