"""Each column's role: which a model may use, and why the others are left out."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fitmill.core import limits
from fitmill.core.errors import InputError, name_some, suggest
from fitmill.core.numbers import BLANK_WORDS
from fitmill.core.raw import RawTable
from fitmill.core.text import factorize_text, normalize_name
from fitmill.loans.data.features import find_infinite, read_codes, read_duration
from fitmill.loans.data.names import MAYBE_WEIGHTS, USUAL_NAMES, find_protected_trait
from fitmill.loans.data.profiles import Profile, find_profile
from fitmill.loans.data.schema import Feature, Schema
from fitmill.loans.settings import CleaningSettings, ColumnSettings, LabelSettings, LoansSettings, Role

_NOT_FEATURES: dict[Role, str] = {
    "id": "an id",
    "time": "serves only as the issue date",
    "weight": "serves only as the weight",
    "customer": "identifies the customer",
    "label": "the label",
}
PROTECTED = "protected"
UNKNOWN = "not on the list of columns known at application"
_DESCRIBING: tuple[Role, ...] = ("amount", "term", "grade")
_ID_ENDING = re.compile(r"(?<!pa)id$", re.IGNORECASE)
_ID_WORD = re.compile(r"(^|[\W_])(?i:id|uuid|guid|ssn|index)$|[a-z](Id|ID)$")


def header_names(label: LabelSettings) -> set[str]:
    """A row that holds one of these is a header."""
    named = [normalize_name(label.column)] if label.column and not label.column.isdigit() else []
    return {
        *USUAL_NAMES["id"],
        *USUAL_NAMES["time"],
        "loanstatus",
        "loanamnt",
        "intrate",
        "annualinc",
        *named,
    }


def known_columns(settings: LoansSettings) -> set[str]:
    """The names that give a column a role."""
    named = map(normalize_name, settings.columns.by_role().values())
    return {*header_names(settings.label), *USUAL_NAMES["customer"], *named}


def worth_reading(names: list[str], label: LabelSettings, settings: ColumnSettings) -> list[str]:
    """Of a known lender's file, the columns that training can need. Free text is most of its size."""
    profile = find_profile(names)
    named = [
        label.column or "",
        *settings.by_role().values(),
        *settings.include,
        *settings.exclude,
        *settings.protected,
    ]
    if settings.leaky or not profile.is_complete or any(name.isdigit() for name in named):
        return names
    needed = [*profile.kinds, *profile.last_seen, *profile.roles.values(), *USUAL_NAMES["id"], *named]
    normalized = {normalize_name(name) for name in needed if name}
    return [name for name in names if normalize_name(name) in normalized or not profile.spell(name)]


def choose_columns(files: Sequence[RawTable], cleaning: CleaningSettings) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each other column is left out. A column is judged on all files that have it."""
    settings = cleaning.columns
    profiles = [find_profile([*raw.names, *raw.unread]) for raw in files]
    roles = _assign_roles(files, profiles[0], cleaning.label, settings)
    included = _named(files, settings.include, "columns.include")
    protected = _find_protected(files, settings, included)
    reasons = protected | dict.fromkeys(
        _named(files, settings.exclude, "columns.exclude"), "excluded by columns.exclude"
    )
    reasons |= {normalize_name(roles[role]): why for role, why in _NOT_FEATURES.items() if role in roles}
    features, left_out, met = list[Feature](), dict[str, str](), set[str]()
    for raw, profile in zip(files, profiles, strict=True):
        for name in (*raw.names, *raw.unread):
            if (key := normalize_name(name)) in met:
                continue
            met.add(key)
            kind, reason = (
                (None, reasons[key])
                if key in reasons
                else _judge(files, name, profile, key in included, cleaning)
            )
            if kind == "category" and name == roles.get("term") and not read_duration(raw, name)[1].any():
                kind = "duration"
            spelt = (profile.spell(name) if profile.is_complete else None) or name
            if kind == "history" and "time" not in roles:
                left_out[spelt] = "needs the issue date"
            elif kind:
                features.append(Feature.parse({"name": spelt, "kind": kind, "columns": [spelt]}))
            else:
                left_out[spelt] = reason or ""
    features += _make_features(features, profiles[0], cleaning, met)
    features.sort(key=lambda feature: normalize_name(feature.name))  # The same model in any order of columns.
    schema = Schema(
        features=features,
        roles=roles,
        lender=profiles[0].name,
        codes=cleaning.missing,
        protected=[name for name, why in left_out.items() if why.startswith(PROTECTED)],
    )
    return schema, left_out


def _make_features(
    read: Sequence[Feature], profile: Profile, cleaning: CleaningSettings, taken: set[str]
) -> list[Feature]:
    """The lender's usual ratios, and for each number the code that stands in its place."""
    numbers = [feature.name for feature in read if feature.kind == "number"]
    ratios = [
        Feature(name=name, kind="ratio", columns=list(parts))
        for name, parts in profile.ratios.items()
        if set(parts) <= set(numbers) and normalize_name(name) not in taken and not cleaning.columns.leaky
    ]
    coded = numbers if cleaning.missing else []
    return ratios + [Feature(name=f"{name} (code)", kind="code", columns=[name]) for name in coded]


def _find_protected(
    files: Sequence[RawTable], settings: ColumnSettings, included: set[str]
) -> dict[str, str]:
    """Why each is left out, by its normalized name."""
    traits = {
        normalize_name(name): trait
        for raw in files
        for name in raw.names
        if (trait := find_protected_trait(name))
    }
    traits |= dict.fromkeys(_named(files, settings.protected, "columns.protected"), "by columns.protected")
    return {key: f"{PROTECTED}: {trait}" for key, trait in traits.items() if key not in included}


def _assign_roles(
    files: Sequence[RawTable], profile: Profile, label: LabelSettings, settings: ColumnSettings
) -> dict[Role, str]:
    """As the settings say, or else by the usual names."""
    first, named = files[0], settings.by_role()
    labels = [_find_label(raw, profile, label) for raw in files]  # Every file must have it.
    spoken_for = [labels[0], *named.values(), *settings.include]
    found: dict[Role, str | None] = {role: first.find(USUAL_NAMES[role]) for role in ("id", "time")}
    for role in ("weight", "customer"):
        found[role] = first.find(_without(USUAL_NAMES[role], [*spoken_for, *settings.exclude]))
    for role in _DESCRIBING:
        usual = [profile.roles[role], *USUAL_NAMES.get(role, ())]
        found[role] = next(filter(None, (raw.find(usual) for raw in files)), None)
    for role, name in named.items():
        found[role] = first.require(name, f"columns.{'date' if role == 'time' else role}") if name else None
    unclear = first.find(_without(MAYBE_WEIGHTS, [*spoken_for, *settings.exclude, *settings.protected]))
    if unclear and "weight" not in named and not found["weight"]:
        raise InputError(
            f"{first.source}: does {unclear} say how many loans each row stands for? Add --set "
            f"columns.weight={unclear} if so, else --set 'columns.weight=\"\"'."
        )
    return {role: name for role, name in found.items() if name} | {"label": labels[0]}


def _without(usual_names: Sequence[str], names: Sequence[str]) -> list[str]:
    return [usual for usual in usual_names if usual not in map(normalize_name, names)]


def _find_label(raw: RawTable, profile: Profile, label: LabelSettings) -> str:
    if label.column:
        return raw.require(label.column, "label.column")
    if found := raw.find([profile.roles["label"]]):
        return found
    raise InputError(
        f"{raw.source} has no {profile.roles['label']} column. Name the column to predict with --set "
        f"label.column=NAME. Its last columns are {name_some(raw.names[-4:])}. If none is a loan's "
        "outcome, the table is not for this pipeline."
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


def _gather(files: Sequence[RawTable], name: str) -> RawTable:
    """One column of all files, since a day's file or a partition may have too few values to tell its kind."""
    found = [(raw, raw.table[own]) for raw in files if (own := raw.find([name]))]
    if len(found) < 2:
        return found[0][0] if found else files[0]
    columns = [column for _, column in found]
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.string()) for column in columns]
    joined = pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
    lines = np.concatenate([raw.lines for raw, _ in found])
    return replace(found[0][0], table=pa.table({name: joined}), lines=lines)


def _judge(
    files: Sequence[RawTable], name: str, profile: Profile, allowed: bool, cleaning: CleaningSettings
) -> tuple[str | None, str | None]:
    """The column's kind, or else why it is left out."""
    spelt, settings = profile.spell(name) or "", cleaning.columns
    if spelt in profile.lender_model and not settings.lender_model:
        return None, "from the lender's own model"
    if settings.leaky:
        if spelt in profile.leaky_categories:
            return "category", None
        raw = _gather(files, name)
        kind, _ = _infer(raw, name, cleaning.missing, allowed=False)
        complete = kind == "number" and not np.isnan(raw.numbers(name)[0]).any()
        return ("number", None) if complete else (None, "not a complete number column")
    if spelt in profile.after_issue or (profile.is_complete and spelt == profile.roles["label"]):
        if allowed and profile.is_complete:
            raise InputError(f"columns.include names {name}, which is known only after a loan is issued.")
        if not allowed:
            return None, profile.left_out[spelt]
    if profile.is_complete and spelt in profile.kinds:
        return profile.kinds[spelt], None
    # With a label of its own, the file is another lender's, who has only borrowed the names.
    if profile.is_complete and not allowed and (spelt or not cleaning.label.column):
        return None, profile.left_out.get(spelt, UNKNOWN)
    return _infer(_gather(files, name), name, cleaning.missing, allowed)


def _infer(raw: RawTable, name: str, missing: Sequence[str], allowed: bool) -> tuple[str | None, str | None]:
    if not allowed and (_ID_WORD.search(name) or name in raw.unnamed):
        return None, "an id"
    codes, texts = factorize_text(raw.table[name])
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    filled = int(counts[~texts.str.lower().isin(BLANK_WORDS)].sum())
    if not filled:
        return None, "empty"
    numbers, others = raw.numbers(name)
    if others.any():
        others = others & read_codes(raw, name, missing).isna() & ~find_infinite(raw, name)
    if others.sum() <= 0.2 * filled and not pa.types.is_boolean(raw.table[name].type):
        steps = np.diff(np.sort(numbers[~np.isnan(numbers)]))
        whole_and_distinct = (
            len(steps) >= 20 and (steps > 0).all() and (numbers[~np.isnan(numbers)] % 1 == 0).all()
        )
        serial = whole_and_distinct and (
            _ID_ENDING.search(name)
            or np.median(steps) <= 2
            or (np.diff(numbers) > 0).all()
            or (np.diff(numbers) < 0).all()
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
