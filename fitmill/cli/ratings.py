"""`fitmill ratings ...`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from fitmill.cli.options import DEFAULTS, AsJson, Configured, Flag, Items, Length, Model, Out, Test
from fitmill.core.errors import InputError, name_some

if TYPE_CHECKING:
    from fitmill.ratings.model import RatingsModel
    from fitmill.ratings.settings import RatingsSettings

app = App(name="ratings", help="Predict ratings and recommend items.")


def _settings(options: Configured, out: Path | None = None, *inputs: Path | None) -> "RatingsSettings":
    from fitmill.ratings.settings import RatingsSettings
    from fitmill.storage.output import check_destination

    if out:
        check_destination(out, options.open().raw, inputs)
    return options.settings("ratings", RatingsSettings)


def _with_titles(model: "RatingsModel", items: Path | None) -> "RatingsModel":
    from dataclasses import replace

    from fitmill.tasks.batch import read_items_file

    return replace(model, titles=read_items_file(items)) if items else model


@app.command
def check(data: Path, /, *, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Show how a file is read, and what is dropped. Starts no service."""
    from fitmill.cli.results import show_check
    from fitmill.ratings import names
    from fitmill.ratings.cleaning import clean
    from fitmill.reading.files import read_raw_table

    settings = _settings(options)
    ratings, audit, _ = clean(read_raw_table(data, settings.data, names.KNOWN), settings.data)
    users, items, (low, high) = len(ratings.user_ids), len(ratings.item_ids), ratings.scale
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

    training.train("ratings", [data], test, items, options, as_json)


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
    from fitmill.tasks.batch import open_ratings_model, predict_file

    settings = _settings(options, out, pairs)
    with open_ratings_model(options.open(), settings.name, model) as (opened, version):
        table, notes = predict_file(opened, pairs, settings)
        deliver([table], notes, version, out, as_json)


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
    from fitmill.ratings import names
    from fitmill.ratings.queries import read_newcomers
    from fitmill.reading.files import read_raw_table
    from fitmill.tasks.batch import open_ratings_model

    if sum(map(bool, (user, everyone, ratings))) != 1:
        raise InputError("Say whose list: one of --user ID, --all and --ratings FILE.")
    settings = _settings(options, out, ratings, items)
    with open_ratings_model(options.open(), settings.name, model) as (opened, version):
        opened = _with_titles(opened, items)
        if ratings:
            newcomers = read_newcomers(read_raw_table(ratings, settings.data, names.KNOWN), settings.data)
            lists = [opened.recommend_new(rated, n, name) for name, rated in newcomers.items()]
            unknown = dict.fromkeys(item for _, strangers in lists for item in strangers)
            notes = [
                f"The model does not know these items, so they do not count: {name_some(unknown, 20)}."
            ] * bool(unknown)
            deliver([table for table, _ in lists], notes, version, out, as_json)
        else:
            strangers = [name for name in user or [] if not opened.knows_user(name)]
            notes = [f"The model does not know {name_some(strangers)}, who get the most rated items."] * bool(
                strangers
            )
            deliver(opened.recommend_batches(user, n), notes, version, out, as_json)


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
    from fitmill.tasks.batch import open_ratings_model

    with open_ratings_model(options.open(), _settings(options, out, items).name, model) as (opened, version):
        deliver([_with_titles(opened, items).similar(item, n)], [], version, out, as_json)
