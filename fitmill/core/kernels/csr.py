"""The counting sort that builds compressed sparse rows."""

import numpy as np

from fitmill.core.kernels.lanes import kernel


@kernel
def fill_csr(
    rows: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    cursors: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
) -> None:
    """Write each pair at its row's cursor, keeping the order within a row."""
    for n in range(len(rows)):
        at = cursors[rows[n]]
        cursors[rows[n]] = at + 1
        indices[at] = columns[n]
        data[at] = values[n]
