"""The winner beside the baselines, and beside the champion, on the same test rows."""

from collections.abc import Sequence

import numpy as np

from fitmill.core.grid import Candidate
from fitmill.core.promotion import Evidence, find_unseen
from fitmill.core.results import Evaluation
from fitmill.events.model import EventsModel
from fitmill.lists.evaluation import judge_lists
from fitmill.lists.gate import compare_lists
from fitmill.lists.log import Log
from fitmill.lists.metrics import METRIC
from fitmill.lists.selection import Recipe
from fitmill.lists.settings import ListBaseline
from fitmill.lists.splitting import identify
from fitmill.storage.models import Evaluated, Twin


def evaluate(
    model: EventsModel,
    recipe: Recipe,
    winner: Candidate,
    known: Log,
    test: Log,
    baselines: Sequence[ListBaseline],
) -> Evaluated:
    """`model` is the recipe, fitted on the `known` rows."""
    tested = judge_lists(model, recipe, test, baselines)
    others = dict(tested.scores)
    evaluation = Evaluation(
        winner=winner,
        metrics=others.pop(winner.name, {}),
        baselines=others,
        headline_metric=METRIC,
        train_rows=len(known),
        test_rows=len(test),
        notes=[],
        device=recipe.device,
        within_chance=tested.within_chance,
        lists=tested.scores,
        list_users=len(tested.ndcg),
    )
    seen = identify(known, recipe.rules)
    seen.sort()
    return Evaluated(
        evaluation, Twin(model, seen), -tested.ndcg, -tested.random_ndcg, tested.tables, plain="random lists"
    )


def compare(challenger: EventsModel, champion: EventsModel, seen: np.ndarray, test: Log) -> Evidence:
    """`seen` are the identities of the champion's events."""
    is_unseen = find_unseen(identify(test, champion.fitted.rules), seen)
    return Evidence([compare_lists(challenger.fitted, champion.fitted, test, is_unseen)])
