"""`fitmill schedule ...`"""

import gc
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from fitmill.cli.options import (
    DEFAULTS,
    HERE,
    UNFILTERED,
    AsJson,
    Configured,
    Filters,
    Items,
    Keep,
    Length,
    Model,
    Place,
    Test,
    Versions,
    print_json,
)
from fitmill.core.display import records
from fitmill.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fitmill.core.pipelines import Pipeline
    from fitmill.orchestration.schedules import Schedule
    from fitmill.storage.workspace import Workspace

app = App(name="schedule", help="Train, score, judge and clean on a timetable.")


@app.command
def add(
    name: str,
    pipeline: Annotated[str, Parameter(help="ratings, events or loans; or clean, with nothing after it.")],
    action: Annotated[
        str,
        Parameter(
            help="train, evaluate, monitor, or what a model does: predict, recommend or score.",
            show_default=False,
        ),
    ] = "",
    /,
    *data: Path,
    cron: Annotated[str | None, Parameter(help='Five cron fields, such as "0 6 * * MON".')] = None,
    every: Annotated[str | None, Parameter(help="An interval, such as 30m, 12h or 7d.")] = None,
    timezone: Annotated[str, Parameter(help="The time zone of --cron, such as Europe/Paris.")] = "UTC",
    out: Annotated[
        Path | None, Parameter(help="For scoring: the file to write. {date} in it is the day of the run.")
    ] = None,
    test: Test = None,
    items: Items = None,
    model: Model = None,
    n: Length = 10,
    keep: Keep = 3,
    versions: Versions = False,
    filters: Filters = UNFILTERED,
    options: Configured = DEFAULTS,
) -> None:
    """Add a schedule, such as: add weekly ratings train ratings.csv --cron "0 6 * * MON"."""
    from fitmill.core.lazy import Lazy
    from fitmill.core.pipelines import find_pipeline
    from fitmill.orchestration.daemons import Daemon
    from fitmill.orchestration.job import make_job
    from fitmill.orchestration.session import session
    from fitmill.storage.output import check_destination

    workspace = options.open()
    parameters: dict[str, Any]
    if pipeline == "clean":
        if action or out or keep < 0:
            raise InputError("clean takes only a count for --keep, and --versions.")
        flow, parameters = Lazy("fitmill.flows.upkeep:clean"), {"keep": keep, "versions": versions}
    else:
        described = find_pipeline(pipeline)
        _check_arguments(described, action, len(data), out)
        if filters != UNFILTERED and not (
            action in described.actions and described.actions[action].makes_lists
        ):
            raise InputError("--where, --only and --exclude are for the action recommend.")
        options.settings(described)
        job = make_job(workspace, options.configuration(described), list(data), test, items)
        flow, parameters = described.flow, {"job": job.model_dump(mode="json")}
        if action in described.checks:
            flow = Lazy(f"fitmill.flows.upkeep:{action}")
            parameters |= {"pipeline": pipeline, "model": model}
        elif out:
            check_destination(out, workspace.raw, [*data, items, filters.only, filters.exclude])
            flow = Lazy("fitmill.flows.scoring:score")
            parameters |= {
                "pipeline": pipeline,
                "action": action,
                "out": workspace.portable(out),
                "model": model,
                "n": n,
                "filters": _describe_filters(workspace, filters),
            }
    with session(workspace):
        from fitmill.orchestration import schedules

        timing = schedules.parse_timing(cron, every, timezone)
        does = " ".join([pipeline, action, *(path.name for path in data)]).strip()
        schedules.add(workspace, name, flow.load(), parameters, timing, does)
    if Daemon(workspace, "worker").running():
        print(f"Added the schedule {name}.")
    else:
        print(f"Added the schedule {name}. It ticks while `fitmill schedule run` or `fitmill ui` is running.")


def _describe_filters(workspace: Workspace, filters: Filters) -> dict[str, Any]:
    from fitmill.reading.sources import require_file

    described: dict[str, Any] = {"where": filters.where}
    for name, path in (("only", filters.only), ("exclude", filters.exclude)):
        if path:
            require_file(path)
            described[name] = workspace.portable(path)
    return described


def _check_arguments(pipeline: Pipeline, action: str, files: int, out: Path | None) -> None:
    writes_nothing = ["train", *pipeline.checks]
    if action in writes_nothing:
        if out:
            raise InputError(f"--out is for scoring, not for {action}.")
    elif action not in pipeline.actions:
        known = ", ".join([*writes_nothing, *pipeline.actions])
        raise InputError(f"{pipeline.name} has no action {action!r}; it has {known}.")
    elif not out:
        raise InputError(f"{pipeline.name} {action} needs --out FILE.")
    takes_file = action in writes_nothing or pipeline.actions[action].takes_file
    if bool(files) != takes_file:
        raise InputError(
            f"{pipeline.name} {action} takes {'at least one' if takes_file else 'no'} data file."
        )


def schedules_table(schedules: Sequence[Schedule]) -> pd.DataFrame:
    import pandas as pd

    rows = [
        item._asdict() | {"next_run": item.next_run and f"{item.next_run.astimezone():%Y-%m-%d %H:%M:%S %Z}"}
        for item in schedules
    ]
    return pd.DataFrame(rows).drop(columns="trouble", errors="ignore")


@app.command(name="list")
def show(*, as_json: AsJson = False, place: Place = HERE) -> None:
    """List the schedules, with their next run and their last result."""
    from fitmill.orchestration.session import session
    from fitmill.reports.tables import label
    from fitmill.reports.terminal import print_table

    with session(place.open()):
        from fitmill.orchestration.schedules import list_schedules

        table = schedules_table(list_schedules(place.open()))
    if as_json:
        print_json({"schedules": records(table)})
    elif len(table):
        print_table(table.rename(columns=label))
    else:
        print("There are no schedules.")


def _change(name: str, place: Place, change: Literal["Paused", "Resumed", "Removed"]) -> None:
    from fitmill.orchestration.session import session

    with session(workspace := place.open()):
        from fitmill.orchestration import schedules

        if change == "Removed":
            schedules.remove(workspace, name)
        else:
            schedules.set_paused(workspace, name, change == "Paused")
    print(f"{change} the schedule {name}.")


@app.command
def pause(name: str, /, *, place: Place = HERE) -> None:
    """Stop a schedule's ticks until it is resumed."""
    _change(name, place, "Paused")


@app.command
def resume(name: str, /, *, place: Place = HERE) -> None:
    """Let a paused schedule tick again."""
    _change(name, place, "Resumed")


@app.command
def remove(name: str, /, *, place: Place = HERE) -> None:
    """Remove a schedule. Its past runs stay."""
    _change(name, place, "Removed")


@app.command
def run(*, place: Place = HERE) -> None:
    """Run the schedules, and retries from Prefect's UI, until stopped, and print each tick's result.

    It replaces a worker that is running.
    """
    from fitmill.orchestration.daemons import Daemon
    from fitmill.orchestration.prefect_server import child_variables
    from fitmill.orchestration.session import session
    from fitmill.reports.progress import say
    from fitmill.storage.processes import Process

    workspace = place.open()
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "2")
    daemon = Daemon(workspace, "worker")
    if (earlier := daemon.running()) and not earlier.process.stands_for_this():
        daemon.stop()
    with session(workspace):
        from fitmill.orchestration.worker import work

        os.environ.update(child_variables(workspace))  # The worker starts a process for each flow.
        gc.set_threshold(50_000)  # This process lasts.
        daemon.record(Process.of())
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        say(f"Running the schedules of {workspace.root}. Ctrl-C or `fitmill stop` ends this.")
        try:
            work(workspace)
        except KeyboardInterrupt:
            say("Stopped. The schedules stay as they are.")
