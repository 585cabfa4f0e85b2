"""The results that every pipeline's first and last steps have."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.orchestration.context import CURRENT_RUN
from fitmill.orchestration.step import StepTask
from fitmill.reading.delimited import Request
from fitmill.reading.files import no_rows, read_partitions
from fitmill.reports.progress import say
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
        yield from read_partitions(source.file, settings, request)
        if source.has_changed():
            raise InputError(f"{source.name} changed while it was being read. Run again once it is complete.")

    return Ingested(Batches(partitions()))


def ingest_files(
    ingest: StepTask[..., Ingested], sources: Sequence[Source], step_label: str, /, **settings: Any
) -> list[Step[Ingested]]:
    """A step for each file, so that a new one is the only one read. Those without rows are left out."""
    steps = [
        ingest.labelled(source.name if len(sources) > 1 else step_label)(source=source, **settings)
        for source in sources
    ]
    if not (filled := [each for each in steps if each.result.partitions.loaders]):
        raise no_rows([source.file for source in sources])
    return filled


def read_audit(cleaned: Step[Any]) -> RowAudit:
    audit: RowAudit = cleaned.result.audit
    audit.count_files([source.name for source in CURRENT_RUN.get().data])
    return audit


def say_reading(cleaned: Step[Any], more: Sequence[str] = ()) -> None:
    """How the data was read, as `check` says it, before anything trains on it."""
    audit = read_audit(cleaned)
    for line in (*audit.notes, *more, f"{audit}."):
        say(f"    {line}")
