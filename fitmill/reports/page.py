"""One self-contained HTML page from sections of text, tables and charts."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.core.settings import flatten
from fitmill.reports.tables import headline, label, leaderboard_table, show, test_table


@dataclass
class Section:
    title: str
    texts: Sequence[str] = ()
    table: pd.DataFrame | None = None
    charts: Mapping[str, str] = field(default_factory=dict)
    """SVG by what it shows."""
    folded: bool = False
    """Whether the table stays behind a click."""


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


def render(
    title: str,
    evaluation: Evaluation,
    notes: Sequence[str],
    sections: Sequence[Section],
    settings: Mapping[str, Any],
) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["show"] = show
    environment.filters["base64"] = lambda svg: base64.b64encode(svg.encode()).decode()
    environment.tests["figures"] = lambda column: (
        pd.api.types.is_numeric_dtype(column) and column.dtype != bool
    )
    values = pd.DataFrame(
        [(key, str(value)) for key, value in flatten(settings).items() if value is not None],
        columns=["setting", "value"],
    )
    template = environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))
    sections = [
        *(section for section in sections if section.title),
        Section("Settings", table=values, folded=True),
    ]
    return template.render(
        title=title, headline=headline(evaluation), leaky=evaluation.leaky, notes=notes, sections=sections
    )
