"""What the steps of one run share, and where they find it."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from fitmill.core.pipelines import Pipeline
from fitmill.core.plugins import Plugin
from fitmill.core.settings import PipelineSettings
from fitmill.reports import progress
from fitmill.storage.access import Readers
from fitmill.storage.steps import Source, Step
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    from fitmill.orchestration.claims import Claim
    from fitmill.tracking.runs import TrackedRun  # Dask workers import this module, and need no MLflow.


@dataclass(eq=False, kw_only=True)
class Run[AnySettings: PipelineSettings]:
    workspace: Workspace
    pipeline: Pipeline[AnySettings]
    settings: AnySettings
    data: list[Source] = field(default_factory=list)
    test: Source | None = None
    items: Source | None = None
    plugins: Mapping[str, Plugin]
    """The user's own code that the settings name, by import path."""
    tracked: TrackedRun
    title: str
    """What the run is on, such as the name of its file."""
    forced: Collection[str]
    """The kinds of step that run even if nothing has changed."""
    claim: Claim
    readers: Readers = Readers.ANYONE
    """Who may read its steps."""
    steps: list[Step] = field(default_factory=list)

    def keep(self, folder: Path) -> None:
        """Tell `clean` that the run needs a folder, if that is one of the step store's."""
        if folder.is_relative_to(self.workspace.steps):
            with self.workspace.step_list(self.tracked.run_id).open("a") as file:
                print(folder.relative_to(self.workspace.steps).as_posix(), file=file)

    def record(self, step: Step) -> None:
        self.steps.append(step)
        self.keep(step.folder)
        outcome = f"{step.seconds:.1f} s ({step.why})" if step.state == "ran" else "reused"
        progress.say(f"  {step.name}: {outcome}")


CURRENT_RUN: ContextVar[Run] = ContextVar("run")
CURRENT_WORKSPACE: ContextVar[Workspace] = ContextVar("workspace")


def current_workspace() -> Workspace:
    """That of the session that started the flow. A worker's process has it in its environment."""
    return CURRENT_WORKSPACE.get(None) or Workspace.locate()


@contextmanager
def holding[Value](variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
