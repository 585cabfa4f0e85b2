"""One small ridge regression per user or item.

Sixteen rows' systems are laid side by side, one per lane, so that a textbook Cholesky solves them all at
once. Entry (a, b) of the lower triangle is at `(a (a + 1) / 2 + b) * LANES`.
"""

import numpy as np

from fitmill.core.alignment import LANES
from fitmill.core.kernels.lanes import kernel, load, root, splat, store, total

CHUNK = 64
"""How many ratings' vectors are gathered at a time: few enough to stay in the first cache."""


@kernel
def _add_outer_products(gathered: np.ndarray, count: int, size: int, sums: np.ndarray) -> None:
    """Add `x x'` of each gathered row to the lower triangle of `sums`, in tiles of 4 by 16.

    A higher tile does not fit into AVX2's registers.
    """
    width = gathered.shape[1]
    for a in range(0, size, 4):
        for b in range(0, a + 4, LANES):
            at = a * width + b
            s0, s1 = load(sums, at), load(sums, at + width)
            s2, s3 = load(sums, at + 2 * width), load(sums, at + 3 * width)
            for n in range(count):
                x, tile = load(gathered, n * width + b), gathered[n, a:]
                s0, s1 = s0 + splat(tile[0]) * x, s1 + splat(tile[1]) * x
                s2, s3 = s2 + splat(tile[2]) * x, s3 + splat(tile[3]) * x
            store(sums, at, s0)
            store(sums, at + width, s1)
            store(sums, at + 2 * width, s2)
            store(sums, at + 3 * width, s3)


@kernel
def _solve_lanes(systems: np.ndarray, size: int, sides: np.ndarray) -> None:
    """Factor each lane's matrix as L L', then turn `sides[0]` into A^-1 b and `sides[1]` into L'^-1 z."""
    for a in range(size):
        row = a * (a + 1) // 2 * LANES
        for b in range(a + 1):
            other = b * (b + 1) // 2 * LANES
            even, odd = load(systems, row + b * LANES), splat(0)
            for k in range(0, (b - 1) * LANES, 2 * LANES):
                even = even - load(systems, row + k) * load(systems, other + k)
                odd = odd - load(systems, row + k + LANES) * load(systems, other + k + LANES)
            if b % 2:
                odd = odd - load(systems, row + (b - 1) * LANES) * load(systems, other + (b - 1) * LANES)
            # The diagonal is kept as its inverse, so that all that follows multiplies.
            entry = splat(1) / root(even + odd) if a == b else (even + odd) * load(systems, other + b * LANES)
            store(systems, row + b * LANES, entry)
        rest = load(sides, a * LANES)
        for k in range(0, a * LANES, LANES):
            rest = rest - load(systems, row + k) * load(sides, k)
        store(sides, a * LANES, rest * load(systems, row + a * LANES))
    for side in range(0, 2 * size * LANES, size * LANES):
        for a in range(size - 1, -1, -1):
            row = a * (a + 1) // 2 * LANES
            solved = load(sides, side + a * LANES) * load(systems, row + a * LANES)
            store(sides, side + a * LANES, solved)
            for k in range(0, a * LANES, LANES):
                store(sides, side + k, load(sides, side + k) - load(systems, row + k) * solved)


@kernel
def solve_rows(
    first: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    implicit: bool,
    features: np.ndarray,
    other_state: np.ndarray,
    row_state: np.ndarray,
    prior: np.ndarray,
    solutions: np.ndarray,
    noise: np.ndarray,
    gathered: np.ndarray,
    sums: np.ndarray,
    systems: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Solve `(s P + w sum v x x') m = c + w sum v (y - b) x` for each row from `first` to `stop`.

    `row_state` holds (s, w), `other_state` holds (b, sqrt v), P is `prior`, and x is a row of `features`.
    `solutions` comes in as c and goes out as m. `noise`, unless empty, comes in as standard normal and
    goes out with the inverse of the matrix as its covariance. Where `implicit`, a value is v itself and
    its term on the right is `(1 + v) x`. The last four arrays are scratch.
    """
    size, width = len(prior), features.shape[1]
    right = width * width
    for group in range(first, stop, LANES):
        for lane in range(LANES):
            row = min(group + lane, stop - 1)
            for k in range(0, right + width, LANES):
                store(sums, k, splat(0))
            for chunk in range(indptr[row], indptr[row + 1] if group + lane < stop else 0, CHUNK):
                count = min(CHUNK, indptr[row + 1] - chunk)
                for k in range(0, width, LANES):
                    weighted = load(sums, right + k)
                    for n in range(count):
                        other, value = np.uint32(indices[np.uint64(chunk + n)]), values[np.uint64(chunk + n)]
                        if implicit:
                            scale, target = np.sqrt(value), np.float32(1) + value
                        else:
                            scale = other_state[other, 1]
                            target = (value - other_state[other, 0]) * scale * scale
                        x = load(features, other * width + k)
                        store(gathered, n * width + k, x * splat(scale))
                        weighted = weighted + x * splat(target)
                    store(sums, right + k, weighted)
                _add_outer_products(gathered, count, size, sums)
            prior_scale, weight = row_state[row, 0], row_state[row, 1]
            entry = 0
            for a in range(size):
                for b in range(a + 1):
                    systems[np.uint64(entry + b), lane] = prior_scale * prior[a, b] + weight * sums[a, b]
                entry += a + 1
                sides[0, a, lane] = solutions[row, a] + weight * sums[width, a]
                sides[1, a, lane] = noise[row, a] if len(noise) else 0
        _solve_lanes(systems, size, sides)
        for lane in range(min(LANES, stop - group)):
            for a in range(size):
                solutions[group + lane, a] = sides[0, a, lane]
                if len(noise):
                    noise[group + lane, a] = sides[1, a, lane]


@kernel
def sum_squared_errors(
    first: int,
    stop: int,
    indptr: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    features: np.ndarray,
    other_state: np.ndarray,
    solutions: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Fill `squares` with each row's `sum (y - b - m . x)^2`, named as in `solve_rows`."""
    width = features.shape[1]
    for row in range(first, stop):
        row_sum = 0.0
        for n in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            other, products = np.uint32(indices[n]), splat(0)
            for k in range(0, width, LANES):
                products = products + load(solutions, row * width + k) * load(features, other * width + k)
            error = values[n] - other_state[other, 0] - total(products)
            row_sum += error * error
        squares[row] = row_sum
