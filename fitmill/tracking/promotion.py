"""Register a run's model, and decide whether it becomes the champion."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fitmill.core.errors import InputError
from fitmill.core.privacy import shareable
from fitmill.core.promotion import Evidence, Verdict, judge_challenger, judge_first, judge_size
from fitmill.core.settings import PipelineSettings, PromotionSettings
from fitmill.storage.models import Evaluated, Model, Twin
from fitmill.storage.steps import Step
from fitmill.tracking import tags
from fitmill.tracking.champions import promote
from fitmill.tracking.registry import add_version, log_model, record_verdict, stamp_model
from fitmill.tracking.runs import TrackedRun, read_settings
from fitmill.tracking.versions import (
    TWIN_FILES,
    Version,
    find_champion,
    list_versions,
    load_twin,
    load_version,
)

_BESIDE_THE_RECIPE = ("run", "promotion", "baselines")

Compare = Callable[[Twin, Callable[[], Model]], Evidence]
"""Takes the champion's tested twin, and a function that loads the champion as it is served."""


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
        if version:
            stamp_model(run, version)
    if version and version.run_id != run.run_id:
        _tag(run, version, f"{tags.REPEATED_BY}{run.run_id}", "")
    if (
        version
        and tags.VERDICT in version.tags
        and (version == champion or _was_judged_by(version, settings.promotion))
    ):
        if version.run_id == run.run_id:
            return Registration(version, version.tags[tags.VERDICT], False)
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
    stamp_model(TrackedRun.find(workspace, version.run_id), version)

    verdict = _judge(run, challenger, version, champion, settings.promotion)
    if verdict.promote and settings.promotion.approval == "manual":
        sentence = (
            f"{version} awaits approval with `fitmill promote {version.run_id[:8]}`, and {verdict.reason}."
        )
    elif verdict.promote:
        promote(workspace, version, verdict.reason)
        sentence = f"{version} is the champion, because {verdict.reason}."
    else:
        stays = f" and version {champion.number} stays the champion" if champion else ""
        sentence = f"{version} is not promoted{stays}, because {verdict.reason}."
        if champion and not version.is_leaky:
            sentence += f" `fitmill promote {version.run_id[:8]}` overrules this."
    record_verdict(workspace, version, sentence)
    _tag(run, version, tags.JUDGED_BY, settings.promotion.model_dump_json())
    return Registration(version, sentence, True)


def _tag(run: TrackedRun, version: Version, key: str, value: str) -> None:
    run.client.set_model_version_tag(version.name, str(version.number), key, value)


def _was_judged_by(version: Version, settings: PromotionSettings) -> bool:
    """Only other rules reopen a verdict, so that a schedule on the same data does not undo a rollback."""
    return PromotionSettings.model_validate_json(version.tags.get(tags.JUDGED_BY, "{}")) == settings


def _has_same_recipe(run: TrackedRun, champion: Version) -> bool:
    """Whether the two runs had the same settings, but for those that change no model."""

    def recipe(run_id: str) -> dict[str, str]:
        parameters = read_settings(run.client.get_run(run_id))
        return {
            key: value for key, value in parameters.items() if key.partition(".")[0] not in _BESIDE_THE_RECIPE
        }

    return recipe(run.run_id) == recipe(champion.run_id)


def _judge(
    run: TrackedRun,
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
    first = judge_first(evaluated.losses, evaluated.plain_losses, evaluated.plain, evaluated.weights)
    if not champion or not len(evaluated.losses):
        return first
    if refusal := judge_size(challenger.rows, int(champion.tags[tags.ROWS]), settings):
        return refusal
    try:
        with load_twin(run.workspace, champion) as twin:
            evidence = challenger.compare(twin, partial(load_version, run.workspace, champion))
    except InputError as error:
        cause = shareable(error).partition(". ")[0].rstrip(".")
        return Verdict(False, f"it cannot be compared with the champion: {cause}")
    evidence = replace(evidence, is_proven=evidence.is_proven or _has_same_recipe(run, champion))
    is_sound = all(check.promote for check in evidence.checks)
    return first if is_sound and not first.promote else judge_challenger(evidence, settings)
