"""The results that every pipeline's first and last steps have."""

from collections.abc import Iterator
from dataclasses import dataclass

from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.reading.delimited import Request
from fitmill.reading.files import read_partitions
from fitmill.storage.results import Batches
from fitmill.storage.steps import Source


@dataclass(frozen=True)
class Ingested:
    partitions: Batches[RawTable]


@dataclass(frozen=True)
class Report:
    page: bytes
    notes: list[str]


def ingest_file(source: Source, settings: FileSettings, request: Request) -> Ingested:
    def partitions() -> Iterator[RawTable]:
        yield from read_partitions(source.path, settings, request)
        if source.has_changed():
            raise InputError(
                f"{source.path.name} changed while it was being read. Run again once it is complete."
            )

    return Ingested(Batches(partitions()))
