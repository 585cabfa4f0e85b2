"""`fitmill status`, `ui` and `stop`."""

import os
import sys
import time
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from fitmill.cli.options import HERE, AsJson, Place, print_json
from fitmill.core.display import records

if TYPE_CHECKING:
    import pandas as pd

    from fitmill.tracking.versions import Version

SHOWN_EVALUATIONS = 6
_DAEMONS = ("worker", "mlflow", "prefect")


def status(*, as_json: AsJson = False, place: Place = HERE) -> None:
    """Show the services, the schedules, the last run, and each champion's age and latest evaluations."""
    import pandas as pd

    from fitmill.cli.schedule import schedules_table
    from fitmill.orchestration import mlflow_server
    from fitmill.orchestration.daemons import Daemon
    from fitmill.orchestration.prefect_server import team_url, ui_url
    from fitmill.orchestration.session import session
    from fitmill.reports.tables import label
    from fitmill.reports.terminal import print_line, print_table
    from fitmill.tracking import database
    from fitmill.tracking.versions import CHAMPION, list_versions

    workspace = place.open()
    found = {name: Daemon(workspace, name).running() for name in reversed(_DAEMONS)}
    states = {
        name: (record.url if record.port else "running") if record else "stopped"
        for name, record in found.items()
    }
    states |= {"prefect": ui_url(workspace)} if team_url() else {}
    states |= {"mlflow": mlflow_server.ui_url(workspace)} if database.is_served() else {}
    tables = {"schedules": pd.DataFrame(), "last_run": pd.DataFrame()}
    if team_url() or found["prefect"] or workspace.schedules_mark.exists():
        with session(workspace, announce=False):
            tables["schedules"] = schedules_table(workspace)
        if not team_url() and not found["prefect"]:
            states["prefect"] = f"{ui_url(workspace)} (started to read the schedules)"
    if database.exists(workspace):
        from fitmill.tracking import history

        history.close_dead_runs(workspace)
        tables["last_run"] = history.list_runs(workspace, 1).drop(columns="metrics")
    champions = [
        (found.name, found.number, found.run_id, round((time.time() - found.created) / 86_400, 1))
        for found in list_versions(workspace)
        if CHAMPION in found.aliases
    ]
    tables["champions"] = pd.DataFrame(champions, columns=["name", "version", "run_id", "age_in_days"])
    tables["evaluations"] = _list_evaluations(
        [found for found in list_versions(workspace) if CHAMPION in found.aliases]
    )
    if as_json:
        print_json(
            {"workspace": workspace.root, "services": states}
            | {name: records(table) for name, table in tables.items()}
        )
        return
    print_line(f"Workspace: {workspace.root}\n")
    print_table(pd.DataFrame(states.items(), columns=["service", "state"]))
    for name, table in tables.items():
        shown = table.drop(columns="verdict", errors="ignore").astype(
            {"age_in_days": str} if name == "champions" else {}
        )
        shown = shown.assign(run_id=shown["run_id"].str[:8]) if len(table) and "run_id" in table else shown
        print_table(shown.rename(columns=label), label(name).capitalize()) if len(table) else print_line(
            f"\n{label(name).capitalize()}: none"
        )
        for verdict in table["verdict"].dropna() if "verdict" in table else ():
            print_line(verdict)
    if len(tables["schedules"]) and not found["worker"]:
        print_line(
            "\nNo worker is running here, so the schedules do not tick. Start one with `fitmill schedule "
            "run`."
        )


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
    latest = "".join(f"/{run.info.experiment_id}/runs" for run in history.own_runs(workspace, most=1))
    pages = [f"{urls['mlflow']}/#/experiments{latest}?{mlflow_server.TRAINING_VIEW}", urls["prefect"]]
    secret = None if team_url() else secret_file(workspace)
    if as_json:
        print_json(urls | {"mlflow_runs": pages[0], "secret_file": secret})
    else:
        login = f" (to log in, paste the text of {secret})" if secret else ""
        print(f"MLflow:  {pages[0]}\nPrefect: {pages[1]}{login}\nThey run until `fitmill stop`.")
    for url in pages if browser and sys.stdout.isatty() else ():
        webbrowser.open(url)


def stop(*, place: Place = HERE) -> None:
    """Stop this workspace's servers and its worker."""
    from fitmill.orchestration.daemons import Daemon
    from fitmill.storage.processes import list_leases

    workspace = place.open()
    stopped = [name for name in _DAEMONS[:-1] if Daemon(workspace, name).stop()]
    if busy := [process.pid for process in list_leases(workspace, "run").values() if process.runs_here()]:
        print(f"Process {busy[0]} is in a run, so the Prefect server stays until it is idle.")
    elif Daemon(workspace, "prefect").stop():
        stopped.append("prefect")
    print(f"Stopped: {', '.join(stopped)}." if stopped else "Nothing was stopped.")
