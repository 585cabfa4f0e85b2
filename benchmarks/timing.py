"""Clocks, and the table that the benchmarks print."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

FITMILL = [sys.executable, "-P", "-m", "fitmill"]


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def seconds(value: float) -> str:
    return f"{value:.3g} s" if value >= 0.01 else f"{1000 * value:.2g} ms"


def clock(work: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    """The median seconds, and the last result."""
    times = []
    for _ in range(repeats):
        time.sleep(0.2)  # Another library's threads may still be spinning.
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return statistics.median(times), result


class Finished(NamedTuple):
    seconds: float
    gigabytes: float
    """The peak of resident memory."""
    output: str


# A child's peak memory starts at its parent's, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
kibibytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, kibibytes * 1024e-9, file=sys.stderr)
sys.exit(status)
"""


def run(command: Sequence[object], folder: Path, **env: str) -> Finished:
    """A whole process, from its start to its exit."""
    done = subprocess.run(
        [sys.executable, "-c", _MEASURE, *map(str, command)],
        cwd=folder,
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stderr[-3000:]}")
    elapsed, gigabytes = map(float, done.stderr.splitlines()[-1].split())
    return Finished(elapsed, gigabytes, done.stdout)


def medians(turns: int, *sides: Callable[[], Finished]) -> list[Finished]:
    """The sides take turns, so that a slow minute of the machine costs them all."""
    finished = [[side() for side in sides] for _ in range(turns)]
    return [sorted(runs)[turns // 2] for runs in zip(*finished, strict=True)]


def settings(**values: object) -> list[str]:
    return [part for key, value in values.items() for part in ("--set", f"{key.replace('__', '.')}={value}")]


@contextmanager
def workspace() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="fitmill-bench-") as folder:
        try:
            yield Path(folder)
        finally:
            run([*FITMILL, "stop"], Path(folder))
