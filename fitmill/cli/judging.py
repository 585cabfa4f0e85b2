"""What `evaluate` and `backtest` share across the pipelines."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from fitmill.cli.options import Configured, print_json

if TYPE_CHECKING:
    from fitmill.orchestration.backtest import BacktestRun

Periods = Annotated[int, Parameter(help="How many periods, counted back from the latest.")]
Days = Annotated[float | None, Parameter(help="The length of a period. Default: that of the lists' test.")]


def evaluate(name: str, data: Sequence[Path], model: str | None, options: Configured, as_json: bool) -> None:
    from fitmill.api import run_evaluation
    from fitmill.core.pipelines import find_pipeline
    from fitmill.reports.followup import figures_table, promises_table
    from fitmill.reports.tables import label
    from fitmill.reports.terminal import print_line, print_table

    pipeline = find_pipeline(name)
    run = run_evaluation(pipeline, options.open(), options.configuration(pipeline), data, model)
    if as_json:
        print_json(run.to_dict())
        return
    print_line(f"Kept {run.audit.kept:,} of {run.audit.read:,} rows{run.audit.mention_dropped()}.")
    print_table(promises_table(run.found), "Promised and happened")
    print_table(figures_table(run.found, run.promised), "All figures")
    for table in ("bands", "vintages"):
        if table in run.tables:
            shown = run.tables[table].drop(columns=["auc_low", "auc_high"], errors="ignore")
            print_table(shown.rename(columns=label), f"By {shown.columns[0]}")
    _print_ending(run)


def backtest(name: str, data: Sequence[Path], options: Configured, as_json: bool, **chosen: Any) -> None:
    from fitmill.api import run_backtest
    from fitmill.core.pipelines import find_pipeline

    pipeline = find_pipeline(name)
    show_backtest(
        run_backtest(pipeline, options.open(), options.configuration(pipeline), data, chosen), as_json
    )


def show_backtest(run: BacktestRun, as_json: bool) -> None:
    from fitmill.reports.terminal import print_table

    if as_json:
        print_json(run.to_dict())
        return
    for title, table in run.brief_tables().items():
        print_table(table, title)
    _print_ending(run)


def _print_ending(run: Any) -> None:
    from fitmill.reports.terminal import print_line

    notes = "".join(f"- {note}\n" for note in run.notes)
    print_line(f"\n{notes}\n" if notes else "")
    print_line(f"{run.summary}\nReport: {run.report}\nRun: {run.run_id}")
