"""Which columns a model may use, and why the others are left out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fitmill.core import limits
from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.numbers import BLANK_WORDS
from fitmill.core.raw import RawTable
from fitmill.core.settings import Settings
from fitmill.core.text import factorize_text, normalize_name
from fitmill.loans.data import lendingclub
from fitmill.loans.settings import ColumnSettings, LabelSettings

ID_NAMES = ("id", "loanid", "loannumber", "loanno", "loannr", "applicationid", "contractid", "accountid")
DATE_NAMES = (
    "issued", "issuedate", "originationdate", "originated", "applicationdate", "loandate", "startdate",
    "disbursementdate", "fundeddate", "date",
)  # fmt: skip
_ID_WORD = re.compile(r"(^|[\W_])(?i:id|uuid|guid|ssn|index)$|[a-z](Id|ID)$")


class Feature(Settings):
    name: str
    kind: Literal["number", "category", "duration", "grade", "history", "ratio"]
    columns: list[str]
    """The file's columns that it is made of. Its share of a score counts for the first."""


class Schema(Settings):
    """How a file becomes features."""

    features: list[Feature]
    id_column: str | None = None
    date_column: str | None = None


@dataclass(frozen=True)
class Choice:
    schema: Schema
    label_column: str
    left_out: dict[str, str]
    """The reason for each column that is not used."""


def known_names(label: LabelSettings) -> set[str]:
    """A row that holds one of these is a header."""
    named = [normalize_name(label.column)] if label.column and not label.column.isdigit() else []
    return {*ID_NAMES, *DATE_NAMES, "loanstatus", "loanamnt", "intrate", "annualinc", *named}


def worth_reading(names: list[str], label: LabelSettings, settings: ColumnSettings) -> list[str]:
    """Of a LendingClub file, the columns that training can need. Its free text is most of its size."""
    named = [label.column, settings.id, settings.date, *settings.include, *settings.exclude]
    if settings.leaky or not lendingclub.is_export(names) or any(name and name.isdigit() for name in named):
        return names
    needed = [
        *lendingclub.AT_APPLICATION,
        *lendingclub.LAST_SEEN,
        lendingclub.STATUS,
        *ID_NAMES,
        *DATE_NAMES,
        *named,
    ]
    normalized = {normalize_name(name) for name in needed if name}
    return [name for name in names if normalize_name(name) in normalized]


def choose_columns(files: Sequence[RawTable], label: LabelSettings, settings: ColumnSettings) -> Choice:
    """Each column is judged in the first file that has it."""
    label_column = [_find_label(raw, label) for raw in files][0]  # noqa: RUF015 (every file must have it)
    first = files[0]
    id_column = (
        first.require(settings.id, "columns.id")
        if settings.id
        else None
        if settings.id == ""
        else first.find(ID_NAMES)
    )
    date_column = first.require(settings.date, "columns.date") if settings.date else first.find(DATE_NAMES)
    excluded, included = (
        _named(files, getattr(settings, key), f"columns.{key}") for key in ("exclude", "include")
    )
    roles = {id_column: "an id", date_column: "serves only as the issue date", label_column: "the label"}
    reasons = dict.fromkeys(excluded, "excluded by columns.exclude") | {
        normalize_name(name): why for name, why in roles.items() if name
    }
    features, left_out, met = list[Feature](), dict[str, str](), set[str]()
    for raw in files:
        is_export = lendingclub.is_export([*raw.names, *raw.unread])
        for name in (*raw.names, *raw.unread):
            if normalize_name(name) in met:
                continue
            met.add(normalize_name(name))
            kind, reason = None, reasons.get(normalize_name(name))
            if not reason:
                kind, reason = _judge(raw, name, is_export, normalize_name(name) in included, settings)
            spelt = (lendingclub.canonical(name) if is_export else None) or name
            if kind:
                features.append(Feature.parse({"name": spelt, "kind": kind, "columns": [spelt]}))
            else:
                left_out[spelt] = reason or ""
    if not date_column:
        left_out |= {item.name: "needs the issue date" for item in features if item.kind == "history"}
        features = [item for item in features if item.kind != "history"]
    numbers = {item.name for item in features if item.kind == "number" and not settings.leaky}
    features += [
        Feature(name=name, kind="ratio", columns=list(parts))
        for name, parts in lendingclub.RATIOS.items()
        if set(parts) <= numbers and normalize_name(name) not in met
    ]
    features.sort(key=lambda feature: normalize_name(feature.name))  # The same model in any order of columns.
    return Choice(
        Schema(features=features, id_column=id_column, date_column=date_column), label_column, left_out
    )


def _find_label(raw: RawTable, label: LabelSettings) -> str:
    if label.column:
        return raw.require(label.column, "label.column")
    if found := raw.find([lendingclub.STATUS]):
        return found
    raise InputError(
        f"{raw.source} has no loan_status column. Name the column to predict with --set label.column=NAME. "
        f"Its last columns are {name_some(raw.names[-4:])}."
    )


def _named(files: Sequence[RawTable], names: list[str], setting: str) -> set[str]:
    every = [name for raw in files for name in (*raw.names, *raw.unread)]
    normalized = set()
    for name in names:
        if normalize_name(name) not in map(normalize_name, every):
            if not name.isdigit():
                raise InputError(
                    f"{files[0].source} has no column {name!r}, which {setting} names.{suggest(name, every)}"
                )
            name = files[0].require(name, setting)
        normalized.add(normalize_name(name))
    return normalized


def _judge(
    raw: RawTable, name: str, is_export: bool, allowed: bool, settings: ColumnSettings
) -> tuple[str | None, str | None]:
    """The column's kind, or else why it is left out."""
    spelt = lendingclub.canonical(name) or ""
    if spelt in lendingclub.LENDER_MODEL and not settings.lender_model:
        return None, "from the lender's own model"
    if settings.leaky:
        if spelt in lendingclub.TUTORIAL_CATEGORIES:
            return "category", None
        kind, _ = _infer(raw, name, allowed=False)
        complete = kind == "number" and not np.isnan(raw.numbers(name)[0]).any()
        return ("number", None) if complete else (None, "not a complete number column")
    if spelt in lendingclub.AFTER_ISSUE or (is_export and spelt == lendingclub.STATUS):
        if allowed and is_export:
            raise InputError(f"columns.include names {name}, which is known only after a loan is issued.")
        if not allowed:
            return None, lendingclub.LEFT_OUT[spelt]
    if is_export and spelt in lendingclub.AT_APPLICATION:
        return lendingclub.AT_APPLICATION[spelt], None
    if is_export and not allowed:
        return None, lendingclub.LEFT_OUT.get(spelt, "not on the list of columns known at application")
    return _infer(raw, name, allowed)


def _infer(raw: RawTable, name: str, allowed: bool) -> tuple[str | None, str | None]:
    if not allowed and (_ID_WORD.search(name) or name in raw.unnamed):
        return None, "an id"
    codes, texts = factorize_text(raw.table[name])
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    filled = int(counts[~texts.str.lower().isin(BLANK_WORDS)].sum())
    if not filled:
        return None, "empty"
    numbers, others = raw.numbers(name)
    if others.sum() <= 0.2 * filled:
        steps = np.diff(np.sort(numbers[~np.isnan(numbers)]))
        whole_and_distinct = (
            len(steps) >= 20 and (steps > 0).all() and (numbers[~np.isnan(numbers)] % 1 == 0).all()
        )
        serial = whole_and_distinct and (
            np.median(steps) <= 2 or (np.diff(numbers) > 0).all() or (np.diff(numbers) < 0).all()
        )
        return (None, "an id: distinct serial numbers") if serial and not allowed else ("number", None)
    if len(texts) > limits.CATEGORIES:
        if allowed:
            raise InputError(
                f"{name} has {len(texts):,} different values; the limit is {limits.CATEGORIES:,} categories."
            )
        return None, f"free text or an id: more than {limits.CATEGORIES:,} different values"
    if allowed:
        return "category", None
    if (
        texts.str.contains(r"^(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}-\d\d$|[A-Za-z]{3}-\d{2,4}$)").mean()
        > 0.8
    ):
        return None, "a date, which may lie after the application"
    if len(texts) > max(20, filled / 2):
        return None, "free text or an id: most values are different"
    return "category", None
