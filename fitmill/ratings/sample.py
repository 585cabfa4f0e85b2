"""Generated ratings, for the demo, the tests and the benchmarks."""

import numpy as np
import pandas as pd

from fitmill.core.parallel import batches

TASTES = 8


def generate_ratings(
    users: int = 600, items: int = 400, ratings: int = 30_000, seed: int = 0
) -> pd.DataFrame:
    """About that many whole ratings from 1 to 5, in time order, with hidden tastes and skewed popularity.

    People rate what suits them a little more often than what does not.
    """
    random = np.random.default_rng(seed)
    weights = (0.42 * 0.85 ** np.arange(TASTES)).astype(np.float32)
    user_tastes = random.standard_normal((users, TASTES), np.float32) * weights
    item_tastes = random.standard_normal((items, TASTES), np.float32)
    user_biases, item_biases = random.normal(0, 0.35, users), random.normal(0, 0.45, items)
    user_shares, item_shares = (
        np.cumsum(share) / share.sum()
        for share in (random.lognormal(0, 0.7, users), random.lognormal(0, 1.1, items))
    )

    def fit(user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return np.einsum("nk,nk->n", user_tastes[user], item_tastes[item])

    def draw(count: int) -> np.ndarray:
        user = np.searchsorted(user_shares, np.sort(random.random(count)))
        one, other = np.searchsorted(item_shares, random.random((2, count)))
        return user * items + np.where(
            fit(user, one) + random.normal(0, 0.5, count) > fit(user, other), one, other
        )

    pairs = np.empty(0, np.int64)
    for _ in range(8):  # Some draws repeat a pair.
        if len(pairs) < ratings:
            pieces = batches(int(1.2 * (ratings - len(pairs))) + ratings // 10, 2**20)
            pairs = np.sort(np.concatenate([pairs, *(draw(rows.stop - rows.start) for rows in pieces)]))
            pairs = pairs[np.append(True, pairs[1:] != pairs[:-1])]
    pairs = random.permutation(pairs)[:ratings]
    user, item = (part.astype(np.int32) for part in np.divmod(pairs, items))
    values = np.empty(len(pairs), np.int8)
    for rows in batches(len(pairs), 2**20):
        level = 3.5 + user_biases[user[rows]] + item_biases[item[rows]] + fit(user[rows], item[rows])
        values[rows] = np.clip(np.rint(level + random.normal(0, 0.65, len(level))), 1, 5)
    times = 1_600_000_000 + np.arange(len(pairs))
    return pd.DataFrame(
        {"user": user + 1, "item": item + 1, "rating": values, "timestamp": times}, copy=False
    )
