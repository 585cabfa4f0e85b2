"""A function from keywords to a dataclass, as a Prefect task that is reused while nothing has changed."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self, get_type_hints

import pyarrow
from prefect import get_run_logger
from prefect.states import Completed, State
from prefect.task_runners import TaskRunner

from fitmill.core.errors import RunCancelled
from fitmill.core.progress import listening
from fitmill.orchestration.context import CURRENT_RUN, Run, holding
from fitmill.orchestration.keys import Dependencies
from fitmill.orchestration.retries import retrying
from fitmill.reports import progress
from fitmill.storage.code import digest_step_code
from fitmill.storage.steps import Step, run_step

_DRAFT: ContextVar[Path] = ContextVar("draft")


def step_folder() -> Path:
    """Where the running step's result will be, for files that other processes write."""
    return _DRAFT.get()


class StepTask[**Arguments, Result]:
    """Calling it inside a run gives a `Step`, a small reference to the stored result."""

    def __init__(self, kind: str, function: Callable[Arguments, Result]) -> None:
        self.kind = self.name = kind
        self.function = function
        self.task = retrying(_execute, kind, task_run_name="{name}", description=function.__doc__)

    def labelled(self, label: str) -> Self:
        """For a step that a run takes more than once."""
        other = copy.copy(self)
        other.name = f"{self.kind} {label}".strip()
        return other

    def prepare(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Call[Result]:
        """For `run_each`."""
        assert not arguments, "A step takes keyword arguments only."
        return Call(self, keywords, CURRENT_RUN.get())

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Step[Result]:
        return run_each([self.prepare(*arguments, **keywords)], None)[0]


def step[**Arguments, Result](
    kind: str,
) -> Callable[[Callable[Arguments, Result]], StepTask[Arguments, Result]]:
    """`storage.results` lists what the fields of the function's result may be."""
    return lambda function: StepTask(kind, function)


def list_steps(module: ModuleType) -> list[str]:
    """The kinds of step that a module defines, in order."""
    return [value.kind for value in vars(module).values() if isinstance(value, StepTask)]


class Call[Result]:
    """A step with its arguments, which another process can run."""

    def __init__(self, task: StepTask[Any, Result], arguments: Mapping[str, Any], run: Run) -> None:
        self.name, self.arguments = task.name, arguments
        self.dependencies = Dependencies.of(arguments)
        self._function, self._task = task.function, task.task
        self._result_type = get_type_hints(task.function)["return"]
        self._workspace = run.workspace
        self._readers = run.readers
        self._shelf = f"{run.pipeline.name}-{task.kind}"
        self._force = task.kind in run.forced

    def start(self, runner: TaskRunner | None) -> Callable[..., Any]:
        """Gives what waits for the result. Prefect draws its graph from the `inputs`."""
        parameters = {"name": self.name, "call": self, "inputs": self.dependencies.steps}
        return runner.submit(self._task, parameters).result if runner else partial(self._task, **parameters)

    def execute(self) -> Step[Result]:
        key = self.dependencies.key(self.name, digest_step_code(self._function, self._workspace))
        run = CURRENT_RUN.get(None)  # A Dask worker has none.

        def stop_if_interrupted() -> None:
            if run and run.claim.interrupted.is_set():
                raise RunCancelled

        def produce(draft: Path) -> Result:
            with holding(_DRAFT, draft):
                return self._function(**self.arguments)

        stop_if_interrupted()
        with progress.step_bar(self.name) as advance:

            def listen(done: int, total: int) -> None:
                stop_if_interrupted()
                advance(done, total)

            with listening(listen):
                return run_step(
                    self._workspace,
                    self._shelf,
                    key,
                    self._result_type,
                    produce,
                    force=self._force,
                    readers=self._readers,
                )


def _execute(name: str, call: Call, inputs: list[Step]) -> Step | State:
    done = call.execute()
    pyarrow.default_memory_pool().release_unused()  # Or the next step's peak comes on top of it.
    get_run_logger().info("%s: %s", done.state, done.why)
    return Completed(name="Cached", message=done.why, data=done) if done.state == "reused" else done


def run_each[Result](calls: Sequence[Call[Result]], runner: TaskRunner | None) -> list[Step[Result]]:
    """On a runner, or else here and in turn. One that fails lets the others finish, and then raises."""
    run, steps, errors = CURRENT_RUN.get(), [], []
    try:
        for wait in [call.start(runner) for call in calls]:
            try:
                # A task that returns a state hands over that state, and not its data.
                done = result if isinstance(result := wait(), Step) else result.result()
                run.record(done)
                steps.append(done)
            except Exception as error:
                errors.append(error)
    except BaseException:
        run.claim.interrupted.set()
        raise
    if errors:
        raise errors[0]
    return steps
