"""A ratings model on a user's files."""

from fitmill.core.errors import name_some
from fitmill.lists.batch import note_unknown, prepare
from fitmill.ratings import names, queries
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import RatingsSettings
from fitmill.reading.files import read_raw_table, read_raw_tables
from fitmill.storage.batch import Batch, Output


def predict(model: RatingsModel, batch: Batch[RatingsSettings]) -> Output:
    raws = read_raw_tables(batch.files, batch.settings.data, names.KNOWN)
    table = batch.join({raw.source: queries.predict_pairs(model, raw, batch.settings.data) for raw in raws})
    queries.refuse_strangers(table, model, name_some(file.name for file in batch.files))
    counts = table["source"].value_counts().drop("model", errors="ignore")
    if not len(counts):
        return Output([table])
    listed = ", ".join(f"{count:,} {source}" for source, count in counts.items())
    return Output([table], [f"{counts.sum():,} predictions are fallbacks: {listed}."])


def recommend_new_users(model: RatingsModel, batch: Batch[RatingsSettings]) -> Output:
    model, options, notes = prepare(model, batch)
    raw = read_raw_table(batch.files[-1].path, batch.settings.data, names.KNOWN)
    newcomers = queries.read_newcomers(raw, batch.settings.data)
    lists = [model.recommend_new(rated, user=user, **options) for user, rated in newcomers.items()]
    return Output(
        [table for table, _ in lists], notes + note_unknown(item for _, unknown in lists for item in unknown)
    )
