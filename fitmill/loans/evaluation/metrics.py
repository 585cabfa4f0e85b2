"""How good predictions are, for each kind of label."""

from functools import partial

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


def measure(
    predictions: np.ndarray, labels: np.ndarray, task: Task, weights: np.ndarray | None = None
) -> dict[str, float]:
    if not len(labels):
        return {}
    labels = labels.astype(float)
    mean = partial(np.average, weights=weights)
    loss, errors = mean(row_losses(predictions, labels, task)), predictions.T - labels
    if task == "multiclass":
        metrics = {"log_loss": loss, "error": mean(predictions.argmax(axis=1) != labels)}
    elif task == "binary":
        metrics = _discrimination(predictions, labels, weights) | {
            "log_loss": loss,
            "brier": mean(np.square(errors)),
            "error": mean((predictions > 0.5) != labels),
            "mean_probability": mean(predictions),
            "bad_rate": mean(labels),
        }
    else:
        squared, variance = mean(np.square(errors)), mean(np.square(labels - mean(labels)))
        metrics = {"poisson_deviance": loss} if task == "count" else {}
        metrics |= {
            "rmse": np.sqrt(squared),
            "mae": mean(np.abs(errors)),
            "r2": 1 - squared / (variance or 1),
        }
    return {name: float(value) for name, value in metrics.items()}


def relative(weights: np.ndarray | None, rows: int) -> np.ndarray:
    """Weights with a mean of 1."""
    return np.ones(rows) if weights is None or not rows else weights / weights.mean(dtype=float)


def tally(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The weight of good and of bad loans at each distinct score, rising; and each loan's place."""
    positions, weights = np.unique(scores, return_inverse=True)[1], relative(weights, len(labels))
    return np.bincount(positions, weights * (1 - labels)), np.bincount(positions, weights * labels), positions


def _rank(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float, np.ndarray]:
    """AUC, KS, and each loan's pull on the AUC. The sum of the pulls' squares is DeLong's variance."""
    good, bad, positions = tally(scores, labels, weights)
    goods, bads = good.sum(), bad.sum()
    goods_below, bads_above = (np.cumsum(good) - good / 2) / goods, 1 - (np.cumsum(bad) - bad / 2) / bads
    auc, count = bad @ goods_below / bads, labels.sum()
    corrections = [np.sqrt(size / max(size - 1, 1)) for size in (count, len(labels) - count)]
    pulls = np.where(
        labels == 1,
        corrections[0] * (goods_below[positions] - auc) / bads,
        corrections[1] * (bads_above[positions] - auc) / goods,
    )
    ks = np.abs(np.cumsum(good) / goods - np.cumsum(bad) / bads).max()
    return auc, ks, pulls * relative(weights, len(labels))


def _discrimination(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> dict[str, float]:
    """AUC with DeLong's 95% interval, Gini and KS; nothing where there is one class."""
    if labels.min() == labels.max():
        return {}
    auc, ks, pulls = _rank(scores, labels, weights)
    margin = 1.96 * float(np.linalg.norm(pulls))
    return {
        "auc": auc,
        "auc_low": max(auc - margin, 0),
        "auc_high": min(auc + margin, 1),
        "gini": 2 * auc - 1,
        "ks": ks,
    }


def differ_beyond_chance(
    first: np.ndarray, second: np.ndarray, labels: np.ndarray, task: Task, weights: np.ndarray | None
) -> bool:
    """Whether the paired 95% interval of two models' difference in the headline metric leaves out 0."""
    from scipy.special import stdtrit  # Slow to import, and scoring has no use for it.

    if task == "binary":
        cases = min(labels.sum(), len(labels) - labels.sum())
        if cases < 2:
            return False
        (auc, _, pulls), (other, _, other_pulls) = (_rank(each, labels, weights) for each in (first, second))
        difference, error = auc - other, np.linalg.norm(pulls - other_pulls)
    else:
        own, others = (
            row_losses(each, labels, "regression" if task == "count" else task) for each in (first, second)
        )
        cases, differences = len(labels), (own - others) * relative(weights, len(labels))
        difference, error = differences.mean(), differences.std() / np.sqrt(max(cases - 1, 1))
    return bool(abs(difference) > stdtrit(cases - 1, 0.975) * error)


def predict_base_rate(
    labels: np.ndarray, weights: np.ndarray | None, rows: int, task: Task, classes: int
) -> np.ndarray:
    """The same prediction for every row: the training rows' mean, or their shares of the classes."""
    if task == "multiclass":
        shares = np.bincount(labels.astype(int), relative(weights, len(labels)), classes) / len(labels)
        return np.tile(shares, (rows, 1))
    return np.full(rows, np.average(labels.astype(float), weights=weights))
