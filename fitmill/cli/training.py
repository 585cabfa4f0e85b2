"""What `train`, `rerun` and `demo` share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fitmill.api import run_training
from fitmill.cli.options import Configured, print_json
from fitmill.core.pipelines import Pipeline

if TYPE_CHECKING:
    from fitmill.orchestration.outcome import TrainingRun


def train(
    pipeline: Pipeline,
    data: Sequence[Path],
    test: Path | None,
    items: Path | None,
    options: Configured,
    as_json: bool,
) -> None:
    show_run(
        run_training(pipeline, options.open(), options.configuration(pipeline), data, test, items), as_json
    )


def show_run(run: TrainingRun, as_json: bool) -> None:
    from fitmill.reports.tables import headline
    from fitmill.reports.terminal import print_line, print_training

    if as_json:
        print_json(run.to_dict())
        return
    print_line(f"\nKept {run.audit.kept:,} of {run.audit.read:,} rows{run.audit.mention_dropped()}.")
    print_training(run.ranking, run.evaluation)
    print_line()
    if run.notes:
        print_line("".join(f"- {note}\n" for note in run.notes))
    print_line(
        "\n".join([headline(run.evaluation), run.verdict, f"Report: {run.report}", f"Run: {run.run_id}"])
    )
