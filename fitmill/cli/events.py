"""`fitmill events ...`"""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from fitmill.cli import judging
from fitmill.cli.lists import USUAL, Everyone, Listing, Users
from fitmill.cli.options import DEFAULTS, AsJson, Configured, Items, Model, Test
from fitmill.core.errors import InputError
from fitmill.reading.sources import list_files

app = App(name="events", help="Recommend items from a log of views, plays or purchases.")


@app.command
def check(*logs: Path, as_json: AsJson = False, options: Configured = DEFAULTS) -> None:
    """Show how a log is read, and what is dropped. Starts no service."""
    from fitmill.cli.results import show_check
    from fitmill.events.cleaning import clean, require_trainable
    from fitmill.events.columns import known_names
    from fitmill.events.pipeline import PIPELINE
    from fitmill.reading.files import read_raw_tables

    settings, files = options.settings(PIPELINE), list_files(logs)
    cleaned = clean(read_raw_tables(files, settings.data, known_names(settings)), settings.data)
    require_trainable(cleaned, settings.data)
    facts = {
        "users": len(cleaned.log.user_ids),
        "items": len(cleaned.log.item_ids),
        "columns": cleaned.columns,
    }
    show_check(options.open(), files, cleaned.audit, facts, as_json)


@app.command
def train(
    *logs: Path,
    test: Test = None,
    items: Items = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Try each way of making lists, evaluate the winner and register it."""
    from fitmill.cli import training
    from fitmill.events.pipeline import PIPELINE

    training.train(PIPELINE, logs, test, items, options, as_json)


@app.command
def evaluate(
    *data: Path, model: Model = None, as_json: AsJson = False, options: Configured = DEFAULTS
) -> None:
    """Judge a registered model on later events, beside what its test promised."""
    judging.evaluate("events", data, model, options, as_json)


@app.command
def backtest(
    *logs: Path,
    periods: judging.Periods = 4,
    days: judging.Days = None,
    as_json: AsJson = False,
    options: Configured = DEFAULTS,
) -> None:
    """Train at several past dates, and judge each model on the period after. Registers nothing."""
    judging.backtest("events", logs, options, as_json, periods=periods, length=days)


@app.command
def recommend(
    *,
    user: Users = None,
    everyone: Everyone = False,
    history: Annotated[Path | None, Parameter(help="A file of item ids, or of events as in the log.")] = None,
    listing: Listing = USUAL,
    options: Configured = DEFAULTS,
) -> None:
    """List the items that a user is likeliest to want next."""
    if sum(map(bool, (user, everyone, history))) != 1:
        raise InputError("Say whose list: one of --user ID, --all and --history FILE.")
    if history:
        listing.deliver("events", options, "fitmill.events.batch:recommend_new_users", file=history)
    else:
        listing.deliver("events", options, "fitmill.lists.batch:recommend", user)


@app.command
def similar(item: str, /, *, listing: Listing = USUAL, options: Configured = DEFAULTS) -> None:
    """List the items that are most like one, given by its id or its title."""
    listing.deliver("events", options, "fitmill.lists.batch:similar", item)
