"""A stretch of a program in which Prefect is one workspace's. It leaves the program as it found it."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from fitmill.core.environment import POOL_VARIABLE, quiet_variables, temporary_variables
from fitmill.core.pipelines import Pipeline
from fitmill.orchestration import internals, prefect_server
from fitmill.orchestration.context import CURRENT_WORKSPACE, holding
from fitmill.orchestration.daemons import HOST
from fitmill.reports.progress import say
from fitmill.storage.workspace import Workspace
from fitmill.tracking.database import connect, team_uri

_TURN = threading.RLock()
"""The environment, and Prefect's queue of events, belong to the whole process."""


@contextmanager
def session(
    workspace: Workspace, pipeline: Pipeline | None = None, *, announce: bool = True
) -> Iterator[None]:
    """With dead processes' runs closed. The imports, a `pipeline`'s too, run while the server starts."""
    with ExitStack() as stack:
        stack.enter_context(_TURN)
        stack.enter_context(holding(CURRENT_WORKSPACE, workspace))
        stack.enter_context(
            temporary_variables(quiet_variables() | _past_any_proxy() | without_open_files(workspace))
        )
        is_new = stack.enter_context(prefect_server.keep_running(workspace))
        if is_new and announce:
            say(
                f"Starting this workspace's Prefect server at {prefect_server.ui_url(workspace)}. It ends "
                "when idle, or with `fitmill stop`."
            )
        from fitmill.orchestration.recovery import close_dead

        if pipeline:
            pipeline.flow.load()
        stack.enter_context(_quiet_logs())
        stack.enter_context(_prefect_settings(workspace))
        if pipeline:
            connect(workspace)
        prefect_server.wait_until_up(workspace)
        close_dead(workspace)
        yield


def without_open_files(workspace: Workspace) -> dict[str, str]:
    """Or MLflow would keep writing to a database that was deleted or moved between two sessions."""
    return {} if team_uri(workspace) or POOL_VARIABLE in os.environ else {POOL_VARIABLE: "NullPool"}


def _past_any_proxy() -> dict[str, str]:
    if prefect_server.team_url():
        return {}
    bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {"no_proxy": f"{bypass},{HOST}" if bypass else HOST}


@contextmanager
def _prefect_settings(workspace: Workspace) -> Iterator[None]:
    from prefect.settings import temporary_settings

    updates: dict[Any, Any] = {"server.ephemeral.enabled": False, "results.persist_by_default": False}
    if url := prefect_server.team_url():
        updates["api.url"] = url  # It may have been set after Prefect was imported.
        if login := prefect_server.team_login():
            updates["api.auth_string"] = login
    else:
        home = workspace.state("prefect")
        updates |= {
            "api.url": f"{prefect_server.ui_url(workspace)}/api",
            "api.auth_string": prefect_server.read_secret(workspace),
            "api.key": None,
            "home": home,
            "results.local_storage_path": home / "storage",
        }
    internals.send_queued()
    try:
        with temporary_settings(updates):
            yield
    finally:
        internals.send_queued()


@contextmanager
def _quiet_logs() -> Iterator[None]:
    """A run's logs go to Prefect's UI, and its errors are raised. The caller's own logs stay as they are."""

    def is_callers(record: logging.LogRecord) -> bool:
        is_libraries = record.name.startswith(
            ("prefect", "mlflow", "alembic", "httpx", "distributed", "EventsWorker", "APILogWorker")
        )
        return not is_libraries or CURRENT_WORKSPACE.get(None) is None

    handlers = [
        each for name in ("", internals.LOGGER, "mlflow") for each in logging.getLogger(name).handlers
    ]
    for handler in handlers:
        handler.addFilter(is_callers)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_callers)
