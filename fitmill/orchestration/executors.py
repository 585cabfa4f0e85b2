"""Where a grid's fits run."""

import contextlib

from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from fitmill.core.errors import InputError
from fitmill.core.settings import RunSettings


def executor(settings: RunSettings, threads: int) -> contextlib.AbstractContextManager[TaskRunner | None]:
    """None, which is here and in turn, for one thread. `threads` may run at once in this process."""
    if settings.executor == "threads":
        return ThreadPoolTaskRunner(max_workers=threads) if threads > 1 else contextlib.nullcontext()
    try:
        from fitmill.orchestration.cluster import dask_runner
    except ModuleNotFoundError:
        raise InputError("Running on Dask needs the extra: install fitmill as '.[dask]'.") from None
    return dask_runner(settings)
