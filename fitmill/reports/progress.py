"""Progress on standard error: bars on a terminal, a line per step anywhere else."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from fitmill.core.progress import Listener

PATIENCE_SECONDS = 3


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
def step_bar(name: str) -> Iterator[Listener]:
    """Gives what moves the bar. Where there are no bars, a step that lasts says that it has begun."""
    bar = _bars().add_task(printable(name), total=None)
    notice = threading.Timer(PATIENCE_SECONDS, say, [f"  {name}: begun"])
    if not _bars().live.is_started:
        notice.start()
    try:
        yield lambda done, total: _bars().update(bar, completed=done, total=total)
    finally:
        notice.cancel()
        _bars().remove_task(bar)
