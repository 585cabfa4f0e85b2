"""Plain delimited text into cells. Arrow parses; the rows that are not the table's are sorted out here."""

import csv
import itertools
import re
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fitmill.core import limits
from fitmill.core.cells import Cells
from fitmill.core.errors import InputError, name_some
from fitmill.core.numbers import find_decimal_mark
from fitmill.core.settings import FileSettings
from fitmill.storage.dialect import read_lines
from fitmill.storage.header import find_start, is_note, name_columns

Choose = Callable[[list[str]], list[str]]
"""From a file's column names to those that are worth reading."""

SAMPLE_CELLS = 20_000
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?|合计|总计", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|[-%$€£]|USD|EUR|stars|months|years")


def check_width(columns: int, source: str) -> None:
    if columns > limits.COLUMNS:
        raise InputError(
            f"{source} has {columns:,} columns, and the limit is {limits.COLUMNS:,}. "
            "Save ratings with one per row: user, item, rating."
        )


def read_delimited(
    path: Path, separator: str, source: str, settings: FileSettings, known: Collection[str], choose: Choose
) -> Cells:
    sample = _read_sample(path, separator, source)
    start = find_start(sample, known, settings.header)
    header = start.header or [str(number + 1) for number in range(start.width)]
    names, unnamed, repeated = name_columns(header + [""] * (start.width - len(header)))
    wanted = choose(names) if start.header else names
    table, lines, odd_rows = _parse(path, separator, source, names, wanted, start.skipped)

    notes = [
        f"Columns with the same name are kept apart: {name_some(f'{name} (2)' for name in repeated)}."
    ] * bool(repeated)
    skipped = [
        number + 1
        for number, row in enumerate(sample[: start.skipped - bool(start.header)])
        if "".join(row).strip()
    ]
    # Some programs leave out the empty cells at a row's end; then no row spells one out.
    may_pad = not any(
        len(row) == len(names) and not row[-1].strip()
        for row in sample[start.skipped :]
        if not is_note(row, len(names))
    )
    mended, malformed = [], []
    for line, text in odd_rows:
        row = (
            next(csv.reader([text], delimiter=separator), [])
            if "\n" not in text and "\r" not in text
            else None
        )
        if row is None:
            raise _unclosed_quote(source, line)
        if is_note(row, len(names)) or (len(row) < len(names) and _TOTAL.fullmatch(row[0].strip())):
            skipped += [line] * bool("".join(row).strip())
        elif not "".join(row[len(names) :]).strip() and (len(row) > len(names) or may_pad):
            mended.append((line, dict(zip(names, (cell or None for cell in row), strict=False))))
        else:
            malformed.append((line, text.replace(separator, ", ") if separator == "\x1f" else text))
    if mended:
        table = pa.concat_tables([table, pa.Table.from_pylist([row for _, row in mended], table.schema)])
        lines = np.append(lines, np.array([line for line, _ in mended], np.int32))
        order = np.argsort(lines, kind="stable")
        table, lines = table.take(order), lines[order]

    aside = _find_asides(table, dict(zip(names, start.header or [], strict=False)))
    if aside:
        skipped += [int(lines[row]) for row, has_text in aside.items() if has_text]
        table, lines = _without(table, sorted(aside)), np.delete(lines, list(aside))
    if skipped:
        notes.append(f"Not part of the table: line {name_some(sorted(skipped))}.")
    empty = [
        name
        for name in (unnamed if start.header else names[-1:])
        if name in wanted and _is_empty(table[name])
    ]
    texts = (cell for row in sample[start.skipped :] for cell in row if "," in cell or "." in cell)
    return Cells(
        table.drop_columns(empty),
        lines,
        source,
        has_header=bool(start.header),
        decimal=find_decimal_mark(itertools.islice(texts, 2000)),
        malformed=malformed,
        unread=[name for name in names if name not in set(wanted)] if len(wanted) < len(names) else [],
        unnamed=[name for name in unnamed if name not in empty],
        notes=notes,
    )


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
        raise _unclosed_quote(source, len(rows) + 1) from None
    if not cells:
        raise InputError(f"{source} is empty.")
    return rows


def _parse(
    path: Path, separator: str, source: str, names: list[str], wanted: list[str], skipped: int
) -> tuple[pa.Table, np.ndarray, list[tuple[int, str]]]:
    """The rows with the table's number of cells, their lines, and the other rows' lines and texts."""
    odd_rows: list[tuple[int, str]] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        odd_rows.append((row.number, row.text))
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            pa.OSFile(str(path)),
            # Arrow numbers the odd rows only on one thread.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=limits.LINE_BYTES),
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
        if "UTF8" in str(error):
            raise UnicodeError from None
        raise InputError(
            f"{source} has a quote that is never closed, or a line longer than {limits.LINE_BYTES:,} bytes."
        ) from None
    lines = np.arange(1, len(table) + len(odd_rows) + 1, dtype=np.int32)
    if odd_rows:
        lines = np.delete(lines, [line - 1 for line, _ in odd_rows])
    first = int(np.searchsorted(lines, skipped + 1))
    table, lines = table[first:], lines[first:]
    for name in wanted:
        _check_cells(table[name], name, lines, separator * (len(names) > 1), len(names), source)
    return table, lines, [(line, text.rstrip("\r\n")) for line, text in odd_rows if line > skipped]


def _check_cells(
    column: pa.ChunkedArray, name: str, lines: np.ndarray, separator: str, width: int, source: str
) -> None:
    """Refuse a huge cell, and one that a stray quote has filled with the rows after it."""
    longest = pc.max(pc.binary_length(column)).as_py() or 0
    if separator and longest > width:
        long_cells = column.filter(pc.greater(pc.binary_length(column), width))
        swallowed = pc.and_(
            pc.greater_equal(pc.count_substring(long_cells, separator), width - 1),
            pc.or_(pc.match_substring(long_cells, "\n"), pc.match_substring(long_cells, "\r")),
        )
        if pc.any(swallowed).as_py():
            raise _unclosed_quote(source, lines[pc.index(column, long_cells.filter(swallowed)[0]).as_py()])
    if longest > limits.CELL_CHARACTERS:
        line = lines[pc.index(pc.binary_length(column), longest).as_py()]
        raise InputError(
            f"{source}, line {line}: column {name} has a cell of more than {limits.CELL_CHARACTERS:,} bytes."
        )


def _unclosed_quote(source: str, line: int) -> InputError:
    return InputError(
        f'{source}, line {line}: a quote (") opens there and runs on into the next rows. Close or remove it.'
    )


def _is_empty(column: pa.ChunkedArray) -> bool:
    return column.null_count == len(column) or bool(pc.all(pc.utf8_is_space(column)).as_py())


def _find_asides(table: pa.Table, header: dict[str, str]) -> dict[int, bool]:
    """Rows of the table's width that are not data, and whether each holds any text.

    They are empty rows, notes, the header again, a row of units under it, and totals at the end.
    """
    aside: dict[int, bool] = {}
    names, offset = table.column_names, 0
    for batch in table.to_batches():
        blanks = sum(column.null_count for column in batch.columns)
        suspects = pc.equal(batch[0], header[names[0]]).fill_null(False) if names[0] in header else None
        if blanks >= len(names) - 1 and blanks:
            rows = np.arange(len(batch))
            for column in batch.columns[1:]:
                rows = rows[column.is_null().to_numpy(zero_copy_only=False)[rows]] if len(rows) else rows
            for row, text in zip(rows.tolist(), batch[0].take(rows).to_pylist(), strict=True):
                if is_note([text or ""], len(names)):
                    aside[offset + row] = bool(text and text.strip())
        for row in pc.indices_nonzero(suspects).to_pylist() if suspects else ():
            if all((batch[name][row].as_py() or "") == header.get(name, "") for name in names):
                aside[offset + row] = True
        offset += len(batch)

    def texts(row: int) -> list[str]:
        return [
            text for cell in table.slice(row, 1).to_pylist()[0].values() if (text := (cell or "").strip())
        ]

    for row in itertools.islice((row for row in range(len(table) - 1, -1, -1) if row not in aside), 20):
        if (found := texts(row)) and not _TOTAL.fullmatch(found[0]):
            break
        aside[row] = bool(found)
    if header and len(table) and (found := texts(0)) and all(map(_UNIT.fullmatch, found)):
        aside[0] = True
    return aside


def _without(table: pa.Table, rows: list[int]) -> pa.Table:
    """Slices copy nothing, which matters for the usual large file with a footer."""
    if len(rows) > 200:
        return table.filter(~np.isin(np.arange(len(table)), rows))
    edges = [-1, *rows, len(table)]
    return pa.concat_tables([table[before + 1 : after] for before, after in itertools.pairwise(edges)])
