"""All that fitmill uses of Prefect beyond its public interface. tests/test_internals.py guards it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prefect import Flow
    from prefect.client.schemas.objects import FlowRun
    from prefect.client.schemas.schedules import CronSchedule

LOGGER = "prefect._internal"
"""It has a handler of its own."""


def create_database() -> None:
    from prefect.server.database import provide_database_interface

    async def migrate() -> None:
        interface = provide_database_interface()
        await interface.create_db()
        await (await interface.engine()).dispose()

    asyncio.run(migrate())


def server_app() -> Any:
    """The API and the UI as an ASGI application, so that a guard can stand before it."""
    from prefect.server.api.server import create_app

    return create_app()


def shared_client() -> AbstractContextManager[Any]:
    """Gives an object whose `client` a flow that runs inside takes too."""
    from prefect.context import SyncClientContext

    return SyncClientContext.get_or_create()


def run_here(flow: Flow, flow_run: FlowRun, parameters: dict[str, Any]) -> Any:
    """Calling the flow would make a run without a deployment, which the UI cannot retry."""
    from prefect.flow_engine import run_flow

    return run_flow(flow, flow_run=flow_run, parameters=parameters)


def send_queued() -> None:
    """Prefect's sender of task states keeps the server that it first saw, so each session needs a new one."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    with ThreadPoolExecutor(1) as thread:  # Where an event loop runs, as in a notebook, they would not wait.
        for sender in (EventsWorker, APILogWorker):
            thread.submit(sender.drain_all, 30).result()


def has_ticks(timing: CronSchedule) -> bool:
    """By the scheduler's own reckoning, which the client's class lacks."""
    from prefect.server.schemas import schedules

    try:
        return bool(asyncio.run(schedules.CronSchedule(**timing.model_dump()).get_dates(1)))
    except ValueError:
        return False
