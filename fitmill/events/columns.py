"""Which column of a log is which."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.text import normalize_name
from fitmill.events.settings import EventsData, EventsSettings
from fitmill.lists import names, roles
from fitmill.lists.periods import are_dates, read_times
from fitmill.lists.roles import Columns, Reading, list_free, spread_sample

MOST_KINDS = 30
USUAL_NAMES = {
    "user": (*names.USER, *names.with_ids(("client", "account", "household", "subscriber", "session"))),
    "item": (*names.ITEM, *names.with_ids(("place", "location", "poi", "content", "page", "course")), "url"),
    "time": (*names.TIME, "eventtime", "eventdate", "orderdate", "invoicedate", "purchasedate"),
    "amount": (
        "quantity", "qty", "units", "count", "plays", "playcount", "listens", "views", "clicks", "hours",
        "minutes", "amount", "weight",
    ),
    "event": (
        "event", "eventtype", "eventname", "action", "behavior", "behaviour", "behaviortype", "interaction",
        "kind",
    ),
    "title": tuple(name for name in names.ITEM_NAME if name != "name"),
}  # fmt: skip
KNOWN = frozenset((*names.KNOWN, *(name for usual in USUAL_NAMES.values() for name in usual)))
_TIME_WORD = re.compile(r"date|time|day|week|period|when|(^|[\W_])(at|on|ts|dt|dat)$", re.IGNORECASE)


def known_names(settings: EventsSettings) -> set[str]:
    named = (getattr(settings.data, role) for role in USUAL_NAMES)
    return {*KNOWN, *(normalize_name(name) for name in named if name)}


def find_columns(raw: RawTable, settings: EventsData) -> Columns:
    """By the settings, then by the usual names, and then by the values. Stops where that leaves a doubt."""

    def read(given: Columns) -> Reading:
        asked = EventsData.parse(dict(settings) | given)
        found = find_named(raw, asked)
        if raw.has_header:  # Times are told first, so that an id may be the only column left.
            timed = find_by_values(raw, asked, found)
            ids = roles.find_ids(raw, timed.columns, {*names.SPOKEN_FOR, *KNOWN} - {"name", *names.ROW_ID})
            return ids if ids.open_role or not timed.open_role else timed
        ids = roles.find_ids(raw, found, ())
        return ids if ids.open_role else find_by_values(raw, asked, ids.columns)

    found = roles.settle(raw, read, _say_otherwise)
    if settings.weights and "event" not in found:
        raise InputError(
            f"data.weights weighs kinds of event, and {raw.source} has no column of them. Add --set "
            "data.event=COLUMN."
        )
    return {role: found[role] for role in USUAL_NAMES if role in found}


def _say_otherwise(role: str) -> str:
    if role in ("user", "item"):
        return "A table without a row for each event of a user and an item is not for this pipeline."
    return f"If none does, add --set 'data.{role}=\"\"'."


def find_named(raw: RawTable, settings: EventsData, earlier: Mapping[str, str] = {}) -> Columns:
    return roles.find_named(raw, settings, USUAL_NAMES, earlier)


def find_by_values(raw: RawTable, settings: EventsData, found: Columns) -> Reading:
    """Under a header only times are told by their values, since prices and countries look like the others."""
    tests: dict[str, Callable[[RawTable, str], bool]] = {"time": _holds_times}
    if not raw.has_header:
        tests |= {"event": _holds_kinds, "amount": _holds_amounts}
    found = dict(found)
    for role, holds in tests.items():
        if role not in found and getattr(settings, role) is None:
            sample = spread_sample(raw)
            fitting = [name for name in list_free(raw, found) if holds(sample, name)]
            if len(fitting) > 1:
                return Reading(found, role, fitting)
            if fitting:
                found[role] = fitting[0]
    return Reading(found)


def _holds_times(sample: RawTable, name: str) -> bool:
    """Under a header, numbers count only if the name speaks of time, since order numbers look the same."""
    texts = sample.text(name).dropna()
    is_numeric = texts.str.fullmatch(r"[\d.]+").mean() > 0.5
    if not len(texts) or (is_numeric and sample.has_header):
        return bool(len(texts) and _TIME_WORD.search(name) and _are_dates(sample, name))
    looks_dated = texts.str.contains(r"\d[-/. ]\w+[-/., ]+\d").mean() > 0.5
    return bool((is_numeric or looks_dated) and _are_dates(sample, name))


def _are_dates(sample: RawTable, name: str) -> bool:
    """Whether the day comes first is left to the whole column."""
    times, _ = read_times(replace(sample, day_first=bool(sample.day_first)), name)
    return bool(np.isnan(times).mean() < 0.5 and are_dates(float(np.nanmedian(times))))


def _holds_kinds(sample: RawTable, name: str) -> bool:
    texts = sample.text(name).dropna()
    return bool(len(texts) and texts.nunique() <= MOST_KINDS and texts.str.contains(r"^[^\W\d]").all())


def _holds_amounts(sample: RawTable, name: str) -> bool:
    numbers, others = sample.numbers(name)
    numbers = numbers[~np.isnan(numbers)]
    return bool(len(numbers) > others.sum() and numbers.any())
