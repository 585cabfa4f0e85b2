"""Plain delimited text into a raw table: its first rows say where the table starts and how it is written."""

import csv
import itertools
import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core import limits
from fitmill.core.errors import EmptyTable, InputError, name_some
from fitmill.core.numbers import find_decimal_mark
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.reading.asides import remove_asides, sort_odd_rows
from fitmill.reading.blocks import Layout
from fitmill.reading.dialect import read_lines
from fitmill.reading.header import find_start, is_note, name_columns
from fitmill.reading.parsing import parse, unclosed_quote

Choose = Callable[[list[str]], list[str]]
"""From a file's column names to those that are worth reading."""

SAMPLE_CELLS = 20_000


class Request(NamedTuple):
    known: Collection[str]
    """Normalized column names, which mark the header."""
    choose: Choose = list
    partition_bytes: float = math.inf
    """About how much of the file makes one partition."""


def check_width(columns: int, source: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Save ratings with one per row: user, item, rating."
        )


def read_delimited(
    path: Path, separator: str, source: str, settings: FileSettings, request: Request
) -> Iterator[RawTable]:
    sample = _read_sample(path, separator, source)
    start = find_start(sample, request.known, settings.header)
    above, body = sample[: start.skipped - bool(start.header)], sample[start.skipped :]
    header = start.header or [str(number + 1) for number in range(start.width)]
    names, unnamed, repeated = name_columns(header + [""] * (start.width - len(header)))
    wanted = request.choose(names) if start.header else names
    unread = sorted(set(names) - set(wanted), key=names.index)
    decimal = find_decimal_mark(
        itertools.islice((cell for row in body for cell in row if "," in cell or "." in cell), 2000)
    )
    # Some programs leave out the empty cells at a row's end; then no row spells one out.
    may_pad = not any(
        len(row) == len(names) and not row[-1].strip() for row in body if not is_note(row, len(names))
    )
    notes = []
    if repeated:
        notes.append(
            f"Columns with the same name are kept apart: {name_some(f'{name} (2)' for name in repeated)}."
        )
    titles = [number + 1 for number, row in enumerate(above) if "".join(row).strip()]
    for parsed in parse(
        path, Layout(separator, names, wanted), source, start.skipped, request.partition_bytes
    ):
        rows = remove_asides(
            sort_odd_rows(parsed, names, separator, source, may_pad),
            dict(zip(names, start.header or [], strict=False)),
        )
        if skipped := sorted([*titles, *rows.skipped]):
            notes.append(f"Not part of the table: line {name_some(skipped)}.")
        empty = [
            name
            for name in (unnamed if start.header else names[1:][-1:])
            if name in wanted and _is_empty(rows.table[name])
        ]
        cautions = []
        if rows.padded:
            cautions.append(f"Line {name_some(rows.padded)} ends early; the missing cells are read as blank.")
        yield RawTable(
            rows.table.drop_columns(empty),
            rows.lines,
            source,
            has_header=bool(start.header),
            decimal=decimal,
            malformed=rows.malformed,
            unread=unread,
            unnamed=[name for name in unnamed if name not in empty],
            notes=notes,
            cautions=cautions,
        )
        notes, titles = [], []


def _read_sample(path: Path, separator: str, source: str) -> list[list[str]]:
    rows: list[list[str]] = []
    cells = 0
    try:
        for row in csv.reader(read_lines(path, "utf-8", source), delimiter=separator):
            check_width(len(row), source)
            rows.append(row)
            cells += max(len(row), 20) if "".join(row).strip() else 0
            if cells > SAMPLE_CELLS and len(rows) > 50:
                break
    except csv.Error:
        raise unclosed_quote(source, len(rows) + 1) from None
    if not cells:
        raise EmptyTable(f"{source} is empty.")
    return rows


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column.null_count == len(column) or bool(pc.all(pc.utf8_is_space(column)).as_py())
