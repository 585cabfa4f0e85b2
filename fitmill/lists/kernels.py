"""The best few of many."""

import numpy as np

from fitmill.core.alignment import LANES
from fitmill.core.kernels.lanes import any_above, inlined, kernel, load, splat


@inlined
def insert_sorted(keys: np.ndarray, payloads: np.ndarray, key: float, payload: float) -> None:
    """Put a key that beats the last into descending `keys`. Of equal keys the earlier stays ahead."""
    at = len(keys) - 1
    while at > 0 and keys[at - 1] < key:
        keys[at], payloads[at] = keys[at - 1], payloads[at - 1]
        at -= 1
    keys[at], payloads[at] = key, payload


@kernel
def select_top(
    scores: np.ndarray,
    seen_from: np.ndarray,
    seen_to: np.ndarray,
    seen: np.ndarray,
    top_scores: np.ndarray,
    top_items: np.ndarray,
) -> None:
    """Fill each row's best unseen columns, best first, into arrays that start as -inf and -1."""
    width = scores.shape[1]
    for row in range(len(scores)):
        for n in range(seen_from[row], seen_to[row]):
            scores[row, seen[n]] = -np.inf
        keys, payloads = top_scores[row], top_items[row]
        bar = keys[-1]
        for start in range(0, width, LANES):
            if start + LANES > width or any_above(load(scores, row * width + start), splat(bar)):
                for item in range(start, min(start + LANES, width)):
                    if scores[row, item] > bar:
                        insert_sorted(keys, payloads, scores[row, item], item)
                        bar = keys[-1]
