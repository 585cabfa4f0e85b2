"""Files for the user: CSV that is safe to open in a spreadsheet, or exact Parquet."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from fitmill.core.audit import RowAudit
from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads
from fitmill.storage.access import Readers
from fitmill.storage.files import replacing

_FORMULA = r"^[=+\-@\t\r]"


def check_destination(path: Path, raw: Path, inputs: Sequence[Path | None]) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out {path}: the name must end in .csv or .parquet.")
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"--out {path} is a folder, or lies inside a file. Name a file in a folder.")
    if path.resolve().is_relative_to(raw.resolve()):
        raise InputError(f"--out {path} is in data/raw, which is never written to. Use data/outputs.")
    if any(
        source and source.is_dir() and path.resolve().is_relative_to(source.resolve()) for source in inputs
    ):
        raise InputError(f"--out {path} is in the folder of the data, and would be read with it next time.")
    if path.exists() and any(source and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"--out {path} is the input file, which would be lost. Choose another name.")


def _defuse(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet shows a cell as text if it starts with an apostrophe. Numbers need none."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    if not pc.any(
        pc.match_substring_regex(pc.unique(pc.utf8_slice_codeunits(column, 0, 1)), _FORMULA)
    ).as_py():
        return column
    defused = pc.replace_substring_regex(column, _FORMULA, r"'\0")
    return pc.if_else(pc.match_substring_regex(column, r"^[+-]\d+(\.\d+)?$"), column, defused)


def _as_csv(table: pa.Table, *, with_header: bool = False) -> pa.Buffer:
    text, safe = pa.BufferOutputStream(), pa.table(list(map(_defuse, table.columns)), table.schema.names)
    pyarrow.csv.write_csv(safe, text, pyarrow.csv.WriteOptions(include_header=with_header))
    return text.getvalue()


def _write_csv(path: Path, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    """Arrow formats on one thread, so each thread formats some of the rows."""
    with path.open("wb") as file:
        file.write(_as_csv(schema.empty_table(), with_header=True))
        for table in tables:
            parts = [table[rows] for rows in batches(len(table), 2**15)]
            for some in batches(len(parts), 32):
                file.writelines(map_threads(_as_csv, parts[some]))


def _write_parquet(path: Path, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def write_output(path: Path, pieces: Iterable[pd.DataFrame], readers: Readers = Readers.ANYONE) -> int:
    """Write the pieces, of which there is at least one, as one table. Returns its rows."""
    lengths = []

    def convert(piece: pd.DataFrame) -> pa.Table:
        lengths.append(len(piece))
        return pa.Table.from_pandas(piece, preserve_index=False).replace_schema_metadata()

    tables, write = map(convert, pieces), _write_csv if path.suffix.lower() == ".csv" else _write_parquet
    first = next(tables)
    with replacing(path) as draft:
        draft.touch(0o666 & ~readers)
        write(draft, itertools.chain([first], tables), first.schema)
    return sum(lengths)


def write_rejected(path: Path, audit: RowAudit, readers: Readers) -> None:
    write_output(path, [pd.DataFrame(sorted(audit.rejected))], readers)
