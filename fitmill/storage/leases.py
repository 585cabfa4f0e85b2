"""Which processes use a workspace. Each holds a lock, so that its end shows from any host."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from fitmill.storage.processes import Process
from fitmill.storage.workspace import Workspace


@contextlib.contextmanager
def lease(workspace: Workspace, kind: str) -> Iterator[None]:
    """Mark this process as a user of the workspace. A mark that outlives its process shows a crash."""
    mark = workspace.state("leases") / f"{Process.of()}.{kind}"
    if mark.exists():
        yield
        return
    try:
        with FileLock(mark):
            yield
    finally:
        mark.unlink(missing_ok=True)


@contextlib.contextmanager
def using_steps(workspace: Workspace) -> Iterator[None]:
    """Wait for any cleaning to end, and keep the next from beginning."""
    with contextlib.ExitStack() as stack:
        with workspace.lock("clean"):
            stack.enter_context(lease(workspace, "run"))
        yield


def list_leases(workspace: Workspace, kind: str = "*") -> dict[Path, Process]:
    return {
        mark: Process.parse(mark.stem) for mark in (workspace.root / ".fitmill" / "leases").glob(f"*.{kind}")
    }


def list_runners(workspace: Workspace) -> list[Process]:
    """The other processes that are in a run."""
    processes = list_leases(workspace, "run").values()
    return [each for each in processes if not each.is_this() and not has_left(workspace, each)]


def has_left(workspace: Workspace, process: Process) -> bool:
    """For a process that used this workspace, here or under another host name."""
    if process.runs_here():
        return False
    return not any(_is_held(mark) for mark, holder in list_leases(workspace).items() if holder == process)


def _is_held(mark: Path) -> bool:
    try:
        with FileLock(mark, blocking=False):
            return False
    except Timeout:
        return True
