"""A function that fills a folder, as a Prefect task that is reused while nothing has changed."""

import errno
import inspect
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow
from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.states import Completed, State
from prefect.task_runners import TaskRunner
from pydantic import BaseModel

from fitmill.reports import progress
from fitmill.storage.steps import Source, Step, run_step
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    from fitmill.tracking.runs import TrackedRun  # Dask workers import this module, and need no MLflow.

RETRY_DELAYS = [1.0, 4.0]
_LASTING = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.EFBIG,
    errno.EACCES,
    errno.EPERM,
    errno.EROFS,
    errno.ENOTDIR,
    errno.EISDIR,
}


def is_transient(error: BaseException | None) -> bool:
    """A fault of the network, a disk or a busy database, which may be gone in a moment."""
    if isinstance(error, sqlite3.OperationalError):
        return "locked" in str(error)
    if isinstance(error, OSError):
        return error.errno not in _LASTING
    return error is not None and is_transient(error.__cause__)


def _should_retry(_task: Task, _run: Any, state: State) -> bool:
    return isinstance(state.data, BaseException) and is_transient(state.data)


def retrying(function: Callable[..., Any], name: str, **options: Any) -> Task:
    """A task that Prefect never caches, since its cache sees neither files nor helpers change."""
    retries = {
        "retries": len(RETRY_DELAYS),
        "retry_delay_seconds": RETRY_DELAYS,
        "retry_condition_fn": _should_retry,
    }
    return task(name=name, cache_policy=NO_CACHE, **retries, **options)(function)  # type: ignore[call-overload]


@dataclass(eq=False)
class Run:
    """What a flow's steps share."""

    workspace: Workspace
    tracked: "TrackedRun"
    title: str
    """What the run is on, such as the name of its file."""
    forced: Sequence[str]
    """The kinds of step that run even if nothing has changed."""
    scheduled: bool
    steps: list[Step] = field(default_factory=list)

    def record(self, result: Step | State) -> Step:
        """A task that returns a state hands over that state, and not its data."""
        step: Step = result if isinstance(result, Step) else result.result()
        self.steps.append(step)
        with self.workspace.step_list(self.tracked.run_id).open("a") as file:
            print(step.folder.relative_to(self.workspace.steps).as_posix(), file=file)
        outcome = f"{step.seconds:.1f} s ({step.why})" if step.state == "ran" else "reused"
        progress.say(f"  {step.name}: {outcome}")
        return step


def _digests(value: Any) -> Iterator[str]:
    if isinstance(value, Source):
        yield from (value.digest, value.path.name)
    elif isinstance(value, Step):
        yield value.digest
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _digests(item)


class StepTask:
    """Arguments that are steps or sources, or hold some, are the inputs; all others are the settings."""

    def __init__(self, kind: str, fill: Callable[..., None]) -> None:
        shelf = f"{fill.__module__.rpartition('.')[2]}-{kind}"  # Such as ratings-clean.
        self._kind, names = kind, list(inspect.signature(fill).parameters)[1:]

        def execute(root: Path, name: str, force: bool, arguments: Sequence[Any]) -> Step | State:
            inputs, settings = [], {}
            for key, value in zip(names, arguments, strict=True):
                inputs += (digests := list(_digests(value)))
                if not digests:
                    settings[key.rstrip("_")] = (
                        value.model_dump(mode="json") if isinstance(value, BaseModel) else value
                    )
            with progress.step_bar(name):
                step = run_step(
                    Workspace(root),
                    shelf,
                    name,
                    inputs,
                    settings,
                    lambda out: fill(out, *arguments),
                    force=force,
                )
            pyarrow.default_memory_pool().release_unused()  # Or the next step's peak comes on top of it.
            get_run_logger().info("%s: %s", step.state, step.why)
            return Completed(name="Cached", message=step.why, data=step) if step.state == "reused" else step

        self._task = retrying(execute, kind, task_run_name="{name}", description=fill.__doc__)

    def _parameters(self, run: Run, label: str, arguments: Sequence[Any]) -> dict[str, Any]:
        name = f"{self._kind} {label}".strip()
        return {
            "root": run.workspace.root,
            "name": name,
            "force": self._kind in run.forced,
            "arguments": list(arguments),
        }

    def __call__(self, run: Run, *arguments: Any, label: str = "") -> Step:
        return run.record(self._task(**self._parameters(run, label, arguments)))

    def each(self, run: Run, runner: TaskRunner | None, calls: Mapping[str, Sequence[Any]]) -> list[Step]:
        """Run the step for each label's arguments, on a runner or else here and in turn.

        One that fails lets the others finish, and then raises.
        """
        every = [self._parameters(run, label, arguments) for label, arguments in calls.items()]
        results: list[Callable[[], Any]] = [
            runner.submit(self._task, own).result if runner else partial(self._task, **own) for own in every
        ]
        steps, errors = [], []
        try:
            for result in results:
                try:
                    steps.append(run.record(result()))
                except Exception as error:
                    errors.append(error)
        except BaseException:
            progress.interrupted.set()
            raise
        if errors:
            raise errors[0]
        return steps


def step(kind: str) -> Callable[[Callable[..., None]], StepTask]:
    """The function's first parameter is the folder to fill; callers pass the `Run` in its place."""
    return lambda fill: StepTask(kind, fill)
