"""How models and runs show themselves: a few lines in a terminal, and tables in a notebook."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd  # `--help` comes through here.

MOST_ROWS = 10


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """A table's rows for JSON, with null for what is missing."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def as_text(title: str, summary: Mapping[str, str]) -> str:
    width = max(map(len, summary))
    return "\n".join([title, *(f"  {name:{width}}  {value}" for name, value in summary.items())])


def as_html(title: str, summary: Mapping[str, str], tables: Mapping[str, pd.DataFrame]) -> str:
    """The classes keep Jupyter from reading users' dollar signs as formulas."""
    cell = 'style="text-align: left"'
    rows = "".join(
        f"<tr><th {cell}>{escape(name)}</th><td {cell}>{escape(value)}</td></tr>"
        for name, value in summary.items()
    )
    parts = [f"<p><b>{escape(title)}</b></p><table>{rows}</table>"]
    for name, table in tables.items():
        more = f" (the first {MOST_ROWS} of {len(table):,})" if len(table) > MOST_ROWS else ""
        shown = table.head(MOST_ROWS).to_html(index=False, border=0, na_rep="", float_format="{:.4f}".format)
        parts.append(f"<p><b>{escape(name)}</b>{more}</p>{shown}")
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
