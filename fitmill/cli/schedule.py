"""`fitmill schedule ...`"""

import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from fitmill.cli.options import (
    DEFAULTS,
    HERE,
    AsJson,
    Configured,
    Items,
    Length,
    Model,
    Place,
    Test,
    print_json,
    records,
)
from fitmill.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from fitmill.storage.workspace import Workspace

app = App(name="schedule", help="Train and score on a timetable.")
_ACTIONS = {"ratings": ("train", "predict", "recommend"), "loans": ("train", "score")}


@app.command
def add(
    name: str,
    pipeline: Literal["ratings", "loans"],
    action: Literal["train", "predict", "recommend", "score"],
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
    options: Configured = DEFAULTS,
) -> None:
    """Add a schedule, such as: add weekly ratings train ratings.csv --cron "0 6 * * MON"."""
    from fitmill.cli import training
    from fitmill.storage.configuration import find_config, parse_assignments
    from fitmill.storage.output import check_destination

    if action not in _ACTIONS[pipeline]:
        raise InputError(f"{pipeline} has no action {action}; it has {', '.join(_ACTIONS[pipeline])}.")
    if len(data) != (action != "recommend") and not (data and (pipeline, action) == ("loans", "train")):
        raise InputError(
            f"{pipeline} {action} takes {'no data file' if action == 'recommend' else 'one data file'}."
        )
    if (action == "train") == bool(out):
        raise InputError(
            "--out is for scoring, not for training." if out else f"{pipeline} {action} needs --out FILE."
        )
    workspace = options.open()
    options.settings(pipeline, training.settings_class(pipeline))
    config = find_config(workspace, pipeline, options.config)
    job = training.make_job(
        workspace,
        data,
        test,
        items,
        config=config and workspace.portable(config),
        settings=parse_assignments(options.assignments),
    )
    parameters: dict[str, Any] = {"job": job.model_dump(mode="json")}
    if out:
        check_destination(out, workspace.raw, data)
        parameters |= {"action": action, "out": workspace.portable(out), "model": model, "n": n}
    with training.services(workspace):
        from fitmill.flows.scoring import score
        from fitmill.orchestration import schedules
        from fitmill.orchestration.daemons import Daemon

        timing, does = (
            schedules.parse_timing(cron, every, timezone),
            " ".join([pipeline, action, *(path.name for path in data)]),
        )
        schedules.add(
            workspace, name, score if out else training.training_flow(pipeline), parameters, timing, does
        )
    idle = " It ticks while `fitmill schedule run` or `fitmill ui` is running." * (
        not Daemon(workspace, "worker").running()
    )
    print(f"Added the schedule {name}.{idle}")


def schedules_table(workspace: "Workspace") -> "pd.DataFrame":
    """Call inside `services`."""
    import pandas as pd

    from fitmill.orchestration.schedules import Schedule, list_schedules

    rows = [
        item._asdict() | {"next_run": item.next_run and f"{item.next_run.astimezone():%Y-%m-%d %H:%M:%S %Z}"}
        for item in list_schedules(workspace)
    ]
    return pd.DataFrame(rows, columns=Schedule._fields)


@app.command(name="list")
def show(*, as_json: AsJson = False, place: Place = HERE) -> None:
    """List the schedules, with their next run and their last result."""
    from fitmill.cli.training import services
    from fitmill.reports.tables import label
    from fitmill.reports.terminal import print_table

    with services(place.open()):
        table = schedules_table(place.open())
    if as_json:
        print_json({"schedules": records(table)})
    else:
        print_table(table.rename(columns=label)) if len(table) else print("There are no schedules.")


def _change(name: str, place: Place, change: Literal["Paused", "Resumed", "Removed"]) -> None:
    from fitmill.cli.training import services

    with services(workspace := place.open()):
        from fitmill.orchestration import schedules

        schedules.remove(workspace, name) if change == "Removed" else schedules.set_paused(
            workspace, name, change == "Paused"
        )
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
    """Run the schedules, and retries from Prefect's UI, until stopped.

    It replaces a worker that is running.
    """
    from fitmill.cli.training import services
    from fitmill.orchestration.daemons import Daemon
    from fitmill.reports.progress import say
    from fitmill.storage.processes import Process

    workspace = place.open()
    os.environ.setdefault("PREFECT_WORKER_QUERY_SECONDS", "2")
    daemon = Daemon(workspace, "worker")
    if (earlier := daemon.running()) and earlier.process.pid != os.getpid():
        daemon.stop()
    with services(workspace):
        from fitmill.orchestration.worker import work

        daemon.record(Process.of())
        signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        say(f"Running the schedules of {workspace.root}. Ctrl-C or `fitmill stop` ends this.")
        try:
            work(workspace)
        except KeyboardInterrupt:
            say("Stopped. The schedules stay as they are.")
