"""One module per algorithm. A trainer advances by iterations and hands out its factors."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from fitmill.ratings.algorithms.als import AlsTrainer
from fitmill.ratings.algorithms.bayes import BayesTrainer
from fitmill.ratings.algorithms.gradient import BatchTrainer, LbfgsTrainer, UserTrainer
from fitmill.ratings.algorithms.sgd import SgdTrainer
from fitmill.ratings.data import Ratings
from fitmill.ratings.factors import Factors
from fitmill.ratings.trial import Trial


class Trainer(Protocol):
    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        """Run between one and `most` iterations, or none once converged.

        Returns how many ran, and the objectives after the last few of them. An objective above `ceiling`
        means divergence, and ends the call.
        """

    def factors(self) -> Factors:
        """A copy of the model as it stands."""


def start_trainer(ratings: Ratings, trial: Trial) -> Trainer:
    if trial.algorithm == "gd":
        return LbfgsTrainer(ratings, trial) if trial.learning_rate == "auto" else BatchTrainer(ratings, trial)
    trainers: dict[str, Callable[[Ratings, Trial], Trainer]] = {
        "user_sgd": UserTrainer,
        "sgd": SgdTrainer,
        "als": AlsTrainer,
        "bayes": BayesTrainer,
    }
    return trainers[trial.algorithm](ratings, trial)
