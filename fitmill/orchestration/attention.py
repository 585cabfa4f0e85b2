"""What in a workspace needs a person now, for `fitmill status`. Each is a sentence."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from fitmill.orchestration.daemons import Daemon
from fitmill.orchestration.prefect_server import team_url
from fitmill.storage.workspace import Workspace
from fitmill.tracking import database, tags
from fitmill.tracking.versions import CHAMPION, list_versions

if TYPE_CHECKING:  # An empty workspace needs neither Prefect nor MLflow.
    from fitmill.orchestration.schedules import Schedule

OVERDUE = timedelta(hours=6)
"""For a team's server, whose workers may be anywhere."""


def list_concerns(workspace: Workspace, schedules: Sequence[Schedule]) -> list[str]:
    concerns = list(_of_schedules(workspace, [each for each in schedules if each.state == "active"]))
    if database.exists(workspace):
        concerns += [*_of_last_run(workspace, concerns), *_of_models(workspace)]
    return concerns


def _of_schedules(workspace: Workspace, active: Sequence[Schedule]) -> Iterator[str]:
    for schedule in active:
        if schedule.trouble:
            yield f"The schedule {schedule.name} {schedule.trouble}"
    if team_url():
        active = [each for each in active if each.next_run and datetime.now(UTC) - each.next_run > OVERDUE]
    if active and not Daemon(workspace, "worker").running():
        yield "No worker is running, so the schedules do not tick. Start one with `fitmill schedule run`."


def _of_last_run(workspace: Workspace, told: Sequence[str]) -> Iterator[str]:
    from fitmill.tracking.history import own_runs

    for run in own_runs(workspace, most=1):
        cause = run.data.tags.get(tags.ERROR, "")
        if run.info.status == "FAILED" and not any(cause and cause in each for each in told):
            yield f"The last run failed, and `fitmill rerun {run.info.run_id[:8]}` takes it up: {cause}"


def _of_models(workspace: Workspace) -> Iterator[str]:
    from fitmill.tracking.champions import is_held_back, is_settled
    from fitmill.tracking.followups import read_trend

    versions = list_versions(workspace)
    for newest in {version.name: version for version in versions}.values():
        if is_held_back(newest) and not is_settled(workspace, newest):
            yield newest.tags[tags.VERDICT]
    for champion in (version for version in versions if CHAMPION in version.aliases):
        if list(read_trend(champion)["promise"][-1:]) == ["broken"]:
            yield f"{champion} broke its promise in its latest evaluation."
