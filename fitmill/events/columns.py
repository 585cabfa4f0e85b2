"""Which column of a log is which."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.text import normalize_name
from fitmill.events.settings import EventsData, EventsSettings
from fitmill.lists import names
from fitmill.lists.periods import are_dates, read_times

SAMPLE_ROWS = 2000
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

Columns = dict[str, str]
"""A column's name by its role."""


def known_names(settings: EventsSettings) -> set[str]:
    named = (getattr(settings.data, role) for role in USUAL_NAMES)
    return {*KNOWN, *(normalize_name(name) for name in named if name)}


def find_columns(raw: RawTable, settings: EventsData) -> Columns:
    """By the settings, then by the usual names, and then by the values. Stops where that leaves a doubt."""
    found = find_named(raw, settings)
    if not raw.has_header or (len(raw.names) == 2 and not found):
        for role in ("user", "item"):
            if role not in found and (rest := _unused(raw, found)):
                found[role] = rest[0]
    if not raw.has_header or {"user", "item"} & set(found):
        add_by_values(raw, settings, found)
    lacking = [role for role in ("user", "item") if role not in found]
    if len(lacking) == 1 and len(rest := _unused(raw, found)) == 1:
        found[lacking.pop()] = rest[0]
    if lacking:
        raise _ask(raw, lacking[0], raw.names)
    if settings.weights and "event" not in found:
        raise InputError(
            f"data.weights weighs kinds of event, and {raw.source} has no column of them. Add --set "
            "data.event=COLUMN."
        )
    return {role: found[role] for role in USUAL_NAMES if role in found}


def find_named(raw: RawTable, settings: EventsData, earlier: Mapping[str, str] = {}) -> Columns:
    """`earlier` are the columns of the log that a model was fitted on."""
    found = {
        role: raw.require(name, f"data.{role}") for role in USUAL_NAMES if (name := getattr(settings, role))
    }
    if len(set(found.values())) < len(found):
        raise InputError(f"One column cannot have two roles, as it has in {found}.")
    for role, usual in USUAL_NAMES.items():
        if raw.has_header and getattr(settings, role) is None:
            matches = (raw.find([name]) for name in (earlier.get(role, ""), *usual) if name)
            if name := next((name for name in matches if name and name not in found.values()), None):
                found[role] = name
    return found


def add_by_values(raw: RawTable, settings: EventsData, found: Columns) -> None:
    """Under a header only times are told by their values, since prices and countries look like the others."""
    tests: dict[str, Callable[[RawTable, str], bool]] = {"time": _holds_times}
    if not raw.has_header:
        tests |= {"event": _holds_kinds, "amount": _holds_amounts}
    sample = raw.take(np.arange(0, len(raw), -(-len(raw) // SAMPLE_ROWS) or 1))
    for role, holds in tests.items():
        if role not in found and getattr(settings, role) is None:
            fitting = [name for name in _unused(raw, found) if holds(sample, name)]
            if len(fitting) > 1:
                raise _ask(raw, role, fitting)
            if fitting:
                found[role] = fitting[0]


def _unused(raw: RawTable, found: Columns) -> list[str]:
    return [name for name in raw.names if name not in found.values()]


def _ask(raw: RawTable, role: str, among: list[str]) -> InputError:
    none = "" if role in ("user", "item") else f', or data.{role}="" for none'
    return InputError(
        f"{raw.source}: it is not clear which of the columns {name_some(among, 12)} holds the {role}. "
        f"Add --set data.{role}=COLUMN, by name or by number{none}."
    )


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
