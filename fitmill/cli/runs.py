"""`fitmill runs`, `rerun`, `promote`, `rollback`, `history` and `clean`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from fitmill.cli.options import HERE, AsJson, Flag, Keep, Place, Versions, print_json
from fitmill.core.display import records
from fitmill.core.errors import InputError

Reason = Annotated[str, Parameter(help="Why, for the model's history.", show_default=False)]


def runs(
    first: str | None = None,
    second: str | None = None,
    /,
    *,
    n: Annotated[int, Parameter(name=["-n", "--n"], help="How many runs to list.")] = 20,
    as_json: AsJson = False,
    place: Place = HERE,
) -> None:
    """List the latest runs; given one run's id, show it; given two, show how they differ."""
    from fitmill.reports.terminal import print_line, print_table
    from fitmill.tracking import database, history

    workspace = place.open()
    if not database.exists(workspace):
        if first:
            raise InputError(f"{workspace.root} has no runs yet.")
        if as_json:
            print_json({"runs": []})
        else:
            print_line(f"{workspace.root} has no runs yet.")
        return
    history.close_dead_runs(workspace)
    if first:
        key = "differences" if second else "run"
        table = shown = history.compare_runs(workspace, [first, second] if second else [first])
    else:
        key = "runs"
        table = history.list_runs(workspace, n)
        shown = (
            table.assign(run_id=table["run_id"].str[:8])
            .drop(columns=["verdict", "metrics"])
            .rename(columns={"run_id": "run"})
        )
    if as_json:
        print_json({key: records(table)})
    else:
        print_table(shown)


def rerun(
    run: str | None = None,
    /,
    *,
    force_from: Annotated[
        str | None,
        Parameter(name="--from", help="Run this step and all after it, even if nothing has changed."),
    ] = None,
    as_json: AsJson = False,
    place: Place = HERE,
) -> None:
    """Redo what failed or is missing in a run. Default: the latest unfinished one."""
    from uuid import UUID

    from fitmill.cli.judging import show_backtest
    from fitmill.cli.training import show_run
    from fitmill.core.pipelines import find_pipeline
    from fitmill.orchestration.job import Job
    from fitmill.orchestration.session import session
    from fitmill.tracking import database

    workspace = place.open()
    if not database.exists(workspace):
        raise InputError(
            f"{workspace.root} has no run to redo. Start one with `fitmill PIPELINE train FILE`."
        )
    with session(workspace):
        from fitmill.orchestration.launch import launch
        from fitmill.orchestration.lifecycle import forced_steps
        from fitmill.tracking import history, tags
        from fitmill.tracking.runs import read_job

        found = history.find_rerun(workspace, run, even_finished=bool(force_from))
        run_tags = found.data.tags
        job = Job.model_validate_json(read_job(workspace, found)).model_copy(
            update={"force_from": force_from}
        )
        pipeline = find_pipeline(run_tags[tags.PIPELINE])
        forced_steps(pipeline, force_from)
        # A finished run is a record, so repeating it makes a new one.
        again: UUID | None = UUID(run_tags[tags.FLOW_RUN])
        if found.info.status == "FINISHED":
            job, again = job.model_copy(update={"repeats": job.repeats or again}), None
        show = show_backtest if job.backtest else show_run
        show(launch(workspace, pipeline, job, again), as_json)


def promote(run: str, /, *, reason: Reason = "", place: Place = HERE) -> None:
    """Make a run's model the champion. RUN is a run's id, or NAME/VERSION."""
    from fitmill.tracking import champions
    from fitmill.tracking.versions import find_by_run, list_versions

    workspace = place.open()
    versions = list_versions(workspace)
    version = find_by_run(versions, run) or next(
        (found for found in versions if run == found.reference), None
    )
    if not version:
        raise InputError(f"{run} is not a run with a model, nor NAME/VERSION. `fitmill runs` lists both.")
    with workspace.lock(f"model-{version.name}"):
        champions.promote(workspace, version, reason, by_hand=True)
    print(f"{version} is the champion. `fitmill rollback {version.name}` undoes this.")


def rollback(name: str, /, *, reason: Reason = "", place: Place = HERE) -> None:
    """Make a model's previous champion the champion again."""
    from fitmill.tracking import champions

    workspace = place.open()
    champions.find_versions(workspace, name)  # Only a model's name may name a lock.
    with workspace.lock(f"model-{name}"):
        print(f"{champions.roll_back(workspace, name, reason)} is the champion again.")


def history(name: str, /, *, as_json: AsJson = False, place: Place = HERE) -> None:
    """Show who changed a model's champion, when and why."""
    from fitmill.reports.terminal import print_line, print_table
    from fitmill.tracking import champions

    table = champions.changes_table(champions.list_changes(place.open(), name))
    if as_json:
        print_json({"changes": records(table)})
    elif len(table):
        shown = table if table["overrules"].any() else table.drop(columns="overrules")
        print_table(shown.rename(columns={"when": "when (UTC)"}))
    else:
        print_line(f"{name} has had no champion yet.")


def clean(
    *,
    keep: Keep = 3,
    versions: Versions = False,
    yes: Annotated[Flag, Parameter(name=["--yes", "-y"], help="Remove without asking.")] = False,
    as_json: AsJson = False,
    place: Place = HERE,
) -> None:
    """Show what nothing needs, and remove it if you agree. Raw data and champions stay."""
    from fitmill.reports.terminal import print_line, print_table
    from fitmill.tracking import cleanup

    workspace = place.open()
    plan = cleanup.plan_cleanup(workspace, keep, versions=versions)
    summary, total = cleanup.summarize(plan), cleanup.describe_size(plan)
    if plan and not as_json:
        print_table(summary)
        yes = yes or (
            sys.stdin.isatty()
            and input(f"Remove these, {total} in all? [y/N] ").strip().lower() in ("y", "yes")
        )
    if yes:
        cleanup.carry_out(workspace, plan)
    if as_json:
        print_json({"removed": yes, "bytes": sum(item.size for item in plan), "items": records(summary)})
    elif not plan:
        print_line("There is nothing to remove.")
    else:
        print_line(f"Freed {total}." if yes else f"Nothing was removed. `fitmill clean --yes` frees {total}.")
