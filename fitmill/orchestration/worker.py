"""The worker that runs a workspace's schedules and the runs retried in Prefect's UI, one at a time."""

import asyncio
from typing import Any

from prefect import get_client
from prefect.workers.process import ProcessWorker

from fitmill.orchestration.deployments import ensure_work_pool, work_pool_name
from fitmill.orchestration.schedules import skip_missed_ticks
from fitmill.storage.workspace import Workspace


def work(workspace: Workspace) -> None:
    """Until the process is told to stop, or the workspace is gone."""
    with get_client(sync_client=True) as client:
        ensure_work_pool(client)
    worker = ProcessWorker(
        work_pool_name(), name=f"fitmill-{workspace.identity()}", limit=1, prefetch_seconds=0.1
    )
    poll = worker.get_and_submit_flow_runs

    async def poll_after_skipping() -> Any:
        if not workspace.root.exists():
            raise SystemExit(0)
        await asyncio.to_thread(skip_missed_ticks, workspace)
        return await poll()

    # Not a subclass, which Prefect would register as a new type of worker.
    worker.get_and_submit_flow_runs = poll_after_skipping  # type: ignore[method-assign]
    asyncio.run(worker.start(printer=lambda *_: None))
