"""Processes by their id and their start time, so that a reused id is never taken for ours."""

import contextlib
import os
import socket
from typing import NamedTuple, Self

import psutil


class Process(NamedTuple):
    host: str
    pid: int
    started: int
    """Hundredths of a second since the machine booted, which a change of its clock does not move."""

    @classmethod
    def of(cls, pid: int | None = None) -> Self:
        process = psutil.Process(pid or os.getpid())
        return cls(
            socket.gethostname(), process.pid, round(100 * (process.create_time() - psutil.boot_time()))
        )

    @classmethod
    def parse(cls, text: str) -> Self:
        host, pid, started = text.rsplit("_", 2)
        return cls(host, int(pid), int(started))

    def __str__(self) -> str:
        return "_".join(map(str, self))

    def has_ended(self) -> bool:
        """False for a process of another machine, of which nothing is known."""
        if self.host != socket.gethostname():
            return False
        try:
            is_same = abs(Process.of(self.pid).started - self.started) <= 100
            return not is_same or psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    def is_this(self) -> bool:
        return self.pid == os.getpid() and self.runs_here()

    def stands_for_this(self) -> bool:
        """Or is its launcher, as a virtual environment's Python on Windows is."""
        return self.pid in (os.getpid(), os.getppid()) and self.runs_here()

    def runs_here(self) -> bool:
        return self.host == socket.gethostname() and not self.has_ended()

    def end(self) -> None:
        """Ask it to stop, and then kill whatever is left of it and its children."""
        if not self.runs_here():
            return
        with contextlib.suppress(psutil.NoSuchProcess):
            leader = psutil.Process(self.pid)
            family = [leader, *leader.children(recursive=True)]
            leader.terminate()
            for _ in range(100):
                if self.has_ended():
                    break
                psutil.wait_procs([leader], 0.05)
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            psutil.wait_procs(family[1:], 2)
