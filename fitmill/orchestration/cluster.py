"""Dask as the executor of a grid's fits."""

import logging
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from distributed import Client
from prefect_dask import DaskTaskRunner

from fitmill.core.errors import ServiceError
from fitmill.core.parallel import thread_count
from fitmill.core.settings import RunSettings
from fitmill.orchestration.daemons import HOST
from fitmill.orchestration.prefect_server import CHILD_SETTINGS

CONNECT_SECONDS = 5
_VISIBLE = "CUDA_VISIBLE_DEVICES"


@contextmanager
def dask_runner(settings: RunSettings) -> Iterator[DaskTaskRunner]:
    """A runner whose client is the current one, which a partitioned run uses directly."""
    with _connect(settings) as runner, runner.client.as_current():
        if not settings.address:
            _share_out_gpus(runner.client)
        yield runner


def _share_out_gpus(client: Client) -> None:
    """In turn, before any worker has started CUDA. Otherwise all would take the first."""
    gpus = _list_gpus()
    for worker, gpu in zip(sorted(client.nthreads()), cycle(gpus), strict=False):
        client.run(_take_gpu, gpu, workers=[worker])


def _list_gpus() -> list[str]:
    if (visible := os.environ.get(_VISIBLE)) is not None:
        return visible.split(",")
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    return [name for name in listed if name.startswith("GPU-")]


def _take_gpu(gpu: str) -> None:
    os.environ[_VISIBLE] = gpu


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
