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
    from sklearn.utils.extmath import randomized_svd

    counts = np.diff(rated.indptr)
    entries = np.repeat(counts.astype(np.float32) ** -0.5, counts)
    matrix = sparse.csr_array((entries, rated.indices, rated.indptr), shape=(len(counts), width))
    left, singular_values, _ = randomized_svd(
        matrix, min(count, *matrix.shape), n_iter=POWER_STEPS, random_state=int(random.integers(2**32))
    )
    vectors = left * singular_values
    vectors = np.vstack([vectors, np.zeros_like(vectors[:1])])
    sizes = np.log(np.append(counts, 0) + 1.0)
    traits = np.column_stack(
        [
            (sizes - sizes.mean()) / (sizes.std() + 1e-6),
            (vectors - vectors.mean(axis=0)) / (vectors[:-1].std(axis=0).mean() + 1e-6),
        ]
    )
    return np.column_stack([np.ones(len(traits)), traits]).astype(np.float32)
