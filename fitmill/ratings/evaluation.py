"""The winner beside the baselines, and beside the champion, on the same test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from fitmill.core.promotion import Comparison
from fitmill.core.results import Evaluation
from fitmill.lists.evaluation import ListTest, judge_lists
from fitmill.lists.gate import compare_lists
from fitmill.lists.log import Log
from fitmill.lists.selection import Recipe as ListRecipe
from fitmill.lists.settings import ListBaseline
from fitmill.ratings.baselines import reason_to_skip, score_baseline
from fitmill.ratings.data import Ratings
from fitmill.ratings.metrics import clip, measure_errors
from fitmill.ratings.model import RatingsModel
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


def pair_up(train: Ratings, test: Log, scale: tuple[float, float] | None) -> TestPairs:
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
    lists_task: tuple[ListRecipe, Log, Log] | None,
    seed: int,
) -> Evaluated:
    """Fit the winner on the `known` rows, and score each of its uses and the baselines on the test rows.

    `lists_task` is the lists' own recipe, known rows and test rows.
    """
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
    lists = ListTest()
    if lists_task:
        list_recipe, list_known, list_test = lists_task
        model = replace(model, ranked=list_recipe.fit(list_known))
        lists = judge_lists(model, list_recipe, list_test, get_args(ListBaseline))
    predictions = clip(model.predictor.score(pairs.users, pairs.items), pairs.scale)
    evaluation = Evaluation(
        winner=winner,
        metrics=pairs.measure(predictions),
        baselines=scores,
        headline_metric=recipe.leaderboard.metric,
        train_rows=len(known),
        test_rows=len(test),
        notes=notes,
        device=lists_task[0].device if lists_task else "cpu",
        within_chance=lists.within_chance,
        lists=lists.scores,
        list_users=len(lists.ndcg),
    )
    seen = known.identities()
    seen.sort()
    return Evaluated(
        evaluation,
        Twin(model, seen),
        losses=np.square(predictions - test.values),
        plain_losses=np.square(test.values - known.mean),
        tables=lists.tables,
    )


def compare(
    challenger: RatingsModel, champion: RatingsModel, unseen: Ratings, list_test: Log
) -> list[Comparison]:
    """Each use of the two models, on ratings that neither was trained on. `list_test` judged the new
    lists."""

    def squared_errors(model: RatingsModel) -> np.ndarray:
        users, items = unseen.indexed_by(model.ids.user_ids, model.ids.item_ids)
        return np.square(clip(model.predictor.score(users, items), model.scale) - unseen.values)

    errors = Comparison("ratings", "squared error", squared_errors(challenger), squared_errors(champion))
    theirs = champion.list_model
    return [errors, compare_lists(challenger.list_model, theirs, list_test, ~theirs.history.holds(list_test))]
