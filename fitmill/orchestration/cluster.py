"""Dask as the executor of a grid's fits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Client
from prefect_dask import DaskTaskRunner

from fitmill.core.errors import ServiceError
from fitmill.core.parallel import thread_count
from fitmill.core.settings import RunSettings
from fitmill.orchestration.daemons import HOST
from fitmill.orchestration.prefect_server import CHILD_SETTINGS

CONNECT_SECONDS = 5


@contextmanager
def dask_runner(settings: RunSettings) -> Iterator[DaskTaskRunner]:
    """A runner whose client is the current one, which a partitioned run uses directly."""
    with _connect(settings) as runner, runner.client.as_current():
        yield runner


def _connect(settings: RunSettings) -> DaskTaskRunner:
    """Workers read and write steps in the shared workspace. Only the flow's own process talks to MLflow."""
    if not settings.address:
        threads = str(max(1, thread_count() // settings.workers))
        local = {
            "host": HOST,
            "dashboard_address": None,
            "silence_logs": logging.CRITICAL,
            "env": {"OMP_NUM_THREADS": threads, **CHILD_SETTINGS},
        }
        return DaskTaskRunner(
            cluster_kwargs={"n_workers": settings.workers, "threads_per_worker": 1, **local}
        )
    try:
        with Client(settings.address, timeout=CONNECT_SECONDS, set_as_default=False) as client:
            client.wait_for_workers(1, timeout=60)
    except (OSError, ValueError) as error:
        raise ServiceError(
            f"The Dask scheduler at {settings.address} cannot be reached, or has no worker: {error}"
        ) from None
    return DaskTaskRunner(address=settings.address)
