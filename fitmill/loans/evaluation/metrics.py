"""How good predictions are, for each kind of label."""

import numpy as np

from fitmill.loans.boosting.parameters import Task

LOSS_NAMES: dict[Task, str] = {
    "binary": "log loss",
    "multiclass": "log loss",
    "regression": "squared error",
    "count": "Poisson deviance",
}
HEADLINE_METRICS: dict[Task, str] = {
    "binary": "auc",
    "multiclass": "log_loss",
    "regression": "rmse",
    "count": "rmse",
}
_TINY = 1e-12


def row_losses(predictions: np.ndarray, labels: np.ndarray, task: Task) -> np.ndarray:
    """The loss of each row. Predictions are probabilities of bad, a column per class, or numbers."""
    if task == "regression":
        return np.square(predictions - labels)
    if task == "count":
        means = np.maximum(predictions, _TINY)
        return 2 * (labels * np.log(np.maximum(labels, _TINY) / means) - labels + means)
    if task == "binary":
        return -np.log(np.maximum(np.where(labels == 1, predictions, 1 - predictions), _TINY))
    return -np.log(np.maximum(predictions[np.arange(len(labels)), labels.astype(int)], _TINY))


def measure(predictions: np.ndarray, labels: np.ndarray, task: Task) -> dict[str, float]:
    if not len(labels):
        return {}
    labels = labels.astype(float)
    loss, errors = row_losses(predictions, labels, task).mean(), predictions.T - labels
    if task == "multiclass":
        metrics = {"log_loss": loss, "error": (predictions.argmax(axis=1) != labels).mean()}
    elif task == "binary":
        metrics = _discrimination(predictions, labels) | {
            "log_loss": loss,
            "brier": np.square(errors).mean(),
            "error": ((predictions > 0.5) != labels).mean(),
            "mean_probability": predictions.mean(),
            "bad_rate": labels.mean(),
        }
    else:
        squared = np.square(errors).mean()
        metrics = {"poisson_deviance": loss} if task == "count" else {}
        metrics |= {
            "rmse": np.sqrt(squared),
            "mae": np.abs(errors).mean(),
            "r2": 1 - squared / (labels.var() or 1),
        }
    return {name: float(value) for name, value in metrics.items()}


def tally(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many good and how many bad loans have each distinct score, from the lowest up."""
    _, positions, counts = np.unique(scores, return_inverse=True, return_counts=True)
    bad = np.bincount(positions, labels)
    return counts - bad, bad


def _discrimination(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """AUC with DeLong's 95% interval, Gini and KS; nothing where there is one class."""
    good, bad = tally(scores, labels)
    goods, bads = good.sum(), bad.sum()
    if not goods or not bads:
        return {}
    goods_below, bads_above = (np.cumsum(good) - good / 2) / goods, 1 - (np.cumsum(bad) - bad / 2) / bads
    auc = (bad * goods_below).sum() / bads
    variance = (bad * (goods_below - auc) ** 2).sum() / (bads * max(bads - 1, 1))
    variance += (good * (bads_above - auc) ** 2).sum() / (goods * max(goods - 1, 1))
    margin = 1.96 * np.sqrt(variance)
    ks = np.abs(np.cumsum(good) / goods - np.cumsum(bad) / bads).max()
    return {
        "auc": auc,
        "auc_low": max(auc - margin, 0),
        "auc_high": min(auc + margin, 1),
        "gini": 2 * auc - 1,
        "ks": ks,
    }


def predict_base_rate(train_labels: np.ndarray, rows: int, task: Task, classes: int) -> np.ndarray:
    """The same prediction for every row: the training rows' mean, or their shares of the classes."""
    if task == "multiclass":
        return np.tile(
            np.bincount(train_labels.astype(int), minlength=classes) / len(train_labels), (rows, 1)
        )
    return np.full(rows, train_labels.mean(dtype=float))
