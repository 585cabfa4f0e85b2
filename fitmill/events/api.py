"""From a table to a model in one call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from fitmill.core.spelling import FILE_ONLY, RUN_ONLY, Spelling, checking_keywords, refuse_unused
from fitmill.events.cleaning import clean, require_trainable
from fitmill.events.columns import known_names
from fitmill.events.model import EventsModel
from fitmill.events.settings import EventsSettings
from fitmill.lists.catalogue import Catalogue
from fitmill.lists.selection import settle
from fitmill.lists.settings import ListSplit
from fitmill.lists.splitting import split_log
from fitmill.reading.frames import read_frame
from fitmill.storage.models import Provenance

_TABLES = {
    "model": "algorithm factors regularization confidence iterations rounds repeats device",
    "split": "days",
    "data": "user item time amount event title weights decimal day_first max_rejected",
}
_SPELLING = Spelling(
    EventsSettings,
    {name: f"{table}.{name}" for table, names in _TABLES.items() for name in names.split()}
    | {"seed": "seed"},
)


@checking_keywords
def fit(
    frame: Any,
    *,
    items: Any = None,
    algorithm: str | Sequence[str] | None = None,
    factors: int | Sequence[int] | None = None,
    regularization: float | Sequence[float] | None = None,
    confidence: float | Sequence[float] | None = None,
    iterations: int | None = None,
    rounds: int | None = None,
    repeats: bool | None = None,
    device: Literal["auto", "cpu", "cuda"] | None = None,
    days: float | None = None,
    seed: int | None = None,
    user: str | int | None = None,
    item: str | int | None = None,
    time: str | int | None = None,
    amount: str | int | None = None,
    event: str | int | None = None,
    title: str | int | None = None,
    weights: Mapping[str, float] | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    max_rejected: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> EventsModel:
    """Fit a model on all rows of a table with the columns user and item, and perhaps time, amount and event.

    `items` is a catalogue, as a table or a path. From `algorithm` to `device` the parameters are the
    `model.*` settings, `days` is `split.days`, and from `user` on they are the `data.*` ones; None is a
    setting's default. `settings` takes any other by its full name.
    """
    arguments = locals()
    with _SPELLING.in_errors():
        given = _SPELLING.collect(arguments)
        refuse_unused(given, RUN_ONLY, "only fitmill.train holds out a test and registers a model")
        refuse_unused(given, FILE_ONLY, "the table is not read from a file")
        parsed = EventsSettings.parse(given)
        cleaned = clean([read_frame(frame, parsed.data, known_names(parsed))], parsed.data)
        require_trainable(cleaned, parsed.data)
        log, catalogue = cleaned.log, Catalogue(cleaned.titles)
        if items is not None:
            catalogue = catalogue.updated(items, log.item_ids)
        untested = ListSplit.parse(dict(parsed.split) | {"test_share": 0})
        split = split_log(log, untested, parsed.seed, repeats=parsed.model.repeats)
        selection, recipe = settle(log, split, parsed.model, parsed.seed, always_scores=False)
    cleaned.audit.notes += map(_SPELLING.respell, [*split.notes, *selection.leaderboard.notes])
    provenance = Provenance(recipe.winner.name, selection.leaderboard, cleaned.audit)
    model = EventsModel.of(recipe.fit(log), log, cleaned.columns, parsed.data.weights, catalogue)
    return replace(model, provenance=provenance)
