"""A module per algorithm, each with its settings, its defaults and its trainer."""

from fitmill.ratings.algorithms.als import Als
from fitmill.ratings.algorithms.base import Algorithm
from fitmill.ratings.algorithms.bayes import Bayes
from fitmill.ratings.algorithms.gradient import GradientDescent, UserSgd
from fitmill.ratings.algorithms.sgd import Sgd

BUILT_IN: dict[str, type[Algorithm]] = {
    "gd": GradientDescent,
    "user_sgd": UserSgd,
    "sgd": Sgd,
    "als": Als,
    "bayes": Bayes,
}
