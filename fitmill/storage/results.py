"""A step's result on disk: a dataclass, with a file or a folder for each field, chosen by the field's type.

| Type | Stored as |
|---|---|
| An array, a Series or a DataFrame | Parquet |
| A class with `write` and `read` | The folder that it fills |
| A dataclass that holds any of these, or a dictionary of them | A folder |
| `Batches[X]` | A folder for each item |
| `bytes` | The bytes |
| Anything else | JSON |
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from fitmill.core.raw import RawTable
from fitmill.storage import tables
from fitmill.storage.files import read_json, write_json


class Batches[Item]:
    """Items of which only one need be in memory: each is written as it comes, and read when asked for."""

    def __init__(self, items: Iterable[Item] = (), loaders: Iterable[Callable[[], Item]] = ()) -> None:
        self._items = items
        self.loaders = list(loaders)
        """A function that reads each stored item. They can be sent to another process."""

    def __iter__(self) -> Iterator[Item]:
        yield from self._items
        yield from (load() for load in self.loaders)


class _Format(NamedTuple):
    suffix: str
    write: Callable[[Path, Any], object]
    read: Callable[[Path], Any]


_FORMATS = {
    np.ndarray: _Format(
        ".parquet", lambda path, array: tables.write_table(path, {path.stem: array}), tables.read_column
    ),
    pd.Series: _Format(".parquet", tables.write_series, tables.read_series),
    pd.DataFrame: _Format(".parquet", tables.write_table, tables.read_table),
    RawTable: _Format("", tables.write_raw_table, tables.load_raw_table),
    bytes: _Format(".bin", Path.write_bytes, Path.read_bytes),
}


def write_fields(folder: Path, kind: type, result: Any) -> None:
    for name, hint in _hints(kind).items():
        _write(folder, name, hint, getattr(result, name))


def read_field(folder: Path, kind: type, name: str) -> Any:
    return _read(folder, name, _hints(kind)[name])


@cache
def _hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind)}


def _write(folder: Path, name: str, hint: Any, value: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if value is not None:
        stored = _format(hint)
        stored.write(folder / f"{name}{stored.suffix}", value)


def _read(folder: Path, name: str, hint: Any) -> Any:
    stored = _format(hint)
    path = folder / f"{name}{stored.suffix}"
    return None if NoneType in get_args(hint) and not path.exists() else stored.read(path)


@cache
def _format(hint: Any) -> _Format:
    if stored := _table_format(hint):
        return stored
    adapter = TypeAdapter(hint)
    return _Format(
        ".json",
        lambda path, value: write_json(path, adapter.dump_python(value, mode="json")),
        lambda path: adapter.validate_python(read_json(path)),
    )


def _table_format(hint: Any) -> _Format | None:
    """None for what JSON can hold."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is UnionType:
        return _table_format(arguments[0])
    if origin is Batches:
        return _Format("", partial(_write_batches, arguments[0]), partial(_read_batches, arguments[0]))
    if origin is dict and _table_format(arguments[1]):
        return _Format("", partial(_write_named, arguments[1]), partial(_read_named, arguments[1]))
    if hint in _FORMATS:
        return _FORMATS[hint]
    if hasattr(hint, "write") and hasattr(hint, "read"):
        return _Format("", lambda folder, value: value.write(folder), hint.read)
    if isinstance(hint, type) and is_dataclass(hint) and any(map(_table_format, _hints(hint).values())):
        return _Format(
            "",
            lambda folder, value: write_fields(folder, hint, value),
            lambda folder: hint(**{name: read_field(folder, hint, name) for name in _hints(hint)}),
        )
    return None


def _write_named(hint: Any, folder: Path, values: dict[str, Any]) -> None:
    for name, value in values.items():
        _write(folder, name, hint, value)


def _read_named(hint: Any, folder: Path) -> dict[str, Any]:
    return {path.stem: _read(folder, path.stem, hint) for path in sorted(folder.glob("*"))}


def _write_batches(hint: Any, folder: Path, batches: Batches) -> None:
    for number, item in enumerate(batches):
        _write(folder, f"{number:05}", hint, item)


def _read_batches(hint: Any, folder: Path) -> Batches:
    return Batches(loaders=[partial(_read, folder, path.stem, hint) for path in sorted(folder.glob("*"))])
