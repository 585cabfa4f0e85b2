"""A model of events on a user's files."""

from fitmill.events.columns import known_names
from fitmill.events.model import EventsModel
from fitmill.events.settings import EventsSettings
from fitmill.lists.batch import note_unknown, prepare
from fitmill.lists.filters import read_item_table
from fitmill.storage.batch import Batch, Output


def recommend_new_users(model: EventsModel, batch: Batch[EventsSettings]) -> Output:
    model, options, notes = prepare(model, batch)
    settings = batch.settings.data
    raw = read_item_table(
        batch.files[-1].path, settings, known_names(batch.settings), model.fitted.history.item_ids
    )
    table, unknown = model.recommend_from(raw, settings, **options)
    return Output([table], notes + note_unknown(unknown))
