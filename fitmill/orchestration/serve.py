"""The process of a workspace's server: `python -m fitmill.orchestration.serve prefect|mlflow PORT`."""

import asyncio
import gc
import os
import subprocess
import sys
import threading
import time

import uvicorn
from starlette.types import ASGIApp

from fitmill.orchestration.daemons import HOST, Daemon
from fitmill.orchestration.guard import own_origin_only
from fitmill.storage.processes import list_leases
from fitmill.storage.workspace import Workspace

IDLE_SECONDS = float(os.environ.get("FITMILL_IDLE_MINUTES", 15)) * 60


def _prefect_app(workspace: Workspace) -> ASGIApp:
    from prefect.server.api.server import create_app
    from prefect.server.database import provide_database_interface

    async def migrate() -> None:
        interface = provide_database_interface()
        await interface.create_db()
        await (await interface.engine()).dispose()

    # A first migration that is cut short cannot be resumed, so a mark stands until it is through.
    home = workspace.state("prefect")
    if (unfinished := home / "unfinished").exists() or not (home / "prefect.db").exists():
        unfinished.touch()
        for leftover in home.glob("prefect.db*"):
            leftover.unlink()
        asyncio.run(migrate())
        unfinished.unlink()
    return create_app()  # `final` would only add a collection of the garbage, a quarter of a second.


def _mlflow_app(workspace: Workspace) -> ASGIApp:
    from mlflow.server.fastapi_app import app

    return app


def _watch(daemon: Daemon, server: uvicorn.Server) -> None:
    """End the server when its workspace is gone, or when Prefect's has had no user for a while."""
    workspace = daemon.workspace
    last_used = time.monotonic()
    while (record := daemon.running()) and record.process.pid == os.getpid():
        leases = list_leases(workspace) if daemon.name == "prefect" else {}
        if crashed := [mark for mark, process in leases.items() if not process.runs_here()]:
            for mark in crashed:
                mark.unlink(missing_ok=True)
            # It closes the dead process's runs, so that both UIs show the failure without a next command.
            subprocess.run([sys.executable, "-P", "-m", "fitmill", "status"], check=False)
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
    if not record or record.process.pid != os.getpid():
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
