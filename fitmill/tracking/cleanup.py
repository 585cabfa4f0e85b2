"""Free the disk of steps and runs that nothing needs."""

import contextlib
import shutil
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
from mlflow.entities import Run

from fitmill.core.errors import InputError
from fitmill.storage.processes import list_leases
from fitmill.storage.steps import list_step_folders
from fitmill.storage.workspace import Workspace
from fitmill.tracking import database
from fitmill.tracking.history import close_dead_runs, own_runs
from fitmill.tracking.runs import search_runs


class Removal(NamedTuple):
    kind: str
    name: str
    paths: list[Path]
    size: int
    run: Run | None = None


def _size(paths: list[Path]) -> int:
    files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    return sum(file.stat().st_size for file in files if file.is_file())


def _refuse_while_running(workspace: Workspace) -> None:
    if busy := [process for process in list_leases(workspace, "run").values() if not process.has_ended()]:
        raise InputError(
            f"Process {busy[0].pid} is in a run, and may need any step. Clean when it has ended."
        )


def plan_cleanup(workspace: Workspace, keep: int) -> list[Removal]:
    """Each name keeps its latest runs with their steps. The run of a registered model always stays."""
    _refuse_while_running(workspace)
    runs, registered = [], set[str]()
    if database.exists(workspace):
        close_dead_runs(workspace)
        runs = own_runs(workspace)
        versions = database.connect(workspace).search_model_versions
        page = versions()
        while True:
            registered |= {version.run_id or "" for version in page}
            if not page.token:
                break
            page = versions(page_token=page.token)
    counts, needed, plan = Counter[str](), set[Path](), []
    for run in runs:
        counts[run.info.experiment_id] += 1
        record = workspace.step_list(run.info.run_id)
        if counts[run.info.experiment_id] <= keep or run.info.status == "RUNNING":
            needed |= {
                workspace.steps / name
                for name in (record.read_text().splitlines() if record.exists() else [])
            }
        elif run.info.run_id not in registered:
            artifacts = Path(url2pathname(urlparse(run.info.artifact_uri).path))
            paths = [artifacts.parent] if artifacts.is_relative_to(workspace.artifacts) else []
            paths += [
                record,
                *workspace.outputs.glob(f"{run.data.params.get('name')}-{run.info.run_id[:8]}.*"),
            ]
            plan.append(
                Removal("run", f"{run.info.run_id[:8]} {run.info.run_name}", paths, _size(paths), run)
            )
    unneeded = (folder for folder in list_step_folders(workspace) if folder not in needed)
    return plan + [Removal("step", folder.parent.name, [folder], _size([folder])) for folder in unneeded]


def summarize(plan: list[Removal]) -> pd.DataFrame:
    table = pd.DataFrame(
        [(item.kind, item.name, item.size / 2**20) for item in plan], columns=["kind", "name", "MiB"]
    )
    return table.groupby(["kind", "name"], sort=False)["MiB"].agg(count="size", MiB="sum").reset_index()


def carry_out(workspace: Workspace, plan: list[Removal]) -> None:
    """Steps go first, because on a full disk MLflow cannot even note a deletion."""
    _refuse_while_running(workspace)
    for item in sorted(plan, key=lambda item: item.run is not None):
        if item.run:
            client, run = database.connect(workspace), item.run.info
            for child in list(
                search_runs(client, f"tags.`mlflow.parentRunId` = '{run.run_id}'", [run.experiment_id])
            ):
                client.delete_run(child.info.run_id)
            client.delete_run(run.run_id)
        for path in item.paths:
            with contextlib.suppress(FileNotFoundError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
