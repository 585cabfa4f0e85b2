"""The results that every pipeline's first and last steps have."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.reading.delimited import Request
from fitmill.reading.files import read_partitions
from fitmill.reports.summary import Summary
from fitmill.storage.results import Batches
from fitmill.storage.steps import Source, Step


@dataclass(frozen=True)
class Ingested:
    partitions: Batches[RawTable]


@dataclass(frozen=True)
class Report:
    """All of a report that does not depend on its run."""

    body: str
    summary: Summary
    shipped: str
    """How the shipped model differs from the tested one."""
    notes: list[str]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Those that a caller gets too."""


def list_partitions(raws: list[Step[Ingested]]) -> list[Callable[[], RawTable]]:
    return [load for raw in raws for load in raw.result.partitions.loaders]


def ingest_file(source: Source, settings: FileSettings, request: Request) -> Ingested:
    def partitions() -> Iterator[RawTable]:
        yield from read_partitions(source.path, settings, request)
        if source.has_changed():
            raise InputError(
                f"{source.path.name} changed while it was being read. Run again once it is complete."
            )

    return Ingested(Batches(partitions()))
