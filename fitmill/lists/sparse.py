"""Products of sparse matrices, of which only a few entries are wanted."""

from typing import NamedTuple

import numpy as np

from fitmill.core.csr import Csr, read_only


class Terms(NamedTuple):
    """Of the terms that add up to each wanted entry of a product."""

    totals: np.ndarray
    """A row for the left side's own values, and one for each set of others."""
    largest: np.ndarray
    number: np.ndarray
    lead: np.ndarray
    """The place of the largest term in its row of the left side, from 1. 0 where none is above 0."""


def top_products(
    rows: Csr, matrix: Csr, banned: Csr, scales: np.ndarray, n: int
) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's `n` largest entries of `rows @ matrix * scales`, largest first.

    Only entries above 0 and outside `banned` count. An empty place has the column -1.
    """
    from fitmill.lists.kernels import select_top_products  # Predicting needs no numba.

    columns, width = np.full((rows.height, n), -1, np.int32), len(scales)
    values = np.zeros(columns.shape, np.float32)
    scratch = np.zeros(width, np.float32), np.zeros(width, np.uint8), np.empty(width + 1, np.int32)
    select_top_products(rows.frozen(), matrix.frozen(), banned.frozen(), scales, values, columns, *scratch)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1), np.take_along_axis(values, order, 1)


def terms_at(rows: Csr, matrix: Csr, wanted: Csr, width: int, *other_values: np.ndarray) -> Terms:
    """The entries of `rows @ matrix`, which has `width` columns, at the places of those of `wanted`.

    `other_values` stand in for those of `rows`, and cost far less than a call each.
    """
    from fitmill.lists.kernels import gather_terms

    values = np.column_stack([rows.data, *other_values]).astype(np.float32)
    totals, terms = (np.zeros((len(wanted.indices), size), np.float32) for size in (values.shape[1], 3))
    sides = rows._replace(data=values).frozen(), matrix.frozen(), wanted.frozen()
    gather_terms(*sides, totals, terms, np.zeros(width, np.int32), np.empty(width + 1, np.uint64))
    return Terms(totals.T, *terms.T)


def dense_products_at(
    left: np.ndarray, right: np.ndarray, wanted: Csr, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `wanted` entries of `left @ right.T` over the first `rank` columns of each, and their cosines."""
    from fitmill.lists.kernels import multiply_pairs

    products = np.empty((2, len(wanted.indices)), np.float32)
    multiply_pairs(read_only(left), read_only(right), wanted.frozen(), rank, products)
    lengths = np.linalg.norm(left[:, :rank], axis=1)[wanted.row_index()] * np.sqrt(products[1])
    return products[0], products[0] / (lengths + 1e-12)


def find_entries(rows: Csr, wanted: Csr) -> np.ndarray:
    """The position among the entries of `rows` of each entry of `wanted`, or -1."""
    own, asked = ((csr.row_index().astype(np.int64) << 32) + csr.indices for csr in (rows, wanted))
    if not len(own):
        return np.full(len(asked), -1)
    order = np.argsort(own)
    places = order[np.minimum(np.searchsorted(own[order], asked), len(own) - 1)]
    return np.where(own[places] == asked, places, -1)
