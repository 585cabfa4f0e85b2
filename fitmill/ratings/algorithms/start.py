"""What every trainer does at its two ends: random factors in, a model out."""

import numpy as np

from fitmill.ratings.data import Ratings
from fitmill.ratings.factors import Factors, Side
from fitmill.ratings.trial import Trial


def draw_start(
    random: np.random.Generator, rows: int, ratings: Ratings, trial: Trial, usual: float
) -> np.ndarray:
    """Normal factors, (rows, rank). `usual` is the algorithm's deviation for ratings of unit spread."""
    factors = random.standard_normal((rows, trial.factors), np.float32)
    factors *= np.float32(trial.start_deviation or usual * np.sqrt(ratings.spread))
    return factors


def assemble(
    ratings: Ratings, trial: Trial, users: tuple[np.ndarray, np.ndarray], items: tuple[np.ndarray, np.ndarray]
) -> Factors:
    """A model from each side's (vectors, biases)."""
    user_side, item_side = (Side.with_unknown(*side, centered=trial.center) for side in (users, items))
    return Factors(user_side, item_side, ratings.offset, ratings.mean, trial.biases)
