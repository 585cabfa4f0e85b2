"""The flow of scheduled batch scoring."""

from datetime import date
from pathlib import Path
from typing import Literal

from prefect import flow, get_run_logger

from fitmill.loans.settings import LoansSettings
from fitmill.orchestration.job import Job
from fitmill.orchestration.lifecycle import claimed
from fitmill.orchestration.step import retrying
from fitmill.ratings.settings import RatingsSettings
from fitmill.storage.output import check_destination, write_output
from fitmill.storage.workspace import Workspace
from fitmill.tasks import batch

Action = Literal["predict", "recommend", "score"]


@flow(name="score")
def score(action: Action, job: Job, out: str, model: str | None = None, n: int = 10) -> None:
    """Write a model's output for a file, or its lists for all users. `{date}` in `out` is today."""
    workspace = Workspace.locate()
    target = workspace.root / out.replace("{date}", date.today().isoformat())
    with claimed(workspace):
        check_destination(target, workspace.raw, job.data_paths(workspace))
        for line in retrying(_write, action)(action, job, target, model, n):
            get_run_logger().info("%s", line)


def _write(action: Action, job: Job, target: Path, reference: str | None, n: int) -> list[str]:
    workspace = Workspace.locate()
    paths = job.data_paths(workspace)
    if action == "score":
        from fitmill.loans.scoring import score_file

        loans = job.load_settings(workspace, LoansSettings)
        loan_model, version, raw = batch.open_loan_model(workspace, paths[-1], loans, reference)
        table, notes = score_file(loan_model, raw, loans.data)
        return [*notes, f"{version} wrote {write_output(target, [table]):,} rows to {target}."]
    ratings = job.load_settings(workspace, RatingsSettings)
    with batch.open_ratings_model(workspace, ratings.name, reference) as (model, version):
        table, notes = batch.predict_file(model, paths[-1], ratings) if action == "predict" else (None, [])
        rows = write_output(target, model.recommend_batches(None, n) if table is None else [table])
        return [*notes, f"{version} wrote {rows:,} rows to {target}."]
