"""Simple and well-known models that the winner is held against."""

import numpy as np

from fitmill.core.parallel import BATCH_ROWS, batches, map_threads
from fitmill.ratings.data import Ratings
from fitmill.ratings.settings import Baseline
from fitmill.ratings.training import run_trial
from fitmill.ratings.trial import Trial

NEIGHBOURS = 40
KNN_MOST_COMPARISONS = 5e9
SVD_MOST_RATINGS = 20_000_000


def reason_to_skip(baseline: Baseline, train: Ratings) -> str | None:
    """Why a baseline would cost far more than the model that it is compared with."""
    if baseline == "knn":
        comparisons = float(np.square(train.item_counts.astype(float)).sum()) + len(train.user_ids) ** 2 / 4
        if comparisons > KNN_MOST_COMPARISONS:
            return f"knn is skipped: it takes {comparisons / 1e9:,.0f} billion comparisons; the limit is 5."
    if baseline == "svd" and len(train) > SVD_MOST_RATINGS:
        return f"svd is skipped above {SVD_MOST_RATINGS:,} ratings, where it takes as long as the whole grid."
    if baseline == "svd" and train.is_thin:
        return "svd is skipped: its 100 factors for so many users and items would fill the memory."
    return None


def score_baseline(
    baseline: Baseline, train: Ratings, users: np.ndarray, items: np.ndarray, seed: int
) -> np.ndarray:
    """Unclipped predictions for pairs of dense indices, with -1 for an unknown id. NaN if it diverged."""
    if baseline == "biases":
        user_biases, item_biases = _fit_biases(train)
        return train.mean + user_biases[users] + item_biases[items]
    if baseline == "knn":
        return _predict_knn(train, users, items)
    if baseline == "svd":
        numbers = {"factors": 100, "learning_rate": 0.005, "regularization": 0.02, "start_deviation": 0.1}
        trial = Trial(
            algorithm="sgd", settings={"schedule": "constant", **numbers}, iterations=[20], seed=seed
        )
        factors = run_trial(train.centered(), trial).predictor
        return factors.score(users, items) if factors else np.full(len(users), np.nan)
    return np.full(len(users), train.mean)


def _fit_biases(train: Ratings) -> tuple[np.ndarray, np.ndarray]:
    """Ten rounds of alternating means, shrunk by 10 ratings for items and 15 for users, as in Surprise."""

    def shrunk_means(
        index: np.ndarray, counts: np.ndarray, others: np.ndarray, biases: np.ndarray
    ) -> np.ndarray:
        def sums(rows: slice) -> np.ndarray:
            return np.bincount(
                index[rows], train.values[rows] - (train.mean + biases)[others[rows]], len(counts)
            )

        return np.append(
            sum(map_threads(sums, batches(len(train), max(BATCH_ROWS, 8 * len(counts))))) / counts, 0
        )

    users = items = np.zeros(len(train.user_ids) + 1)
    for _ in range(10):
        items = shrunk_means(train.item_index, train.item_counts + 10, train.user_index, users)
        users = shrunk_means(train.user_index, train.user_counts + 15, train.item_index, items)
    return users, items


def _predict_knn(train: Ratings, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One user's similarities at a time, so memory grows with the users and not with their square."""
    from fitmill.ratings.kernels.neighbours import predict_from_neighbours  # A reused step needs no numba.

    predictions = np.full(len(users), train.mean)
    sides = tuple(train.by_user), tuple(train.by_item)
    known = np.flatnonzero((users >= 0) & (items >= 0))
    asked = known[np.argsort(users[known], kind="stable")]

    def work(rows: slice) -> None:
        scratch = np.empty((len(train.user_ids), 2)), np.zeros((2, NEIGHBOURS))
        predict_from_neighbours(asked[rows], users, items, *sides, *scratch, predictions)

    map_threads(work, batches(len(asked), 4096))
    return predictions
