"""The winner beside the baselines, and beside the champion, on the same test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitmill.core.promotion import Comparison
from fitmill.core.results import Evaluation
from fitmill.lists.history import seen_by_any
from fitmill.lists.metrics import LIST_LENGTH, ndcg_by_user
from fitmill.lists.ranking import Popularity, top_items
from fitmill.ratings.baselines import reason_to_skip, score_baseline
from fitmill.ratings.data import Ratings
from fitmill.ratings.metrics import clip, measure_errors
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.ranking import find_favourites, judge_lists
from fitmill.ratings.selection import Recipe
from fitmill.ratings.settings import Baseline
from fitmill.storage.models import Evaluated, Twin


@dataclass(frozen=True)
class TestPairs:
    """Test ratings by the training rows' indices. A pair is cold if training lacks its user or its item."""

    users: np.ndarray
    items: np.ndarray
    truth: np.ndarray
    scale: tuple[float, float]

    def measure(self, scores: np.ndarray) -> dict[str, float]:
        predictions, cold = clip(scores, self.scale), self.cold
        metrics = measure_errors(predictions, self.truth)
        for suffix, rows in (("warm", ~cold), ("cold", cold)) if cold.any() else ():
            metrics |= {
                f"{key}_{suffix}": value
                for key, value in measure_errors(predictions[rows], self.truth[rows]).items()
            }
        return metrics

    @property
    def cold(self) -> np.ndarray:
        return (self.users < 0) | (self.items < 0)


def pair_up(train: Ratings, test: Ratings, scale: tuple[float, float] | None) -> TestPairs:
    return TestPairs(*test.indexed_by(train.user_ids, train.item_ids), test.values, scale or train.scale)


def measure_baselines(
    names: Sequence[Baseline], train: Ratings, pairs: TestPairs, seed: int
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Each baseline's metrics, and why any is missing."""
    metrics, notes = dict[str, dict[str, float]](), []
    for name in dict.fromkeys(names) if len(pairs.truth) else ():
        if reason := reason_to_skip(name, train):
            notes.append(reason)
        elif np.isfinite(scores := score_baseline(name, train, pairs.users, pairs.items, seed)).all():
            metrics[name] = pairs.measure(scores)
        else:
            notes.append(f"{name} is left out: its fixed learning rate diverges on this scale.")
    return metrics, notes


def evaluate(
    recipe: Recipe,
    known: Ratings,
    test: Ratings,
    *,
    baselines: Sequence[Baseline],
    liked: float | None,
    seed: int,
) -> Evaluated:
    """Fit the winner on the `known` rows, and score each of its uses and the baselines on the test rows."""
    model, winner = recipe.fit_best(known)
    pairs = pair_up(known, test, recipe.scale)
    scores, notes = measure_baselines(baselines, known, pairs, seed)
    if winner != recipe.leaderboard.winner:
        first = recipe.leaderboard.winner.name
        notes.append(f"{first} diverged once the validation rows were added, so a later candidate wins.")
    if cold := pairs.cold.sum():
        notes.append(
            f"{cold:,} of {len(test):,} test rows are cold: their user or item has no training rating."
        )
    lists = {}
    if recipe.ranker and len((favourites := find_favourites(test, known, known.scale, liked)).user_index):
        rankers = {recipe.ranker.name: model.list_ranker, "popularity": Popularity(known.item_counts)}
        lists = {name: judge_lists(ranker, known, favourites) for name, ranker in rankers.items()}
    predictions = clip(model.predictor.score(pairs.users, pairs.items), pairs.scale)
    evaluation = Evaluation(
        winner=winner,
        metrics=pairs.measure(predictions),
        baselines=scores,
        headline_metric=recipe.leaderboard.metric,
        train_rows=len(known),
        test_rows=len(test),
        notes=notes,
        lists=lists,
    )
    seen = known.identities()
    seen.sort()
    return Evaluated(
        evaluation,
        Twin(model, seen),
        losses=np.square(predictions - test.values),
        plain_losses=np.square(test.values - known.mean),
    )


def compare(
    challenger: RatingsModel, champion: RatingsModel, unseen: Ratings, liked: float | None
) -> list[Comparison]:
    """Each use of the two models, on ratings that neither was trained on."""

    def squared_errors(model: RatingsModel) -> np.ndarray:
        users, items = unseen.indexed_by(model.history.user_ids, model.history.item_ids)
        return np.square(clip(model.predictor.score(users, items), model.scale) - unseen.values)

    errors = Comparison("ratings", "squared error", squared_errors(challenger), squared_errors(champion))
    return [errors, _compare_lists(challenger, champion, unseen, liked)]


def _compare_lists(
    challenger: RatingsModel, champion: RatingsModel, unseen: Ratings, liked: float | None
) -> Comparison:
    """For users whom both know. Neither list may hold what either model has seen, which cannot be a hit."""
    histories = [challenger.history, champion.history]
    is_known = challenger.history.user_ids.get_indexer(unseen.user_ids) >= 0
    is_known &= champion.history.user_ids.get_indexer(unseen.user_ids) >= 0
    shared = unseen.select(is_known[unseen.user_index])
    favourites = find_favourites(shared, shared, challenger.scale, liked)
    user_ids = shared.user_ids[favourites.user_index]

    def ndcg(model: RatingsModel) -> np.ndarray:
        item_ids, users = model.history.item_ids, model.history.user_ids.get_indexer(user_ids)
        seen = seen_by_any(histories, user_ids, item_ids)
        lists = top_items(model.list_ranker, users, seen, np.arange(len(users)), len(item_ids), LIST_LENGTH)
        own_items = item_ids.get_indexer(shared.item_ids)[favourites.items]
        return ndcg_by_user(lists.items, favourites._replace(items=own_items))

    return Comparison(
        "lists", "nDCG", ndcg(challenger), ndcg(champion), "users with a favourite that neither saw"
    )
