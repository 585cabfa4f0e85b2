"""`fitmill ratings ...`"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from fitmill.cli import judging
from fitmill.cli.lists import USUAL, Everyone, Listing, Users
from fitmill.cli.options import DEFAULTS, AsJson, Configured, Items, Model, Out, Test
from fitmill.core.errors import InputError
from fitmill.reading.sources import list_files

app = App(name="ratings", help="Predict ratings and recommend items.")


@app.command
def check(*data: Path, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Show how the data is read, and what is dropped. Starts no service."""
    from fitmill.cli.results import show_check
    from fitmill.ratings import names
    from fitmill.ratings.cleaning import clean, require_trainable
    from fitmill.ratings.pipeline import PIPELINE
    from fitmill.reading.files import read_raw_tables

    settings, files = options.settings(PIPELINE).data, list_files(data)
    ratings, audit, *_ = cleaned = clean(read_raw_tables(files, settings, names.KNOWN), settings)
    require_trainable(cleaned, settings)
    facts = {
        "users": len(ratings.user_ids),
        "items": len(ratings.item_ids),
        "scale": list(ratings.scale),
        "mean": round(ratings.mean, 6),
    }
    show_check(options.open(), files, audit, facts, as_json)


@app.command
def train(
    *data: Path,
    test: Test = None,
    items: Items = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Train a grid of models, evaluate the winner and register it."""
    from fitmill.cli import training
    from fitmill.ratings.pipeline import PIPELINE

    training.train(PIPELINE, data, test, items, options, as_json)


@app.command
def evaluate(
    *data: Path, model: Model = None, as_json: AsJson = False, options: Configured = DEFAULTS
) -> None:
    """Judge a registered model on later ratings, beside what its test promised."""
    judging.evaluate("ratings", data, model, options, as_json)


@app.command
def backtest(
    *data: Path,
    periods: judging.Periods = 4,
    days: judging.Days = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Train at several past dates, and judge each model on the period after. Registers nothing."""
    judging.backtest("ratings", data, options, as_json, periods=periods, length=days)


@app.command
def predict(
    *pairs: Path,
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

    files = list_files(pairs)
    opened, version, settings = open_model(
        PIPELINE, options, model, out, *pairs, *(file.path for file in files)
    )
    deliver(batch.predict(opened, Batch(settings, files)), version, out, as_json)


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
