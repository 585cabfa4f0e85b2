"""A version's results on later outcomes: a run for each, and a trend on the version's own run."""

import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from fitmill.core.followup import FollowUp
from fitmill.storage.workspace import Workspace
from fitmill.tracking import tags
from fitmill.tracking.runs import TrackedRun
from fitmill.tracking.versions import Version, list_versions

TREND_COLUMNS = ["evaluated", "through", "rows", "metric", "promised", "happened", "promise", "run_id"]


def open_follow_up(
    workspace: Workspace, version: Version, title: str, parameters: Mapping[str, Any]
) -> TrackedRun:
    """In the experiment of the version's name."""
    run_tags = {tags.EVALUATES: version.reference, tags.PIPELINE: version.tags[tags.PIPELINE]}
    run = TrackedRun.create(workspace, version.name, title, run_tags)
    run.log(parameters)
    return run


def add_to_trend(
    run: TrackedRun, version: Version, found: FollowUp, promised: float | None, digest: str
) -> None:
    """The same data again takes its earlier place."""
    current = next(each for each in list_versions(run.workspace) if each.reference == version.reference)
    key, earlier = f"{tags.FOLLOW_UP}{digest[:12]}", _read_points(current)
    point: dict[str, Any] = {
        "step": earlier[key]["step"] if key in earlier else len(earlier) + 1,
        "evaluated": f"{datetime.now(UTC):%Y-%m-%d}",
        "through": found.span[1] if found.span else None,
        "rows": found.audit.kept,
        "metric": found.headline_metric,
        "promised": promised,
        "happened": found.metrics.get(found.headline_metric),
        "promise": found.standing,
        "run_id": run.run_id,
    }
    run.client.set_model_version_tag(version.name, str(version.number), key, json.dumps(point))
    trained = TrackedRun.find(run.workspace, version.run_id)
    if not trained.is_deleted and earlier.get(key, {}).get("happened") != point["happened"]:
        trained.log(
            metrics={f"later_{name}": value for name, value in found.metrics.items()}, step=point["step"]
        )


def _read_points(version: Version) -> dict[str, dict[str, Any]]:
    return {key: json.loads(text) for key, text in version.tags.items() if key.startswith(tags.FOLLOW_UP)}


def read_trend(version: Version) -> pd.DataFrame:
    """A row per evaluation, in the order of their first running."""
    points = sorted(_read_points(version).values(), key=lambda point: point["step"])
    return pd.DataFrame(points, columns=TREND_COLUMNS).astype({"promised": float, "happened": float})
