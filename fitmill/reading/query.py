"""The rows of a SQL query, as a Parquet file. The database's address is never stored, logged or shown."""

import contextlib
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import sqlalchemy
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from fitmill.core.errors import InputError
from fitmill.reading.dialect import find_encoding
from fitmill.reading.header import name_columns

VARIABLE = "FITMILL_DATABASE_URL"
BATCH_CELLS = 400_000
"""Only so many are Python objects at a time."""
_DATABASE = re.compile(r"^\s*--\s*database:[ \t]*(.*?)\s*$", re.IGNORECASE | re.MULTILINE)
_READS = re.compile(r"(?:\s|--[^\n]*+|/\*(?:(?!\*/).)*+\*/|\()*+(select|with|table|values)\b", re.I | re.S)


def save_query(path: Path, target: Path) -> str:
    """Run the query of a `.sql` file. Gives a digest of its text and its rows, whatever their order."""
    text = path.read_text(find_encoding(path, path.name)).removeprefix("\ufeff")
    if not _READS.match(text):
        raise InputError(f"{path.name} must hold one query, which begins with SELECT or WITH.")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        # A column's type is known only after its last row, so the batches wait on disk.
        parts, schemas = list[Path](), []
        for table in _fetch(text, path.name):
            parts.append(Path(scratch) / str(len(parts)))
            schemas.append(table.schema)
            pyarrow.feather.write_feather(table, parts[-1])
        schema, total = pa.schema(map(_common_field, zip(*schemas, strict=True))), 0
        with pyarrow.parquet.ParquetWriter(target, schema) as writer:
            for part in parts:
                table = pyarrow.feather.read_table(part).cast(schema, safe=False)
                total += _sum_hashes(table)
                writer.write_table(table)
    return hashlib.sha256(f"{text}{schema}{total % 2**64}".encode()).hexdigest()


def _find_address(text: str, source: str) -> tuple[str, sqlalchemy.URL]:
    """The variable's name, and what it holds."""
    variable = found[1] if (found := _DATABASE.search(text)) else VARIABLE
    if not re.fullmatch(r"[A-Za-z_]\w*", variable):
        raise InputError(
            f"{source}: after `-- database:` comes the name of an environment variable, never the address."
        )
    advice = "Set it to the database's address, such as postgresql://USER:PASSWORD@HOST/NAME."
    if not os.environ.get(variable):
        raise InputError(f"{source} is a query, and the environment variable {variable} is not set. {advice}")
    try:
        url = sqlalchemy.make_url(os.environ[variable])
    except ArgumentError, ValueError:
        raise InputError(f"{variable} does not hold an address. {advice}") from None
    if "@" in (url.host or ""):
        raise InputError(f"In {variable}, write each @ of the password as %40.")
    return variable, url


def _fetch(text: str, source: str) -> Iterator[pa.Table]:
    """At least one table. Nothing is committed."""
    variable, url = _find_address(text, source)
    try:
        # By default, SQLite's driver commits a change that begins with WITH.
        options = {"autocommit": False} if url.drivername in ("sqlite", "sqlite+pysqlite") else {}
        engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=options)
        with engine.connect() as connection:
            streaming = connection.execution_options(stream_results=True, no_parameters=True)
            result = streaming.exec_driver_sql(text.strip().removesuffix(";"))
            names = name_columns(list(result.keys()))[0]
            yield pa.table(dict.fromkeys(names, pa.nulls(0)))
            for rows in result.partitions(1 + BATCH_CELLS // len(names)):
                yield pa.table(list(map(_as_array, zip(*rows, strict=True))), names)
    except ImportError as error:
        raise InputError(
            f"The address in {variable} needs the driver {error.name}. Install it with pip, or name another "
            "in the address, as in postgresql+psycopg2://."
        ) from None
    except SQLAlchemyError as error:
        complaint = _without_address(str(getattr(error, "orig", None) or error), url)
        raise InputError(f"{source} failed on the database of {variable}: {complaint}") from None


def _without_address(message: str, url: sqlalchemy.URL) -> str:
    """The first line of a driver's message, which may quote the address, or the number of its host."""
    options = [value for values in url.normalized_query.values() for value in values]
    parts = [url.password, url.username, url.host, url.port, url.database, *options]
    for part in sorted(map(str, filter(None, parts)), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(part)}(?!\w)", "***", message)
    return re.sub(r"\d+(\.\d+){3}", "***", message.strip().partition("\n")[0])


def _as_array(values: Sequence[Any]) -> pa.Array:
    """Text, where the values have no one plain type."""
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        kind = (array := pa.array(values)).type
        if not (
            pa.types.is_nested(kind) or pa.types.is_binary(kind) or isinstance(kind, pa.BaseExtensionType)
        ):
            return array
    return pa.array([None if value is None else str(value) for value in values], pa.string())


def _common_field(fields: Sequence[pa.Field]) -> pa.Field:
    try:
        return pa.unify_schemas([pa.schema([each]) for each in fields], promote_options="permissive")[0]
    except pa.ArrowException:
        return fields[0].with_type(pa.string())


def _sum_hashes(table: pa.Table) -> int:
    """A database may give the same rows in another order."""
    hashes = np.zeros(len(table), np.uint64)
    for column in table.columns:
        coded = column.combine_chunks().cast(pa.string()).dictionary_encode(null_encoding="encode")
        texts = coded.dictionary.to_numpy(zero_copy_only=False)
        own = pd.util.hash_array(texts, categorize=False)[coded.indices]
        hashes = pd.util.hash_array(hashes + own)
    return int(hashes.sum())
