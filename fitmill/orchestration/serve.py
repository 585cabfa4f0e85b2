"""The process of a workspace's server: `python -m fitmill.orchestration.serve prefect|mlflow PORT`."""

import gc
import os
import subprocess
import sys
import threading
import time

import uvicorn
from starlette.types import ASGIApp

from fitmill.orchestration import internals
from fitmill.orchestration.daemons import HOST, Daemon
from fitmill.orchestration.guard import own_origin_only, secret_holders_only
from fitmill.orchestration.prefect_server import read_secret
from fitmill.storage.leases import has_left, list_leases
from fitmill.storage.workspace import Workspace
from fitmill.tracking import internals as mlflow_internals

IDLE_SECONDS = float(os.environ.get("FITMILL_IDLE_MINUTES", 15)) * 60


def _prefect_app(workspace: Workspace) -> ASGIApp:
    # A first migration that is cut short cannot be resumed, so a mark stands until it is through.
    home = workspace.state("prefect")
    if (unfinished := home / "unfinished").exists() or not (home / "prefect.db").exists():
        unfinished.touch()
        for leftover in home.glob("prefect.db*"):
            leftover.unlink()
        internals.create_database()
        unfinished.unlink()
    return internals.server_app()


def _mlflow_app(workspace: Workspace) -> ASGIApp:
    return secret_holders_only(mlflow_internals.server_app(), read_secret(workspace))


def _watch(daemon: Daemon, server: uvicorn.Server) -> None:
    """End the server when its workspace is gone, or when Prefect's has had no user for a while."""
    workspace = daemon.workspace
    last_used = time.monotonic()
    while (record := daemon.running()) and record.process.stands_for_this():
        leases = list_leases(workspace) if daemon.name == "prefect" else {}
        if crashed := [mark for mark, process in leases.items() if has_left(workspace, process)]:
            for mark in crashed:
                mark.unlink(missing_ok=True)
            # It closes the dead process's runs, so that both UIs show the failure without a next command.
            subprocess.run([sys.executable, "-P", "-m", "fitmill.orchestration.recovery"], check=False)
        if leases or daemon.name != "prefect":
            last_used = time.monotonic()
        elif time.monotonic() - last_used > IDLE_SECONDS:
            with workspace.lock(daemon.name):  # Or a command could find the server just as it leaves.
                if not list_leases(workspace):
                    server.should_exit = True
                    time.sleep(10)
                    break
        time.sleep(2)
    server.should_exit = True
    time.sleep(10)
    os._exit(0)


def main() -> None:
    name, port = sys.argv[1], int(sys.argv[2])
    workspace = Workspace.locate()
    with workspace.lock(name):  # Its starter holds this until the record is written.
        record = Daemon(workspace, name).running()
    if not record or not record.process.stands_for_this():
        return
    gc.disable()
    app = {"prefect": _prefect_app, "mlflow": _mlflow_app}[name](workspace)
    gc.freeze()
    gc.enable()
    options = uvicorn.Config(
        own_origin_only(app), HOST, port, log_level="warning", timeout_graceful_shutdown=2
    )
    server = uvicorn.Server(options)
    threading.Thread(target=_watch, args=(Daemon(workspace, name), server), daemon=True).start()
    server.run()


if __name__ == "__main__":
    main()
