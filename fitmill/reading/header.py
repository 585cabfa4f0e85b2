"""Where a table starts among a file's first rows, and what its columns are called."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from statistics import median_high
from typing import NamedTuple

from fitmill.core.numbers import is_number
from fitmill.core.text import normalize_name

MOST_TITLE_ROWS = 30


class Start(NamedTuple):
    header: list[str] | None
    skipped: int
    """The rows before the data, the header among them."""
    width: int


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell.strip()]


def is_note(row: list[str], width: int) -> bool:
    """A row that is not data: empty, a comment, or one cell of prose such as a title or a footer."""
    filled = _filled(row)
    if not filled or (row[0].startswith("# ") and len(row) != width):
        return True
    text = filled[0].strip()
    return len(filled) == 1 < width and not is_number(text) and (" " in text or not text[0].isalnum())


def find_start(rows: list[list[str]], known: Collection[str], has_header: bool | None) -> Start:
    """The header is the first row that is fuller than all above it and has a known name or no number.

    Without a known name it must also stand above numbers, or it could be a row of ids.
    """
    widths = Counter(len(row) for row in rows if len(_filled(row)) > 1)
    width = max(widths, key=lambda count: (widths[count], count), default=1)
    fills = [len(_filled(row)) for row in rows]
    typical = median_high(fill for fill in fills if fill)
    best: tuple[int, int] | None = None
    for at, row in enumerate(rows[:MOST_TITLE_ROWS] if has_header is not False else []):
        blank_corner = bool(row) and not row[0].strip()
        if fills[at] + blank_corner < typical or fills[at] < min(2, width):
            continue
        names = sum(normalize_name(cell) in known for cell in row)
        wordy = not any(map(is_number, _filled(row)))
        if best and not (wordy and names > best[1]):
            break
        if (
            names
            or has_header
            or (blank_corner and _has_row_labels(rows[at + 1 :]))
            or _heads(row, rows[at + 1 :])
        ):
            best = at, names  # The next row may yet be a better header, under a row of group names.
        else:
            break
    if best:
        return Start(rows[best[0]], best[0] + 1, max(width, len(rows[best[0]])))
    titles = (
        (fill < 2 <= width and not any(map(is_number, row))) or is_note(row, width)
        for row, fill in zip(rows, fills, strict=True)
    )
    return Start(None, next((at for at, title in enumerate(titles) if not title), 0), width)


def _has_row_labels(rows: list[list[str]]) -> bool:
    return all(row[0].strip() for row in rows if len(_filled(row)) > 1)


def _heads(row: list[str], below: list[list[str]]) -> bool:
    """Whether most of the columns that hold numbers have a word in this row."""
    words = []
    for position, cell in enumerate(row[:200]):
        column = _filled([other[position] for other in below[:50] if position < len(other)])
        if cell.strip() and sum(map(is_number, column)) > len(column) / 2:
            words.append(not is_number(cell) and any(character.isalpha() for character in cell))
    return sum(words) > len(words) / 2


def name_columns(header: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Distinct names for a header's cells; those made up for blanks; and the names that were repeated."""
    names: dict[str, None] = {}
    unnamed, repeated = [], []
    for position, cell in enumerate(header):
        name = base = unicodedata.normalize("NFC", cell).strip().strip("\0")
        if not base or base == f"Unnamed: {position}":
            name = base = f"column {position + 1}"
            unnamed.append(name)
        copies = 1
        while name in names:
            copies += 1
            name = f"{base} ({copies})"
        if copies == 2:
            repeated.append(base)
        names[name] = None
    return list(names), unnamed, repeated
