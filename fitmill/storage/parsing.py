"""Plain delimited text through Arrow's parser, a piece at a time and with line numbers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitmill.core import limits
from fitmill.core.errors import InputError


class Parsed(NamedTuple):
    table: pa.Table
    """The rows that have the table's number of cells, as text."""
    lines: np.ndarray
    odd_rows: list[tuple[int, str]]
    """The line and the text of each other row."""


def unclosed_quote(source: str, line: int) -> InputError:
    return InputError(
        f'{source}, line {line}: a quote (") opens there and runs on into the next rows. Close or remove it.'
    )


def parse(
    path: Path,
    separator: str,
    source: str,
    names: list[str],
    wanted: list[str],
    skipped: int,
    piece_bytes: float,
) -> Iterator[Parsed]:
    """At least one piece, without the first `skipped` lines. A quoted cell of several lines counts as one."""
    waiting: list[tuple[int, str]] = []
    done = 0
    for table, is_last in _read_pieces(path, separator, source, names, wanted, piece_bytes, waiting):
        # Arrow reads ahead, so some odd rows may belong to a later piece.
        lines = np.arange(done + 1, done + len(table) + len(waiting) + 1, dtype=np.int32)
        if waiting:
            lines = lines[~np.isin(lines, [line for line, _ in waiting])][: len(table)]
        done = int(lines[-1]) if len(lines) else done
        odd_rows = [row for row in waiting if is_last or row[0] < done]
        del waiting[: len(odd_rows)]
        first = int(np.searchsorted(lines, skipped + 1))
        table, lines = table[first:], lines[first:]
        for name in wanted:
            _check_cells(table[name], name, lines, separator, len(names), source)
        yield Parsed(table, lines, [(line, text.rstrip("\r\n")) for line, text in odd_rows if line > skipped])


def _read_pieces(
    path: Path,
    separator: str,
    source: str,
    names: list[str],
    wanted: list[str],
    piece_bytes: float,
    odd_rows: list[tuple[int, str]],
) -> Iterator[tuple[pa.Table, bool]]:
    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows.append((row.number, row.text))
        return "skip"

    # Arrow numbers the odd rows only on one thread.
    reading = pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=limits.LINE_BYTES)
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    schema = pa.schema(dict.fromkeys(wanted, pa.string()))
    converting = pyarrow.csv.ConvertOptions(
        column_types=schema, include_columns=wanted, null_values=[""], strings_can_be_null=True
    )
    batches: list[pa.RecordBatch] = []
    try:
        with pa.OSFile(str(path)) as file:
            for batch in pyarrow.csv.open_csv(file, reading, parsing, converting):
                if len(batches) * limits.LINE_BYTES >= piece_bytes:
                    yield pa.Table.from_batches(batches, schema), False
                    batches = []
                batches.append(batch)
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError from None
        raise InputError(
            f"{source} has a quote that is never closed, or a line longer than the limit of "
            f"{limits.LINE_BYTES:,} bytes."
        ) from None
    yield pa.Table.from_batches(batches, schema), True


def _check_cells(
    column: pa.ChunkedArray, name: str, lines: np.ndarray, separator: str, width: int, source: str
) -> None:
    """Refuse a huge cell, and one that a stray quote has filled with the rows after it."""
    lengths = pc.binary_length(column)
    longest = pc.max(lengths).as_py() or 0
    if 1 < width < longest and any(
        b"\n" in (text := chunk.buffers()[2].to_pybytes()) or b"\r" in text
        for chunk in column.chunks
        if chunk.buffers()[2]
    ):
        has_rows = pc.greater_equal(pc.count_substring(column, separator), width - 1)
        if (
            row := pc.index(pc.and_(has_rows, pc.match_substring_regex(column, "[\r\n]")), True).as_py()
        ) >= 0:
            raise unclosed_quote(source, lines[row])
    if longest > limits.CELL_BYTES:
        line = lines[pc.index(lengths, longest).as_py()]
        raise InputError(
            f"{source}, line {line}: column {name} has a cell past the limit of {limits.CELL_BYTES:,} bytes."
        )
