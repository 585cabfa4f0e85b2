"""Tables as Parquet."""

import contextlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fitmill.core.parallel import batches, map_threads
from fitmill.core.raw import RawTable
from fitmill.storage.files import read_json, write_json

GROUP_ROWS = 2**20
_QUICK = {"compression": "lz4", "use_dictionary": False, "write_statistics": False}
"""A step's table is written once and read a few times, so speed counts for more than size."""


def write_table(path: Path, table: pd.DataFrame | pa.Table | dict[str, Any]) -> None:
    arrow = (
        pa.Table.from_pandas(table, preserve_index=False)
        if isinstance(table, pd.DataFrame)
        else pa.table(table)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(arrow, path, **_QUICK)


def read_table(path: Path, columns: list[str] | None = None) -> pd.DataFrame:
    return pyarrow.parquet.ParquetFile(path).read(columns).to_pandas(split_blocks=True, self_destruct=True)


def read_column(path: Path, name: str | None = None) -> np.ndarray:
    """By default the first. A row group at a time, so that a long column is never in memory twice."""
    file = pyarrow.parquet.ParquetFile(path)
    name = name or file.schema_arrow.names[0]
    column = np.empty(file.metadata.num_rows, file.schema_arrow.field(name).type.to_pandas_dtype())
    start = 0
    for group in range(file.num_row_groups):
        values = file.read_row_group(group, [name])[0].to_numpy()
        column[start : start + len(values)] = values
        start += len(values)
    return column


def _leanest_type(column: pa.ChunkedArray) -> pa.DataType:
    """No type for an empty column, and whole numbers for text that they give back letter for letter."""
    if column.null_count == len(column):
        return pa.null()

    def is_whole(rows: slice) -> bool:
        return bool(column[rows].cast(pa.int32()).cast(pa.string()).equals(column[rows]))

    with contextlib.suppress(pa.ArrowInvalid):
        # A failing cast is slow, so fail on a few cells.
        if (
            column.type == pa.string()
            and is_whole(slice(200))
            and all(map_threads(is_whole, batches(len(column), 2**16)))
        ):
            return pa.int32()
    return column.type


def write_raw_table(folder: Path, raw: RawTable) -> None:
    schema = pa.schema(zip(raw.names, map(_leanest_type, raw.table.columns), strict=True))

    def convert(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
        return pa.nulls(len(column)) if kind == pa.null() else column.cast(kind)

    write_table(folder / "lines.parquet", {"line": raw.lines})
    with pyarrow.parquet.ParquetWriter(folder / "table.parquet", schema, **_QUICK) as writer:
        for rows in batches(len(raw), GROUP_ROWS) or [slice(0)]:
            pairs = list(zip(raw.table[rows].columns, schema.types, strict=True))
            writer.write_table(pa.table(map_threads(lambda pair: convert(*pair), pairs), schema=schema))
    about = {
        field.name: getattr(raw, field.name) for field in fields(raw) if field.name not in ("table", "lines")
    }
    write_json(folder / "table.json", about)


def load_raw_table(folder: Path) -> RawTable:
    file = pyarrow.parquet.ParquetFile(folder / "table.parquet")
    table = pa.concat_tables(file.read_row_group(group) for group in range(file.num_row_groups))
    return RawTable(table, read_column(folder / "lines.parquet", "line"), **read_json(folder / "table.json"))


def write_ids(path: Path, ids: pd.Index) -> None:
    write_table(path, {"id": pa.array(ids, pa.large_string())})


def read_ids(path: Path) -> pd.Index:
    return pd.Index(pyarrow.parquet.ParquetFile(path).read()["id"], dtype="str")


def write_series(path: Path, series: pd.Series) -> None:
    write_table(path, pd.DataFrame({"key": series.index, "value": series.array}))


def read_series(path: Path) -> pd.Series:
    keys, values = (column for _, column in read_table(path).items())
    return values.set_axis(keys)
