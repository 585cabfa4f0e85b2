"""What `train`, `rerun` and `demo` share: start the services, run a flow, show its outcome."""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from fitmill.cli.options import Configured, print_json
from fitmill.core.settings import PipelineSettings
from fitmill.orchestration.job import Job, Pipeline
from fitmill.orchestration.prefect_server import ui_url, use_prefect, wait_for_prefect
from fitmill.reading.unpacking import require_file
from fitmill.reports.progress import say, showing_bars
from fitmill.storage.steps import hash_ahead
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    from prefect import Flow

    from fitmill.tasks.registration import Outcome


def settings_class(pipeline: Pipeline) -> type[PipelineSettings]:
    from fitmill.loans.settings import LoansSettings
    from fitmill.ratings.settings import RatingsSettings

    return RatingsSettings if pipeline == "ratings" else LoansSettings


def training_flow(pipeline: Pipeline) -> "Flow":
    if pipeline == "ratings":
        from fitmill.flows.ratings import train_ratings

        return train_ratings
    from fitmill.flows.loans import train_loans

    return train_loans


def make_job(
    workspace: Workspace, data: Sequence[Path], test: Path | None, items: Path | None, **more: Any
) -> Job:
    """A job whose files are there."""
    test_name, items_name = (workspace.portable(path) if path else None for path in (test, items))
    job = Job(data=[workspace.portable(path) for path in data], test=test_name, items=items_name, **more)
    for path in (*job.data_paths(workspace), *filter(None, (test, items))):
        require_file(path)
    return job


@contextmanager
def services(
    workspace: Workspace, pipeline: Pipeline | None = None, *, announce: bool = True
) -> Iterator[None]:
    """Prefect, with the runs of dead processes closed. The imports run while its server starts."""
    logging.raiseExceptions = False  # A log line that cannot reach the server is not worth a traceback.
    with use_prefect(workspace) as is_new:
        if is_new and announce:
            say(
                f"Starting this workspace's Prefect server at {ui_url()}. It ends when idle, or with "
                "`fitmill stop`."
            )
        from fitmill.orchestration.recovery import close_dead
        from fitmill.tracking.database import connect

        if pipeline:
            connect(workspace)
            training_flow(pipeline)
            if is_new:  # The server needs a moment more, and the report will need this.
                import_module("fitmill.reports.charts")
        gc.freeze()  # What the imports made stays, so later collections need not walk it.
        gc.set_threshold(500_000)
        wait_for_prefect(workspace)
        close_dead(workspace)
        yield


def run_job(workspace: Workspace, pipeline: Pipeline, job: Job, again: UUID | None = None) -> "Outcome":
    """Call inside `services`."""
    from fitmill.orchestration.launch import launch

    with showing_bars():
        return launch(workspace, training_flow(pipeline), job, again)


def train(
    pipeline: Pipeline,
    data: Sequence[Path],
    test: Path | None,
    items: Path | None,
    options: Configured,
    as_json: bool,
) -> None:
    workspace, settings = options.open(), options.settings(pipeline, settings_class(pipeline))
    job = make_job(
        workspace, data, test, items, settings=settings.model_dump(mode="json", exclude_unset=True)
    )
    hash_ahead(job.data_paths(workspace))
    with services(workspace, pipeline):
        show_outcome(run_job(workspace, pipeline, job), as_json)


def describe_outcome(outcome: "Outcome") -> dict[str, Any]:
    from dataclasses import asdict

    from fitmill.reports.tables import headline

    evaluation = outcome.evaluation
    return {
        "run_id": outcome.run_id,
        "rows": outcome.audit.rows(),
        **outcome.sizes,
        "metrics": evaluation.metrics | next(iter(evaluation.lists.values()), {}),
        "baselines": evaluation.baselines,
        "lists": evaluation.lists,
        "device": evaluation.device,
        "leaky": evaluation.leaky,
        "winner": evaluation.winner.name,
        "cells": [
            asdict(candidate) | {"diverged": candidate.diverged}
            for candidate in outcome.leaderboard.candidates
        ],
        "model": {
            "name": outcome.version.name,
            "version": outcome.version.number,
            "champion": outcome.is_champion,
        },
        "summary": headline(evaluation),
        "verdict": outcome.verdict,
        "notes": outcome.notes,
        "report": outcome.report,
        "steps": [step.summary() for step in outcome.steps],
    }


def show_outcome(outcome: "Outcome", as_json: bool) -> None:
    from fitmill.reports.tables import headline
    from fitmill.reports.terminal import print_line, print_training

    if as_json:
        print_json(describe_outcome(outcome))
        return
    audit = outcome.audit
    print_line(f"\nKept {audit.kept:,} of {audit.read:,} rows{audit.mention_dropped()}.")
    print_training(outcome.leaderboard, outcome.evaluation)
    print_line()
    for note in outcome.notes:
        print_line(f"- {note}")
    lines = [
        headline(outcome.evaluation),
        outcome.verdict,
        f"Report: {outcome.report}",
        f"Run: {outcome.run_id}",
    ]
    print_line("\n" * bool(outcome.notes) + "\n".join(lines))
