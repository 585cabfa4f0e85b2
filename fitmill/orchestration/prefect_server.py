"""The Prefect server that a command talks to: the workspace's own, or the one at `PREFECT_API_URL`."""

import contextlib
import os
import secrets
import threading
from collections.abc import Iterator
from pathlib import Path

from fitmill.core.environment import turn_off_telemetry
from fitmill.orchestration.daemons import HOST, Daemon, ServiceError, lease
from fitmill.storage.files import replacing
from fitmill.storage.workspace import VARIABLE, Workspace

_OWN_URL = "FITMILL_OWN_PREFECT_URL"
"""Tells child processes that the `PREFECT_API_URL` they inherit is a workspace's and not the user's."""

_CLIENT_SETTINGS = {
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # Logs go to the UI instead.
    "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "false",
    "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "false",
}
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


def team_url() -> str | None:
    url = os.environ.get("PREFECT_API_URL")
    return url if url and url != os.environ.get(_OWN_URL) else None


def ui_url() -> str:
    api = os.environ.get("PREFECT_API_URL", "")
    return os.environ.get("PREFECT_UI_URL") or api.rstrip("/").removesuffix("/api")


def secret_file(workspace: Workspace) -> Path:
    """The API's password, made once, which only its owner can read."""
    path = workspace.state() / "secret"
    with workspace.lock("secret"):
        if not path.exists():
            with replacing(path) as draft:
                draft.touch(0o600)
                draft.write_text(f"fitmill:{secrets.token_urlsafe(24)}")
    return path


def _own_settings(workspace: Workspace, port: int) -> dict[str, str]:
    url, bypass = f"http://{HOST}:{port}/api", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {
        _OWN_URL: url,
        "PREFECT_API_URL": url,
        "PREFECT_HOME": str(workspace.state("prefect")),
        "PREFECT_API_AUTH_STRING": secret_file(workspace).read_text().strip(),
        "no_proxy": f"{bypass},{HOST}" if bypass else HOST,
    }


def _start(workspace: Workspace) -> tuple[int, bool]:
    def describe(port: int) -> tuple[list[str], dict[str, str]]:
        own, home = _own_settings(workspace, port), workspace.state("prefect")
        own["PREFECT_SERVER_API_AUTH_STRING"] = own["PREFECT_API_AUTH_STRING"]
        own["PREFECT_SERVER_CORS_ALLOWED_ORIGINS"] = f"http://{HOST}:{port}"
        own["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(home / "ui")
        return ["fitmill.orchestration.serve", "prefect", str(port)], {
            **os.environ,
            **_SERVER_SETTINGS,
            **own,
        }

    record, is_new = Daemon(workspace, "prefect").start(describe)
    return record.port, is_new


@contextlib.contextmanager
def use_prefect(workspace: Workspace) -> Iterator[bool]:
    """Point this process at its server, starting the workspace's if need be, and say whether it did.

    Enter before Prefect is imported, which then overlaps the start; call `wait_for_prefect` after.
    """
    turn_off_telemetry()
    os.environ[VARIABLE] = str(workspace.root)
    for name, value in _CLIENT_SETTINGS.items():
        os.environ.setdefault(name, value)
    if team_url():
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
        port, is_new = _start(workspace)
        os.environ.update(_own_settings(workspace, port))
        os.environ.pop("PREFECT_API_KEY", None)
        threading.Thread(target=restart_if_killed, daemon=True).start()
        try:
            yield is_new
        finally:
            done.set()


def wait_for_prefect(workspace: Workspace) -> None:
    if url := team_url():
        require_reachable(f"{url.rstrip('/')}/health", "Prefect", "PREFECT_API_URL")
        return
    try:
        Daemon(workspace, "prefect").wait_until_up("/api/health")
    except ServiceError:  # Once more, in case it was killed while it started.
        _start(workspace)
        Daemon(workspace, "prefect").wait_until_up("/api/health")


def require_reachable(url: str, service: str, variable: str) -> None:
    """Both clients retry for minutes, so ask once first. Any answer will do, even a refusal."""
    import httpx

    try:
        httpx.get(url, timeout=5, verify=False)  # Nothing is sent or trusted; the real client verifies.
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        where = url.rpartition("@")[2].removesuffix("/health")
        raise ServiceError(
            f"The {service} server at {where} cannot be reached: {error}. Start it, or unset {variable} to "
            "use the workspace's own."
        ) from None
