"""One self-contained HTML page from sections of text, tables and charts."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.errors import name_some
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import flatten
from fitmill.reports.summary import Summary
from fitmill.reports.tables import label, leaderboard_table, show, test_table
from fitmill.storage.steps import Source

PRINTED_COLUMNS = 10
_FLAGS = frozenset({"broken", "too low", "too high", "shifted", "under four fifths"})


@dataclass(frozen=True)
class Cover:
    """What a page says around its sections."""

    title: str
    headline: str
    summary: Summary
    facts: Mapping[str, str]
    notes: Sequence[str]
    settings: Mapping[str, Any]
    is_alarming: bool = False


@dataclass
class Section:
    title: str
    texts: Sequence[str] = ()
    table: pd.DataFrame | None = None
    charts: Mapping[str, str] = field(default_factory=dict)
    """SVG by what it shows."""
    folded: bool = False
    """Whether the table stays behind a click. It is printed all the same."""
    narrow_charts: Mapping[str, str] = field(default_factory=dict)
    """What a phone shows in the place of wide charts."""


def test_section(evaluation: Evaluation, text: str) -> Section:
    intro = (
        f"All are scored on the same {evaluation.test_rows:,} rows, held out of training and tuning. {text}"
    )
    return Section("On the test rows", [intro], test_table(evaluation)) if evaluation.metrics else Section("")


def grid_section(leaderboard: Leaderboard, charts: Mapping[str, str]) -> Section:
    chosen = leaderboard.metric in leaderboard.candidates[0].validation
    rule = (
        f"the best validation {label(leaderboard.metric)}"
        if chosen
        else "the lowest objective, as there are no validation rows"
    )
    text = f"The winner is the candidate with {rule}."
    if leaderboard.is_blend:
        text = "The model is a weighted sum of the members below. Out-of-fold margins set their shares."
    return Section("The grid", [text], leaderboard_table(leaderboard), charts)


def data_section(audit: RowAudit, title: str = "The data") -> Section:
    return Section(title, audit.notes, audit.to_frame())


def chosen_section(choices: Mapping[str, Mapping[str, Any]]) -> Section:
    """By part of the model: the values that it was fitted with, whether they were set or left to fitmill."""
    rows = [
        (part, key, str(value))
        for part, values in choices.items()
        for key, value in values.items()
        if value is not None
    ]
    return Section(
        "The model's parameters",
        table=pd.DataFrame(rows, columns=["part", "parameter", "value"]),
        folded=True,
    )


def name_run(run_id: str, sources: Sequence[Source], digest: str) -> dict[str, str]:
    """The facts that every report has."""
    return {
        "Run": run_id,
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, with fitmill {version('fitmill')}",
        "Data": name_some((source.name for source in sources), 12),
        "Data digest": digest,
    }


def render_body(sections: Sequence[Section]) -> str:
    """A step can keep this, since it does not depend on the run."""
    return str(_load_macros().body([section for section in sections if section.title]))


def render_page(cover: Cover, body: str) -> str:
    values = [
        (key, "unset" if value is None else str(value)) for key, value in flatten(cover.settings).items()
    ]
    settings = Section(
        "Settings as used", table=pd.DataFrame(values, columns=["setting", "value"]), folded=True
    )
    return str(_load_macros().page(cover, body, settings)).lstrip()


@cache
def _load_macros() -> Any:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["show"] = show
    environment.filters["base64"] = lambda svg: base64.b64encode(svg.encode()).decode()
    environment.filters["narrow_parts"] = _split_columns
    environment.tests["flag"] = _FLAGS.__contains__
    environment.tests["figures"] = lambda column: (
        pd.api.types.is_numeric_dtype(column) and column.dtype != bool
    )
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).module


def _split_columns(table: pd.DataFrame) -> list[pd.DataFrame]:
    """Parts that each fit on A4, and each have the first column."""
    others = np.arange(1, table.shape[1])
    parts = np.array_split(others, max(1, -(-len(others) // (PRINTED_COLUMNS - 1))))
    return [table.iloc[:, [0, *part]] for part in parts]
