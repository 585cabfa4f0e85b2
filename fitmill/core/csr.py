"""Pairs of dense indices as compressed sparse rows."""

from collections.abc import Sequence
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

        csr = cls(_starts(counts), np.empty_like(columns), np.empty_like(values))
        fill_csr(*map(read_only, (rows, columns, values)), csr.indptr.copy(), csr.indices, csr.data)
        return csr

    @classmethod
    def from_lists(cls, columns: np.ndarray, values: np.ndarray | None = None) -> Self:
        """From arrays with a row each, in which the column -1 is an empty place. Values default to 1."""
        is_filled = columns >= 0
        indices = columns[is_filled]
        data = np.ones(len(indices), np.float32) if values is None else values[is_filled]
        return cls(_starts(is_filled.sum(axis=1)), indices, data)

    @classmethod
    def empty(cls, height: int) -> Self:
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def stack(cls, parts: Sequence[Csr]) -> Self:
        lengths, indices, data = zip(
            *((part.lengths(), part.indices, part.data) for part in parts), strict=True
        )
        return cls(_starts(np.concatenate(lengths)), np.concatenate(indices), np.concatenate(data))

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    def row_index(self) -> np.ndarray:
        """Each entry's row."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths())

    def ones(self) -> Self:
        return self._replace(data=np.ones(len(self.indices), np.float32))

    def rows(self, rows: slice) -> Csr:
        indptr = self.indptr[rows.start : rows.stop + 1]
        return Csr(
            indptr - indptr[0], self.indices[indptr[0] : indptr[-1]], self.data[indptr[0] : indptr[-1]]
        )

    def take(self, rows: np.ndarray, most: int | None = None) -> tuple[Csr, np.ndarray]:
        """These rows, each cut after `most` entries; and where their entries were."""
        lengths = self.indptr[rows + 1] - self.indptr[rows]
        lengths = lengths if most is None else np.minimum(lengths, most)
        indptr = _starts(lengths)
        places = np.arange(indptr[-1]) + np.repeat(self.indptr[rows] - indptr[:-1], lengths)
        return Csr(indptr, self.indices[places], self.data[places]), places

    def head(self, most: int) -> Csr:
        """The first entries of each row."""
        return self if self.lengths().max(initial=0) <= most else self.take(np.arange(self.height), most)[0]

    def among(self, columns: np.ndarray) -> Csr:
        """Only these ascending columns, numbered from 0."""
        places = np.minimum(np.searchsorted(columns, self.indices), len(columns) - 1).astype(np.int32)
        kept = columns[places] == self.indices
        return Csr(_starts(kept)[self.indptr], places[kept], self.data[kept])

    def transposed(self, column_counts: np.ndarray) -> Csr:
        return Csr.from_pairs(self.indices, self.row_index(), self.data, column_counts)

    def frozen(self) -> tuple[np.ndarray, ...]:
        """For a kernel."""
        return tuple(map(read_only, self))


def _starts(lengths: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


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
