"""From boosters' margins to a probability that matches the real rate."""

from typing import NamedTuple

import numpy as np

from fitmill.loans.evaluation.metrics import relative

SLOPE_PRECISION, INTERCEPT_PRECISION = 4.0, 1.0
"""How firmly a few rows are held to slope 1 and to the expected intercept."""
SHARE_PRECISION = 30.0
"""How firmly they are held to equal shares for the members of a blend."""
SMALLEST_SHARE = 0.03
"""A member with less is not worth its trees."""
FLATTEST = 0.05


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


class Calibration(NamedTuple):
    """The logit is `slope * margin + intercept`. The slope is positive, so the order of loans is kept."""

    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, margins: np.ndarray) -> np.ndarray:
        return self.slope * margins.astype(float) + self.intercept


def fit_calibration(
    margins: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None, bad_weight: float = 1.0
) -> Calibration:
    """Platt scaling. Without rows, it only undoes the weight of bad loans."""
    prior, precision = np.array([1.0, -np.log(bad_weight)]), np.diag([SLOPE_PRECISION, INTERCEPT_PRECISION])
    slope, intercept = _regress(margins, labels, weights, prior, precision)
    if slope < FLATTEST:
        prior[0], precision[0, 0] = FLATTEST, 1e12
        slope, intercept = _regress(margins, labels, weights, prior, precision)
    return Calibration(float(slope), float(intercept))


def fit_shares(margins: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Each member's share of a blend, from a column of held-out margins each.

    None is negative, so a direction that holds in every member holds in the blend.
    """
    shares, members = np.zeros(margins.shape[1]), np.arange(margins.shape[1])
    while (count := len(members)) > 1:
        precision = np.diag([*[SHARE_PRECISION] * count, INTERCEPT_PRECISION])
        precision[:-1, :-1] += SLOPE_PRECISION - SHARE_PRECISION / count
        prior = np.append(np.full(count, 1 / count), 0)
        slopes = _regress(margins[:, members], labels, weights, prior, precision)[:-1]
        if slopes.min() > SMALLEST_SHARE * np.abs(slopes).sum():
            shares[members] = slopes / slopes.sum()
            return shares
        members = np.delete(members, slopes.argmin())
    shares[members] = 1
    return shares


def _regress(
    margins: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray | None,
    prior: np.ndarray,
    precision: np.ndarray,
) -> np.ndarray:
    """The slopes, then the intercept, of a logistic regression with a normal prior."""
    from scipy.optimize import minimize  # Slow to import, and scoring has no use for it.

    design = np.column_stack([margins, np.ones(len(labels))])
    weights = relative(weights, len(labels))

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits, pull = design @ point, precision @ (point - prior)
        total = weights @ (np.logaddexp(0, logits) - labels * logits) + pull @ (point - prior) / 2
        return total, design.T @ (weights * (sigmoid(logits) - labels)) + pull

    def curvature(point: np.ndarray) -> np.ndarray:
        probabilities = sigmoid(design @ point)
        return np.asarray((design.T * (weights * probabilities * (1 - probabilities))) @ design + precision)

    return np.asarray(minimize(loss, prior, jac=True, hess=curvature, method="trust-exact").x)
