"""`fitmill ratings ...`"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from fitmill.cli import judging
from fitmill.cli.lists import USUAL, Everyone, Listing, Users
from fitmill.cli.options import DEFAULTS, AsJson, Configured, Items, Model, Out, Test
from fitmill.core.errors import InputError

app = App(name="ratings", help="Predict ratings and recommend items.")


@app.command
def check(data: Path, /, *, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Show how a file is read, and what is dropped. Starts no service."""
    from fitmill.cli.results import show_check
    from fitmill.ratings import names
    from fitmill.ratings.cleaning import clean
    from fitmill.ratings.pipeline import PIPELINE
    from fitmill.ratings.scale import refuse_constant
    from fitmill.reading.files import read_raw_table

    settings = options.settings(PIPELINE)
    ratings, audit, *_ = clean(read_raw_table(data, settings.data, names.KNOWN), settings.data)
    refuse_constant(ratings, settings.data)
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
def evaluate(
    *data: Path, model: Model = None, as_json: AsJson = False, options: Configured = DEFAULTS
) -> None:
    """Judge a registered model on later ratings, beside what its test promised."""
    judging.evaluate("ratings", data, model, options, as_json)


@app.command
def backtest(
    data: Path,
    /,
    *,
    periods: judging.Periods = 4,
    days: judging.Days = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Train at several past dates, and judge each model on the period after. Registers nothing."""
    judging.backtest("ratings", [data], options, as_json, periods=periods, length=days)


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
    from fitmill.cli.results import deliver, open_model
    from fitmill.ratings import batch
    from fitmill.ratings.pipeline import PIPELINE
    from fitmill.storage.batch import Batch

    opened, version, settings = open_model(PIPELINE, options, model, out, pairs)
    deliver(batch.predict(opened, Batch(settings, [pairs])), version, out, as_json)


@app.command
def recommend(
    *,
    user: Users = None,
    everyone: Everyone = False,
    ratings: Annotated[
        Path | None, Parameter(help="A new user's ratings: a file of item and rating.")
    ] = None,
    listing: Listing = USUAL,
    options: Configured = DEFAULTS,
) -> None:
    """List the best items that a user has not rated."""
    if sum(map(bool, (user, everyone, ratings))) != 1:
        raise InputError("Say whose list: one of --user ID, --all and --ratings FILE.")
    if ratings:
        listing.deliver("ratings", options, "fitmill.ratings.batch:recommend_new_users", file=ratings)
    else:
        listing.deliver("ratings", options, "fitmill.lists.batch:recommend", user)


@app.command
def similar(item: str, /, *, listing: Listing = USUAL, options: Configured = DEFAULTS) -> None:
    """List the items that are most like one, given by its id or its title."""
    listing.deliver("ratings", options, "fitmill.lists.batch:similar", item)
