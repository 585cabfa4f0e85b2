"""What a flow is asked to do. It holds paths and settings, and never a secret."""

from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from fitmill.core.pipelines import Pipeline
from fitmill.core.settings import BacktestOptions, PipelineSettings, merge, nest
from fitmill.reading.sources import DataFile, list_files, require_file
from fitmill.storage.configuration import read_config
from fitmill.storage.workspace import Workspace


class Job(BaseModel):
    """Paths are absolute, or relative to the workspace."""

    data: list[str]
    test: str | None = None
    items: str | None = None
    config: str | None = None
    """A conf file, read when the run starts."""
    settings: dict[str, Any] = {}
    """Settings that override the conf file's: by dotted key, such as `model.factors`, or nested."""
    force_from: str | None = None
    """A step that runs again, with all after it, even if nothing has changed."""
    repeats: UUID | None = None
    """A flow run whose queries' rows this one takes, if they are still kept."""
    backtest: BacktestOptions | None = None
    """Only for a backtest's flow."""

    def periods(self) -> BacktestOptions:
        return self.backtest or BacktestOptions()

    def load_settings[AnySettings: PipelineSettings](
        self, workspace: Workspace, pipeline: Pipeline[AnySettings]
    ) -> AnySettings:
        stored = read_config(workspace.root / self.config if self.config else None)
        return pipeline.settings.parse(merge(stored, nest(self.settings)))

    def data_paths(self, workspace: Workspace) -> list[Path]:
        return [workspace.root / name for name in self.data]

    def data_files(self, workspace: Workspace) -> list[DataFile]:
        """A folder, or a pattern such as `monthly/*.csv`, stands for the files that it has now."""
        return list_files(self.data_paths(workspace))


class Filters(BaseModel):
    """Which items scheduled lists may hold. The files are read at each run."""

    where: list[str] = []
    """Conditions on the catalogue, each `COLUMN=VALUE`."""
    only: str | None = None
    exclude: str | None = None


def make_job(
    workspace: Workspace, data: list[Path], test: Path | None, items: Path | None, **more: Any
) -> Job:
    """A job whose files are there."""
    job = Job(
        data=[workspace.portable(path) for path in data],
        test=workspace.portable(test) if test else None,
        items=workspace.portable(items) if items else None,
        **more,
    )
    if data:
        job.data_files(workspace)
    for name in filter(None, (job.test, job.items)):
        require_file(workspace.root / name)
    return job
