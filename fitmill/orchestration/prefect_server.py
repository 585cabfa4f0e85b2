"""The Prefect server that a command talks to: the workspace's own, or the one at `PREFECT_API_URL`."""

import contextlib
import os
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from fitmill.core.environment import require_reachable
from fitmill.core.errors import ServiceError
from fitmill.core.privacy import bare_address
from fitmill.orchestration.daemons import HOST, Daemon
from fitmill.storage.files import replacing
from fitmill.storage.leases import lease
from fitmill.storage.workspace import VARIABLE, Workspace

_OWN_URL = "FITMILL_OWN_PREFECT_URL"
"""Tells child processes that the `PREFECT_API_URL` they inherit is a workspace's and not the user's."""

CHILD_SETTINGS = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # Logs go to the UI instead.
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
}
"""For processes that run flows or their tasks, and that no session prepares."""
_SERVER_SETTINGS = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",  # Or it imports every plugin all the same.
    "PREFECT_SERVER_UI_API_URL": "/api",
    # With the defaults, the end of a short run's task history is lost.
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
    "PREFECT_SERVER_SERVICES_SCHEDULER_MIN_SCHEDULED_TIME": "PT30S",
    "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
}
_OF_ANOTHER_SERVER = ("PREFECT_SERVER_DATABASE_", "PREFECT_API_DATABASE_", "PREFECT_PROFILE")
"""Left over from a team's server, they would have the workspace's own migrate that one's database."""


def team_url() -> str | None:
    """Without a login, which would get into links and logs."""
    url = os.environ.get("PREFECT_API_URL")
    return bare_address(url) if url and url != os.environ.get(_OWN_URL) else None


def team_login() -> str | None:
    """`USER:PASSWORD`, if the address has one."""
    return unquote(urlsplit(os.environ.get("PREFECT_API_URL", "")).netloc.rpartition("@")[0]) or None


def ui_url(workspace: Workspace) -> str:
    if api := team_url():
        from prefect.settings import Settings  # It knows the addresses of Prefect Cloud.

        return bare_address(str(Settings(api={"url": api.rstrip("/")}).ui_url))
    return f"http://{HOST}:{Daemon(workspace, 'prefect').port()}"


def secret_file(workspace: Workspace) -> Path:
    """The API's password, made once, which only its owner can read."""
    path = workspace.state() / "secret"
    with workspace.lock("secret"):
        if not path.exists():
            with replacing(path) as draft:
                draft.touch(0o600)
                draft.write_text(f"fitmill:{secrets.token_urlsafe(24)}")
    return path


def read_secret(workspace: Workspace) -> str:
    return secret_file(workspace).read_text().strip()


def child_variables(workspace: Workspace) -> dict[str, str]:
    """What a process needs in its environment to run the workspace's flows."""
    variables = {name: value for name, value in CHILD_SETTINGS.items() if name not in os.environ}
    variables[VARIABLE] = str(workspace.root)
    if not (url := team_url()):
        return variables | _own_variables(workspace, ui_url(workspace))
    if login := team_login():
        variables |= {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": login}
    return variables


def _own_variables(workspace: Workspace, origin: str) -> dict[str, str]:
    return {
        _OWN_URL: f"{origin}/api",
        "PREFECT_API_URL": f"{origin}/api",
        "PREFECT_API_AUTH_STRING": read_secret(workspace),
        "PREFECT_HOME": str(workspace.state("prefect")),
    }


def _start(workspace: Workspace) -> bool:
    def describe(port: int) -> tuple[list[str], dict[str, str]]:
        origin = f"http://{HOST}:{port}"
        own = _own_variables(workspace, origin) | {
            VARIABLE: str(workspace.root),
            "PREFECT_SERVER_API_AUTH_STRING": read_secret(workspace),
            "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(workspace.state("prefect") / "ui"),
        }
        return ["fitmill.orchestration.serve", "prefect", str(port)], {
            **CHILD_SETTINGS,
            **{name: value for name, value in os.environ.items() if not name.startswith(_OF_ANOTHER_SERVER)},
            **_SERVER_SETTINGS,
            **own,
        }

    return Daemon(workspace, "prefect").start(describe)[1]


@contextlib.contextmanager
def keep_running(workspace: Workspace) -> Iterator[bool]:
    """Start the workspace's server unless there is a team's, and say whether it is new. It is not up yet."""
    if team_url():
        with lease(workspace, "client"):
            yield False
        return
    done = threading.Event()

    def restart_if_killed() -> None:
        """It comes back on the same port, and Prefect's client retries meanwhile."""
        while not done.wait(1) and workspace.root.exists():
            with contextlib.suppress(OSError):
                if not Daemon(workspace, "prefect").running():
                    _start(workspace)

    with lease(workspace, "client"):
        is_new = _start(workspace)
        threading.Thread(target=restart_if_killed, daemon=True).start()
        try:
            yield is_new
        finally:
            done.set()


def wait_until_up(workspace: Workspace) -> None:
    if url := team_url():
        require_reachable(url, "Prefect", "PREFECT_API_URL")
        return
    try:
        Daemon(workspace, "prefect").wait_until_up("/api/health")
    except ServiceError:  # Once more, in case it was killed while it started.
        _start(workspace)
        Daemon(workspace, "prefect").wait_until_up("/api/health")
