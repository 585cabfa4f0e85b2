"""The per-row solver that `als`, `bayes`, the ranking model and new users share."""

from dataclasses import dataclass

import numpy as np

from fitmill.core.alignment import LANES, aligned_zeros, padded
from fitmill.core.csr import Csr
from fitmill.core.parallel import map_threads

SPAN_COST = 60_000
"""A thread takes about this many ratings at a time; a row's solve counts as twenty."""


def pad(rows: np.ndarray) -> np.ndarray:
    """A float32 copy whose rows are whole, aligned vectors."""
    wide = aligned_zeros(len(rows), padded(rows.shape[1]))
    wide[:, : rows.shape[1]] = rows
    return wide


def _pairs(length: int, first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    pairs = np.empty((length, 2), np.float32)
    pairs[:, 0], pairs[:, 1] = first, second
    return pairs


@dataclass(frozen=True)
class Regressors:
    """The side that is held fixed: a rating is `bias + features . solution`."""

    features: np.ndarray
    state: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, has_biases: bool, weights: np.ndarray | float = 1.0) -> Regressors:
        """With biases, the last column of `rows` is this side's, and that of a solution is the other's."""
        features = pad(rows)
        if has_biases:
            features[:, rows.shape[1] - 1] = 1
        return cls(features, _pairs(len(rows), rows[:, -1] if has_biases else 0, np.sqrt(weights)))


def _split_rows(csr: Csr) -> list[tuple[int, int]]:
    rows = len(csr.indptr) - 1
    costs = csr.indptr + 20 * np.arange(rows + 1)
    cuts = np.searchsorted(costs, np.arange(0, costs[-1], SPAN_COST)) // LANES * LANES
    edges = np.unique(np.append(cuts, rows)).tolist()
    return list(zip(edges[:-1], edges[1:], strict=True))  # noqa: RUF007


def solve(
    csr: Csr,
    fixed: Regressors,
    prior: np.ndarray,
    *,
    prior_scales: np.ndarray | float = 1.0,
    prior_terms: np.ndarray | None = None,
    weights: np.ndarray | float = 1.0,
    noise: np.ndarray | None = None,
    implicit: bool = False,
) -> np.ndarray:
    """Each row's ridge solution, (rows, size), under a Gaussian prior.

    `prior` is the precision, and `prior_terms` that times each row's prior mean; it is overwritten. `noise`,
    standard normal, is turned in place into a draw's deviation from the solution.
    """
    from fitmill.core.kernels.ridge import CHUNK, solve_rows  # Checking settings needs no numba.

    rows, size, width = len(csr.indptr) - 1, len(prior), fixed.features.shape[1]
    solutions = np.zeros((rows, size), np.float32) if prior_terms is None else prior_terms
    noise = np.empty((0, size), np.float32) if noise is None else noise
    state, precision = _pairs(rows, prior_scales, weights), np.ascontiguousarray(prior, np.float32)

    def work(span: tuple[int, int]) -> None:
        scratch = [(CHUNK, width), (width + 1, width), (size * (size + 1) // 2, LANES), (2, size, LANES)]
        arrays = fixed.features, fixed.state, state, precision, solutions, noise
        solve_rows(*span, *csr, implicit, *arrays, *(aligned_zeros(*shape) for shape in scratch))

    map_threads(work, _split_rows(csr))
    return solutions


def squared_errors(csr: Csr, fixed: Regressors, solutions: np.ndarray) -> np.ndarray:
    """Each row's sum of squared errors."""
    from fitmill.core.kernels.ridge import sum_squared_errors

    squares, wide = np.empty(len(solutions)), pad(solutions)
    arrays = fixed.features, fixed.state, wide, squares
    map_threads(lambda span: sum_squared_errors(*span, *csr, *arrays), _split_rows(csr))
    return squares
