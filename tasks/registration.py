"""Log a run to MLflow, register its model, and decide whether that becomes the champion."""

import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError
from fitmill.core.promotion import Verdict, judge_challenger, judge_first, judge_size
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import PipelineSettings
from fitmill.orchestration.step import Run, retrying
from fitmill.reports.tables import headline, label
from fitmill.storage.files import read_json, replacing
from fitmill.storage.models import read_description
from fitmill.storage.steps import Step, digest_value
from fitmill.storage.tables import read_audit, read_column
from fitmill.tasks.grid import read_curves, read_evaluation, read_leaderboard, read_notes
from fitmill.tracking import tags
from fitmill.tracking.registry import add_version, as_markdown, log_model, promote, record_verdict
from fitmill.tracking.versions import Version, artifact_folder, find_champion, list_versions

ScoreChampion = Callable[[Path], tuple[np.ndarray, np.ndarray]]
"""From a champion's model folder to this run's test rows: their identities, and its loss on each."""


class Artifacts(NamedTuple):
    """The steps that a finished flow hands over."""

    cleaned: Step
    chosen: Step
    evaluated: Step
    final: Step
    report: Step


@dataclass(frozen=True)
class Outcome:
    run_id: str
    audit: RowAudit
    leaderboard: Leaderboard
    evaluation: Evaluation
    notes: list[str]
    version: Version
    is_champion: bool
    verdict: str
    report: Path
    steps: list[Step]
    sizes: dict[str, int]
    """The counts of users and items, for ratings."""


def register(
    run: Run, settings: PipelineSettings, artifacts: Artifacts, score_champion: ScoreChampion, **sizes: int
) -> Outcome:
    """Not a stored step, since its result lives in MLflow. Repeating it makes no duplicates."""
    began, audit, evaluation = (
        time.perf_counter(),
        read_audit(artifacts.cleaned.folder),
        read_evaluation(artifacts.evaluated),
    )
    leaderboard, notes = read_leaderboard(artifacts.chosen), read_notes(artifacts.report)

    def work(inputs: Artifacts) -> tuple[Version, str, bool]:
        _log_results(run, artifacts, audit, leaderboard, evaluation)
        with run.workspace.lock(f"model-{settings.name}"):
            return _register(run, settings, artifacts, audit.kept, evaluation, score_champion)

    version, verdict, is_new = retrying(work, "register", task_run_name="register")(artifacts)
    description = "\n\n".join(map(as_markdown, [headline(evaluation), verdict, *notes]))
    run.tracked.describe(
        description, {tags.VERDICT: verdict, tags.VERSION: f"{version.name}/{version.number}"}
    )
    report = _copy_outputs(run, settings.name, artifacts, audit)
    seconds, why = (
        time.perf_counter() - began,
        "the model is new" if is_new else "the model is registered already",
    )
    run.record(
        Step(
            "register",
            artifacts.final.folder,
            artifacts.final.digest,
            "ran" if is_new else "reused",
            why,
            seconds,
            seconds,
        )
    )
    if audit.rejected:
        notes = [
            *notes,
            f"{len(audit.rejected):,} rows could not be read; they are in "
            f"{report.with_suffix('.rejected.csv')}.",
        ]
    champion = find_champion(list_versions(run.workspace), settings.name)
    is_champion = bool(champion and champion.number == version.number)
    return Outcome(
        run.tracked.run_id,
        audit,
        leaderboard,
        evaluation,
        notes,
        version,
        is_champion,
        verdict,
        report,
        run.steps,
        sizes,
    )


def _copy_outputs(run: Run, name: str, artifacts: Artifacts, audit: RowAudit) -> Path:
    report = run.workspace.outputs / f"{name}-{run.tracked.run_id[:8]}.html"
    copies = {report: artifacts.report.folder / "report.html"}
    if audit.rejected:
        copies[report.with_suffix(".rejected.csv")] = artifacts.cleaned.folder / "rejected.csv"
    for target, source in copies.items():
        with replacing(target) as draft:
            shutil.copyfile(source, draft)
        run.tracked.log_file(source)
    return report


def _log_results(
    run: Run, artifacts: Artifacts, audit: RowAudit, leaderboard: Leaderboard, evaluation: Evaluation
) -> None:
    shared = {tags.DEVICE: evaluation.device} | ({tags.LEAKY: "true"} if evaluation.leaky else {})
    run.tracked.log_candidates(
        leaderboard.candidates, read_curves(artifacts.chosen), artifacts.chosen.digest, shared
    )
    lists = list(evaluation.lists.values())
    metrics = (
        evaluation.metrics
        | (lists[0] if lists else {})
        | {"rows": audit.kept, "test_rows": evaluation.test_rows}
    )
    metrics |= {f"validation_{name}": value for name, value in evaluation.winner.validation.items()}
    metrics["training_seconds"] = sum(
        step.work_seconds for step in run.steps if step.name.startswith("train ")
    )
    for baseline, scores in evaluation.baselines.items():
        metrics |= {
            f"baseline_{baseline}_{name}": scores[name]
            for name in ("rmse", "mae", "auc", "log_loss")
            if name in scores
        }
    run.tracked.log(metrics=metrics, marks=shared | {tags.WINNER: evaluation.winner.name})
    if (name := evaluation.headline_metric) in metrics:
        run.tracked.client.update_run(
            run.tracked.run_id, name=f"{run.title}, {label(name)} {metrics[name]:.4f}"
        )
    for path in (artifacts.chosen.folder / "curves.parquet", artifacts.evaluated.folder / "evaluation.json"):
        run.tracked.log_file(path)


def _register(
    run: Run,
    settings: PipelineSettings,
    artifacts: Artifacts,
    rows: int,
    evaluation: Evaluation,
    score_champion: ScoreChampion,
) -> tuple[Version, str, bool]:
    """The model's version, the verdict on it, and whether it is new."""
    workspace, digest, folder = (
        run.workspace,
        digest_value([artifacts.evaluated.digest, artifacts.final.digest]),
        artifacts.final.folder / "model",
    )
    pipeline, versions = read_description(folder)["pipeline"], list_versions(workspace)
    own = [version for version in versions if version.name == settings.name]
    if own and own[0].tags[tags.PIPELINE] != pipeline:
        raise InputError(
            f"{settings.name} is the name of a {own[0].tags[tags.PIPELINE]} model. Choose another with --set "
            "name=NAME."
        )
    version = next(
        (version for version in own if version.tags.get(tags.MODEL_DIGEST) == digest and version.has_files),
        None,
    )
    champion = find_champion(own, settings.name)
    if not version or (version.run_id != run.tracked.run_id and not run.scheduled):
        log_model(run.tracked, folder)
    if version and tags.VERDICT in version.tags:
        if version.run_id == run.tracked.run_id:
            return version, version.tags[tags.VERDICT], False
        run.tracked.client.set_model_version_tag(
            version.name, str(version.number), f"{tags.REPEATED_BY}{run.tracked.run_id}", ""
        )
        standing = "the champion" if version == champion else "not the champion"
        return version, f"Nothing has changed: this model is {version}, which is {standing}.", False
    if not version:
        run.tracked.log_files(artifacts.evaluated.folder / "evaluated", "evaluated")
        marks = {tags.PIPELINE: pipeline, tags.MODEL_DIGEST: digest, tags.ROWS: str(rows)}
        version = add_version(
            run.tracked, settings.name, marks | ({tags.LEAKY: "true"} if evaluation.leaky else {})
        )
    if version == champion:
        verdict = Verdict(True, "an earlier attempt of this run promoted it")
    else:
        verdict = _judge(run, settings, artifacts.evaluated, rows, version, champion, score_champion)
    if verdict.promote and settings.promotion.approval == "manual":
        sentence = (
            f"{version} awaits approval with `fitmill promote {version.run_id[:8]}`, and {verdict.reason}."
        )
    elif verdict.promote:
        promote(workspace, version)
        sentence = f"{version} is the champion, because {verdict.reason}."
    else:
        stays = f" and version {champion.number} stays the champion" if champion else ""
        sentence = f"{version} is not promoted{stays}, because {verdict.reason}."
    record_verdict(workspace, version, sentence)
    return version, sentence, True


def _judge(
    run: Run,
    settings: PipelineSettings,
    evaluated: Step,
    rows: int,
    version: Version,
    champion: Version | None,
    score_champion: ScoreChampion,
) -> Verdict:
    if version.is_leaky:
        return Verdict(False, "it is leaky: it reads columns that are known only after a loan is issued")
    losses, plain = (read_column(evaluated.folder / "losses.parquet", name) for name in ("loss", "plain"))
    first = judge_first(losses, plain, "the training mean")
    if not champion:
        return first
    if refusal := judge_size(rows, int(champion.tags[tags.ROWS]), settings.promotion):
        return refusal
    if not first.promote:
        return first
    try:
        with artifact_folder(run.workspace, champion, "evaluated") as folder:
            identities, champion_losses = score_champion(folder / "model")
            seen = read_column(folder / "seen.parquet", "identity")
    except InputError as error:
        return Verdict(
            False, f"it cannot be compared with the champion: {str(error).partition('. ')[0].rstrip('.')}"
        )
    fresh = seen[np.minimum(np.searchsorted(seen, identities), len(seen) - 1)] != identities
    return judge_challenger(
        losses[fresh], champion_losses[fresh], read_json(evaluated.folder / "loss.json"), settings.promotion
    )
