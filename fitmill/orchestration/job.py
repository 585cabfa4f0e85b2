"""What a training flow is asked to do. It holds paths and settings, and never a secret."""

import glob
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from fitmill.core.errors import InputError, suggest
from fitmill.core.settings import PipelineSettings
from fitmill.storage.configuration import merge, read_config
from fitmill.storage.workspace import Workspace

Pipeline = Literal["ratings", "loans"]
AnySettings = TypeVar("AnySettings", bound=PipelineSettings)

STEPS: dict[Pipeline, list[str]] = {
    "ratings": [
        "ingest",
        "clean",
        "split",
        "center",
        "plan",
        "train",
        "choose",
        "rank",
        "evaluate",
        "refit",
        "report",
        "register",
    ],
    "loans": [
        "ingest",
        "clean",
        "split",
        "one-hot",
        "dmatrix",
        "plan",
        "train",
        "choose",
        "evaluate",
        "refit",
        "report",
        "register",
    ],
}


class Job(BaseModel):
    """Paths are absolute, or relative to the workspace."""

    data: list[str]
    test: str | None = None
    items: str | None = None
    config: str | None = None
    """A conf file, read when the run starts."""
    settings: dict[str, Any] = {}
    """Settings that override the conf file's."""
    force_from: str | None = None
    """A step that runs again, with all after it, even if nothing has changed."""

    def load_settings(self, workspace: Workspace, kind: type[AnySettings]) -> AnySettings:
        return kind.parse(
            merge(read_config(workspace.root / self.config if self.config else None), self.settings)
        )

    def data_paths(self, workspace: Workspace) -> list[Path]:
        """A pattern such as `monthly/*.csv` stands for the files that match it now."""
        paths = []
        for name in self.data:
            literal = (workspace.root / name).exists()
            matches = [] if literal else sorted(glob.glob(name, root_dir=workspace.root))  # noqa: PTH207
            paths += [workspace.root / match for match in matches or [name]]
        return paths

    def forced_steps(self, pipeline: Pipeline) -> list[str]:
        steps = STEPS[pipeline]
        if self.force_from and self.force_from not in steps:
            raise InputError(
                f"--from {self.force_from} is not a step.{suggest(self.force_from, steps)} The steps are "
                f"{', '.join(steps)}."
            )
        return steps[steps.index(self.force_from) :] if self.force_from else []
