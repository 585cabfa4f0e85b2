"""Lists for the command line and for schedules, with the filters that files give."""

from collections.abc import Iterable, Sequence
from typing import Any

from fitmill.core.errors import name_some
from fitmill.lists.filters import read_item_ids
from fitmill.lists.recommender import Recommender
from fitmill.storage.batch import Batch, Output


def prepare[AnyRecommender: Recommender](
    model: AnyRecommender, batch: Batch
) -> tuple[AnyRecommender, dict[str, Any], list[str]]:
    """The model with the batch's catalogue, the keywords for its lists, and what the user should know."""
    model = model.with_items(batch.items) if batch.items else model
    item_ids, notes = model.list_model.history.item_ids, []
    options: dict[str, Any] = {"n": batch.n, "where": batch.where}
    for name, path in (("only", batch.only), ("exclude", batch.exclude)):
        if path:
            options[name] = ids = read_item_ids(path, item_ids)
            if len(unknown := ids[~ids.isin(item_ids)]):
                notes.append(
                    f"The model does not know {len(unknown):,} of the {len(ids):,} items in {path.name}: "
                    f"{name_some(unknown)}."
                )
    return model, options, notes


def recommend(model: Recommender, batch: Batch, users: Sequence[str] | None = None) -> Output:
    model, options, notes = prepare(model, batch)
    if strangers := [user for user in users or () if not model.knows_user(user)]:
        given = "what is trending" if "trending" in model.list_model.rankers else "the most popular items"
        notes.append(f"The model does not know {name_some(strangers)}, who get {given}.")
    return Output(model.recommend_batches(users, **options), notes)


def similar(model: Recommender, batch: Batch, item: str) -> Output:
    model, options, notes = prepare(model, batch)
    return Output([model.similar(item, **options)], notes)


def note_unknown(items: Iterable[str]) -> list[str]:
    listed = name_some(dict.fromkeys(items), 20)
    return [f"The model does not know these items, so they do not count: {listed}."] if listed else []
