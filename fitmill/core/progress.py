"""How a training loop tells whoever runs it how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Listener = Callable[[int, int], None]
"""Told the iterations that are done and their total. It may raise, to end the fit."""

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def report_progress(done: int, total: int) -> None:
    if listener := _listener.get():
        listener(done, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
