"""Which items a list may hold."""

import contextlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fitmill.core.errors import EmptyTable, InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.settings import FileSettings
from fitmill.core.text import normalize_name
from fitmill.lists import names
from fitmill.lists.catalogue import Catalogue, find_item_column
from fitmill.lists.ids import locate
from fitmill.reading.files import read_raw_table


def find_allowed(
    catalogue: Catalogue, item_ids: pd.Index, where: Any, only: Any, exclude: Any
) -> np.ndarray | None:
    """By item, or None where nothing is filtered. Of one column's values any will do."""
    conditions = _parse_conditions(where)
    if not conditions and only is None and exclude is None:
        return None
    allowed = np.ones(len(item_ids), bool)
    for name, values in conditions.items():
        allowed &= _mark(catalogue.matching(name, values), item_ids)
    if only is not None:
        if not (is_listed := _mark(only, item_ids)).any():
            raise InputError(
                f"The model knows none of the allowed items. Its own look like {name_some(item_ids[:3])}."
            )
        allowed &= is_listed
    if exclude is not None:
        allowed &= ~_mark(exclude, item_ids)
    if not allowed.any():
        raise InputError("No item passes all of the filters.")
    return allowed


def _parse_conditions(where: Any) -> dict[str, list[Any]]:
    """From a dictionary, or from texts such as `category=toys`."""
    if isinstance(where, Mapping):
        return {
            str(name): list(value) if pd.api.types.is_list_like(value) else [value]
            for name, value in where.items()
        }
    conditions: dict[str, list[Any]] = {}
    if not pd.api.types.is_list_like(where):
        where = [] if where is None else [where]
    for text in where:
        name, equals, value = str(text).partition("=")
        if not (equals and name.strip() and value.strip()):
            raise InputError(f"The condition {text!r} is not COLUMN=VALUE, such as category=toys.")
        conditions.setdefault(name.strip().casefold(), []).append(value)
    return conditions


def _mark(ids: Any, item_ids: pd.Index) -> np.ndarray:
    places = locate(list(ids) if isinstance(ids, set | frozenset) else ids, item_ids).positions
    is_marked = np.zeros(len(item_ids), bool)
    is_marked[places[places >= 0]] = True
    return is_marked


def read_item_ids(path: Path, item_ids: pd.Index) -> pd.Series:
    """Those of a file with an id on each line, or of a table with a column of them."""
    try:
        raw = read_item_table(path, FileSettings(), names.KNOWN, item_ids)
    except EmptyTable:
        return pd.Series([], dtype="str")
    return pd.Series(
        locate(raw.table[find_item_column(raw, item_ids) or raw.names[0]], item_ids).texts()
    ).dropna()


def read_item_table(
    path: Path, settings: FileSettings, known: Collection[str], item_ids: pd.Index
) -> RawTable:
    """A file of bare ids has nothing by which to tell its header or its separator, but the ids themselves."""
    if settings.separator is None and settings.header is None:
        with contextlib.suppress(InputError):
            by_line = FileSettings.parse(dict(settings.for_reader()) | {"separator": "\x1f", "header": False})
            raw = read_raw_table(path, by_line, known)
            if len(raw.names) == 1 and (lines := raw.text(raw.names[0])).isin(item_ids).any():
                has_header = lines[0] not in item_ids and normalize_name(str(lines[0])) in known
                return raw.take(np.arange(int(has_header), len(raw)))
    raw = read_raw_table(path, settings, known)
    raw.refuse_malformed()
    return raw
