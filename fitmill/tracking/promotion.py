"""Register a run's model, and decide whether it becomes the champion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fitmill.core.errors import InputError
from fitmill.core.promotion import Comparison, Verdict, judge_challenger, judge_first, judge_size
from fitmill.core.settings import PipelineSettings, PromotionSettings
from fitmill.storage.models import Evaluated, Model, Twin
from fitmill.storage.steps import Step
from fitmill.storage.tables import read_column
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.registry import add_version, log_model, promote, record_verdict
from fitmill.tracking.runs import TrackedRun
from fitmill.tracking.versions import Version, artifact_folder, find_champion, list_versions

TWIN_FILES = "evaluated"

Compare = Callable[[Twin], Sequence[Comparison]]
"""From the champion's tested twin to each use of it and of the challenger, side by side."""


@dataclass(frozen=True, kw_only=True)
class Challenger:
    pipeline: str
    folder: Path
    """Of the model that ships."""
    digest: str
    rows: int
    evaluated: Step[Evaluated]
    compare: Compare


class Registration(NamedTuple):
    version: Version
    verdict: str
    is_new: bool


def register(
    run: TrackedRun, challenger: Challenger, settings: PipelineSettings, *, scheduled: bool
) -> Registration:
    """Repeating it makes no duplicates."""
    workspace = run.workspace
    own = [version for version in list_versions(workspace) if version.name == settings.name]
    if own and (other := own[0].tags[tags.PIPELINE]) != challenger.pipeline:
        raise InputError(
            f"{settings.name} is the name of a {other} model. Choose another with --set name=NAME."
        )
    same = (each for each in own if each.tags.get(tags.MODEL_DIGEST) == challenger.digest and each.has_files)
    version, champion = next(same, None), find_champion(own, settings.name)
    if not version or (version.run_id != run.run_id and not scheduled):
        log_model(run, challenger.folder)
    if version and tags.VERDICT in version.tags:
        if version.run_id == run.run_id:
            return Registration(version, version.tags[tags.VERDICT], False)
        run.client.set_model_version_tag(
            version.name, str(version.number), f"{tags.REPEATED_BY}{run.run_id}", ""
        )
        standing = "the champion" if version == champion else "not the champion"
        return Registration(
            version, f"Nothing has changed: this model is {version}, which is {standing}.", False
        )
    if not version:
        run.log_files(challenger.evaluated.folder / "twin", TWIN_FILES)
        version_tags = {
            tags.PIPELINE: challenger.pipeline,
            tags.MODEL_DIGEST: challenger.digest,
            tags.ROWS: str(challenger.rows),
        }
        if settings.is_leaky:
            version_tags[tags.LEAKY] = "true"
        version = add_version(run, settings.name, version_tags)

    verdict = _judge(workspace, challenger, version, champion, settings.promotion)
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
    return Registration(version, sentence, True)


def _judge(
    workspace: Workspace,
    challenger: Challenger,
    version: Version,
    champion: Version | None,
    settings: PromotionSettings,
) -> Verdict:
    if version == champion:
        return Verdict(True, "an earlier attempt of this run promoted it")
    if version.is_leaky:
        return Verdict(False, "it is leaky: it reads columns that are known only after a loan is issued")
    evaluated = challenger.evaluated.result
    first = judge_first(evaluated.losses, evaluated.plain_losses, "the training mean")
    if not champion:
        return first
    if refusal := judge_size(challenger.rows, int(champion.tags[tags.ROWS]), settings):
        return refusal
    if not first.promote:
        return first
    try:
        with artifact_folder(workspace, champion, TWIN_FILES) as folder:
            uses = challenger.compare(
                Twin(Model.read(folder / "model"), read_column(folder / "seen.parquet"))
            )
    except InputError as error:
        cause = str(error).partition(". ")[0].rstrip(".")
        return Verdict(False, f"it cannot be compared with the champion: {cause}")
    return judge_challenger(uses, settings)
