"""What each pass of `sgd` steps by. docs/methods.md explains the adaptive schedule.

Its numbers were fitted to the validation errors of real and generated sets, dense and sparse. They are for
ratings with a deviation of 1, and `unit` carries them to other scales.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from fitmill.ratings.algorithms.sgd import Sgd


START_WIDTH = 0.0035
"""Tiny, so that the first passes are power iterations: they find the main directions and keep no noise."""
EASED_PASSES = 10
"""Over so many passes the penalty comes in, since it would hold the small vectors back."""
GROWN_SIZES = {1: 0.065, 2: 0.22}
"""After so many passes, vectors whose root mean square length is below this are scaled up to it."""


class Steps(NamedTuple):
    rate: float
    """A row's step is this times its own share."""
    penalty: float
    bias_pace: float
    """A bias steps this many times as far as its vector."""
    bias_penalty: float


def row_shares(algorithm: Sgd, counts: np.ndarray) -> np.ndarray:
    """A row with many ratings takes many steps, and so smaller ones."""
    return (1 + counts / 250) ** -0.7 if algorithm.schedule == "adaptive" else np.ones_like(counts)


def plan_pass(algorithm: Sgd, done: int, unit: float) -> Steps:
    """The steps follow the distance that has been covered, so a lower rate takes longer over the same way."""
    rate, penalty = algorithm.learning_rate, algorithm.regularization
    if algorithm.schedule == "constant":
        return Steps(rate, penalty, algorithm.biases, penalty)
    distance = rate * done
    eased = 1 if algorithm.start_deviation else min(1, (done + 1) / EASED_PASSES)
    return Steps(
        rate / unit * (0.01 + 1 / (1 + (distance / 0.4) ** 3)),
        penalty * eased,
        algorithm.biases * unit * min(1, 0.17 + 0.2 * distance),
        0.3 * penalty / unit,
    )
