"""Errors of predicted ratings, and the quality of lists."""

import numpy as np

from fitmill.core.errors import TrainingError
from fitmill.core.parallel import batches


def clip(scores: np.ndarray, scale: tuple[float, float]) -> np.ndarray:
    """Scores as ratings. One that is not finite is a fault, and never becomes an end of the scale."""
    if not np.isfinite(scores).all():
        raise TrainingError("The model's scores are not finite: its training diverged.")
    return np.clip(scores, *scale)


def measure_errors(predictions: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """RMSE and MAE, or nothing for no rows."""
    if not len(truth):
        return {}
    errors = (predictions[rows] - truth[rows] for rows in batches(len(truth), 2**16))
    sums = [(np.square(part).sum(), np.abs(part).sum()) for part in errors]
    squared, absolute = np.sum(sums, axis=0) / len(truth)
    return {"rmse": float(np.sqrt(squared)), "mae": float(absolute)}


def measure_lists(
    lists: np.ndarray, rows: np.ndarray, items: np.ndarray, gains: np.ndarray, catalogue: int
) -> dict[str, float]:
    """Precision, recall and nDCG averaged over the lists, and the share of the catalogue that they show.

    `lists` is (users, n) with -1 for an empty place. The favourites come as their list's row, their item
    (-1 for one outside the catalogue) and their gain; every list has at least one.
    """
    users, n = lists.shape
    discounts = 1 / np.log2(np.arange(n) + 2)
    found = (lists[rows] == items[:, None]) & (items[:, None] >= 0)
    hits, wanted = np.bincount(rows, found.any(axis=1), users), np.bincount(rows, minlength=users)
    order = np.lexsort((-gains, rows))
    ideal_place = np.arange(len(rows)) - (np.cumsum(wanted) - wanted)[rows[order]]
    ideal = np.bincount(
        rows[order], gains[order] * np.append(discounts, 0)[np.minimum(ideal_place, n)], users
    )
    gained = np.bincount(rows, gains * (found @ discounts), users)
    return {
        f"precision_at_{n}": float(hits.mean() / n),
        f"recall_at_{n}": float((hits / wanted).mean()),
        f"ndcg_at_{n}": float((gained / np.maximum(ideal, 1e-12)).mean()),
        "coverage": len(np.unique(lists[lists >= 0])) / catalogue,
    }
