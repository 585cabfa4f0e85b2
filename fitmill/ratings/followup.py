"""A finished model of ratings on later ones."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.followup import TRAINED_ON, FollowUp, judge_mean
from fitmill.core.metrics import Metrics
from fitmill.core.promotion import find_unseen
from fitmill.core.raw import RawTable
from fitmill.lists.followup import follow_lists
from fitmill.lists.log import Log, join_logs
from fitmill.lists.selection import Recipe as ListRecipe
from fitmill.ratings import names
from fitmill.ratings.cleaning import clean
from fitmill.ratings.evaluation import TestPairs
from fitmill.ratings.metrics import clip
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import DataSettings, RatingsSettings
from fitmill.reading.files import read_raw_table
from fitmill.storage.models import Twin


def follow_files(
    model: RatingsModel, twin: Twin, paths: Sequence[Path], settings: RatingsSettings, promised: Metrics
) -> FollowUp:
    raws = [read_raw_table(path, settings.data, names.KNOWN) for path in paths]
    return follow_up(model, *select_later(model, twin.seen, raws, settings.data), promised)


def select_later(
    model: RatingsModel, seen: np.ndarray, raws: Sequence[RawTable], settings: DataSettings
) -> tuple[Log, RowAudit]:
    """Without any pair that the model trained on, for its lists or as its tested twin has `seen`."""
    audit, logs = RowAudit(), []
    for raw in raws:
        cleaned = clean(raw, settings)
        audit.add(cleaned.audit)
        logs.append(cleaned.ratings)
    if any(each.times is None for each in logs):
        logs = [replace(each, times=None) for each in logs]
    log = join_logs(logs)
    is_trained = model.list_model.history.holds(log) | ~find_unseen(log.identities(), seen)
    is_replaced = pd.Index(log.pair_keys()).duplicated(keep="last") & ~is_trained
    audit.count(TRAINED_ON, int(is_trained.sum()))
    audit.count("replaced by a later rating", int(is_replaced.sum()))
    return log.select(~is_trained & ~is_replaced), audit


def pair_later(model: RatingsModel, later: Log) -> TestPairs:
    return TestPairs(*later.indexed_by(model.ids.user_ids, model.ids.item_ids), later.values, model.scale)


def follow_up(
    model: RatingsModel, later: Log, audit: RowAudit, promised: Metrics, recipe: ListRecipe | None = None
) -> FollowUp:
    if not len(later):
        return FollowUp({}, "rmse", audit)
    pairs = pair_later(model, later)
    scores = model.predictor.score(pairs.users, pairs.items)
    errors = np.square(clip(scores, model.scale) - pairs.truth, dtype=float)
    promises = [judge_mean("rmse", promised, errors, promised.get("test_rows"))] if "rmse" in promised else []
    lists, notes = follow_lists(model, later, audit, promised, recipe), []
    if cold := int(pairs.cold.sum()):
        notes.append(
            f"{cold:,} of {len(later):,} ratings are cold: the model lacks their user or their item."
        )
    if outside := int(((later.values < model.scale[0]) | (later.values > model.scale[1])).sum()):
        notes.append(
            f"{outside:,} ratings lie outside its scale of {model.scale[0]:g} to {model.scale[1]:g}."
        )
    return replace(
        lists,
        metrics=pairs.measure(scores) | lists.metrics,
        headline_metric="rmse",
        promises=promises + lists.promises,
        notes=notes + lists.notes,
    )
