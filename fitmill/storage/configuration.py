"""Settings from a conf file and from `--set`."""

import tomllib
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from fitmill.core.errors import InputError, suggest
from fitmill.core.pipelines import Pipeline
from fitmill.core.settings import PipelineSettings, merge, nest, parse_value
from fitmill.storage.workspace import Workspace


def packaged_files() -> dict[str, Path]:
    return {path.name: path for path in sorted(Path(str(files("fitmill.conf"))).glob("*.toml"))}


def find_config(workspace: Workspace, pipeline: str, given: Path | None) -> Path | None:
    """The file itself, else one of that name in the workspace's conf/, else a recipe of that name.

    With none given, the workspace's conf/PIPELINE.toml, if it is there.
    """
    if given is None:
        default = workspace.conf / f"{pipeline}.toml"
        return default if default.is_file() else None
    name = given.name if given.suffix == ".toml" else f"{given.name}.toml"
    by_name = (
        [workspace.conf / name, packaged_files().get(name)] if str(given.parent) in (".", "conf") else []
    )
    if found := next((path for path in (given, *by_name) if path and path.is_file()), None):
        return found
    raise InputError(f"There is no conf file {given}.{suggest(name, packaged_files())}")


class Configuration(NamedTuple):
    """Where settings come from. A run keeps this, so that another attempt sees a mended file."""

    file: Path | None
    changes: Mapping[str, Any]

    def parse[AnySettings: PipelineSettings](self, pipeline: Pipeline[AnySettings]) -> AnySettings:
        """Defaults yield to the conf file, and that to `changes`."""
        return pipeline.settings.parse(merge(read_config(self.file), nest(self.changes)))


def read_config(path: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, OSError) as error:
        raise InputError(f"{path} cannot be read as TOML in UTF-8: {error}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """`KEY=VALUE` texts as nested tables. A value is TOML, or else plain text."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: write KEY=VALUE, such as --set seed=1.")
        values = merge(values, nest({key.strip(): parse_value(text)}))
    return values
