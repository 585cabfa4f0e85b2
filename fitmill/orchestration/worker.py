"""The worker that runs a workspace's schedules and the runs retried in Prefect's UI, one at a time."""

import asyncio
import contextlib
from datetime import UTC, datetime

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.sorting import FlowRunSort
from prefect.workers.process import ProcessWorker

from fitmill.orchestration.deployments import ensure_work_pool, work_pool_name
from fitmill.orchestration.endings import describe_result, list_ended, name_schedule, tell_silent_failures
from fitmill.orchestration.schedules import skip_missed_ticks
from fitmill.reports.progress import printable
from fitmill.storage.workspace import Workspace

ROUND_SECONDS = 2


def work(workspace: Workspace) -> None:
    """Until the process is told to stop, or the workspace is gone."""
    with get_client(sync_client=True) as client:
        ensure_work_pool(client)
        skip_missed_ticks(client, workspace)
        asyncio.run(_work_and_watch(client, workspace))


async def _work_and_watch(client: SyncPrefectClient, workspace: Workspace) -> None:
    worker = ProcessWorker(
        work_pool_name(), name=f"fitmill-{workspace.identity()}", limit=1, prefetch_seconds=0.1
    )
    printed = datetime.now(UTC)
    async with asyncio.TaskGroup() as tasks:
        working = tasks.create_task(worker.start(printer=lambda *_: None))
        while workspace.root.exists() and not working.done():
            with contextlib.suppress(Exception):  # The server may be starting again.
                await asyncio.to_thread(skip_missed_ticks, client, workspace)
                await asyncio.to_thread(tell_silent_failures, client, workspace)
                printed = await asyncio.to_thread(_print_results, client, workspace, printed)
            await asyncio.sleep(ROUND_SECONDS)
        working.cancel()


def _print_results(client: SyncPrefectClient, workspace: Workspace, since: datetime) -> datetime:
    """A line for each tick that has ended since. Gives the time of the last."""
    types = ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]
    # A tick that never began has no end time, and one that was retried has an old expected start.
    runs = {
        run.id: run
        for sort in (FlowRunSort.END_TIME_DESC, FlowRunSort.EXPECTED_START_TIME_DESC)
        for run in list_ended(client, workspace, types, sort, 10)
    }
    ended = [(run.state.timestamp, run) for run in runs.values() if run.state and run.state_name != "Skipped"]
    for when, run in sorted(ended, key=lambda pair: pair[0]):
        if when > since and (schedule := name_schedule(client, workspace, run)):
            result = " ".join(describe_result(run).split())
            line = f"{when.astimezone():%Y-%m-%d %H:%M:%S} {schedule}: {run.state_name}. {result}"
            print(printable(line), flush=True)
    return max([since, *(when for when, _ in ended)])
