"""Background processes of one workspace, each with a record, a log and its own process group."""

import contextlib
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fitmill.core.errors import ServiceError
from fitmill.storage.files import read_json, write_json
from fitmill.storage.processes import Process
from fitmill.storage.workspace import Workspace

HOST = "127.0.0.1"
START_SECONDS = 180
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Record(NamedTuple):
    process: Process
    port: int

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"


@dataclass(frozen=True)
class Daemon:
    workspace: Workspace
    name: str

    @property
    def log(self) -> Path:
        return self.workspace.state("logs") / f"{self.name}.log"

    @property
    def _file(self) -> Path:
        return self.workspace.root / ".fitmill" / f"{self.name}.json"

    def _stored(self) -> dict:
        try:
            return dict(read_json(self._file))
        except OSError, ValueError:
            return {}

    def running(self) -> Record | None:
        """A record that came with a copy of another workspace names that workspace's process, not ours."""
        stored = self._stored()
        if stored.get("root") == str(self.workspace.root) and stored.get("process"):
            process = Process.parse(stored["process"])
            return Record(process, stored["port"]) if process.runs_here() else None
        return None

    def port(self) -> int:
        """The port that the daemon has or will have.

        It is kept between starts, so that links keep working.
        """
        if not (port := self._stored().get("port")):
            with self.workspace.lock(f"port-{self.name}"):
                if not (port := self._stored().get("port")):
                    write_json(self._file, {"port": (port := _free_port(0))})
        return int(port)

    def record(self, process: Process, port: int = 0) -> Record:
        write_json(self._file, {"root": str(self.workspace.root), "process": str(process), "port": port})
        return Record(process, port)

    def start(
        self, describe: Callable[[int], tuple[list[str], Mapping[str, str]]], *, listens: bool = True
    ) -> tuple[Record, bool]:
        """The running daemon, and whether this call started it.

        `describe` gives a port's module, arguments and environment.
        """
        with self.workspace.lock(self.name):
            if record := self.running():
                return record, False
            port = _free_port(self._stored().get("port", 0)) if listens else 0
            arguments, environment = describe(port)
            with self.log.open("wb") as log:
                child = subprocess.Popen(
                    [sys.executable, "-P", "-m", *arguments],
                    env=dict(environment),
                    cwd=self.workspace.state(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            # It outlives this process on purpose; this keeps Popen from warning of that.
            child.returncode = 0
            return self.record(Process.of(child.pid), port), True

    def wait_until_up(self, path: str) -> Record:
        deadline = time.monotonic() + START_SECONDS
        while (record := self.running()) and time.monotonic() < deadline:
            with contextlib.suppress(OSError), _DIRECT.open(record.url + path, timeout=5):
                return record
            time.sleep(0.03)
        last_words = self.log.read_text(errors="replace").strip().splitlines()[-1:]
        raise ServiceError(
            f"The {self.name} server did not start{''.join(f': {line}' for line in last_words)}. Its log is "
            f"{self.log}."
        )

    def stop(self) -> bool:
        if not self.running():
            return False
        with self.workspace.lock(self.name):
            if record := self.running():
                record.process.end()
            return bool(record)


def _free_port(preferred: int) -> int:
    for port in (preferred, 0):
        with contextlib.suppress(OSError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise ServiceError(f"No port is free on {HOST}.")
