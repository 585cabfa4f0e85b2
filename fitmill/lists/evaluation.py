"""The chosen lists beside the baselines' on the test rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fitmill.core.metrics import Metrics
from fitmill.core.promotion import Comparison
from fitmill.core.text import find_positions
from fitmill.lists.log import Log
from fitmill.lists.metrics import (
    LIST_LENGTH,
    METRIC,
    Targets,
    find_targets,
    measure_lists,
    ndcg_by_chance,
    score_users,
)
from fitmill.lists.model import ListModel
from fitmill.lists.ranking import Popularity, Reason, Repeats
from fitmill.lists.recommender import Recommender
from fitmill.lists.selection import Recipe
from fitmill.lists.settings import ListBaseline

LONG_LIST = 20
"""The length that papers report."""
RECENT_PERIODS = 0.5
EXAMPLE_QUANTILES = (0.25, 0.6, 0.9)
"""Of the users' activity."""
_ACTIVITY = {"1 to 4": 1, "5 to 19": 5, "20 to 99": 20, "100 or more": 100}


@dataclass(frozen=True)
class ListTest:
    """Empty where no known user has a test row to find."""

    scores: dict[str, Metrics] = field(default_factory=dict)
    """The winner's, and then the baselines'."""
    within_chance: list[str] = field(default_factory=list)
    ndcg: np.ndarray = field(default_factory=lambda: np.empty(0))
    """The winner's, by user."""
    random_ndcg: np.ndarray = field(default_factory=lambda: np.empty(0))
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    baseline_ndcg: dict[str, np.ndarray] = field(default_factory=dict)


def judge_lists(
    recommender: Recommender, recipe: Recipe | None, test: Log, baselines: Sequence[ListBaseline]
) -> ListTest:
    model = recommender.list_model
    history, winner = model.history, recipe.winner.name if recipe else model.method
    if not len(targets := find_targets(test, history, model.rules)):
        return ListTest()
    user_index, catalogue = find_positions(targets.user_ids, history.user_ids), len(history.item_ids)
    others = {name: other for name in baselines if (other := _as_baseline(name, model, recipe))}
    scores, by_user = {}, {}
    for name, each in ({winner: model} | others).items():
        lists = each.top_items(user_index, LONG_LIST)
        longer = score_users(lists, targets, LONG_LIST).filter(regex="^(recall|ndcg)").mean()
        scores[name] = measure_lists(lists, targets, catalogue) | longer.to_dict()
        by_user[name] = score_users(lists, targets)[METRIC].to_numpy()
    own = by_user[winner]
    unclear: list[str] = [
        name
        for name in others
        if len(own) < 2 or Comparison("lists", METRIC, own, by_user[name]).change().low <= 0
    ]
    activity = history.by_user.lengths()[user_index]
    tables = {
        "activity": _by_activity(pd.DataFrame(by_user), activity, model, test),
        "examples": _pick_examples(recommender, targets, activity),
    }
    return ListTest(
        scores,
        unclear,
        own,
        ndcg_by_chance(targets, catalogue),
        tables,
        {name: by_user[name] for name in others},
    )


def _as_baseline(name: ListBaseline, model: ListModel, recipe: Recipe | None) -> ListModel | None:
    """None for one that does not apply, or that is the winner."""
    history = model.history
    if name == "popularity" and model.method != "popular":
        return model.ranked_by("popular")
    if name == "recent_popularity" and model.rules.by_time:
        recent = history.sum_by_item(history.facts["age"] < RECENT_PERIODS)
        return model.ranked_by(name, Popularity(recent, Reason.TRENDING))
    if name == "most_frequent" and model.rules.repeats:
        return model.ranked_by(name, Repeats(history.item_counts))
    if name == "als" and model.method != "als":
        als = model.rankers.get("als") or (recipe and recipe.als.fit(history, recipe.winner.seed))
        return model.ranked_by("als", als) if als else None
    return None


def _by_activity(ndcg: pd.DataFrame, activity: np.ndarray, model: ListModel, test: Log) -> pd.DataFrame:
    """Mean nDCG by how many items a user had before. New users get the list for strangers."""
    groups = ndcg.groupby(
        pd.cut(activity, [*_ACTIVITY.values(), np.inf], right=False, labels=list(_ACTIVITY))
    )
    table = pd.concat([groups.size().rename("users"), groups.mean()], axis=1).rename(index=str)
    is_new = find_positions(test.user_ids, model.history.user_ids) < 0
    if len(strangers := Targets.of(test, is_new[test.user_index], model.history.item_ids, model.rules)):
        lists = np.repeat(model.top_for_strangers(LIST_LENGTH).items, len(strangers), axis=0)
        first = {"users": len(strangers), ndcg.columns[0]: score_users(lists, strangers)[METRIC].mean()}
        table = pd.concat([pd.DataFrame(first, ["none (new users)"]), table])
    return table.set_axis(table.index.astype("str")).rename_axis("items before").reset_index()


def _pick_examples(recommender: Recommender, targets: Targets, activity: np.ndarray) -> pd.DataFrame:
    """Users are picked by their activity alone, and are not named."""
    item_ids, tables = recommender.list_model.history.item_ids, []
    order = np.argsort(activity, kind="stable")
    for number, row in enumerate(
        dict.fromkeys(order[int(share * len(order))] for share in EXAMPLE_QUANTILES)
    ):
        table = recommender.recommend([targets.user_ids[row]], LIST_LENGTH)
        is_hit = np.isin(item_ids.get_indexer(table["item"]), targets.pairs.rows(slice(row, row + 1)).indices)
        shown = {
            "example": number,
            "items_before": activity[row],
            "item": table.get("title", table["item"]).fillna(table["item"]),
            "reason": table["reason"],
            "because": table.get("because_title", table["because"]).fillna(table["because"]),
            "is_hit": is_hit,
        }
        tables.append(pd.DataFrame(shown))
    return pd.concat(tables, ignore_index=True)
