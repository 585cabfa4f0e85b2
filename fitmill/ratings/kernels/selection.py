"""The best few of many: items for a list, and neighbours for k-NN."""

import numpy as np

from fitmill.core.alignment import LANES
from fitmill.core.kernels.lanes import any_above, inlined, kernel, load, splat


@inlined
def _insert(keys: np.ndarray, payloads: np.ndarray, key: float, payload: float) -> None:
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
                        _insert(keys, payloads, scores[row, item], item)
                        bar = keys[-1]


@kernel
def predict_from_neighbours(
    asked: np.ndarray,
    asked_users: np.ndarray,
    asked_items: np.ndarray,
    by_user: tuple[np.ndarray, np.ndarray, np.ndarray],
    by_item: tuple[np.ndarray, np.ndarray, np.ndarray],
    common: np.ndarray,
    nearest: np.ndarray,
    predictions: np.ndarray,
) -> None:
    """The mean rating of the most similar raters, weighted by `1 / (1 + mean squared difference)`.

    `asked` holds positions of pairs, sorted by user. A pair without a neighbour keeps its prediction.
    `common` (users, 2) and `nearest` (2, neighbours) are scratch.
    """
    user_indptr, items, user_values = by_user
    item_indptr, raters, item_values = by_item
    keys, payloads = nearest[0], nearest[1]
    current = -1
    for pair in asked:
        if asked_users[pair] != current:
            current = asked_users[pair]
            for rater in range(len(common)):
                common[rater, 0] = common[rater, 1] = 0
            for n in range(user_indptr[current], user_indptr[current + 1]):
                for m in range(np.uint64(item_indptr[items[n]]), np.uint64(item_indptr[items[n] + 1])):
                    difference = np.float64(user_values[n] - item_values[m])
                    common[np.uint32(raters[m]), 0] += 1
                    common[np.uint32(raters[m]), 1] += difference * difference
        for k in range(len(keys)):
            keys[k] = 0
        for m in range(item_indptr[asked_items[pair]], item_indptr[asked_items[pair] + 1]):
            count, squares = common[raters[m], 0], common[raters[m], 1]
            if count > 0 and count / (count + squares) > keys[-1]:
                _insert(keys, payloads, count / (count + squares), item_values[m])
        weight = weighted = 0.0
        for k in range(len(keys)):
            weight += keys[k]
            weighted += keys[k] * payloads[k]
        if weight > 0:
            predictions[pair] = weighted / weight
