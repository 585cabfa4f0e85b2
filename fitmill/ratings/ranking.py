"""Lists from ratings: by the list model that events have too, or by the predicted rating."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitmill.core.results import Leaderboard
from fitmill.lists.history import Users
from fitmill.lists.log import Log
from fitmill.lists.ranking import Lists, nearest_own, top_of_all
from fitmill.lists.selection import Recipe, settle
from fitmill.lists.settings import ListSplit
from fitmill.lists.splitting import FEWEST_USERS, split_log
from fitmill.ratings.data import Ratings, Scale
from fitmill.ratings.predictors import Predictor
from fitmill.ratings.settings import RankingSettings, RatingsSplit

FEWEST_RETURNING_USERS = 150
"""Below this, the ratings' own random split chooses lists better than the latest period does."""


@dataclass(frozen=True)
class RatingRanker:
    predictor: Predictor
    catalogue: int

    @cached_property
    def _vectors(self) -> np.ndarray:
        return np.ascontiguousarray(self.predictor.item_vectors(), np.float32)

    def top(self, users: Users, n: int) -> Lists:
        index = users.user_index
        assert index is not None, "A new user is folded into the predictor first."
        return top_of_all(
            lambda rows: self.predictor.score_items(index[rows]),
            users.banned,
            users.allowed,
            self.catalogue,
            n,
        )

    def leads(self, users: Users, items: np.ndarray) -> np.ndarray:
        return nearest_own(users, self._vectors, items)

    def item_vectors(self) -> np.ndarray:
        return self._vectors


@dataclass(frozen=True)
class Ranking:
    """How lists are made, and which ratings chose and judge them."""

    recipe: Recipe
    leaderboard: Leaderboard
    known: np.ndarray
    """A mask of all but the test rows."""
    notes: list[str]


def choose_ranking(
    ratings: Ratings,
    test: Log | None,
    ranking: RankingSettings,
    split: RatingsSplit,
    scale: Scale | None,
    seed: int,
) -> Ranking:
    """Lists go by time where they can, even where the ratings are split at random."""
    settings = ListSplit(
        kind=ranking.split,
        days=ranking.days,
        test_share=split.test_share,
        validation_share=split.validation_share,
    )
    found = split_log(
        ratings,
        settings,
        seed,
        test=test,
        scale=scale or ratings.scale,
        liked=ranking.liked,
        fewest_users=FEWEST_USERS if split.kind == "time" else FEWEST_RETURNING_USERS,
    )
    selection, recipe = settle(ratings, found, ranking, seed)
    return Ranking(
        recipe, selection.leaderboard, found.window.known, found.notes + selection.leaderboard.notes
    )
