"""Rows among the data that are not data, and rows with too few or too many cells."""

import csv
import itertools
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core.numbers import BLANK_WORDS, is_number
from fitmill.reading.dialect import UNIT_SEPARATOR
from fitmill.reading.header import is_note
from fitmill.reading.parsing import Parsed, unclosed_quote

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|average:?|合计|总计", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].*[)\]]|[-%$€£]|USD|EUR|stars|months|years")


class Sorted(NamedTuple):
    table: pa.Table
    lines: np.ndarray
    malformed: list[tuple[int, str]]
    skipped: list[int]
    """The lines that hold text and are not part of the table."""
    padded: list[int]


def sort_odd_rows(parsed: Parsed, names: list[str], separator: str, source: str, may_pad: bool) -> Sorted:
    """Each is a note, or lacks or has extra empty cells at its end and joins the table, or is malformed."""
    table, lines, odd_rows = parsed
    mended, malformed, skipped, padded = {}, [], list[int](), list[int]()
    for line, text in odd_rows:
        if "\n" in text or "\r" in text:
            raise unclosed_quote(source, line)
        row = next(csv.reader([text], delimiter=separator), [])
        if is_note(row, len(names)) or (len(row) < len(names) and _TOTAL.fullmatch(row[0].strip())):
            if "".join(row).strip():
                skipped.append(line)
        elif not "".join(row[len(names) :]).strip() and (len(row) > len(names) or may_pad):
            if len(row) < len(names):
                padded.append(line)
            mended[line] = dict(zip(names, (cell or None for cell in row), strict=False))
        else:
            malformed.append((line, text.replace(UNIT_SEPARATOR, ", ")))
    if mended:
        table = pa.concat_tables([table, pa.Table.from_pylist(list(mended.values()), table.schema)])
        lines = np.append(lines, np.array(list(mended), np.int32))
        order = np.argsort(lines, kind="stable")
        table, lines = table.take(order), lines[order]
    return Sorted(table, lines, malformed, skipped, padded)


def remove_asides(rows: Sorted, header: dict[str, str]) -> Sorted:
    """Without empty rows, notes, the header again, a row of units under it, and totals at the end."""
    table, lines = rows.table, rows.lines
    has_text = _find_notes(table, header)

    def texts(row: int) -> list[str]:
        return [
            text for cell in table.slice(row, 1).to_pylist()[0].values() if (text := (cell or "").strip())
        ]

    for row in itertools.islice((row for row in range(len(table) - 1, -1, -1) if row not in has_text), 20):
        if (found := texts(row)) and not _TOTAL.fullmatch(found[0]):
            break
        has_text[row] = bool(found)
    if header and len(table) and (found := texts(0)) and all(map(_UNIT.fullmatch, found)):
        has_text[0] = True
    if header:
        has_text |= dict.fromkeys(_find_further_headers(table), True)
    if not has_text:
        return rows
    skipped = [*rows.skipped, *(int(lines[row]) for row in has_text if has_text[row])]
    return rows._replace(
        table=_without(table, sorted(has_text)), lines=np.delete(lines, list(has_text)), skipped=skipped
    )


def _find_further_headers(table: pa.Table) -> list[int]:
    """Surveys word each question under its name: first rows with words above every column of numbers."""
    cells = [[(cell or "").strip() for cell in column.to_pylist()] for column in table[:25].columns[:200]]
    further: list[int] = []
    for row in range(min(2, len(table))):
        if any(not column[row] or is_number(column[row]) for column in cells[1:]):
            break
        below = [(column[row], list(filter(None, column[2:]))) for column in cells]
        heads = [head for head, rest in below if rest and all(map(is_number, rest))]
        if len(heads) < 3 or any(head.lower() in BLANK_WORDS for head in heads):
            break
        further.append(row)
    return further


def _find_notes(table: pa.Table, header: dict[str, str]) -> dict[int, bool]:
    """Rows with only a note in their first cell, and repeats of the header; and whether each has text."""
    has_text: dict[int, bool] = {}
    names, offset = table.column_names, 0
    for batch in table.to_batches():
        if all(column.null_count for column in batch.columns[1:] or batch.columns):
            rows = np.arange(len(batch))
            for column in batch.columns[1:]:
                rows = rows[column.is_null().to_numpy(zero_copy_only=False)[rows]] if len(rows) else rows
            for row, text in zip(rows.tolist(), batch[0].take(rows).to_pylist(), strict=True):
                if is_note([text or ""], len(names)):
                    has_text[offset + row] = bool(text and text.strip())
        for row in (
            pc.indices_nonzero(pc.equal(batch[0], header[names[0]])).to_pylist() if names[0] in header else ()
        ):
            if all((batch[name][row].as_py() or "") == header.get(name, "") for name in names):
                has_text[offset + row] = True
        offset += len(batch)
    return has_text


def _without(table: pa.Table, rows: list[int]) -> pa.Table:
    """Slices copy nothing, which matters for the usual large file with a footer."""
    if len(rows) > 200:
        return table.filter(~np.isin(np.arange(len(table)), rows))
    edges = [-1, *rows, len(table)]
    return pa.concat_tables([table[before + 1 : after] for before, after in itertools.pairwise(edges)])
