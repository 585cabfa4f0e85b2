"""Errors of predicted ratings."""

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
