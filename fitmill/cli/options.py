"""The options that several commands share."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from cyclopts import Parameter

if TYPE_CHECKING:
    from fitmill.core.pipelines import Pipeline
    from fitmill.core.settings import PipelineSettings
    from fitmill.storage.configuration import Configuration
    from fitmill.storage.workspace import Workspace


Flag = Annotated[bool, Parameter(negative="", show_default=False)]
AsJson = Annotated[Flag, Parameter(name="--json", help="Print one JSON object.")]
Model = Annotated[
    str | None, Parameter(help="A run id, a version, an alias, NAME or NAME/VERSION. Default: the champion.")
]
Out = Annotated[Path | None, Parameter(help="The file to write: .csv or .parquet.")]
Test = Annotated[Path | None, Parameter(help="A file of rows that judge the model and never train it.")]
Items = Annotated[Path | None, Parameter(help="A catalogue: item ids, titles, and columns to filter by.")]
Keep = Annotated[
    int, Parameter(help="For cleaning: how many of each name's latest runs to keep, with their steps.")
]
Versions = Annotated[
    Flag, Parameter(help="For cleaning: also remove older versions that were never champion.")
]
Length = Annotated[int, Parameter(name=["-n", "--n"], help="The length of a list.")]


@Parameter(name="*", group="Workspace and settings")
@dataclass(frozen=True, kw_only=True)
class Place:
    workspace: Annotated[
        Path | None,
        Parameter(help="The folder of conf/, data/ and mlflow.db. Default: FITMILL_WORKSPACE, else here."),
    ] = None

    def open(self) -> Workspace:
        from fitmill.storage.workspace import Workspace

        return Workspace.locate(self.workspace)


@Parameter(name="*", group="Workspace and settings")
@dataclass(frozen=True, kw_only=True)
class Configured(Place):
    config: Annotated[Path | None, Parameter(help="A TOML file of settings, or the name of a recipe.")] = None
    assignments: Annotated[
        list[str],
        Parameter(
            name="--set",
            negative="",
            json_list=False,
            show_default=False,
            help="KEY=VALUE, over the conf file. May be repeated.",
        ),
    ] = field(default_factory=list)

    def with_settings(self, table: str, **values: Any) -> Self:
        """With a command's own options, where they are given, as settings of a table."""
        given = (
            f"{table}.{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in values.items()
            if value is not None
        )
        return replace(self, assignments=[*self.assignments, *given])

    def settings[AnySettings: PipelineSettings](self, pipeline: Pipeline[AnySettings]) -> AnySettings:
        """What the conf file and `--set` say together."""
        return self.configuration(pipeline).parse(pipeline)

    def configuration(self, pipeline: Pipeline) -> Configuration:
        from fitmill.storage.configuration import Configuration, find_config, parse_assignments

        return Configuration(
            find_config(self.open(), pipeline.name, self.config), parse_assignments(self.assignments)
        )


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Filters:
    where: Annotated[
        list[str],
        Parameter(
            negative="",
            json_list=False,
            show_default=False,
            help="COLUMN=VALUE, on the catalogue. May be repeated.",
        ),
    ] = field(default_factory=list)
    only: Annotated[Path | None, Parameter(help="A file of the item ids that a list may hold.")] = None
    exclude: Annotated[Path | None, Parameter(help="A file of item ids that no list may hold.")] = None


HERE, DEFAULTS, UNFILTERED = Place(), Configured(), Filters()


def print_json(value: Any) -> None:
    print(json.dumps(value, default=str, allow_nan=False))
