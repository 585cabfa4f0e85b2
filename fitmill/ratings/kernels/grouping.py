"""Counting sorts of ratings."""

import numpy as np

from fitmill.ratings.kernels.lanes import kernel


@kernel
def fill_groups(
    index: np.ndarray,
    others: np.ndarray,
    values: np.ndarray,
    cursors: np.ndarray,
    grouped_others: np.ndarray,
    grouped_values: np.ndarray,
) -> None:
    """Write each rating at its group's cursor, keeping the order within a group."""
    for n in range(len(index)):
        at = cursors[index[n]]
        cursors[index[n]] = at + 1
        grouped_others[at] = others[n]
        grouped_values[at] = values[n]
