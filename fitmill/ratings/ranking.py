"""Lists from ratings: which ranker finds the most held-out favourites."""

from typing import Literal

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.metrics import Metrics
from fitmill.core.parallel import BATCH_ROWS, batches, map_threads
from fitmill.core.settings import Settings
from fitmill.lists.history import History
from fitmill.lists.implicit import ImplicitAls, ImplicitRanker
from fitmill.lists.metrics import LIST_LENGTH, Favourites, measure_lists
from fitmill.lists.ranking import Popularity, Ranker, top_items
from fitmill.ratings.data import Ratings, Scale
from fitmill.ratings.predictors import Predictor
from fitmill.ratings.settings import RankingSettings


class RankerChoice(Settings):
    kind: Literal["rating", "popularity", "implicit"]
    implicit: ImplicitAls | None = None
    seed: int = 0

    @property
    def name(self) -> str:
        return f"implicit regularization={self.implicit.regularization:g}" if self.implicit else self.kind

    def fit(self, ratings: Ratings) -> ImplicitRanker | Popularity | None:
        """None for `rating`, which the predictor does itself."""
        if self.implicit:
            by_user, by_item = (
                with_confidence(side, ratings.scale) for side in (ratings.by_user, ratings.by_item)
            )
            return self.implicit.fit(by_user, by_item, self.seed)
        return Popularity(ratings.item_counts) if self.kind == "popularity" else None


def with_confidence(rated: Csr, scale: Scale) -> Csr:
    """Ratings as the extra weight that an item gets over an unrated one: more, the higher the rating."""
    low, span = np.float32(scale[0]), np.float32(scale[1] - scale[0] or 1)
    weights = np.empty_like(rated.data)

    def fill(rows: slice) -> None:
        weights[rows] = 0.05 + 4 * np.square(np.square(np.clip((rated.data[rows] - low) / span, 0, 1)))

    map_threads(fill, batches(len(weights), BATCH_ROWS))
    return rated._replace(data=weights)


def choose_ranker(
    train: Ratings, validation: Ratings, predictor: Predictor, settings: RankingSettings, seed: int
) -> RankerChoice:
    """By precision on validation rows, among the predicted rating, popularity and implicit ALS."""
    choices = [RankerChoice(kind="rating"), RankerChoice(kind="popularity")]
    for penalty in settings.regularization:
        implicit = ImplicitAls(
            factors=settings.factors, regularization=penalty, iterations=settings.iterations
        )
        choices.append(RankerChoice(kind="implicit", implicit=implicit, seed=seed))
    favourites = find_favourites(validation, train, train.scale, settings.liked)

    def precision(choice: RankerChoice) -> float:
        return judge_lists(choice.fit(train) or predictor, train, favourites).get(
            f"precision_at_{LIST_LENGTH}", 0
        )

    return max(choices, key=precision)


def find_favourites(held_out: Ratings, history: History, scale: Scale, liked: float | None) -> Favourites:
    """The high ratings of users whom the history knows."""
    low, high = scale
    users, items = held_out.indexed_by(history.user_ids, history.item_ids)
    is_liked = (users >= 0) & (held_out.values >= (low + 0.7 * (high - low) if liked is None else liked))
    gains = held_out.values[is_liked] - min(low, 0)
    return Favourites.sample(users[is_liked], items[is_liked], gains, len(history.user_ids))


def judge_lists(ranker: Ranker, history: History, favourites: Favourites) -> Metrics:
    """Metrics of lists over all unseen items; nothing where there is no favourite."""
    users, catalogue = favourites.user_index, len(history.item_ids)
    if not len(users):
        return {}
    lists = top_items(ranker, users, history.by_user, users, catalogue, LIST_LENGTH)
    return measure_lists(lists.items, favourites, catalogue)
