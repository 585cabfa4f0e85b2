"""From a booster's margin to a probability that matches the real rate."""

from typing import NamedTuple

import numpy as np

PRIOR_PRECISIONS = np.array([4.0, 1.0])
"""How firmly a few validation rows are held to slope 1 and to the expected intercept."""
FLATTEST = 0.05


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


class Calibration(NamedTuple):
    """The logit is `slope * margin + intercept`. The slope is positive, so the order of loans is kept."""

    slope: float = 1.0
    intercept: float = 0.0

    def logits(self, margins: np.ndarray) -> np.ndarray:
        return self.slope * margins.astype(float) + self.intercept


def fit_calibration(margins: np.ndarray, labels: np.ndarray, bad_weight: float = 1.0) -> Calibration:
    """Platt scaling by damped Newton steps. Without rows, it only undoes the weight of bad loans."""
    prior, design = np.array([1.0, -np.log(bad_weight)]), np.column_stack([margins, np.ones(len(margins))])

    def loss(point: np.ndarray) -> float:
        logits = design @ point
        return float(
            (np.logaddexp(0, logits) - labels * logits).sum() + PRIOR_PRECISIONS @ (point - prior) ** 2 / 2
        )

    point, current = prior, loss(prior)
    for _ in range(50):
        probabilities = sigmoid(design @ point)
        gradient = design.T @ (probabilities - labels) + PRIOR_PRECISIONS * (point - prior)
        curvature = (design.T * (probabilities * (1 - probabilities))) @ design + np.diag(PRIOR_PRECISIONS)
        step = np.linalg.solve(curvature, gradient)
        while np.abs(step).max() > 1e-6 and (lower := loss(point - step)) >= current:
            step /= 2
        if np.abs(step).max() <= 1e-6:
            break
        point, current = point - step, lower
    slope = max(float(point[0]), FLATTEST)
    return Calibration(slope, float(point[1] + (point[0] - slope) * (margins.mean() if len(margins) else 0)))
