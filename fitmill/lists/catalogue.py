"""What is known of the items besides who had them: their titles, and columns to filter by."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.core.text import as_column, loosen, normalize_name, to_text
from fitmill.lists import names
from fitmill.lists.ids import respell
from fitmill.reading.files import read_raw_table
from fitmill.reading.frames import read_frame
from fitmill.storage.tables import read_series, read_table, write_series, write_table

_SAME = {"true": "1", "yes": "1", "false": "0", "no": "0"}


@dataclass(frozen=True)
class Catalogue:
    titles: pd.Series | None = None
    """By item id."""
    columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Text, by item id."""

    def updated(self, items: Any, item_ids: pd.Index) -> Catalogue:
        """With the columns of a file or a table, and with its titles if it has any."""
        if isinstance(items, str | os.PathLike):
            raw = read_raw_table(Path(items), FileSettings(), names.KNOWN)
        else:
            raw = read_frame(items, FileSettings(), names.KNOWN)
        if len(raw.names) < 2:
            raise InputError(
                f"{raw.source} needs a column of item ids, and titles or other columns beside it."
            )
        item = find_item_column(raw, item_ids)
        if item is None:
            raise InputError(
                f"No id in {raw.source} is one of the items, which look like {name_some(item_ids[:3])}. "
                "Put their ids in its first column, or in one named item."
            )
        columns = pd.DataFrame({name: raw.text(name) for name in raw.names}).set_index(item)
        columns.index = respell(columns.index, item_ids)
        columns = columns[columns.index.isin(item_ids) & ~columns.index.duplicated()]
        title = _find_title(raw, columns)
        return Catalogue(columns[title] if title else self.titles, columns)

    def matching(self, name: str, values: list[Any]) -> pd.Index:
        """The items that have any of these values in a column. A cell such as `Action|Comedy` has both."""
        column = next((each for each in self.columns if normalize_name(each) == normalize_name(name)), None)
        if not len(self.columns.columns):
            raise InputError(f"There is no catalogue in which to look up {name}. Give one with --items.")
        if column is None:
            hint = suggest(name, self.columns) or f" It has {name_some(self.columns, 12)}."
            raise InputError(f"The catalogue has no column {name!r}.{hint}")
        if column not in self._cells:
            cells = self.columns[column].dropna()
            parts = cells.str.split("|", regex=False).explode().astype("str").str.strip()
            cells = pd.concat([cells, parts[parts != cells.reindex(parts.index)]])
            self._cells[column] = pd.Series(pd.Categorical(_as_compared(cells)), cells.index)
        cells = self._cells[column]
        wanted = _as_compared(pd.concat([to_text(as_column([value])) for value in values or [None]]))
        if not (is_match := cells.isin(wanted).to_numpy()).any():
            held = name_some(self.columns[column].value_counts().index, 8)
            raise InputError(f"No item has {name_some(map(repr, values))} in {column}, which holds {held}.")
        return cells.index[is_match]

    @cached_property
    def _cells(self) -> dict[str, pd.Series]:
        """The columns that have been asked about, as they are compared."""
        return {}

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        if self.titles is not None:
            write_series(folder / "titles.parquet", self.titles)
        if len(self.columns.columns):
            write_table(folder / "catalogue.parquet", self.columns.reset_index())

    @classmethod
    def read(cls, folder: Path) -> Self:
        titles = read_series(folder / "titles.parquet") if (folder / "titles.parquet").exists() else None
        if not (folder / "catalogue.parquet").exists():
            return cls(titles)
        table = read_table(folder / "catalogue.parquet")
        return cls(titles, table.set_index(table.columns[0]))


def join_titles(files: Iterable[pd.Series | None]) -> pd.Series | None:
    """An item keeps the first that it is given."""
    titles = [each for each in files if each is not None]
    return pd.concat(titles).loc[lambda every: ~every.index.duplicated()] if titles else None


def _as_compared(texts: pd.Series) -> np.ndarray:
    """`Yes`, `TRUE`, `1` and `1.0` are one value."""
    loose = loosen(pd.Index(texts, dtype="str")).str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    return np.asarray(pd.Series(loose).replace(_SAME))


def find_item_column(raw: RawTable, item_ids: pd.Index) -> str | None:
    """The first that holds a known id: of those with an item's usual name, or else the table's first."""
    usual = [name for name in (*names.ITEM, *names.ROW_ID) if raw.has_header]
    columns = dict.fromkeys([*filter(None, (raw.find([name]) for name in usual)), raw.names[0]])
    return next(
        (name for name in columns if respell(pd.Index(raw.text(name)), item_ids).isin(item_ids).any()), None
    )


def _find_title(raw: RawTable, columns: pd.DataFrame) -> str | None:
    """By its name, or else the first other column if that has words which tell most items apart."""
    named = (raw.find([name]) for name in names.ITEM_NAME if raw.has_header)
    first = columns.columns[0]
    words = columns[first][columns[first].str.contains(r"[^\d\s.,$%+-]")]
    is_telling = words.nunique() > columns[first].count() / 2
    return next((name for name in named if name in columns), first if is_telling else None)
