"""Prefect tasks that try again after a fault that may pass."""

import errno
import sqlite3
from collections.abc import Callable
from functools import wraps
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.states import State

from fitmill.core.privacy import original_of, withholding

RETRY_DELAYS = [1.0, 4.0]
_LASTING = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EISDIR,
}


def is_transient(error: BaseException | None) -> bool:
    """A fault of the network, a disk or a busy database, which may be gone in a moment."""
    error = error and original_of(error)
    if isinstance(error, sqlite3.OperationalError):
        return "locked" in str(error)
    if isinstance(error, OSError):
        return error.errno not in _LASTING
    return error is not None and is_transient(error.__cause__)


def _should_retry(_task: Task, _run: Any, state: State) -> bool:
    return isinstance(state.data, BaseException) and is_transient(state.data)


def retrying(function: Callable[..., Any], name: str, **options: Any) -> Task:
    """A task that Prefect never caches, since its cache sees neither files nor helpers change."""

    @wraps(function)
    def guarded(*arguments: Any, **keywords: Any) -> Any:
        with withholding():  # Not as a decorator, which Dask could not pickle.
            return function(*arguments, **keywords)

    retries = {
        "retries": len(RETRY_DELAYS),
        "retry_delay_seconds": RETRY_DELAYS,
        "retry_condition_fn": _should_retry,
    }
    return task(name=name, cache_policy=NO_CACHE, **retries, **options)(guarded)  # type: ignore[call-overload]
