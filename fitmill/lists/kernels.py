"""The loops of lists. Those on sparse rows cost in proportion to the rows, whatever the catalogue's size.

A sparse matrix comes as its three arrays. The last arguments are scratch, and come in as zeros.
"""

import numpy as np

from fitmill.core.alignment import LANES
from fitmill.core.kernels.lanes import any_above, inlined, kernel, load, splat, store, total

Sparse = tuple[np.ndarray, np.ndarray, np.ndarray]


@inlined
def insert_sorted(keys: np.ndarray, payloads: np.ndarray, key: float, payload: float) -> None:
    """Put a key that beats the last into descending `keys`. Of equal keys the earlier stays ahead."""
    at = len(keys) - 1
    while at > 0 and keys[at - 1] < key:
        keys[at], payloads[at] = keys[at - 1], payloads[at - 1]
        at -= 1
    keys[at], payloads[at] = key, payload


@inlined
def _replace_least(keys: np.ndarray, payloads: np.ndarray, key: float, payload: int) -> None:
    """In a heap whose first key is its least."""
    at = 0
    while 2 * at + 1 < len(keys):
        child = 2 * at + 1
        if child + 1 < len(keys) and keys[child + 1] < keys[child]:
            child += 1
        if keys[child] >= key:
            break
        keys[at], payloads[at] = keys[child], payloads[child]
        at = child
    keys[at], payloads[at] = key, payload


@kernel
def select_top(scores: np.ndarray, top_scores: np.ndarray, top_columns: np.ndarray) -> None:
    """Fill each row's best columns, best first, into arrays that start as -inf and -1."""
    width = scores.shape[1]
    for row in range(len(scores)):
        keys, payloads = top_scores[row], top_columns[row]
        bar = keys[-1]
        for start in range(0, width, LANES):
            if start + LANES > width or any_above(load(scores, row * width + start), splat(bar)):
                for column in range(start, min(start + LANES, width)):
                    if scores[row, column] > bar:
                        insert_sorted(keys, payloads, scores[row, column], column)
                        bar = keys[-1]


@kernel
def select_top_products(
    rows: Sparse,
    matrix: Sparse,
    banned: Sparse,
    scales: np.ndarray,
    top_scores: np.ndarray,
    top_columns: np.ndarray,
    sums: np.ndarray,
    is_touched: np.ndarray,
    touched: np.ndarray,
) -> None:
    """Fill the largest entries of each row of `rows @ matrix * scales`, in no order, into zeros and -1."""
    indptr, indices, data = matrix
    for row in range(len(top_scores)):
        count = 0
        for n in range(rows[0][row], rows[0][row + 1]):
            middle, value = rows[1][n], rows[2][n]
            for m in range(np.uint64(indptr[middle]), np.uint64(indptr[middle + 1])):
                column = np.uint32(indices[m])
                touched[np.uint32(count)] = column
                count += 1 - is_touched[column]
                is_touched[column] = 1
                sums[column] += value * data[m]
        for n in range(banned[0][row], banned[0][row + 1]):
            sums[banned[1][n]] = 0
        keys, payloads = top_scores[row], top_columns[row]
        for n in range(count):
            column = np.uint32(touched[n])
            score = sums[column] * scales[column]
            sums[column], is_touched[column] = 0, 0
            if score > keys[0]:
                _replace_least(keys, payloads, score, column)


@kernel
def gather_terms(
    rows: Sparse,
    matrix: Sparse,
    wanted: Sparse,
    totals: np.ndarray,
    terms: np.ndarray,
    slots: np.ndarray,
    hits: np.ndarray,
) -> None:
    """The `wanted` entries of `rows @ matrix`, with a column of `totals` for each column of `rows`' values.

    `terms` is about the first: its largest term, the count of terms, and the largest's place in its row, from
    1. Few of a matrix's entries are in a wanted column, so they are picked out first, without a branch.
    """
    indptr, indices, data = matrix
    for row in range(len(wanted[0]) - 1):
        for n in range(wanted[0][row], wanted[0][row + 1]):
            slots[wanted[1][n]] = n + 1
        for n in range(rows[0][row], rows[0][row + 1]):
            middle, count = rows[1][n], 0
            for m in range(np.uint64(indptr[middle]), np.uint64(indptr[middle + 1])):
                hits[np.uint64(count)] = m
                count += slots[np.uint32(indices[m])] > 0
            for hit in range(count):
                at, value = np.uint32(slots[np.uint32(indices[hits[hit]])] - 1), data[hits[hit]]
                for k in range(totals.shape[1]):
                    totals[at, k] += rows[2][n, k] * value
                terms[at, 1] += 1
                if rows[2][n, 0] * value > terms[at, 0]:
                    terms[at, 0], terms[at, 2] = rows[2][n, 0] * value, n - rows[0][row] + 1
        for n in range(wanted[0][row], wanted[0][row + 1]):
            slots[wanted[1][n]] = 0


@kernel
def add_products(rows: Sparse, matrix: Sparse, product: np.ndarray) -> None:
    """Add `rows @ matrix` to a dense array."""
    indptr, indices, data = matrix
    for row in range(len(product)):
        sums = product[row]
        for n in range(rows[0][row], rows[0][row + 1]):
            middle, value = rows[1][n], rows[2][n]
            for m in range(np.uint64(indptr[middle]), np.uint64(indptr[middle + 1])):
                sums[np.uint32(indices[m])] += value * data[m]


@kernel
def multiply_pairs(
    left: np.ndarray, right: np.ndarray, wanted: Sparse, rank: int, products: np.ndarray
) -> None:
    """For the `wanted` entries of `left @ right.T` over its first `rank` terms: the entry, and the square
    of the right side's length."""
    for row in range(len(left)):
        own = left[row]
        for n in range(wanted[0][row], wanted[0][row + 1]):
            other, product, square = right[wanted[1][n]], np.float32(0), np.float32(0)
            for k in range(rank):
                product += own[k] * other[k]
                square += other[k] * other[k]
            products[0, n], products[1, n] = product, square


@inlined
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    products = splat(0)
    for k in range(0, len(left), LANES):
        products = products + load(left, k) * load(right, k)
    return total(products)


@inlined
def _add_scaled(sums: np.ndarray, scale: float, vector: np.ndarray) -> None:
    for k in range(0, len(sums), LANES):
        store(sums, k, load(sums, k) + splat(scale) * load(vector, k))


@kernel
def refine_rows(
    rows: Sparse, fixed: np.ndarray, solutions: np.ndarray, steps: int, scratch: np.ndarray
) -> None:
    """Conjugate-gradient steps on each row's `(I + sum v z z') y = sum (1 + v) z`.

    v is a value of the row and z its row of `fixed`, whose width is whole vectors. y is one of `solutions`.
    """
    indptr, indices, data = rows
    residual, direction, image = scratch[0], scratch[1], scratch[2]
    for row in range(len(solutions)):
        solution = solutions[row]
        for k in range(len(solution)):
            residual[k], direction[k] = -solution[k], 0
        for n in range(indptr[row], indptr[row + 1]):
            other = fixed[indices[n]]
            _add_scaled(residual, np.float32(1) + data[n] - data[n] * _dot(other, solution), other)
        earlier = np.float32(1)
        for _ in range(steps):
            square = _dot(residual, residual)
            if square < 1e-20:
                break
            for k in range(len(solution)):
                image[k] = direction[k] = residual[k] + square / earlier * direction[k]
            for n in range(indptr[row], indptr[row + 1]):
                other = fixed[indices[n]]
                _add_scaled(image, data[n] * _dot(other, direction), other)
            length, earlier = square / _dot(direction, image), square
            _add_scaled(solution, length, direction)
            _add_scaled(residual, -length, image)


@kernel
def fill_in_order(order: np.ndarray, banned: Sparse, lists: np.ndarray, marks: np.ndarray) -> None:
    """Fill each list's empty places, which are -1, with the first items of `order` that it may still take."""
    for row in range(len(lists)):
        for n in range(banned[0][row], banned[0][row + 1]):
            marks[banned[1][n]] = row + 1
        place = 0
        while place < lists.shape[1] and lists[row, place] >= 0:
            marks[lists[row, place]] = row + 1
            place += 1
        for item in order:
            if place == lists.shape[1]:
                break
            if marks[item] != row + 1:
                lists[row, place] = item
                place += 1


@kernel
def find_nearest(rows: Sparse, vectors: np.ndarray, lists: np.ndarray, nearest: np.ndarray) -> None:
    """For each listed item, the column of its row whose vector points most its way, times the row's value."""
    for row in range(len(lists)):
        for place in range(lists.shape[1]):
            if lists[row, place] < 0:
                continue
            best, listed = -np.inf, vectors[lists[row, place]]
            for n in range(rows[0][row], rows[0][row + 1]):
                own, product, square = vectors[rows[1][n]], np.float32(0), np.float32(1e-12)
                for k in range(len(own)):
                    product += own[k] * listed[k]
                    square += own[k] * own[k]
                closeness = rows[2][n] * product / np.sqrt(square)
                if closeness > best:
                    best, nearest[row, place] = closeness, rows[1][n]


@kernel
def number_pairs(indptr: np.ndarray, items: np.ndarray, pairs: np.ndarray, latest: np.ndarray) -> None:
    """Number the distinct items of each row from 0, by first appearance and on through the rows."""
    count = 0
    for row in range(len(indptr) - 1):
        first = count
        for n in range(indptr[row], indptr[row + 1]):
            if latest[items[n]] <= first:
                count += 1
                latest[items[n]] = count
            pairs[n] = latest[items[n]] - 1
