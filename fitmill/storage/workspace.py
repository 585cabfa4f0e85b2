"""The one owner of all paths."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from fitmill.core.errors import InputError

VARIABLE = "FITMILL_WORKSPACE"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def locate(cls, given: str | os.PathLike[str] | None = None) -> Self:
        """The given folder, else that of `FITMILL_WORKSPACE`, else the current one."""
        root = Path(given or os.environ.get(VARIABLE) or ".").expanduser().resolve()
        if root.exists() and not root.is_dir():
            raise InputError(f"The workspace must be a folder, and {root} is a file.")
        return cls(root)

    @property
    def conf(self) -> Path:
        return self.root / "conf"

    @property
    def raw(self) -> Path:
        return self.root / "data" / "raw"

    @property
    def steps(self) -> Path:
        return self.root / "data" / "steps"

    @property
    def outputs(self) -> Path:
        return self.root / "data" / "outputs"

    @property
    def mlflow_database(self) -> Path:
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Path:
        return self.root / "mlruns"

    @property
    def schedules_mark(self) -> Path:
        """There once a schedule has been added, so that `status` need not start a server to find none."""
        return self.root / ".fitmill" / "has-schedules"

    def state(self, *names: str) -> Path:
        """A folder for the services' own files, made on first use, which only its owner can enter."""
        top = self.root / ".fitmill"
        if not top.exists():
            self.root.mkdir(parents=True, exist_ok=True)
            top.mkdir(mode=0o700, exist_ok=True)
            (top / ".gitignore").write_text("*\n")
        folder = top.joinpath(*names)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def lock(self, name: str) -> FileLock:
        """A lock between processes, which the system frees when its holder dies."""
        return FileLock(self.state("locks") / f"{name}.lock")

    def step_list(self, run_id: str) -> Path:
        """The file that names the step folders a run has used, one on a line."""
        return self.state("runs") / run_id

    def identity(self) -> str:
        """Tells this workspace's runs from others' on a shared server, wherever it is moved."""
        path = self.state() / "id"
        with self.lock("id"):
            if not path.exists() or not path.stat().st_size:
                path.write_text(uuid.uuid4().hex[:12])
        return path.read_text()

    def portable(self, path: Path) -> str:
        """A path to store: relative inside the workspace, so that it survives a move.

        A link is not followed, because `latest.csv` may point elsewhere next week.
        """
        absolute = path.expanduser().absolute()
        absolute = absolute.parent.resolve() / absolute.name
        return str(absolute.relative_to(self.root) if absolute.is_relative_to(self.root) else absolute)
