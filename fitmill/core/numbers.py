"""Numbers as people write them: ` 10.65%`, `$5,000`, `4,5`, `1 234,56`."""

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core.parallel import batches
from fitmill.core.text import factorize_text

BLANK_WORDS = frozenset({"", "-", "--", ".", "?", "n/a", "#n/a", "na", "nan", "none", "null", "\\n"})

_DECORATION = re.compile(r"^[$€£¥]\s*|(?<=^-)[$€£¥]|\s*[%$€£¥]$|(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_MARK = {
    ".": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:,\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?|,\d+)(?:[eE][+-]?\d+)?"),
}


class AmbiguousCell(Exception):
    """A cell has two readings. The arguments are its row, its text and the question to ask."""


def _bare(text: str) -> str:
    return _DECORATION.sub("", unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-"))


def _marks(text: str) -> list[str]:
    """The decimal marks under which the text is a number."""
    return [mark for mark, pattern in _WITH_MARK.items() if pattern.fullmatch(text)]


def is_number(text: str) -> bool:
    return bool(_marks(_bare(text)))


def find_decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that most of the first clear numbers among these texts use."""
    clear = (marks[0] for text in texts if len(marks := _marks(_bare(text))) == 1)
    votes = list(itertools.islice(clear, 2000))
    return max(".,", key=votes.count) if votes else None


def parse_numbers(column: pa.ChunkedArray, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The column as float64 with NaN for what is not a number, and which of those cells are not blank."""
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if not pa.types.is_temporal(column.type) and not (is_text and decimal == ","):
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if len(column) > 200:  # A failing cast is slow, so fail on a few cells.
                column[:200].cast(pa.float64(), safe=False)
            values = np.empty(len(column))
            for rows in batches(len(column), 2**20):  # Cast whole, it would be in memory twice.
                values[rows] = column[rows].cast(pa.float64(), safe=False).to_numpy()
            infinite = np.isinf(values)
            return (np.where(infinite, np.nan, values) if infinite.any() else values), infinite
    codes, distinct = factorize_text(column)
    texts = pa.array(distinct)
    decimal = decimal or find_decimal_mark(
        map(str, texts.filter(pc.match_substring_regex(texts, "[.,\uff0c\uff0e]")))
    )
    values, filled = np.full(len(distinct) + 1, np.nan), np.append(np.ones(len(distinct), bool), False)
    plain = np.asarray(pc.match_substring_regex(texts, rf"^-?[0-9]+(?:[{decimal or '.'}][0-9]+)?$"))
    if plain.any():
        values[:-1][plain] = pc.replace_substring(texts.filter(plain), ",", ".").cast(pa.float64())
    for position, text in zip(
        np.flatnonzero(~plain), map(_bare, texts.filter(~plain).to_pylist()), strict=True
    ):
        filled[position] = text.lower() not in BLANK_WORDS
        if decimal is None and "," in text and _EITHER.fullmatch(text):
            question = 'is the comma a decimal mark? Add --set data.decimal="," if so, else data.decimal="."'
            raise AmbiguousCell(int(np.argmax(codes == position)), text, question)
        if marks := _marks(text):
            comma = (decimal if decimal in marks else marks[0]) == ","
            values[position] = float(
                text.replace(".", "").replace(",", ".") if comma else text.replace(",", "")
            )
    values[np.isinf(values)] = np.nan
    return values[codes], (np.isnan(values) & filled)[codes]
