"""Place a new user among the fitted ones, from a few ratings and without retraining."""

from dataclasses import replace

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.ridge import Regressors, solve
from fitmill.ratings.factors import Factors, Side
from fitmill.ratings.ranker import Ranker
from fitmill.ratings.ranking import solve_implicit, with_confidence

NOISE_SHARE = 0.2
"""A rating's noise, as a share of the scale's span."""


def fold_in(
    rated: Csr, factors: Factors, ranker: Ranker, scale: tuple[float, float]
) -> tuple[Factors, np.ndarray]:
    """Factors whose only user is the new one, and that user's row for the ranker.

    The prior is the mean and the covariance of the fitted users.
    """
    users = np.column_stack([factors.users.vectors, factors.users.biases])[:-1]
    covariance = np.cov(users, rowvar=False, bias=True)
    precision = np.linalg.inv(
        covariance + (1e-3 * covariance.diagonal().mean() + 1e-6) * np.eye(len(covariance))
    )
    row = solve(
        rated._replace(data=rated.data - np.float32(factors.offset)),
        Regressors.of(np.column_stack([factors.items.vectors, factors.items.biases]), has_biases=True),
        precision,
        prior_terms=(users.mean(axis=0, keepdims=True) @ precision).astype(np.float32),
        weights=(NOISE_SHARE * (scale[1] - scale[0] or 1)) ** -2,
    )
    alone = replace(factors, users=Side.with_unknown(row[:, :-1], row[:, -1], centered=True))
    if ranker.kind == "implicit":
        return alone, solve_implicit(with_confidence(rated, scale), ranker.items, ranker.penalty)
    return alone, Ranker.by_rating(alone).users if ranker.kind == "rating" else ranker.users[:1]
