"""Traits of users and items that come from who rated what, whatever the ratings were."""

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import map_threads

POWER_STEPS = 3


def describe_raters(by_user: Csr, by_item: Csr, count: int, random: np.random.Generator) -> list[np.ndarray]:
    """For users and for items: a constant, the log of the count, and `count` singular vectors.

    The vectors are those of the 0/1 matrix with rows of unit length. Each side has one more row, for an id
    without ratings.
    """
    user_random, item_random = random.spawn(2)
    sides = [(by_user, len(by_item.indptr) - 1, user_random), (by_item, len(by_user.indptr) - 1, item_random)]
    return map_threads(lambda side: _describe(side[0], side[1], count, side[2]), sides)


def _describe(rated: Csr, width: int, count: int, random: np.random.Generator) -> np.ndarray:
    from scipy import sparse  # Checking settings needs no SciPy.

    counts = np.diff(rated.indptr)
    entries = np.repeat(counts.astype(np.float32) ** -0.5, counts)
    matrix = sparse.csr_array((entries, rated.indices, rated.indptr), shape=(len(counts), width))
    vectors = matrix @ random.standard_normal((width, min(count + 8, *matrix.shape)), np.float32)
    for _ in range(POWER_STEPS):
        vectors = matrix @ _principal(matrix.T @ _principal(vectors, -0.5), -0.5)
    vectors = _principal(vectors, 0)[:, :count]
    vectors = np.vstack([vectors, np.zeros_like(vectors[:1])])
    sizes = np.log(np.append(counts, 0) + 1.0)
    traits = np.column_stack(
        [
            (sizes - sizes.mean()) / (sizes.std() + 1e-6),
            (vectors - vectors.mean(axis=0)) / (vectors[:-1].std(axis=0).mean() + 1e-6),
        ]
    )
    return np.column_stack([np.ones(len(traits)), traits]).astype(np.float32)


def _principal(vectors: np.ndarray, power: float) -> np.ndarray:
    """The columns turned to their principal axes, largest first, and scaled by their squares to `power`."""
    squares, axes = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    scales = np.maximum(squares, 1e-6 * squares[-1] + 1e-30) ** power
    return vectors @ (axes * scales)[:, ::-1].astype(np.float32)
