"""A ratings model on a user's files."""

from collections.abc import Sequence

from fitmill.core.errors import name_some
from fitmill.ratings import names, queries
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.settings import RatingsSettings
from fitmill.reading.files import read_raw_table
from fitmill.storage.batch import Batch, Output


def predict(model: RatingsModel, batch: Batch[RatingsSettings]) -> Output:
    raw = read_raw_table(batch.files[-1], batch.settings.data, names.KNOWN)
    table = queries.predict_pairs(model, raw, batch.settings.data)
    queries.refuse_strangers(table, model, raw.source)
    counts = table["source"].value_counts().drop("model", errors="ignore")
    if not len(counts):
        return Output([table])
    listed = ", ".join(f"{count:,} {source}" for source, count in counts.items())
    return Output([table], [f"{counts.sum():,} predictions are fallbacks: {listed}."])


def recommend_all(model: RatingsModel, batch: Batch[RatingsSettings]) -> Output:
    return Output(model.recommend_batches(None, batch.n))


def recommend_users(model: RatingsModel, users: Sequence[str], n: int) -> Output:
    notes = []
    if strangers := [user for user in users if not model.knows_user(user)]:
        notes.append(f"The model does not know {name_some(strangers)}, who get the most rated items.")
    return Output(model.recommend_batches(users, n), notes)


def recommend_new_users(model: RatingsModel, batch: Batch[RatingsSettings]) -> Output:
    raw = read_raw_table(batch.files[-1], batch.settings.data, names.KNOWN)
    newcomers = queries.read_newcomers(raw, batch.settings.data)
    lists = [model.recommend_new(rated, batch.n, user) for user, rated in newcomers.items()]
    notes = []
    if unknown := dict.fromkeys(item for _, strangers in lists for item in strangers):
        notes.append(f"The model does not know these items, so they do not count: {name_some(unknown, 20)}.")
    return Output([table for table, _ in lists], notes)
