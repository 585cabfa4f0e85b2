"""What a column is called in an explanation, and which columns count as one reason."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.settings import FileSettings, Settings
from fitmill.core.text import normalize_name
from fitmill.loans.data.schema import Schema
from fitmill.reading.files import read_raw_table

_FIELDS = ("wording", "unit", "group")


class Words(Settings):
    wording: str = ""
    """Comes before "is" and the value."""
    unit: str = ""
    group: str = ""


Wording = dict[str, Words]
"""By a column's normalized name, or a ratio's."""


def read_wording(path: Path) -> Wording:
    """From a file with a row per column of the loans."""
    raw = read_raw_table(path, FileSettings(), {"column", *_FIELDS})
    raw.refuse_malformed()
    found = {field: name for field in _FIELDS if (name := raw.find([field]))}
    if not (key := raw.find(["column"])) or not found or len(raw.names) > 1 + len(found):
        raise InputError(
            f"{raw.source} needs a header with column, and any of wording, unit and group. It has "
            f"{name_some(raw.names, 8)}."
        )
    table = pd.DataFrame({field: raw.text(name) for field, name in found.items()}).fillna("")
    table = table.set_axis(raw.text(key)).loc[lambda rows: rows.index.notna()]
    if len(twice := table.index[table.index.map(normalize_name).duplicated()]):
        raise InputError(f"{raw.source} has more than one row for {name_some(twice)}. Keep one.")
    return {normalize_name(name): Words(**row) for name, row in table.to_dict("index").items()}


@cache
def _read_lenders(path: Path) -> Wording:
    return read_wording(path)


def usual_wording(schema: Schema) -> Wording:
    """The lender's own. A file that only borrows its names may have other units, and so gets none."""
    own = for_schema(_read_lenders(schema.profile.wording), schema)
    if schema.profile.is_complete:
        return own
    return {name: Words(wording=words.wording, group=words.group) for name, words in own.items()}


def for_schema(wording: Mapping[str, Words], schema: Schema) -> Wording:
    names = {normalize_name(name) for feature in schema.features for name in (feature.name, *feature.columns)}
    return {name: words for name, words in wording.items() if name in names}
