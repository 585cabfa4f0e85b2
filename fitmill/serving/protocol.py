"""The bodies of MLflow's `/invocations`, as a table and parameters."""

import json
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.settings import FileSettings
from fitmill.reading.files import read_raw_table

JSON, CSV = "application/json", "text/csv"
_FORMS = ("dataframe_records", "dataframe_split", "instances", "inputs")


class Question(NamedTuple):
    table: pd.DataFrame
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
    except ValueError, TypeError, KeyError:
        raise InputError(
            f'{form} is not a table. Send one such as {{"dataframe_records": [{{"user": 7}}]}}.'
        ) from None


def _as_table(form: str, rows: Any) -> pd.DataFrame:
    if form == "dataframe_split":
        if len(set(rows["columns"])) < len(rows["columns"]):
            raise ValueError
        return pd.DataFrame(rows["data"], columns=rows["columns"])
    if isinstance(rows, dict):  # By column, or one row.
        return pd.DataFrame(rows if any(isinstance(cells, list) for cells in rows.values()) else [rows])
    if not all(isinstance(row, dict) for row in rows):
        raise TypeError
    return pd.DataFrame(rows)


def _read_csv(text: str, columns: Collection[str]) -> pd.DataFrame:
    """As the command line reads a file, so that `007` and `NA` stay ids."""
    with tempfile.TemporaryDirectory(prefix="fitmill-") as scratch:
        (path := Path(scratch) / "request.csv").write_text(text, encoding="utf-8", newline="")
        raw = read_raw_table(path, FileSettings(header=True, encoding="utf_8"), columns)
        raw.refuse_malformed()
        return raw.table.to_pandas().rename(columns={raw.find([name]): name for name in columns})
