"""`fitmill status`, `ui`, `serve` and `stop`."""

import contextlib
import html
import os
import sys
import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from fitmill.cli.options import HERE, AsJson, Flag, Place, print_json
from fitmill.core.display import records
from fitmill.core.errors import ServiceError

if TYPE_CHECKING:
    import pandas as pd

    from fitmill.storage.workspace import Workspace
    from fitmill.tracking.versions import Version

SHOWN_EVALUATIONS = 6
_DAEMONS = ("worker", "mlflow", "prefect")


def status(
    *,
    check: Annotated[Flag, Parameter(help="Exit with 1 if something needs a person.")] = False,
    as_json: AsJson = False,
    place: Place = HERE,
) -> None:
    """Show the services, the schedules, the last run, the champions, and what needs a person."""
    import pandas as pd

    from fitmill.cli.schedule import schedules_table
    from fitmill.orchestration.attention import list_concerns
    from fitmill.orchestration.prefect_server import team_url, ui_url
    from fitmill.orchestration.session import session
    from fitmill.tracking import database
    from fitmill.tracking.versions import CHAMPION, list_versions

    workspace = place.open()
    states, schedules, last_run = _describe_services(workspace), [], pd.DataFrame()
    if team_url() or states["prefect"] != "stopped" or workspace.schedules_mark.exists():
        with session(workspace, announce=False):
            from fitmill.orchestration.schedules import list_schedules

            schedules = list_schedules(workspace)
        if states["prefect"] == "stopped":
            states["prefect"] = f"{ui_url(workspace)} (started to read the schedules)"
    if database.exists(workspace):
        from fitmill.tracking import history

        history.close_dead_runs(workspace)
        last_run = history.list_runs(workspace, 1).drop(columns="metrics")
    champions = [found for found in list_versions(workspace) if CHAMPION in found.aliases]
    ages = [
        (found.name, found.number, found.run_id, round((time.time() - found.created) / 86_400, 1))
        for found in champions
    ]
    tables = {
        "schedules": schedules_table(schedules),
        "last_run": last_run,
        "champions": pd.DataFrame(ages, columns=["name", "version", "run_id", "age_in_days"]),
        "evaluations": _list_evaluations(champions),
    }
    concerns = list_concerns(workspace, schedules)
    if as_json:
        print_json(
            {"workspace": workspace.root, "services": states, "concerns": concerns}
            | {name: records(table) for name, table in tables.items()}
        )
    else:
        _print_status(workspace, states, tables, concerns)
    if check and concerns:
        raise ServiceError(f"{len(concerns)} {'things need' if concerns[1:] else 'thing needs'} a person.")


def _describe_services(workspace: Workspace) -> dict[str, str]:
    from fitmill.orchestration import mlflow_server, prefect_server
    from fitmill.orchestration.daemons import Daemon
    from fitmill.tracking.database import is_served

    states = {}
    for name in reversed(_DAEMONS):
        states[name] = "stopped"
        if record := Daemon(workspace, name).running():
            states[name] = record.url if record.port else "running"
    if prefect_server.team_url():
        states["prefect"] = prefect_server.ui_url(workspace)
    if is_served():
        states["mlflow"] = mlflow_server.ui_url(workspace)
    return states


def _print_status(
    workspace: Workspace, states: dict[str, str], tables: dict[str, pd.DataFrame], concerns: list[str]
) -> None:
    import pandas as pd

    from fitmill.reports.tables import label
    from fitmill.reports.terminal import print_line, print_table

    print_line(f"Workspace: {workspace.root}\n")
    print_table(pd.DataFrame(states.items(), columns=["service", "state"]))
    for name, table in tables.items():
        title = label(name).capitalize()
        if not len(table):
            print_line(f"\n{title}: none")
            continue
        shown = table.drop(columns="verdict", errors="ignore")
        if "age_in_days" in shown:
            shown = shown.astype({"age_in_days": str})
        if "run_id" in shown:
            shown = shown.assign(run_id=shown["run_id"].str[:8])
        print_table(shown.rename(columns=label), title)
        for verdict in table["verdict"].dropna() if "verdict" in table else ():
            print_line(verdict)
    listed = "".join(f"\n- {concern}" for concern in concerns)
    print_line(f"\nThis needs a person:{listed}" if concerns else "\nNothing needs a person.")


def _list_evaluations(champions: list[Version]) -> pd.DataFrame:
    import pandas as pd

    if not champions:
        return pd.DataFrame()
    from fitmill.tracking.followups import read_trend

    trends = {found.reference: read_trend(found).tail(SHOWN_EVALUATIONS) for found in champions}
    return pd.concat(trends, names=["model"]).reset_index("model")


def ui(
    *,
    browser: Annotated[bool, Parameter(help="Open them in the web browser.")] = True,
    as_json: AsJson = False,
    place: Place = HERE,
) -> None:
    """Start MLflow's and Prefect's UIs in the background, with a worker for Retry and the schedules."""
    import webbrowser

    from fitmill.orchestration import mlflow_server
    from fitmill.orchestration.daemons import Daemon
    from fitmill.orchestration.prefect_server import secret_file, team_url, ui_url
    from fitmill.orchestration.session import session
    from fitmill.storage.workspace import VARIABLE

    workspace = place.open()
    environment = os.environ | {VARIABLE: str(workspace.root)}
    with session(workspace):
        from fitmill.tracking import history

        if mlflow_server.start_ui(workspace):
            Daemon(workspace, "mlflow").wait_until_up("/health")
        Daemon(workspace, "worker").start(
            lambda port: (["fitmill", "schedule", "run"], environment), listens=False
        )
    urls = {"mlflow": mlflow_server.ui_url(workspace), "prefect": ui_url(workspace)}
    latest = next((run.info.experiment_id for run in history.own_runs(workspace, most=1)), None)
    pages = [mlflow_server.link_to_runs(workspace, latest), urls["prefect"]]
    secret = None if team_url() else secret_file(workspace)
    if as_json:
        print_json(urls | {"mlflow_runs": pages[0], "secret_file": secret})
    else:
        login = f" (to log in, paste the text of {secret})" if secret else ""
        print(f"MLflow:  {pages[0]}\nPrefect: {pages[1]}{login}\nThey run until `fitmill stop`.")
    if browser and sys.stdout.isatty():
        # By way of a file, since all of the machine's users can see a command's arguments.
        opener = workspace.state() / "mlflow.html"
        opener.write_text(f'<meta http-equiv="refresh" content="0;url={html.escape(pages[0])}">')
        webbrowser.open(opener.as_uri())
        webbrowser.open(pages[1])


def serve(
    *,
    model: Annotated[
        str | None,
        Parameter(help="NAME for its champion, NAME@ALIAS or NAME/VERSION. Default: the only name."),
    ] = None,
    port: Annotated[
        int,
        Parameter(
            name=["--port", "-p"], help="0 takes any free one.", validator=validators.Number(gte=0, lt=2**16)
        ),
    ] = 5001,
    host: Annotated[str, Parameter(help="The address to listen at.")] = "127.0.0.1",
    max_mib: Annotated[float, Parameter(help="The largest request.", validator=validators.Number(gt=0))] = 16,
    place: Place = HERE,
) -> None:
    """Answer MLflow's /invocations over HTTP, and take up each new champion, until stopped."""
    from fitmill.serving import server
    from fitmill.serving.current import CurrentModel

    current = CurrentModel(place.open(), model)
    with contextlib.suppress(KeyboardInterrupt):
        server.serve(current, host, port, max_mib)


def stop(*, place: Place = HERE) -> None:
    """Stop this workspace's servers and its worker."""
    from fitmill.orchestration.daemons import Daemon
    from fitmill.storage.leases import list_runners

    workspace = place.open()
    stopped = [name for name in _DAEMONS[:-1] if Daemon(workspace, name).stop()]
    if busy := list_runners(workspace):
        print(f"Process {busy[0].pid} is in a run, so the Prefect server stays until it is idle.")
    elif Daemon(workspace, "prefect").stop():
        stopped.append("prefect")
    print(f"Stopped: {', '.join(stopped)}." if stopped else "Nothing was stopped.")
