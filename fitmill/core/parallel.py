"""One pool of threads for kernels and library calls that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from itertools import count

from threadpoolctl import ThreadpoolController

BATCH_ROWS = 2**18
"""Rows at a time, where a whole column's temporary copies would take too much memory."""
THREADED_FROM_ROWS = 20_000


def thread_count() -> int:
    """The cores that this process may use, or fewer where the usual variables ask for fewer."""
    asked = (os.environ.get(name, "") for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS"))
    return max(1, min([_count_cores(), *(int(value) for value in asked if value.isdigit())]))


@cache
def _count_cores() -> int:
    """Within a container's quota, which the standard library does not see."""
    import joblib

    return int(joblib.cpu_count())


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool without its threads."""
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="fitmill")


def map_threads[Piece, Outcome](work: Callable[[Piece], Outcome], pieces: Sequence[Piece]) -> list[Outcome]:
    """`work` on every piece, in order. The caller works too, so calls may nest without deadlock."""
    if len(pieces) < 2:
        return [work(piece) for piece in pieces]
    outcomes: dict[int, Outcome] = {}
    tickets = count()

    def drain() -> None:
        while (position := next(tickets)) < len(pieces):
            outcomes[position] = work(pieces[position])

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(thread_count(), len(pieces)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [outcomes[position] for position in range(len(pieces))]


def map_columns[Column, Outcome](
    work: Callable[[Column], Outcome], columns: Sequence[Column], rows: int
) -> list[Outcome]:
    """On few rows a column's work is mostly Python's, and threads would only wait for each other."""
    return map_threads(work, columns) if rows > THREADED_FROM_ROWS else list(map(work, columns))


def batches(length: int, size: int) -> list[slice]:
    """Consecutive slices that cover `length` rows."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


class _SerialBlas:
    """Holds BLAS to one thread while any caller asks for it."""

    def __init__(self) -> None:
        self._lock, self._callers, self._limit = threading.Lock(), 0, ExitStack()
        self._libraries: ThreadpoolController | None = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._libraries:
                import_module("scipy.linalg")  # It has a BLAS of its own, and only a loaded one is found.
                self._libraries = ThreadpoolController()
            if not self._callers:
                self._limit.enter_context(self._libraries.limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


# BLAS's own threads would spin against the pool's, and their sums depend on how many there are.
serial_blas = _SerialBlas()
