"""Pairs of dense indices as compressed sparse rows."""

from typing import NamedTuple, Self

import numpy as np

from fitmill.core.parallel import BATCH_ROWS, batches


class Csr(NamedTuple):
    """Row r has the columns `indices[indptr[r]:indptr[r + 1]]`, with the values in `data` there."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def from_pairs(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, counts: np.ndarray
    ) -> Self:
        """`counts` says how many pairs each row has. A row's pairs keep their order."""
        from fitmill.core.kernels.csr import fill_csr  # Reading and predicting need no numba.

        csr = cls(np.append(0, np.cumsum(counts)), np.empty_like(columns), np.empty_like(values))
        fill_csr(*map(read_only, (rows, columns, values)), csr.indptr.copy(), csr.indices, csr.data)
        return csr


def count_each(index: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """`np.bincount` in batches, because it copies its input to 64 bits."""
    pieces = batches(len(index), max(BATCH_ROWS, 8 * size))
    counts = (np.bincount(index[rows], None if weights is None else weights[rows], size) for rows in pieces)
    return sum(counts, np.zeros(size, np.int64))


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that numba sees as one type wherever the array came from, so that a kernel compiles once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
