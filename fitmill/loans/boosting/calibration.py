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
    """The slopes, then the intercept, of a logistic regression with a normal prior, by Newton's method."""
    design = np.column_stack([margins, np.ones(len(labels))])
    weights = relative(weights, len(labels))

    def loss(point: np.ndarray) -> float:
        logits, away = design @ point, point - prior
        return float(weights @ (np.logaddexp(0, logits) - labels * logits) + away @ precision @ away / 2)

    point, current = prior, loss(prior)
    for _ in range(50):
        probabilities = sigmoid(design @ point)
        gradient = design.T @ (weights * (probabilities - labels)) + precision @ (point - prior)
        curvature = (design.T * (weights * probabilities * (1 - probabilities))) @ design + precision
        step = np.linalg.solve(curvature, gradient)
        while np.abs(step).max() > 1e-6 and (lower := loss(point - step)) >= current:
            step /= 2
        if np.abs(step).max() <= 1e-6:
            break
        point, current = point - step, lower
    return point
