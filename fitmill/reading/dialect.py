"""From text in any encoding and dialect to UTF-8 with a one-character separator."""

import csv
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import charset_normalizer

from fitmill.core import limits
from fitmill.core.errors import InputError
from fitmill.core.settings import FileSettings

ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
SEPARATORS = [",", ";", "\t", "|", " "]
UNIT_SEPARATOR = "\x1f"
SAMPLE_LINES = 40
_BLOCK = 2**20

csv.field_size_limit(limits.LINE_BYTES)


def _sample_accents(path: Path) -> bytes:
    """The first lines that are not ASCII, wherever they are: the others say nothing and drown these out."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_BLOCK), b"")
        block = next((block + file.readline(_BLOCK) for block in blocks if not block.isascii()), b"")
    if b"\0" in block[:100]:
        return block[:_BLOCK]  # UTF-16, which cannot be cut at a line end.
    lines = [line + b"\n" for line in block.splitlines() if not line.isascii()]
    return b"".join((lines * 8)[:1000])  # On a very short sample the library leans to GB18030.


def find_encoding(path: Path, source: str) -> str:
    matches = charset_normalizer.from_bytes(_sample_accents(path), cp_isolation=ENCODINGS, threshold=math.inf)
    if matches:  # Best first, but text in another encoding is hardly ever valid UTF-8.
        return min(matches, key=lambda match: match.encoding != "utf_8").encoding
    raise InputError(
        f"{source} is not text in UTF-8, UTF-16, Windows-1252 or GB18030, nor Parquet, Excel, gzip or zip. "
        "If it is text, add --set data.encoding=NAME."
    )


def read_lines(path: Path, encoding: str, source: str) -> Iterator[str]:
    """Lines of any ending, without a byte-order mark."""
    with path.open(encoding=encoding) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.LINE_BYTES), "")):
            if len(line) == limits.LINE_BYTES:
                raise InputError(
                    f"{source}, line {number + 1} is longer than the limit of {limits.LINE_BYTES:,} bytes."
                )
            yield line if number else line.removeprefix("\ufeff")


def write_rows(rows: Iterable[Iterable[object]], target: Path) -> tuple[Path, str]:
    with target.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=UNIT_SEPARATOR).writerows(rows)
    return target, UNIT_SEPARATOR


def to_plain(
    path: Path, encoding: str, scratch: Path, source: str, settings: FileSettings
) -> tuple[Path, str, str]:
    """A file that Arrow can read, its separator, and the separator that the user's file has."""
    lines = list(itertools.islice(read_lines(path, encoding, source), 5 * SAMPLE_LINES))
    separator = settings.separator or _find_separator(lines)
    target = scratch / "plain"
    if separator == " " or any(f'{separator} "' in line for line in lines):
        stripped = (line.strip(" \n") + "\n" for line in read_lines(path, encoding, source))
        return *write_rows(
            csv.reader(stripped, delimiter=separator, skipinitialspace=True), target
        ), separator
    if separator == "::" or encoding not in ("utf_8", "ascii"):
        with path.open(encoding=encoding) as text, target.open("w", encoding="utf-8") as file:
            while block := text.read(_BLOCK) + text.readline(_BLOCK):
                file.write(block.replace("::", UNIT_SEPARATOR) if separator == "::" else block)
        return target, UNIT_SEPARATOR if separator == "::" else separator, separator
    return path, separator, separator


def _find_separator(lines: list[str]) -> str:
    """Asked of the middle of the sample, away from titles and footers."""
    filled = [line.rstrip("\n")[:2000] for line in lines if line.strip()]
    if filled and filled[0].lower().startswith("sep=") and len(filled[0]) == 5:
        return filled[0][4]
    body = filled[len(filled) // 4 :][:SAMPLE_LINES]
    if sum("::" in line for line in body) > 0.7 * len(body):
        return "::"
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in body]
    common = [mark for mark in SEPARATORS if sum(mark in line for line in unquoted) > 0.5 * len(body)]
    candidates = [mark for mark in common if mark != " "] or common
    if len(candidates) < 2:
        return (candidates or [","])[0]
    import clevercsv  # Most files have one candidate, and are spared the import.

    dialect = clevercsv.Detector().detect("\n".join(filled[:1] + body) + "\n", delimiters=candidates)
    return dialect.delimiter if dialect and dialect.delimiter else candidates[0]
