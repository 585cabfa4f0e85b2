"""A finished model of ratings on later ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fitmill.core.audit import RowAudit
from fitmill.core.followup import TRAINED_ON, FollowUp, judge_mean
from fitmill.core.metrics import Metrics
from fitmill.core.promotion import find_unseen
from fitmill.core.raw import RawTable
from fitmill.lists.followup import follow_lists
from fitmill.lists.log import Log
from fitmill.lists.selection import Recipe as ListRecipe
from fitmill.ratings import names
from fitmill.ratings.cleaning import clean
from fitmill.ratings.evaluation import TestPairs
from fitmill.ratings.metrics import clip
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import DataSettings, RatingsSettings
from fitmill.reading.files import read_raw_tables
from fitmill.reading.sources import DataFile
from fitmill.storage.models import Twin


def follow_files(
    model: RatingsModel, twin: Twin, files: Sequence[DataFile], settings: RatingsSettings, promised: Metrics
) -> FollowUp:
    raws = list(read_raw_tables(files, settings.data, names.KNOWN))
    return follow_up(model, *select_later(model, twin.seen, raws, settings.data), promised)


def select_later(
    model: RatingsModel, seen: np.ndarray, raws: Sequence[RawTable], settings: DataSettings
) -> tuple[Log, RowAudit]:
    """Without any pair that the model trained on, for its lists or as its tested twin has `seen`."""
    log, audit, *_ = clean(raws, settings)
    is_trained = model.list_model.history.holds(log) | ~find_unseen(log.identities(), seen)
    audit.count(TRAINED_ON, int(is_trained.sum()))
    return log.select(~is_trained), audit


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
