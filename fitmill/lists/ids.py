"""Outside ids, as a caller gives them, among those that a model knows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core.text import as_column, factorize_text, relabel

LOST_DIGITS = "an id has lost digits by being saved as a number, so export it again as text"
_RESPELLINGS = ((r"^'([=+\-@])", r"\1"), (r"^(\d+)\.0$", r"\1"), (r"^(\d+)$", r"\1.0"))
"""The apostrophe that keeps a spreadsheet from running a cell, and the `.0` of a whole number."""


class Located(NamedTuple):
    positions: np.ndarray
    """The values' positions among the known ids, with -1 for the others."""
    codes: np.ndarray
    distinct: pd.Index

    def texts(self) -> pd.api.extensions.ExtensionArray:
        return pd.array(self.arrow_texts(), dtype="str")

    def arrow_texts(self) -> pa.Array:
        return pa.array(self.distinct.array).take(pa.array(self.codes, mask=self.codes < 0))


def locate(values: Any, known_ids: pd.Index) -> Located:
    match values:
        case list([str() | int() as lone]) if not isinstance(lone, bool) and str(lone) in known_ids:
            at = known_ids.get_loc(str(lone))  # The usual request. A known id needs no tidying.
            return Located(np.array([at], np.int32), np.zeros(1, np.int32), known_ids[at : at + 1])
    codes, ids = factorize_text(as_column(values), keeps_point=True)
    if (positions := known_ids.get_indexer(ids)).min(initial=0) < 0:
        positions = known_ids.get_indexer(ids := respell(ids, known_ids))
    return Located(relabel(codes, np.append(positions, -1).astype(np.int32)), codes, ids)


def respell(ids: pd.Index, known_ids: pd.Index) -> pd.Index:
    """Each unknown id as the model spells it, where saving a file may have changed it."""
    texts, is_unknown = pa.array(ids, pa.large_string()), known_ids.get_indexer(ids) < 0
    for pattern, replacement in _RESPELLINGS if is_unknown.any() else ():
        others = pc.replace_substring_regex(texts, pattern, replacement)
        is_found = is_unknown & (known_ids.get_indexer(pd.Index(others, dtype="str")) >= 0)
        texts, is_unknown = pc.if_else(is_found, others, texts), is_unknown & ~is_found
    return pd.Index(texts, dtype="str", name=ids.name)


def find_rounded(column: pa.ChunkedArray, codes: np.ndarray, ids: pd.Index) -> np.ndarray:
    """The rows whose id was too long for the floating-point number that it has been through."""
    if pa.types.is_integer(column.type):
        return np.broadcast_to(False, len(codes))
    if pa.types.is_floating(column.type):
        exact = 2.0 ** (np.finfo(column.type.to_pandas_dtype()).nmant + 1)
        is_rounded = np.abs(ids.astype(float)) > exact
    else:  # Spreadsheets write an exponent from twelve digits on. R's `1e+05` is exact.
        is_rounded = ids.str.fullmatch(r"\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)")
    return np.append(is_rounded, False)[codes] if is_rounded.any() else np.broadcast_to(False, len(codes))


def must_be_text(ids: pd.Index) -> bool:
    """Whether reading these ids as numbers would change some, as it does `007`."""
    return bool(ids.str.fullmatch(r"0\d+|\d+[.eE]\d+|\+\d+").any())
