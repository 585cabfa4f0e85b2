"""A table as it was read, before any column has a meaning."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.dates import parse_dates
from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.numbers import AmbiguousCell, find_decimal_mark, parse_numbers
from fitmill.core.text import normalize_name, to_text


@dataclass(frozen=True)
class RawTable:
    """The rows of one file. Without a header, the columns are named `1`, `2` and so on."""

    table: pa.Table
    lines: np.ndarray
    """Where each row stands in its file, from 1; or its position in a table in memory."""
    source: str
    has_header: bool = True
    decimal: str | None = None
    day_first: bool | None = None
    malformed: list[tuple[int, str]] = field(default_factory=list)
    """The line and the text of each row that does not have the table's number of cells."""
    unread: list[str] = field(default_factory=list)
    """Columns of the file that the reader was told to leave."""
    unnamed: list[str] = field(default_factory=list)
    """Columns whose header cell is blank. They are named `column 1` and so on."""
    notes: list[str] = field(default_factory=list)
    """What was decided while reading."""
    cautions: list[str] = field(default_factory=list)
    """Those decisions that even a command which only scores should tell of."""

    def __len__(self) -> int:
        return len(self.lines)

    def head(self, rows: int) -> Self:
        return replace(self, table=self.table[:rows], lines=self.lines[:rows])

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, table=self.table.take(rows), lines=self.lines[rows], malformed=[])

    @cached_property
    def names(self) -> list[str]:
        return list(self.table.column_names)

    @cached_property
    def _by_normal_name(self) -> dict[str, str]:
        return {normalize_name(name): name for name in reversed(self.names)}

    def find(self, usual_names: Iterable[str]) -> str | None:
        """The column that has the first of these names, in any letter case and punctuation."""
        for name in usual_names:
            if found := name if name in self.names else self._by_normal_name.get(normalize_name(name)):
                return found
        return None

    def require(self, name: str, setting: str) -> str:
        """The column that a setting gives by its name or its number."""
        if found := self.find([name]):
            return found
        if name.isdigit() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        hint = suggest(name, self.names) or f" Its columns are {name_some(self.names, 12)}."
        raise InputError(f"{self.source} has no column {name!r}, which {setting} names.{hint}")

    def refuse_malformed(self) -> None:
        """Where each row in must give a row out, none can be left behind."""
        if self.malformed:
            line, text = self.malformed[0]
            others = " and those like it" if len(self.malformed) > 1 else ""
            raise InputError(
                f"{self.source}, line {line} is not one whole row of the table: {text[:60]!r}. "
                f"Mend or remove that line{others}.",
                quoting=[repr(text[:60])],
            )

    def text(self, name: str) -> pd.Series:
        return to_text(self.table[name])

    def numbers(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """float64 with NaN where there is no number, and which of those cells hold something else."""
        return self._parse(name, lambda column: parse_numbers(column, self.decimal_mark(name)))

    def decimal_mark(self, name: str) -> str | None:
        return self.decimal or (self._usual_mark if _is_text(self.table[name]) else None)

    @cached_property
    def _usual_mark(self) -> str | None:
        """That of the first rows' other numbers, as in a text file."""
        cells = (
            cell for column in self.table[:200].columns if _is_text(column) for cell in column.to_pylist()
        )
        return find_decimal_mark(cell for cell in cells if cell and ("," in cell or "." in cell))

    def dates(self, name: str, *, monthly: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """datetime64 with NaT where there is no date, and which of those cells hold something else."""
        return self._parse(name, lambda column: parse_dates(column, self.day_first, monthly=monthly))

    def _parse(
        self, name: str, parse: Callable[[pa.ChunkedArray], tuple[np.ndarray, np.ndarray]]
    ) -> tuple[np.ndarray, np.ndarray]:
        try:
            return parse(self.table[name])
        except AmbiguousCell as cell:
            row, text, question = cell.args
            place = f"{self.source}, line {self.lines[row]}, column {name}"
            raise InputError(f"{place}: in {text!r}, {question}.", quoting=[repr(text)]) from None


def _is_text(column: pa.ChunkedArray) -> bool:
    kind = getattr(column.type, "value_type", column.type)
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))
