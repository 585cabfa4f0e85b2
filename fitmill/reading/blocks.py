"""Delimited text through Arrow's parser, a block on each thread.

Arrow's own threads cannot number the rows that they set aside, and they go over quoted text twice. So the
file is cut at line ends here, and each block ends with a mark. A mark that does not come out as a row of its
own was inside a quoted cell, and its block is parsed again with the next.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fitmill.core import limits
from fitmill.core.errors import InputError
from fitmill.core.parallel import map_threads, thread_count

MOST_JOINED = 16


class Layout(NamedTuple):
    separator: str
    names: list[str]
    wanted: list[str]


class Block(NamedTuple):
    table: pa.Table
    """The rows that have the table's number of cells, as text."""
    odd_rows: list[tuple[int, str]]
    """The number in the block, from 1, and the text of each other row."""
    size: int
    is_last: bool


def read_blocks(path: Path, layout: Layout, source: str) -> Iterator[Block]:
    cuts, unfinished = _cut(path, source), b""
    while batch := list(itertools.islice(cuts, 4 * thread_count())):
        for (text, is_last), block in zip(
            batch, map_threads(lambda cut: _parse(*cut, layout), batch), strict=True
        ):
            if unfinished:
                text = unfinished + text
                block = _parse(text, is_last, layout)
            if isinstance(block, pa.ArrowInvalid) and "UTF8" in str(block):
                raise UnicodeError
            if isinstance(block, pa.ArrowInvalid) or len(text) > MOST_JOINED * limits.LINE_BYTES:
                raise _endless_row(source)
            unfinished = b"" if block else text
            if block:
                yield block


def _endless_row(source: str) -> InputError:
    return InputError(
        f"{source} has a quote that is never closed, or a line longer than the limit of "
        f"{limits.LINE_BYTES:,} bytes."
    )


def _cut(path: Path, source: str) -> Iterator[tuple[bytes, bool]]:
    """Whole lines, and whether they are the last. An even count of quotes most likely ends a row too."""
    size = path.stat().st_size
    with path.open("rb") as file:
        while (text := file.read(limits.LINE_BYTES)) and file.tell() < size:
            if not (last := _line_start(text, len(text))):
                raise _endless_row(source)
            end, quotes = last, np.count_nonzero(np.frombuffer(text, np.uint8, last) == ord('"'))
            for _ in range(1000):
                if quotes % 2 and (earlier := _line_start(text, end - 1)):
                    end, quotes = earlier, quotes - text.count(b'"', earlier, end)
            end = last if quotes % 2 else end
            file.seek(end - len(text), 1)
            yield text[:end], False
    yield text, True


def _line_start(text: bytes, end: int) -> int:
    """Just after the last line break before `end`, or 0. A carriage return at the end may be half of one."""
    start = text.rfind(b"\n", 0, end) + 1
    return max(start, text.rfind(b"\r", start, max(0, end - 1)) + 1)


def _parse(text: bytes, is_last: bool, layout: Layout) -> Block | pa.ArrowInvalid | None:
    """None if the text ends inside a cell. An error is returned, since the text may start inside one."""
    separator, names, wanted = layout
    odd_rows: list[tuple[int, str]] = []
    mark = "" if is_last else separator * len(names) + "end"

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows.append((row.number, row.text))
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(marked := text + mark.encode()),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(marked) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        return error
    if mark and (len(table) + len(odd_rows), mark) not in odd_rows[-1:]:
        return None
    blank = pa.nulls(len(table), pa.string())  # Older exports have dozens of empty columns, which share this.
    table = pa.table(
        [blank if column.null_count == len(table) else column for column in table.columns], wanted
    )
    return Block(table, odd_rows[: len(odd_rows) - bool(mark)], len(text), is_last)
