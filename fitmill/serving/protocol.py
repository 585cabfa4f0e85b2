"""The bodies of MLflow's `/invocations`, as a table and parameters."""

import json
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from fitmill.core.errors import InputError
from fitmill.core.settings import FileSettings
from fitmill.reading.files import read_raw_table
from fitmill.reading.frames import ByColumn

JSON, CSV = "application/json", "text/csv"
MOST_CELLS = 20_000_000
_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


class Question(NamedTuple):
    table: ByColumn
    parameters: dict[str, Any]


def read_body(body: bytes, media_type: str, columns: Collection[str]) -> Question:
    """`columns` are those that the model takes by one name only."""
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The request is not text in UTF-8.") from None
    return _read_json(text) if media_type == JSON else Question(_read_csv(text, columns), {})


def _read_json(text: str) -> Question:
    try:
        request = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The request is not JSON: {error}.") from None
    keys = [key for key in request if key != "params"] if isinstance(request, dict) else []
    if len(keys) != 1 or keys[0] not in _FORMS:
        raise InputError(f"Send an object with one of {', '.join(_FORMS)}, and perhaps params.")
    form, parameters = keys[0], request.get("params") or {}
    if not isinstance(parameters, dict):
        raise InputError('params must be an object, such as {"n": 5}.')
    try:
        return Question(_as_table(form, request[form]), parameters)
    except InputError:
        raise
    except ValueError, TypeError, KeyError:
        raise InputError(
            f'{form} is not a table. Send one such as {{"dataframe_records": [{{"user": 7}}]}}.'
        ) from None


def _as_table(form: str, rows: Any) -> ByColumn:
    if form == "dataframe_split":
        names, data = rows["columns"], rows["data"]
        if len(set(names)) < len(names) or not all(isinstance(row, list) for row in data):
            raise ValueError
        rows = [dict(zip(map(str, names), row, strict=True)) for row in data]
    elif isinstance(rows, dict):
        if rows and all(isinstance(cells, list) for cells in rows.values()):
            if len(set(map(len, rows.values()))) > 1:
                raise ValueError
            return ByColumn(rows)
        rows = [rows]
    if not all(isinstance(row, dict) for row in rows):
        raise TypeError
    names = dict.fromkeys(name for row in rows for name in row)
    if len(names) * len(rows) > MOST_CELLS:
        raise InputError(f"A request has at most {MOST_CELLS:,} cells, the blank ones included.")
    return ByColumn({name: [row.get(name) for row in rows] for name in names})


def _read_csv(text: str, columns: Collection[str]) -> ByColumn:
    """As the command line reads a file, so that `007` and `NA` stay ids."""
    with tempfile.TemporaryDirectory(prefix="fitmill-") as scratch:
        (path := Path(scratch) / "request.csv").write_text(text, encoding="utf-8", newline="")
        raw = read_raw_table(path, FileSettings(header=True, encoding="utf_8"), columns)
        raw.refuse_malformed()
        own = {raw.find([name]): name for name in columns}
        return ByColumn({own.get(name, name): cells for name, cells in raw.table.to_pydict().items()})
