"""Stochastic gradient descent over blocks of ratings.

A record is (user row, item row, rating), 12 bytes, seen both as int32 and as float32. Side arrays have a
row per user or item: `vectors` of whole lanes, and `state` with the bias and the step size.
"""

import numpy as np

from fitmill.core.alignment import LANES
from fitmill.core.kernels.lanes import kernel, load, prefetch, splat, store, total

AHEAD = 8
"""How many records ahead the vectors are fetched."""


@kernel
def count_blocks(
    user_index: np.ndarray, item_index: np.ndarray, users: np.ndarray, items: np.ndarray, counts: np.ndarray
) -> None:
    """Count the ratings of each block. `users` and `items` hold each id's (part of the block number, row)."""
    for n in range(len(user_index)):
        counts[users[np.uint32(user_index[n]), 0] + items[np.uint32(item_index[n]), 0]] += 1


@kernel
def fill_blocks(
    user_index: np.ndarray,
    item_index: np.ndarray,
    value_bits: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    cursors: np.ndarray,
    records: np.ndarray,
) -> None:
    """Write each rating at its block's cursor."""
    for n in range(len(user_index)):
        user, item = np.uint32(user_index[n]), np.uint32(item_index[n])
        block = users[user, 0] + items[item, 0]
        at = np.uint64(cursors[block])
        cursors[block] += 1
        records[at, 0], records[at, 1], records[at, 2] = users[user, 1], items[item, 1], value_bits[n]


@kernel
def shuffle_records(records: np.ndarray, seed: int) -> None:
    """Fisher-Yates with Knuth's 64-bit generator. Random order converges faster and hides latency."""
    state = np.uint64(seed)
    for n in range(1, len(records)):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(n + 1)) >> np.uint64(32)
        for field in range(3):
            records[n, field], records[other, field] = records[other, field], records[n, field]


@kernel
def descend_block(
    records: np.ndarray,
    values: np.ndarray,
    lanes: tuple[int, ...],
    user_vectors: np.ndarray,
    item_vectors: np.ndarray,
    user_state: np.ndarray,
    item_state: np.ndarray,
    penalty: np.float32,
    bias_pace: np.float32,
    bias_penalty: np.float32,
) -> float:
    """One step per record: `p += rate (e q - penalty p)`, and q likewise from the old p. Returns sum e^2.

    `lanes` has an entry per sixteen columns. A tuple's length is part of its type, so the loops are unrolled.
    """
    width, last, one = LANES * len(lanes), len(records) - 1, np.float32(1)
    squares = 0.0
    for n in range(len(records)):
        user, item = np.uint32(records[n, 0]), np.uint32(records[n, 1])
        coming = np.uint64(min(n + AHEAD, last))
        products = splat(0)
        for k in range(0, width, LANES):
            prefetch(user_vectors, records[coming, 0] * width + k)
            prefetch(item_vectors, records[coming, 1] * width + k)
            products = products + load(user_vectors, user * width + k) * load(item_vectors, item * width + k)
        user_bias, user_rate = user_state[user, 0], user_state[user, 1]
        item_bias, item_rate = item_state[item, 0], item_state[item, 1]
        error = values[n, 2] - user_bias - item_bias - total(products)
        squares += error * error
        user_state[user, 0] = user_bias + bias_pace * user_rate * (error - bias_penalty * user_bias)
        item_state[item, 0] = item_bias + bias_pace * item_rate * (error - bias_penalty * item_bias)
        user_keep, user_step = splat(one - user_rate * penalty), splat(user_rate * error)
        item_keep, item_step = splat(one - item_rate * penalty), splat(item_rate * error)
        for k in range(0, width, LANES):
            p, q = load(user_vectors, user * width + k), load(item_vectors, item * width + k)
            store(user_vectors, user * width + k, p * user_keep + q * user_step)
            store(item_vectors, item * width + k, q * item_keep + p * item_step)
    return squares
