"""User-based k-NN."""

import numpy as np

from fitmill.core.kernels.lanes import kernel
from fitmill.lists.kernels import insert_sorted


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
                insert_sorted(keys, payloads, count / (count + squares), item_values[m])
        weight = weighted = 0.0
        for k in range(len(keys)):
            weight += keys[k]
            weighted += keys[k] * payloads[k]
        if weight > 0:
            predictions[pair] = weighted / weight
