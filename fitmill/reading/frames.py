"""Tables that a Python program holds: pandas, polars, Arrow, and SciPy's sparse matrices."""

import sys
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.core.text import ArrowStream, as_column, normalize_name, without_views
from fitmill.reading.header import name_columns

SOURCE = "the table"


class ByColumn(dict[str, list[Any]]):
    """A request's table, which is quicker to make than a DataFrame. Its lists have one length."""


def to_arrow(
    table: Any,
    known: Collection[str],
    choose: Callable[[list[str]], list[str]] = list,
    *,
    sparse: bool = False,
) -> pa.Table:
    """The columns that `choose` asks for. With `sparse`, a matrix of users by items will do too."""
    if isinstance(table, pd.DataFrame):
        columns = [*_index_columns(table, known), *table.items()]
    elif isinstance(table, ByColumn):
        columns = list(table.items())
    elif sparse and "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(table):
        columns = _stored_entries(table)
    elif isinstance(table, ArrowStream) and pa.types.is_struct((records := pa.chunked_array(table)).type):
        fields = zip(records.type, records.flatten(), strict=True)
        columns = [
            (field.name, without_views(column))
            for field, column in fields
            if not pa.types.is_nested(field.type)
        ]
    else:
        kinds = (
            "a pandas or polars DataFrame, an Arrow table or a SciPy sparse matrix"
            if sparse
            else "a pandas or polars DataFrame or an Arrow table"
        )
        kind = f"{type(table).__module__.partition('.')[0]}.{type(table).__name__}".removeprefix("builtins.")
        raise InputError(f"A {kind} is not a table that fitmill takes here. Give {kinds}.")
    if not columns:
        raise InputError("The table has no columns.")
    by_name = dict(zip(name_columns([str(name) for name, _ in columns])[0], columns, strict=True))
    return pa.table({name: as_column(by_name[name][1]) for name in choose(list(by_name))})


def read_frame(
    table: Any,
    settings: FileSettings,
    known: Collection[str],
    choose: Callable[[list[str]], list[str]] = list,
    *,
    sparse: bool = False,
) -> RawTable:
    """A table in memory as a raw table, whose rows go by their positions."""
    arrow = to_arrow(table, known, choose, sparse=sparse)
    lines = np.arange(len(arrow), dtype=np.int32)
    unnamed = [name for position, name in enumerate(arrow.column_names, 1) if name == f"column {position}"]
    return RawTable(
        arrow, lines, SOURCE, decimal=settings.decimal, day_first=settings.day_first, unnamed=unnamed
    )


def keep_index(result: pd.DataFrame, *inputs: Any) -> pd.DataFrame:
    """A result with a row per input row gets the first pandas input's index, so that assignment aligns."""
    for given in inputs:
        if isinstance(given, pd.DataFrame | pd.Series):
            return result.set_axis(given.index)
    return result


def _index_columns(frame: pd.DataFrame, known: Collection[str]) -> list[tuple[Any, Any]]:
    """The levels of the index that have a role's name. Text in any other is the `index`, if that is one."""
    columns = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if normalize_name(str(name)) in known:
            columns[name] = values
        elif "index" in known and pd.api.types.is_string_dtype(values):
            columns["index"] = values
    return [(name, values) for name, values in columns.items() if name not in frame.columns]


def _stored_entries(matrix: Any) -> list[tuple[Any, Any]]:
    if matrix.ndim != 2:
        raise InputError("A sparse matrix needs a row per user and a column per item.")
    entries = matrix.tocsr().tocoo()
    return [("user", entries.row), ("item", entries.col), ("rating", entries.data)]
