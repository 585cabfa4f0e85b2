"""The gradient of `sum e^2 + penalty |weights|^2`, and plain descent along it.

`weights` is float64 with a row per user and then a row per item. Its last column holds the bias.
Ratings come grouped by user, and `items` are rows of `weights`.
"""

import numpy as np

from fitmill.core.kernels.lanes import kernel


@kernel
def add_gradients(
    first: int,
    stop: int,
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    has_biases: bool,
    gradient: np.ndarray,
) -> float:
    """Add the gradient of the squared errors of the users from `first` to `stop`, and return their sum."""
    rank = weights.shape[1] - 1
    squares = 0.0
    for user in range(first, stop):
        for n in range(indptr[user], indptr[user + 1]):
            item = np.uint32(items[n])
            error = weights[user, rank] + weights[item, rank] - values[n]
            for k in range(rank):
                error += weights[user, k] * weights[item, k]
            squares += error * error
            for k in range(rank):
                gradient[user, k] += 2 * error * weights[item, k]
                gradient[item, k] += 2 * error * weights[user, k]
            if has_biases:
                gradient[user, rank] += 2 * error
                gradient[item, rank] += 2 * error
    return squares


@kernel
def fill_gradient(
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    has_biases: bool,
    penalty: float,
    gradient: np.ndarray,
) -> float:
    """Fill the whole gradient and return the objective."""
    flat, slope = weights.reshape(-1), gradient.reshape(-1)
    size = 0.0
    for n in range(len(flat)):
        slope[n] = 2 * penalty * flat[n]
        size += flat[n] * flat[n]
    first = np.intp(0)
    return penalty * size + add_gradients(
        first, len(indptr) - 1, indptr, items, values, weights, has_biases, gradient
    )


@kernel
def descend_batch(
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    has_biases: bool,
    penalty: float,
    gradient: np.ndarray,
    rate: float,
    ceiling: float,
    objectives: np.ndarray,
) -> int:
    """Step from the given gradient, once per objective, until one passes the ceiling. Returns the steps."""
    flat, slope = weights.reshape(-1), gradient.reshape(-1)
    for step in range(len(objectives)):
        for n in range(len(flat)):
            flat[n] -= rate * slope[n]
        objectives[step] = fill_gradient(indptr, items, values, weights, has_biases, penalty, gradient)
        if not objectives[step] <= ceiling:
            return step + 1
    return len(objectives)


@kernel
def descend_users(
    indptr: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    has_biases: bool,
    penalties: np.ndarray,
    gradient: np.ndarray,
    rate: float,
    drawn: np.ndarray,
) -> None:
    """For each drawn user, step that user and their items. `gradient` is scratch that stays zero."""
    for user in drawn:
        add_gradients(user, user + 1, indptr, items, values, weights, has_biases, gradient)
        for n in range(indptr[user], indptr[user + 1] + 1):
            row = items[n] if n < indptr[user + 1] else user
            for k in range(weights.shape[1]):
                weights[row, k] -= rate * (gradient[row, k] + 2 * penalties[row] * weights[row, k])
                gradient[row, k] = 0
