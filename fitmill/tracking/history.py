"""Past runs: as a list, side by side, and the one to redo."""

from collections.abc import Sequence
from datetime import datetime

import pandas as pd
from mlflow.entities import Run

from fitmill.core.errors import InputError
from fitmill.storage.leases import has_left
from fitmill.storage.processes import Process
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.database import connect, team_uri
from fitmill.tracking.runs import TrackedRun, search_runs
from fitmill.tracking.versions import CHAMPION, list_versions

_LINEAGE = {
    ("data", "files"): tags.DATA,
    ("data", "digest"): tags.DATA_DIGEST,
    ("data", "test digest"): tags.TEST_DIGEST,
    ("code", "digest"): tags.CODE_DIGEST,
    ("result", "winner"): tags.WINNER,
    ("result", "device"): tags.DEVICE,
    ("result", "verdict"): tags.VERDICT,
    ("result", "error"): tags.ERROR,
}


def own_runs(workspace: Workspace, most: int = 10_000) -> list[Run]:
    """This workspace's parent runs, newest first. A team's server has others' too."""
    return list(
        search_runs(
            connect(workspace),
            f"tags.`{tags.WORKSPACE}` = '{workspace.identity()}'" if team_uri(workspace) else tags.IS_PARENT,
            most=most,
        )
    )


def find_run(workspace: Workspace, start: str) -> Run:
    """The parent run whose id, or whose Prefect twin's, starts so."""
    runs = search_runs(connect(workspace), tags.IS_PARENT)
    found = [
        run for run in runs if run.info.run_id.startswith(start) or run.data.tags[tags.FLOW_RUN] == start
    ]
    if len(found) != 1:
        raise InputError(
            f"{'Several runs have' if found else 'No run has'} an id that starts with {start!r}. `fitmill "
            "runs` lists them."
        )
    return found[0]


def find_rerun(workspace: Workspace, start: str | None, *, even_finished: bool) -> Run:
    """The named run; else the latest that is unfinished; else, if that will do, the latest."""
    if start:
        run = find_run(workspace, start)
        if run.info.status == "RUNNING":
            raise InputError(f"Run {run.info.run_id[:8]} is still running.")
        return run
    # An attempt under other settings has a run of its own, and stands for the earlier ones.
    latest = {run.data.tags[tags.FLOW_RUN]: run for run in reversed(own_runs(workspace))}
    runs = sorted(
        (run for run in latest.values() if run.info.status != "RUNNING"), key=lambda run: -run.info.start_time
    )
    if found := next((run for run in runs if run.info.status != "FINISHED" or even_finished), None):
        return found
    raise InputError("No run is unfinished. To repeat a finished one, give its id, or --from STEP.")


def close_dead_runs(workspace: Workspace) -> None:
    """Mark as failed the runs whose process was killed before it could say so."""
    for run in list(search_runs(connect(workspace), f"{tags.IS_PARENT} and attributes.status = 'RUNNING'")):
        process = Process.parse(run.data.tags[tags.PROCESS])
        is_own = not team_uri(workspace) or run.data.tags[tags.WORKSPACE] == workspace.identity()
        if has_left(workspace, process) if is_own else process.has_ended():
            TrackedRun(workspace, run.info.run_id, run.info.experiment_id).close(
                "FAILED", "Its process ended before the run did."
            )


def list_runs(workspace: Workspace, most: int) -> pd.DataFrame:
    champions = {version.reference for version in list_versions(workspace) if CHAMPION in version.aliases}
    rows = []
    for run in search_runs(connect(workspace), tags.IS_PARENT, most=most):
        run_tags, metrics = run.data.tags, run.data.metrics
        model = run_tags.get(tags.VERSION, "")
        if model in champions:
            model += " champion"
        if run.data.params.get("columns.leaky") == "true":
            model += " LEAKY"
        metric = next((name for name in ("auc", "rmse", "log_loss", "ndcg_at_10") if name in metrics), None)
        score = f"{metric} {metrics[metric]:.4f}" if metric else ""
        started = f"{datetime.fromtimestamp(run.info.start_time / 1000):%Y-%m-%d %H:%M}"
        ending = run_tags.get(tags.ERROR) or run_tags.get(tags.VERDICT)
        rows.append(
            (
                run.info.run_id,
                started,
                run.info.status.lower(),
                run_tags.get(tags.DATA),
                run_tags.get(tags.WINNER),
                score,
                model.strip(),
                ending,
                metrics,
            )
        )
    columns = ["run_id", "started", "status", "data", "winner", "test", "model", "verdict", "metrics"]
    return pd.DataFrame(rows, columns=columns).astype({"run_id": "str"})


def compare_runs(workspace: Workspace, starts: Sequence[str]) -> pd.DataFrame:
    """Everything about one run, or what differs between several in data, code, settings and results."""

    def describe(run: Run) -> dict[tuple[str, str], str | None]:
        run_tags = run.data.tags
        found = {
            key: run_tags[tag][:12] if "digest" in key[1] else run_tags[tag]
            for key, tag in _LINEAGE.items()
            if run_tags.get(tag)
        }
        found |= {("setting", key): value for key, value in sorted(run.data.params.items())}
        found |= {
            ("metric", key): f"{value:.6g}"
            for key, value in sorted(run.data.metrics.items())
            if not key.startswith("baseline_")
        }
        return found | {("result", "status"): run.info.status.lower()}

    runs = [find_run(workspace, start) for start in starts]
    columns, order = [describe(run) for run in runs], ["data", "code", "setting", "result", "metric"]
    keys = sorted(
        dict.fromkeys(key for column in columns for key in column), key=lambda key: order.index(key[0])
    )
    rows = [(*key, *(column.get(key) for column in columns)) for key in keys]
    differing = [row for row in rows if len(runs) == 1 or len(set(row[2:])) > 1]
    return pd.DataFrame(differing, columns=["kind", "what", *(run.info.run_id[:8] for run in runs)])
