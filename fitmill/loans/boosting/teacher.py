"""A logistic regression's probabilities as labels, so that trees can stand in for it in a blend."""

import numpy as np

from fitmill.core.parallel import serial_blas
from fitmill.loans.boosting.calibration import sigmoid
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Rows
from fitmill.loans.evaluation.metrics import relative

MOST_ROWS = 40_000
MOST_COLUMNS = 600
"""Its matrix is dense."""
PENALTY = 20
STEPS = 40


def teach(rows: Rows, encoder: Encoder) -> Rows:
    """Some of the rows, with the probabilities in place of their labels."""
    from scipy.optimize import minimize  # Slow to import, and scoring has no use for it.

    rows = rows.take(np.s_[:: -(-len(rows.labels) // MOST_ROWS)])
    labels, weights = rows.labels, relative(rows.weights, len(rows.labels))
    matrix = encoder.expand(rows.coded, linear=True)
    matrix -= matrix.mean(axis=0)

    def predict(point: np.ndarray) -> np.ndarray:
        return np.asarray(matrix @ point[1:].astype(np.float32) + point[0])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits, slopes = predict(point), point[1:]
        errors = weights * (sigmoid(logits) - labels)
        gradient = np.append(errors.sum(), errors.astype(np.float32) @ matrix + PENALTY * slopes)
        return weights @ (np.logaddexp(0, logits) - labels * logits) + PENALTY * slopes @ slopes / 2, gradient

    with serial_blas():
        start = np.zeros(1 + matrix.shape[1])
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": STEPS})
        return rows._replace(labels=sigmoid(predict(found.x)).astype(np.float32))
