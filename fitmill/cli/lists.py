"""What the commands of ratings and of events share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from fitmill.cli.options import AsJson, Configured, Filters, Flag, Items, Length, Model, Out
from fitmill.core.lazy import Lazy
from fitmill.reading.sources import DataFile

Users = Annotated[
    list[str] | None,
    Parameter(negative="", json_list=False, allow_leading_hyphen=True, help="A user's id. May be repeated."),
]
Everyone = Annotated[Flag, Parameter(name="--all", help="Every user of the model.")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Listing(Filters):
    n: Length = 10
    out: Out = None
    items: Items = None
    model: Model = None
    as_json: AsJson = False

    def deliver(
        self, pipeline: str, options: Configured, make: str, *arguments: Any, file: Path | None = None
    ) -> None:
        """`make` is the import path of a function from a model, a batch and the `arguments` to an output."""
        from fitmill.cli.results import deliver, open_model
        from fitmill.core.pipelines import find_pipeline
        from fitmill.storage.batch import Batch

        inputs = file, self.items, self.only, self.exclude
        model, version, settings = open_model(find_pipeline(pipeline), options, self.model, self.out, *inputs)
        batch = Batch(
            settings,
            [DataFile.of(file)] if file else [],
            self.n,
            self.items,
            self.where,
            self.only,
            self.exclude,
        )
        deliver(Lazy(make).load()(model, batch, *arguments), version, self.out, self.as_json)


USUAL = Listing()
