"""Files whose columns have types: Parquet, and the forms that one library call reads whole."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.feather
import pyarrow.parquet

from fitmill.core import limits
from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.text import without_views
from fitmill.reading.delimited import Request, check_width
from fitmill.reading.frames import to_arrow
from fitmill.reading.header import name_columns

_XPORT_ZERO = 2.0**-260
"""What pandas reads for 0."""
_read_sas = partial(pd.read_sas, compression=None)
WHOLE_READERS: dict[str, Callable[[Path, str | None], pa.Table | pd.DataFrame]] = {
    "Feather": lambda path, _: pyarrow.feather.read_table(path),
    "Stata": lambda path, _: pd.read_stata(path, compression=None),
    "SAS": lambda path, encoding: _read_sas(path, format="sas7bdat", encoding=encoding or "infer"),
    "SAS transport": lambda path, encoding: _read_sas(
        path, format="xport", encoding=encoding or "cp1252"
    ).replace(_XPORT_ZERO, 0),
}


def read_whole(path: Path, form: str, source: str, encoding: str | None, request: Request) -> RawTable:
    try:
        read = WHOLE_READERS[form](path, encoding)
    except (ValueError, OSError, LookupError, StopIteration, struct.error, pa.ArrowException) as error:
        raise InputError(f"{source} cannot be read as a {form} file: {error}") from None
    table = to_arrow(read, request.known) if isinstance(read, pd.DataFrame) else read
    wanted, unread = _choose(table.schema, source, request)
    return _as_raw(table.select(wanted), 0, source, unread)


def read_parquet(path: Path, source: str, request: Request) -> Iterator[RawTable]:
    try:
        file = pyarrow.parquet.ParquetFile(path)
        rows = file.metadata.num_rows
        stored = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        size = max(stored, 4 * rows * len(file.schema_arrow), 1)
        if min(size, request.partition_bytes) > limits.UNPACKED_BYTES:
            raise InputError(
                f"{source} unpacks to more than the limit of {limits.UNPACKED_BYTES // 2**30} GiB."
            )
        (wanted, unread), done = _choose(file.schema_arrow, source, request), 0
        if size <= request.partition_bytes:
            tables = iter([file.read(wanted)])
        else:
            tables = map(
                pa.table, file.iter_batches(1 + int(rows * request.partition_bytes / size), columns=wanted)
            )
        for table in tables:
            yield _as_raw(table, done, source, unread)
            done += len(table)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{source} is not a whole Parquet file: {error}") from None


def _choose(schema: pa.Schema, source: str, request: Request) -> tuple[list[str], list[str]]:
    """The columns to read, and the others."""
    check_width(len(schema), source)
    fields = [field for field in schema if not field.name.startswith("__index_level")]
    wanted = request.choose([field.name for field in fields if not pa.types.is_nested(field.type)])
    return wanted, [field.name for field in fields if field.name not in wanted]


def _as_raw(table: pa.Table, rows_before: int, source: str, unread: list[str]) -> RawTable:
    lines = np.arange(rows_before + 1, rows_before + len(table) + 1, dtype=np.int32)
    names, unnamed, _ = name_columns(table.column_names)
    table = pa.table(list(map(without_views, table.columns)), names)
    return check_cells(RawTable(table, lines, source, unread=unread, unnamed=unnamed))


def check_cells(raw: RawTable) -> RawTable:
    for name, column in zip(raw.names, raw.table.columns, strict=True):
        kind = getattr(column.type, "value_type", column.type)
        if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
            row = pc.index(pc.greater(pc.binary_length(column.cast(kind)), limits.CELL_BYTES), True).as_py()
            if row >= 0:
                raise InputError(
                    f"{raw.source}, line {raw.lines[row]}, column {name}: the cell is longer than the limit "
                    f"of {limits.CELL_BYTES:,} bytes."
                )
    return raw
