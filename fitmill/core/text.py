"""Columns as text: ids, categories and column names."""

import contextlib
import math
import re
import unicodedata
from functools import lru_cache
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core.errors import InputError
from fitmill.core.parallel import batches

_PLAIN_LISTS: tuple[set[type], ...] = (set(), {str}, {int}, {float}, {int, float})
"""The types in a list that Arrow takes as it is, as a request's mostly are."""


@runtime_checkable
class ArrowStream(Protocol):
    """A table or a column of Arrow's, of polars, or of any library that speaks Arrow's protocol."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


@lru_cache(4096)
def normalize_name(name: str) -> str:
    """A name without its case, spaces and punctuation, so that `User-ID` equals `user_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def as_column(values: Any) -> pa.ChunkedArray:
    """Any sequence, or a single value, as an Arrow column. Mixed types become text."""
    if isinstance(values, list) and {type(value) for value in values} - {type(None)} in _PLAIN_LISTS:
        with contextlib.suppress(OverflowError, pa.ArrowException, UnicodeError):
            return pa.chunked_array([pa.array(values, from_pandas=True)])
    if not isinstance(values, pd.Series) and isinstance(values, pa.Array | ArrowStream):
        column = pa.chunked_array([values] if isinstance(values, pa.Array) else values)
        if pa.types.is_nested(column.type):
            raise InputError(f"A {type(values).__name__} is not one column of values.")
        return without_views(column)
    try:
        series = pd.Series(values, copy=False)
    except TypeError, ValueError:
        raise InputError(f"A {type(values).__name__} is not one column of values.") from None
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iu":
        return pa.chunked_array([series.to_numpy()])  # Without the search for missing values.
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    try:
        array = pa.array(series.astype("str") if series.dtype == object else series)
        is_plain = not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType)
    except pa.ArrowException:
        is_plain = False
    array = array if is_plain else pa.array(series.astype("str"))  # Such as periods and intervals.
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars hands text over as views, which most of Arrow's functions do not take."""
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def factorize_text(column: pa.ChunkedArray, *, keeps_point: bool = False) -> tuple[np.ndarray, pd.Index]:
    """Each cell's position among the column's distinct texts (-1 for a blank), and those texts.

    The number 196 is the text `196`; `007`, `7` and `NA` are three texts. A column in which all end in
    `.0` loses that, unless it `keeps_point`.
    """
    if column.null_count == len(column):
        return np.full(len(column), -1, np.int32), pd.Index([], dtype="str")
    coded = column.dictionary_encode().combine_chunks()
    if pa.types.is_dictionary(column.type):  # Some rows of a categorical keep the categories of all.
        used = coded.indices.dictionary_encode()
        coded = pa.DictionaryArray.from_arrays(used.indices, coded.dictionary.take(used.dictionary))
    texts = _tidy(coded.dictionary, keeps_point).dictionary_encode()
    codes = _positions(coded)
    if len(texts.dictionary) < len(texts):
        codes = np.append(_positions(texts), np.int32(-1))[codes]
    return codes, pd.Index(texts.dictionary, dtype="str")


def factorize_ids(column: pa.ChunkedArray) -> tuple[np.ndarray, pd.Index]:
    """As `factorize_text`, with the texts by length and then by letters: for whole numbers, their own order.

    So a model does not depend on whether its ids came as numbers.
    """
    is_whole = pa.types.is_integer(column.type) and len(column) and not column.null_count
    if is_whole and (numbers := column.to_numpy()).min() >= 0:
        codes, distinct = _factorize_whole(numbers)
        return codes, pd.Index(pa.array(distinct).cast(pa.string()), dtype="str")
    codes, texts = factorize_text(column)
    keys = pa.table({"length": pc.binary_length(plain := pa.array(texts)), "text": plain})
    order = pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")]).to_numpy()
    places = np.full(len(texts) + 1, -1, np.int32)
    places[order] = np.arange(len(texts))
    return relabel(codes, places), texts[order]


def _factorize_whole(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each number's position among the distinct ones, ascending. Small numbers need no hashing."""
    if (highest := int(numbers.max())) < 4 * len(numbers):
        present = np.zeros(highest + 1, bool)
        present[numbers] = True
        return relabel(numbers, np.cumsum(present, dtype=np.int32) - np.int32(1)), np.flatnonzero(present)
    coded = pa.array(numbers).dictionary_encode()
    distinct, places = np.unique(coded.dictionary, return_inverse=True)
    return relabel(_positions(coded), places.astype(np.int32)), distinct


def find_positions(ids: pd.Index, among: pd.Index) -> np.ndarray:
    """int32, with -1 for an unknown id. `get_indexer` would keep a Python object for each of `among`."""
    asked, known = (pa.array(each, pa.large_string()) for each in (ids, among))
    return np.array(pc.index_in(asked, known).fill_null(-1))


def relabel(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`table[codes]` in batches, because indexing copies its index to 64 bits."""
    relabelled = np.empty(len(codes), table.dtype)
    for rows in batches(len(codes), 2**16):
        table.take(codes[rows], out=relabelled[rows], mode="wrap")
    return relabelled


def to_text(column: pa.ChunkedArray) -> pd.Series:
    """The column's tidied texts, with blanks as missing."""
    return pd.Series(tidy_column(column), dtype="str")


def tidy_column(column: pa.ChunkedArray) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return _tidy(column.combine_chunks())


def loosen(texts: pd.Index) -> pd.Index:
    """Without the ways in which one word gets typed: letter case, full-width letters and a closing period."""
    plain = texts if texts.str.isascii().all() else texts.str.normalize("NFKC")
    return plain.str.lower().str.removesuffix(".")


def _positions(coded: pa.DictionaryArray) -> np.ndarray:
    indices = coded.indices.cast(pa.int32())
    return np.asarray(indices.fill_null(-1) if indices.null_count else indices)


def _spell_number(value: float) -> str | None:
    if math.isnan(value):
        return None
    return f"{value:.17g}" if value % 1 == 0 else str(value)


def _tidy(values: pa.Array, keeps_point: bool = False) -> pa.Array:
    """Without what saving a file adds: padding, split accents, and `.0` on a column of whole numbers."""
    if pa.types.is_integer(values.type):
        return values.cast(pa.string())
    if pa.types.is_floating(values.type):
        return pa.array(list(map(_spell_number, values.to_numpy(zero_copy_only=False))), pa.string())
    texts = pc.utf8_trim(values.cast(pa.string()), " \t\r\n\0\u00a0\u3000\ufeff")
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pa.array(
            [text and unicodedata.normalize("NFC", text) for text in texts.to_pylist()], pa.string()
        )
    if not keeps_point and pc.all(pc.ends_with(texts, ".0")).as_py():
        texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
    return pc.if_else(pc.equal(texts, ""), None, texts)
