"""What a run that ends well may find about a model, as alerts."""

from typing import TYPE_CHECKING

from fitmill.core.errors import name_some
from fitmill.orchestration.alerts import Alert
from fitmill.tracking.versions import Version

if TYPE_CHECKING:
    from fitmill.loans.scoring import Drift
    from fitmill.orchestration.followup import FollowUpRun


def of_held_back(version: Version, verdict: str) -> Alert:
    return Alert(
        "held a model back",
        verdict,
        f"Read its report. `fitmill promote {version.reference}` makes it the champion.",
    )


def of_drift(drift: Drift, version: Version) -> Alert | None:
    columns = list(drift.features["feature"][drift.features["status"] == "shifted"])
    if drift.score_status != "shifted" and not columns:
        return None
    shifted = f" These columns have shifted: {name_some(columns, 8)}." if columns else ""
    return Alert(
        "found drift",
        drift.describe(str(version)) + shifted,
        "`fitmill loans monitor` on the file shows each column. If the data is sound, train again.",
    )


def of_broken_promise(run: FollowUpRun) -> Alert | None:
    if run.promise != "broken":
        return None
    return Alert(
        "found a broken promise",
        run.summary,
        f"Read {run.report}. Train on newer data, or go back with `fitmill rollback {run.version.name}`.",
    )
