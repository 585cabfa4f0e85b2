"""`fitmill ratings ...`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from fitmill.cli.options import DEFAULTS, AsJson, Configured, Flag, Items, Length, Model, Out, Test
from fitmill.core.errors import InputError

if TYPE_CHECKING:
    from fitmill.ratings.model import RatingsModel
    from fitmill.ratings.settings import RatingsSettings
    from fitmill.tracking.versions import Version

app = App(name="ratings", help="Predict ratings and recommend items.")


def _open(
    options: Configured, reference: str | None, out: Path | None, items: Path | None, *inputs: Path | None
) -> tuple["RatingsModel", "Version", "RatingsSettings"]:
    from dataclasses import replace

    from fitmill.cli.results import open_model
    from fitmill.ratings.pipeline import PIPELINE
    from fitmill.ratings.queries import read_titles

    model, version, settings = open_model(PIPELINE, options, reference, out, items, *inputs)
    return replace(model, titles=read_titles(items)) if items else model, version, settings


@app.command
def check(data: Path, /, *, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Show how a file is read, and what is dropped. Starts no service."""
    from fitmill.cli.results import show_check
    from fitmill.ratings import names
    from fitmill.ratings.cleaning import clean
    from fitmill.ratings.pipeline import PIPELINE
    from fitmill.reading.files import read_raw_table

    settings = options.settings(PIPELINE)
    ratings, audit, *_ = clean(read_raw_table(data, settings.data, names.KNOWN), settings.data)
    users, items = len(ratings.user_ids), len(ratings.item_ids)
    low, high = ratings.scale
    audit.notes.append(
        f"{users:,} users, {items:,} items; ratings from {low:g} to {high:g}, with mean {ratings.mean:.3f}."
    )
    facts = {"users": users, "items": items, "scale": [low, high], "mean": round(ratings.mean, 6)}
    show_check(options.open(), data, audit, facts, as_json)


@app.command
def train(
    data: Path,
    /,
    *,
    test: Test = None,
    items: Items = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Train a grid of models, evaluate the winner and register it."""
    from fitmill.cli import training
    from fitmill.ratings.pipeline import PIPELINE

    training.train(PIPELINE, [data], test, items, options, as_json)


@app.command
def predict(
    pairs: Path,
    /,
    *,
    out: Out = None,
    model: Model = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Predict the rating of each user and item in a file."""
    from fitmill.cli.results import deliver
    from fitmill.ratings import batch
    from fitmill.storage.batch import Batch

    opened, version, settings = _open(options, model, out, None, pairs)
    deliver(batch.predict(opened, Batch(settings, [pairs])), version, out, as_json)


@app.command
def recommend(
    *,
    user: Annotated[
        list[str] | None,
        Parameter(
            negative="", json_list=False, allow_leading_hyphen=True, help="A user's id. May be repeated."
        ),
    ] = None,
    everyone: Annotated[Flag, Parameter(name="--all", help="Every user of the model.")] = False,
    ratings: Annotated[
        Path | None, Parameter(help="A new user's ratings: a file of item and rating.")
    ] = None,
    n: Length = 10,
    out: Out = None,
    items: Items = None,
    model: Model = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """List the best items that a user has not rated."""
    from fitmill.cli.results import deliver
    from fitmill.ratings import batch
    from fitmill.storage.batch import Batch

    if sum(map(bool, (user, everyone, ratings))) != 1:
        raise InputError("Say whose list: one of --user ID, --all and --ratings FILE.")
    opened, version, settings = _open(options, model, out, items, ratings)
    if ratings:
        output = batch.recommend_new_users(opened, Batch(settings, [ratings], n))
    elif user:
        output = batch.recommend_users(opened, user, n)
    else:
        output = batch.recommend_all(opened, Batch(settings, n=n))
    deliver(output, version, out, as_json)


@app.command
def similar(
    item: str,
    /,
    *,
    n: Length = 10,
    out: Out = None,
    items: Items = None,
    model: Model = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """List the items that are most like one, given by its id or its title."""
    from fitmill.cli.results import deliver
    from fitmill.storage.batch import Output

    opened, version, _ = _open(options, model, out, items)
    deliver(Output([opened.similar(item, n)]), version, out, as_json)
