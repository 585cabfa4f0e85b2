"""What steps hand on, as Parquet and JSON files in a step's folder."""

import contextlib
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from fitmill.core.audit import Rejection, RowAudit
from fitmill.core.parallel import batches, map_threads
from fitmill.core.raw import RawTable
from fitmill.ratings.data import Ratings
from fitmill.storage.files import read_json, write_json
from fitmill.storage.output import write_rejected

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


def read_column(path: Path, name: str) -> np.ndarray:
    """A row group at a time, so that a long column is never in memory twice."""
    file = pyarrow.parquet.ParquetFile(path)
    column, start = np.empty(file.metadata.num_rows, file.schema_arrow.field(name).type.to_pandas_dtype()), 0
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
    with pyarrow.parquet.ParquetWriter(folder / "cells.parquet", schema, **_QUICK) as writer:
        for rows in batches(len(raw), GROUP_ROWS) or [slice(0)]:
            pairs = list(zip(raw.table[rows].columns, schema.types, strict=True))
            writer.write_table(pa.table(map_threads(lambda pair: convert(*pair), pairs), schema=schema))
    about = {
        field.name: getattr(raw, field.name) for field in fields(raw) if field.name not in ("table", "lines")
    }
    write_json(folder / "cells.json", about)


def load_raw_table(folder: Path, columns: list[str] | None = None) -> RawTable:
    file = pyarrow.parquet.ParquetFile(folder / "cells.parquet")
    table = pa.concat_tables(file.read_row_group(group, columns) for group in range(file.num_row_groups))
    return RawTable(table, read_column(folder / "lines.parquet", "line"), **read_json(folder / "cells.json"))


def write_audit(folder: Path, audit: RowAudit) -> None:
    write_json(folder / "account.json", asdict(audit))
    if audit.rejected:
        write_rejected(folder / "rejected.csv", audit)


def read_audit(folder: Path) -> RowAudit:
    stored = read_json(folder / "account.json")
    return RowAudit(**stored | {"rejected": [Rejection(*row) for row in stored["rejected"]]})


def write_ids(path: Path, ids: pd.Index) -> None:
    write_table(path, {"id": pa.array(ids, pa.large_string())})


def read_ids(path: Path) -> pd.Index:
    return pd.Index(pyarrow.parquet.ParquetFile(path).read()["id"], dtype="str")


def write_titles(folder: Path, titles: pd.Series | None) -> None:
    if titles is not None:
        write_table(folder / "titles.parquet", pd.DataFrame({"item": titles.index, "title": titles.array}))


def read_titles(folder: Path) -> pd.Series | None:
    path = folder / "titles.parquet"
    return read_table(path).set_index("item")["title"] if path.exists() else None


def write_ratings(folder: Path, ratings: Ratings) -> None:
    """`ratings.parquet` holds positions among the ids of `users.parquet` and `items.parquet`."""
    columns = {"user_index": ratings.user_index, "item_index": ratings.item_index, "rating": ratings.values}
    write_table(
        folder / "ratings.parquet", columns | ({} if ratings.times is None else {"time": ratings.times})
    )
    write_ids(folder / "users.parquet", ratings.user_ids)
    write_ids(folder / "items.parquet", ratings.item_ids)
    about = {"offset": ratings.offset, "rows": len(ratings), "has_times": ratings.times is not None}
    write_json(
        folder / "ratings.json", about | {"users": len(ratings.user_ids), "items": len(ratings.item_ids)}
    )


def read_ratings(folder: Path, *, with_times: bool = False) -> Ratings:
    about, path = read_json(folder / "ratings.json"), folder / "ratings.parquet"
    users, items, values = (read_column(path, name) for name in ("user_index", "item_index", "rating"))
    times = read_column(path, "time") if with_times and about["has_times"] else None
    ids = read_ids(folder / "users.parquet"), read_ids(folder / "items.parquet")
    return Ratings(*ids, users, items, values, times, about["offset"])
