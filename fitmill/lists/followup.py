"""A finished model's lists on what users did afterwards."""

from dataclasses import replace
from typing import get_args

import numpy as np

from fitmill.core.audit import RowAudit
from fitmill.core.followup import FollowUp, judge_mean, judge_promise
from fitmill.core.metrics import Metrics
from fitmill.lists.evaluation import judge_lists
from fitmill.lists.log import Log
from fitmill.lists.metrics import METRIC
from fitmill.lists.model import ListModel
from fitmill.lists.periods import describe_period, describe_time
from fitmill.lists.recommender import Recommender
from fitmill.lists.selection import Recipe
from fitmill.lists.settings import ListBaseline

LIKE_PERIODS = (0.75, 1.25)
"""nDCG grows with the time that users have, so only a span of about one period compares with the test."""


def follow_lists(
    recommender: Recommender, later: Log, audit: RowAudit, promised: Metrics, recipe: Recipe | None
) -> FollowUp:
    """Without the `recipe`, ALS is a baseline only where the model holds it."""
    tested = judge_lists(recommender, recipe, later, get_args(ListBaseline))
    if not tested.scores:
        return FollowUp({}, METRIC, audit, span=_find_span(later))
    (_, metrics), *others = tested.scores.items()
    own, promises = tested.ndcg, []
    notes = [f"The lists are judged for {len(own):,} users whom the model knows."]
    if METRIC in promised:
        promises.append(judge_mean(METRIC, promised, own, promised.get("list_users")))
        if why := _explain_unlike(recommender.list_model, later):
            promises[0] = replace(promises[0], standing="not comparable")
            notes.append(f"The lists' figures do not compare with those of their test, because {why}.")
    if others:
        name, best = max(others, key=lambda other: other[1][METRIC])
        error = float((own - tested.baseline_ndcg[name]).std() / np.sqrt(len(own)))
        promises.append(judge_promise(METRIC, best[METRIC], metrics[METRIC], error, len(own), name))
    tables = {"activity": tested.tables["activity"]}
    return FollowUp(metrics, METRIC, audit, promises, dict(others), _find_span(later), notes, tables)


def _find_span(log: Log) -> tuple[str, str] | None:
    if log.times is None or np.isnan(log.times).all():
        return None
    return describe_time(np.nanmin(log.times)), describe_time(np.nanmax(log.times))


def _explain_unlike(model: ListModel, later: Log) -> str | None:
    period, now = model.rules.period, model.now
    if not model.rules.by_time or not period or now is None:
        return "that held out a random share of the rows"
    if later.times is None or np.isnan(later.times).all():
        return "these rows have no times"
    span = float(np.nanmax(later.times) - max(now, np.nanmin(later.times)))
    if LIKE_PERIODS[0] <= span / period <= LIKE_PERIODS[1]:
        return None
    return (
        f"that covered {describe_period(period, now)}, and these rows cover "
        f"{describe_period(max(span, 0), now)}"
    )
