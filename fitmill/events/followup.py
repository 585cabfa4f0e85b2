"""A finished model of events on later ones."""

from collections.abc import Sequence

import numpy as np

from fitmill.core.followup import TRAINED_ON, FollowUp
from fitmill.core.metrics import Metrics
from fitmill.core.raw import RawTable
from fitmill.events.cleaning import clean
from fitmill.events.columns import known_names
from fitmill.events.model import EventsModel
from fitmill.events.settings import EventsData, EventsSettings
from fitmill.lists.followup import follow_lists
from fitmill.lists.log import Log
from fitmill.lists.selection import Recipe
from fitmill.reading.files import read_raw_tables
from fitmill.reading.sources import DataFile
from fitmill.storage.models import Twin


def follow_files(
    model: EventsModel, twin: Twin, files: Sequence[DataFile], settings: EventsSettings, promised: Metrics
) -> FollowUp:
    raws = list(read_raw_tables(files, settings.data, known_names(settings)))
    return follow_up(model, raws, settings.data, promised)


def follow_up(
    model: EventsModel,
    raws: Sequence[RawTable],
    settings: EventsData,
    promised: Metrics,
    recipe: Recipe | None = None,
) -> FollowUp:
    cleaned = clean(raws, settings)
    is_trained = _find_trained(model, cleaned.log)
    cleaned.audit.count(TRAINED_ON, int(is_trained.sum()))
    return follow_lists(model, cleaned.log.select(~is_trained), cleaned.audit, promised, recipe)


def _find_trained(model: EventsModel, log: Log) -> np.ndarray:
    """An event of a pair that the model has is new only if it is later than all of the model's events."""
    fitted = model.fitted
    is_held = fitted.history.holds(log)
    if log.times is None or fitted.now is None:
        return is_held
    return is_held & (~(log.times > fitted.now) | np.isin(log.times, model.strays))
