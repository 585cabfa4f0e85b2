"""Results on standard output."""

import sys

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fitmill.core.results import Evaluation, Leaderboard
from fitmill.reports.progress import printable
from fitmill.reports.tables import SHORT_METRICS, leaderboard_table, lists_table, show, test_table

LEADERBOARD_ROWS = 30
RICH_ROWS = 300
"""Rich takes a millisecond a row, so longer tables are printed plainly."""


def print_line(text: str = "") -> None:
    print(printable(text))


def print_table(table: pd.DataFrame, title: str = "") -> None:
    if len(table) > RICH_ROWS:
        print_line(table.to_string(index=False, na_rep="", float_format="{:.4f}".format))
        return
    shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, column in table.items():
        is_number = pd.api.types.is_numeric_dtype(column) and column.dtype != bool
        shown.add_column(
            Text(printable(str(name))), justify="right" if is_number else "left", overflow="fold"
        )
    for row in table.astype(object).itertuples(index=False):
        shown.add_row(*(Text(printable(show(value))) for value in row))
    if title:
        print_line(f"\n{title}")
    Console(width=None if sys.stdout.isatty() else 200).print(shown)


def print_training(leaderboard: Leaderboard, evaluation: Evaluation) -> None:
    count = len(leaderboard.candidates)
    more = f" (the first {LEADERBOARD_ROWS} of {count})" if count > LEADERBOARD_ROWS else ""
    print_table(leaderboard_table(leaderboard).head(LEADERBOARD_ROWS), f"Leaderboard{more}")
    if evaluation.metrics and not evaluation.is_of_lists:
        print_table(test_table(evaluation, SHORT_METRICS), f"On {evaluation.test_rows:,} test rows")
    if evaluation.lists:
        print_table(lists_table(evaluation), f"Top-10 lists for {evaluation.list_users:,} test users")
