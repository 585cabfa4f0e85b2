"""Writes docs/settings.md and each pipeline's conf file from the settings classes."""

import ast
import inspect
import json
import textwrap
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from fitmill import core
from fitmill.core.pipelines import find_pipeline
from fitmill.core.settings import Settings
from fitmill.ratings import Algorithm
from fitmill.ratings.algorithms import BUILT_IN

ROOT = Path(__file__).parent.parent
PIPELINES = {name: find_pipeline(name).settings for name in core.PIPELINES}
INTRODUCTION = """# Settings

`make reference` writes this page from the settings classes.

Defaults yield to a conf file, and that to `--set KEY=VALUE`. The conf file is `--config FILE`, or the name
of a recipe, or else the workspace's `conf/PIPELINE.toml`; `fitmill init` writes those.
A value is TOML, or else plain text. An unknown key is an error. A list in place of an algorithm, of one
of its settings, of `rounds` or of an XGBoost parameter makes a grid. Python takes the same keys, dotted or
nested.
"""


def choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in choices(part)]


def meanings(owner: type[Settings]) -> dict[str, str]:
    """The text under each field. pydantic can read it too, but at a cost to the start of every command."""
    bodies = (
        ast.parse(inspect.getsource(base)).body[0].body for base in owner.mro() if issubclass(base, Settings)
    )
    return {
        field.target.id: text.value.value
        for body in reversed(list(bodies))
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def describe(pipeline: str) -> list[tuple[str, str | None, str]]:
    """Each key, its default as TOML, and its meaning. Keys outside any table come first."""
    rows = []
    for key, owner in PIPELINES[pipeline].describe():
        field = owner.model_fields[name := key.rpartition(".")[2]]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        words = choices(field.annotation)
        listed = f"{'Any' if isinstance(default, list) else 'One'} of `{'`, `'.join(words)}`."
        text = f"{meanings(owner)[name]} {listed if len(words) > 2 else ''}"
        if issubclass(owner, Algorithm):
            text += describe_algorithms(name, has_default=default is not None)
        rows.append((key, None if default in (None, {}) else json.dumps(default), " ".join(text.split())))
    return sorted(rows, key=lambda row: "." in row[0])


def describe_algorithms(setting: str, *, has_default: bool) -> str:
    names = [f"`{name}`" for name, kind in BUILT_IN.items() if setting in kind.model_fields]
    only = f" For {', '.join(names)}." if len(names) < len(BUILT_IN) else ""
    return only if has_default else f"{only} Unset: the algorithm's own."


def write_toml(pipeline: str) -> str:
    lines = [f"# The defaults of `fitmill {pipeline}`. A key behind # has no default that always holds."]
    owners = dict(PIPELINES[pipeline].describe())
    for table, rows in groupby(describe(pipeline), lambda row: row[0].rpartition(".")[0]):
        lines += ["", f"[{table}]"] if table else [""]
        for key, default, text in rows:
            name = "xgboost.max_depth" if key == "xgboost" else key.rpartition(".")[2]
            lines += textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="# ")
            is_fixed = default and not issubclass(owners[key], Algorithm)
            lines.append(f"{name} = {default}" if is_fixed else f"# {name} = {default or ''}".rstrip())
    return "\n".join([*lines, ""])


def write_page() -> str:
    every = {name.capitalize(): describe(name) for name in PIPELINES}
    shared = [row for row in next(iter(every.values())) if all(row in rows for rows in every.values())]
    sections = {"Every pipeline": shared} | every
    lines = [INTRODUCTION]
    for title, rows in sections.items():
        lines += [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
        own = (row for row in rows if rows is shared or row not in shared)
        lines += [
            *(f"| `{key}` | {f'`{default}`' if default else ''} | {text} |" for key, default, text in own),
            "",
        ]
    return "\n".join(lines)


def generate() -> dict[Path, str]:
    return {ROOT / "docs/settings.md": write_page()} | {
        ROOT / f"conf/{name}.toml": write_toml(name) for name in PIPELINES
    }


if __name__ == "__main__":
    for path, content in generate().items():
        path.write_text(content, encoding="utf-8")
