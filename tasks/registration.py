"""The last task of every training flow: log the run to MLflow, and register its model."""

import time
from dataclasses import asdict, dataclass
from typing import Any

from fitmill.core.audit import RowAudit
from fitmill.core.results import Evaluation, Selection, split_curves
from fitmill.core.settings import flatten
from fitmill.orchestration import findings
from fitmill.orchestration.context import CURRENT_RUN, Run
from fitmill.orchestration.outcome import TrainingRun
from fitmill.orchestration.publishing import publish_report
from fitmill.orchestration.retries import retrying
from fitmill.reports.page import Cover, name_run
from fitmill.reports.progress import step_bar
from fitmill.reports.tables import headline, label
from fitmill.storage.files import digest_value
from fitmill.storage.models import Evaluated, Shipped
from fitmill.storage.steps import Step, digest_sources
from fitmill.tasks.shared import Report, read_audit
from fitmill.tracking import promotion, tags
from fitmill.tracking.champions import is_held_back
from fitmill.tracking.runs import as_markdown, name_baseline_metrics
from fitmill.tracking.versions import CHAMPION, Version, find_named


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
    audit = read_audit(artifacts.cleaned)
    selection, evaluation = artifacts.selection.read(), artifacts.evaluated.result.evaluation
    shipped, report = artifacts.shipped, artifacts.report.read()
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
            run.claim.stop_if_cancelled()
            return promotion.register(
                run.tracked, challenger, run.settings, scheduled=run.claim.flow_run.auto_scheduled
            )

    with step_bar("register"):
        version, verdict, is_new = retrying(log_and_register, "register", task_run_name="register")(artifacts)
    description = "\n\n".join(map(as_markdown, [headline(evaluation), verdict, *report.notes]))
    run.tracked.describe(description, {tags.VERDICT: verdict, tags.VERSION: version.reference})
    run.tracked.log_chosen(flatten(evaluation.winner.parameters, f"{run.pipeline.model_table}."))
    cover = _write_cover(run, report, evaluation, version, verdict)
    page, rejected = publish_report(run.tracked, run.settings.name, cover, report.body, audit, run.readers)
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
    judged = find_named(run.workspace, version.reference)
    needs_person = is_new and is_held_back(judged)
    run.claim.conclude(verdict, findings.of_held_back(version, verdict) if needs_person else None)
    return TrainingRun(
        run_id=run.tracked.run_id,
        verdict=verdict,
        promoted=CHAMPION in judged.aliases,
        report=page,
        notes=report.notes + rejected,
        tables=report.tables,
        audit=audit,
        version=version,
        evaluation=evaluation,
        ranking=selection.leaderboard,
        steps=run.steps,
        sizes=artifacts.cleaned.result.sizes,
        workspace=run.workspace,
    )


def _write_cover(run: Run, report: Report, evaluation: Evaluation, version: Version, verdict: str) -> Cover:
    facts = name_run(run.tracked.run_id, run.data, digest_sources(run.data))
    if run.test:
        facts["Test file"] = f"{run.test.name}, with the digest {run.test.digest}"
    facts |= {"Version": str(version), "Verdict": verdict, "Shipped model": report.shipped}
    settings = run.settings.model_dump(mode="json")
    return Cover(
        f"{version}: {run.title}",
        headline(evaluation),
        report.summary,
        facts,
        report.notes,
        settings,
        evaluation.leaky,
    )


def _log_results(
    run: Run, artifacts: Artifacts, selection: Selection, evaluation: Evaluation, audit: RowAudit
) -> None:
    tracked = run.tracked
    shared = {tags.DEVICE: evaluation.device} | ({tags.LEAKY: "true"} if evaluation.leaky else {})
    tracked.log_candidates(
        selection.leaderboard.candidates, split_curves(selection), artifacts.selection.digest, shared
    )
    metrics = evaluation.promised | {"rows": audit.kept}
    metrics |= {f"validation_{name}": value for name, value in evaluation.winner.validation.items()}
    metrics["training_seconds"] = sum(
        step.work_seconds for step in run.steps if step.name.startswith(("train ", "boost"))
    )
    metrics |= name_baseline_metrics(evaluation.baselines | dict(list(evaluation.lists.items())[1:]))
    tracked.log(metrics=metrics, run_tags=shared | {tags.WINNER: evaluation.winner.name})
    if (name := evaluation.headline_metric) in metrics:
        tracked.client.update_run(tracked.run_id, name=f"{run.title}, {label(name)} {metrics[name]:.4f}")
    tracked.log_file(artifacts.selection.folder / "curves.parquet")
    tracked.client.log_dict(tracked.run_id, asdict(evaluation), "evaluation.json")
