"""The rows of plain delimited text, a partition at a time and with line numbers."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core import limits
from fitmill.core.errors import InputError
from fitmill.reading.blocks import Layout, read_blocks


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


def parse(path: Path, layout: Layout, source: str, skipped: int, partition_bytes: float) -> Iterator[Parsed]:
    """At least one partition, without the first `skipped` lines. A cell of several lines counts as one."""
    tables, odd_rows, size, start, done = [], list[tuple[int, str]](), 0, 0, 0
    for block in read_blocks(path, layout, source):
        tables.append(block.table)
        odd_rows += [(done + number, text.rstrip("\r\n")) for number, text in block.odd_rows]
        size, done = size + block.size, done + len(block.table) + len(block.odd_rows)
        if size + block.size / 2 < partition_bytes and not block.is_last:
            continue
        lines = np.arange(start + 1, done + 1, dtype=np.int32)
        lines = np.delete(lines, [line - start - 1 for line, _ in odd_rows]) if odd_rows else lines
        first = int(np.searchsorted(lines, np.int32(skipped + 1)))
        table, lines = pa.concat_tables(tables)[first:], lines[first:]
        for name in layout.wanted:
            _check_cells(table[name], name, lines, layout.separator, len(layout.names), source)
        yield Parsed(table, lines, [row for row in odd_rows if row[0] > skipped])
        tables, odd_rows, size, start = [], [], 0, done


def _has_line_break(column: pa.ChunkedArray) -> bool:
    """Searched in all cells' bytes at once, which is far quicker than cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in map(bytes, filter(None, buffers)))


def _check_cells(
    column: pa.ChunkedArray, name: str, lines: np.ndarray, separator: str, width: int, source: str
) -> None:
    """Refuse a huge cell, and one that a stray quote has filled with the rows after it."""
    if column.null_count == len(column):
        return
    lengths = pc.binary_length(column)
    longest = pc.max(lengths).as_py()
    if 1 < width < longest and _has_line_break(column):
        has_rows = pc.greater_equal(pc.count_substring(column, separator), width - 1)
        row = pc.index(pc.and_(has_rows, pc.match_substring_regex(column, "[\r\n]")), True).as_py()
        if row >= 0:
            raise unclosed_quote(source, lines[row])
    if longest > limits.CELL_BYTES:
        line = lines[pc.index(lengths, longest).as_py()]
        raise InputError(
            f"{source}, line {line}: column {name} has a cell past the limit of {limits.CELL_BYTES:,} bytes."
        )
