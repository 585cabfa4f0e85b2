"""What a flow is asked to do. It holds paths and settings, and never a secret."""

from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import BaseModel, ConfigDict

from fitmill.core.pipelines import Pipeline
from fitmill.core.settings import BacktestOptions, PipelineSettings, nest
from fitmill.reading.sources import DataFile, is_pattern, list_files, require_file
from fitmill.storage.configuration import Configuration
from fitmill.storage.workspace import Workspace


class Job(BaseModel):
    """Paths are absolute, or relative to the workspace."""

    model_config = ConfigDict(use_attribute_docstrings=True)  # For the form of Prefect's Custom run.

    data: list[str]
    """The files, folders or patterns to read, such as data/raw/ratings.csv."""
    test: str | None = None
    """A file of rows that judge the model and never train it."""
    items: str | None = None
    """A catalogue: item ids, titles, and columns to filter by."""
    config: str | None = None
    """A conf file, read when the run starts."""
    settings: dict[str, Any] = {}
    """Settings that override the conf file's, by dotted key or nested: {"model.learning_rate": 0.02}."""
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
        return Configuration(workspace.root / self.config if self.config else None, self.settings).parse(
            pipeline
        )

    def data_paths(self, workspace: Workspace) -> list[Path]:
        return [workspace.root / name for name in self.data]

    def data_files(self, workspace: Workspace) -> list[DataFile]:
        """A folder, or a pattern such as `monthly/*.csv`, stands for the files that it has now."""
        return list_files(self.data_paths(workspace))

    def new_files(self, workspace: Workspace) -> list[DataFile]:
        """Of a pattern only the last match, since the earlier ones had earlier ticks."""
        paths, files = self.data_paths(workspace), self.data_files(workspace)
        return [files[-1]._replace(may_be_empty=False)] if len(paths) == 1 and is_pattern(paths[0]) else files

    def as_it_ran(self, settings: PipelineSettings) -> Job:
        """With the conf file's settings of that time."""
        spelt_out = settings.model_dump(mode="json", exclude_unset=True)
        return self.model_copy(update={"config": None, "settings": spelt_out})


class Filters(BaseModel):
    """Which items scheduled lists may hold. The files are read at each run."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    where: list[str] = []
    """Conditions on the catalogue, each `COLUMN=VALUE`."""
    only: str | None = None
    exclude: str | None = None


def make_job(
    workspace: Workspace,
    configuration: Configuration,
    data: list[Path],
    test: Path | None,
    items: Path | None,
    **more: Any,
) -> Job:
    """A job whose files are there."""
    job = Job(
        data=[workspace.portable(path) for path in data],
        test=workspace.portable(test) if test else None,
        items=workspace.portable(items) if items else None,
        config=workspace.portable(configuration.file) if configuration.file else None,
        settings=nest(configuration.changes),
        **more,
    )
    if data:
        job.data_files(workspace)
    for name in filter(None, (job.test, job.items)):
        require_file(workspace.root / name)
    return job
