"""Progress on standard error: bars on a terminal, a line per step anywhere else."""

import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeElapsedColumn

interrupted = threading.Event()
"""Set when the run is being given up, so that fits on other threads stop too."""
_bar: ContextVar[TaskID | None] = ContextVar("bar", default=None)


class Interrupted(Exception):
    """The run that this fit belongs to has been given up."""


def printable(text: str) -> str:
    """Without the control characters by which a user's text could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


@cache
def _bars() -> Progress:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    return Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=5, redirect_stdout=False
    )


def say(text: str) -> None:
    if sys.stderr.isatty() and _bars().live.is_started:
        _bars().console.out(printable(text), highlight=False)
    else:
        sys.stderr.write(printable(text) + "\n")


@contextmanager
def showing_bars() -> Iterator[None]:
    if sys.stderr.isatty():
        with _bars():
            yield
    else:
        yield


@contextmanager
def step_bar(name: str) -> Iterator[None]:
    bar = _bars().add_task(printable(name), total=None)
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        _bars().remove_task(bar)


def reporter(total: int) -> Callable[[int], None]:
    """What a trainer tells its count of iterations to. It moves the current step's bar."""
    bar = _bar.get()

    def report(done: int) -> None:
        if interrupted.is_set():
            raise Interrupted
        if bar is not None:
            _bars().update(bar, completed=done, total=total)

    return report
