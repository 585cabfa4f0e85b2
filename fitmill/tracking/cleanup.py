"""Free the disk of steps and runs that nothing needs."""

import contextlib
import shutil
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlparse
from urllib.request import url2pathname

import pandas as pd
from mlflow.entities import Run

from fitmill.core.errors import InputError
from fitmill.storage.leases import list_runners
from fitmill.storage.steps import TABLES, list_step_folders
from fitmill.storage.workspace import Workspace
from fitmill.tracking import database
from fitmill.tracking.champions import list_never_champions
from fitmill.tracking.history import close_dead_runs, own_runs
from fitmill.tracking.runs import search_runs
from fitmill.tracking.versions import Version, list_versions

KEPT_RUNS = 3
FRESH_TABLE_SECONDS = 3600
"""A Python caller's table is stored before its run begins."""


class InUse(InputError):
    """Another process is in a run."""


class Removal(NamedTuple):
    kind: str
    name: str
    paths: list[Path]
    size: int
    run: Run | None = None
    version: Version | None = None


def _size(paths: list[Path]) -> int:
    files = (file for path in paths for file in (path.rglob("*") if path.is_dir() else [path]))
    return sum(file.stat().st_size for file in files if file.is_file())


def describe_size(plan: list[Removal]) -> str:
    return f"{sum(item.size for item in plan) / 2**20:,.1f} MiB"


def _refuse_while_running(workspace: Workspace) -> None:
    if busy := list_runners(workspace):
        raise InUse(f"Process {busy[0].pid} is in a run, and may need any step. Clean when it has ended.")


def _divide_runs(workspace: Workspace, keep: int) -> tuple[list[Run], list[Run]]:
    """Each name's latest runs, and the older ones."""
    counts, latest, older = Counter[str](), list[Run](), list[Run]()
    for run in own_runs(workspace) if database.exists(workspace) else ():
        counts[run.info.experiment_id] += 1
        is_kept = counts[run.info.experiment_id] <= keep or run.info.status == "RUNNING"
        (latest if is_kept else older).append(run)
    return latest, older


def _plan_steps(workspace: Workspace, kept: list[Run]) -> list[Removal]:
    records = (workspace.step_list(run.info.run_id) for run in kept)
    needed = {
        workspace.steps / name for each in records if each.exists() for name in each.read_text().splitlines()
    }
    return [
        Removal(
            "step",
            folder.parent.name,
            [folder, Path(workspace.lock(f"step-{folder.stem}").lock_file)],
            _size([folder]),
        )
        for folder in list_step_folders(workspace)
        if folder not in needed
    ]


def _list_registered(workspace: Workspace) -> Counter[str]:
    """How many versions each run has, also under names that are not fitmill's."""
    search, counts, token = database.connect(workspace).search_model_versions, Counter[str](), None
    while True:
        page = search(page_token=token)
        counts.update(version.run_id or "" for version in page)
        if not (token := page.token):
            return counts


def _list_unused_versions(workspace: Workspace, kept: list[Run]) -> dict[str, Version]:
    """By run. A name's newest version, one with an alias, and one that a kept run arrived at, all stay."""
    newest = {version.name: version.number for version in list_versions(workspace)}
    kept_ids = {run.info.run_id for run in kept}
    return {
        version.run_id: version
        for name in newest
        for version in list_never_champions(workspace, name)
        if version.number != newest[name] and not version.aliases and kept_ids.isdisjoint(version.run_ids)
    }


def plan_cleanup(workspace: Workspace, keep: int, *, versions: bool = False) -> list[Removal]:
    """Each name keeps its latest runs with their steps. The run of a model that stays always does too."""
    _refuse_while_running(workspace)
    if keep < 0:
        raise InputError(f"--keep {keep}: give a count of runs.")
    if database.exists(workspace):
        close_dead_runs(workspace)
    kept, older = _divide_runs(workspace, keep)
    registered = _list_registered(workspace) if older else Counter[str]()
    unused, plan = _list_unused_versions(workspace, kept) if versions else {}, []
    for run in older:
        run_id, version = run.info.run_id, unused.get(run.info.run_id)
        if registered[run_id] > bool(version):
            continue
        artifacts = Path(url2pathname(urlparse(run.info.artifact_uri).path))
        paths = [artifacts.parent] if artifacts.is_relative_to(workspace.artifacts) else []
        paths += [
            workspace.step_list(run_id),
            *workspace.outputs.glob(f"{run.data.params.get('name')}-{run_id[:8]}.*"),
        ]
        if version:
            plan.append(Removal("version", version.reference, paths, _size(paths), run, version))
        else:
            plan.append(Removal("run", f"{run_id[:8]} {run.info.run_name}", paths, _size(paths), run))
    return plan + _plan_steps(workspace, kept)


def drop_unneeded_steps(workspace: Workspace) -> None:
    """What `clean` would remove of the steps. It leaves all runs and models."""
    with workspace.lock("clean"):
        _refuse_while_running(workspace)
        for item in _plan_steps(workspace, _divide_runs(workspace, KEPT_RUNS)[0]):
            if item.name != TABLES or time.time() - item.paths[0].stat().st_mtime > FRESH_TABLE_SECONDS:
                _remove(workspace, item)


def summarize(plan: list[Removal]) -> pd.DataFrame:
    table = pd.DataFrame(
        [(item.kind, item.name, item.size / 2**20) for item in plan], columns=["kind", "name", "MiB"]
    )
    return table.groupby(["kind", "name"], sort=False)["MiB"].agg(count="size", MiB="sum").reset_index()


def carry_out(workspace: Workspace, plan: list[Removal]) -> None:
    """Steps go first, because on a full disk MLflow cannot even note a deletion."""
    with workspace.lock("clean"):
        _refuse_while_running(workspace)
        for item in sorted(plan, key=lambda item: item.run is not None):
            if not item.version or _unregister(workspace, item.version):
                _remove(workspace, item)


def _unregister(workspace: Workspace, version: Version) -> bool:
    """Unless it has been promoted since the plan was made."""
    with workspace.lock(f"model-{version.name}"):
        if is_unused := version in list_never_champions(workspace, version.name):
            database.connect(workspace).delete_model_version(version.name, str(version.number))
        return is_unused


def _remove(workspace: Workspace, item: Removal) -> None:
    if item.run:
        client, run = database.connect(workspace), item.run.info
        children = search_runs(client, f"tags.`mlflow.parentRunId` = '{run.run_id}'", [run.experiment_id])
        for child in list(children):
            client.delete_run(child.info.run_id)
        client.delete_run(run.run_id)
    for path in item.paths:
        with contextlib.suppress(FileNotFoundError):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
