"""The last task of every training flow: log the run to MLflow, and register its model."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from fitmill.core.audit import RowAudit
from fitmill.core.results import Evaluation, Selection, split_curves
from fitmill.orchestration.context import CURRENT_RUN, Run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.orchestration.retries import retrying
from fitmill.reports.tables import headline, label
from fitmill.storage.files import digest_value, replacing
from fitmill.storage.models import Evaluated, Shipped
from fitmill.storage.output import write_rejected
from fitmill.storage.steps import Step
from fitmill.tasks.shared import Report
from fitmill.tracking import promotion, tags
from fitmill.tracking.registry import as_markdown
from fitmill.tracking.versions import find_champion, list_versions

_BASELINE_METRICS = ("rmse", "mae", "auc", "log_loss", "ndcg_at_10", "precision_at_10", "recall_at_10")


@dataclass(frozen=True, kw_only=True)
class Artifacts:
    """The steps that a finished flow hands over."""

    cleaned: Step[Any]
    """With an `audit`, and the `sizes` that the run reports."""
    selection: Step[Any]
    """A `Selection`, or more."""
    evaluated: Step[Evaluated]
    shipped: Step[Shipped]
    report: Step[Report]


def register(artifacts: Artifacts, compare: promotion.Compare) -> TrainingRun:
    """Not a stored step, since its result lives in MLflow."""
    began = time.perf_counter()
    run = CURRENT_RUN.get()
    audit: RowAudit = artifacts.cleaned.result.audit
    selection, evaluation = artifacts.selection.read(), artifacts.evaluated.result.evaluation
    shipped, notes = artifacts.shipped, artifacts.report.result.notes
    challenger = promotion.Challenger(
        pipeline=run.pipeline.name,
        folder=shipped.folder / "model",
        digest=digest_value([artifacts.evaluated.digest, shipped.digest]),
        rows=audit.kept,
        evaluated=artifacts.evaluated,
        compare=compare,
    )

    def log_and_register(inputs: Artifacts) -> promotion.Registration:
        _log_results(run, artifacts, selection, evaluation, audit)
        with run.workspace.lock(f"model-{run.settings.name}"):
            return promotion.register(run.tracked, challenger, run.settings, scheduled=run.scheduled)

    version, verdict, is_new = retrying(log_and_register, "register", task_run_name="register")(artifacts)
    description = "\n\n".join(map(as_markdown, [headline(evaluation), verdict, *notes]))
    run.tracked.describe(
        description, {tags.VERDICT: verdict, tags.VERSION: f"{version.name}/{version.number}"}
    )
    report = _publish_report(run, artifacts.report.result.page)
    if audit.rejected:  # Users' rows stay in the workspace.
        write_rejected(rejected := report.with_suffix(".rejected.csv"), audit)
        notes.append(f"{len(audit.rejected):,} rows could not be read; they are in {rejected}.")
    seconds = time.perf_counter() - began
    run.record(
        Step(
            name="register",
            kind=Shipped,
            folder=shipped.folder,
            digest=shipped.digest,
            state="ran" if is_new else "reused",
            why="the model is new" if is_new else "the model is registered already",
            seconds=seconds,
            work_seconds=seconds,
        )
    )
    champion = find_champion(list_versions(run.workspace), version.name)
    return TrainingRun(
        run_id=run.tracked.run_id,
        verdict=verdict,
        promoted=bool(champion and champion.number == version.number),
        report=report,
        notes=notes,
        audit=audit,
        version=version,
        evaluation=evaluation,
        ranking=selection.leaderboard,
        steps=run.steps,
        sizes=artifacts.cleaned.result.sizes,
        workspace=run.workspace,
    )


def _publish_report(run: Run, page: bytes) -> Path:
    report = run.workspace.outputs / f"{run.settings.name}-{run.tracked.run_id[:8]}.html"
    with replacing(report) as draft:
        draft.write_bytes(page)
    run.tracked.client.log_text(run.tracked.run_id, page.decode(), "report.html")
    return report


def _log_results(
    run: Run, artifacts: Artifacts, selection: Selection, evaluation: Evaluation, audit: RowAudit
) -> None:
    tracked = run.tracked
    shared = {tags.DEVICE: evaluation.device} | ({tags.LEAKY: "true"} if evaluation.leaky else {})
    tracked.log_candidates(
        selection.leaderboard.candidates, split_curves(selection), artifacts.selection.digest, shared
    )
    metrics = evaluation.all_metrics | {"rows": audit.kept, "test_rows": evaluation.test_rows}
    metrics |= {f"validation_{name}": value for name, value in evaluation.winner.validation.items()}
    metrics["training_seconds"] = sum(
        step.work_seconds for step in run.steps if step.name.startswith(("train ", "boost"))
    )
    for baseline, scores in [*evaluation.baselines.items(), *list(evaluation.lists.items())[1:]]:
        metrics |= {
            f"baseline_{baseline}_{name}": scores[name] for name in _BASELINE_METRICS if name in scores
        }
    tracked.log(metrics=metrics, run_tags=shared | {tags.WINNER: evaluation.winner.name})
    if (name := evaluation.headline_metric) in metrics:
        tracked.client.update_run(tracked.run_id, name=f"{run.title}, {label(name)} {metrics[name]:.4f}")
    tracked.log_file(artifacts.selection.folder / "curves.parquet")
    tracked.client.log_dict(tracked.run_id, asdict(evaluation), "evaluation.json")
