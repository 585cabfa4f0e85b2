"""Which column of a log or of ratings is which. A role needs evidence, and without it the user is asked."""

import itertools
import json
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.settings import Settings, parse_value
from fitmill.core.text import factorize_text, normalize_name
from fitmill.lists import names
from fitmill.lists.plausibility import HANDFUL

SAMPLE_ROWS = 2000
TRIAL_ROWS = 50_000
FEWEST_TO_JUDGE = 20
MOST_FREE_COLUMNS = 5
"""Among more, any proposal would be a guess."""
MOST_PROPOSALS = 3
_FRACTION_OR_DATE = r"-?\d*[.,]\d*[1-9]\d*|(\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})([ T].*)?"

Columns = dict[str, str]
"""A column's name by its role."""


class Reading(NamedTuple):
    columns: Columns
    open_role: str | None = None
    """The first that the evidence does not settle."""
    candidates: Sequence[str] = ()
    """The columns that may hold it."""


def find_named(
    raw: RawTable, settings: Settings, usual: Mapping[str, Sequence[str]], earlier: Mapping[str, str] = {}
) -> Columns:
    """The columns that the settings or the header give a role. `earlier` are those of a model's own data."""
    found = {role: raw.require(name, f"data.{role}") for role in usual if (name := getattr(settings, role))}
    for role, other in itertools.combinations([role for role in found if role != "title"], 2):
        if found[role] == found[other]:
            raise InputError(f"Column {found[role]} cannot have two roles, the {role} and the {other}.")
    for role, choices in usual.items():
        if raw.has_header and getattr(settings, role) is None:
            matches = (raw.find([name]) for name in (earlier.get(role, ""), *choices) if name)
            if match := next((name for name in matches if name and name not in found.values()), None):
                found[role] = match
    return found


def list_free(raw: RawTable, found: Columns) -> list[str]:
    return [name for name in raw.names if name not in found.values()]


def spread_sample(raw: RawTable) -> RawTable:
    return raw.take(np.arange(0, len(raw), -(-len(raw) // SAMPLE_ROWS) or 1))


def find_ids(raw: RawTable, found: Columns, spoken_for: Collection[str]) -> Reading:
    """Without a header, users and then items come first. With one, an id is the only column that is left.

    `spoken_for` holds the normalized names that say that a column is something else.
    """
    found, lacking = dict(found), [role for role in ("user", "item") if role not in found]
    for role in lacking:
        free, sample = list_free(raw, found), raw.head(SAMPLE_ROWS)
        candidates = [name for name in free if _may_hold_ids(sample, name)]
        if raw.has_header:
            candidates = [name for name in candidates if normalize_name(name) not in spoken_for]
            is_settled = len(lacking) == len(free) == len(candidates) == 1 and _repeats(raw, free[0])
        else:
            is_settled = bool(candidates) and candidates[0] == free[0]
        if not is_settled:
            return Reading(found, role, sorted(candidates, key=lambda name: not names.is_id(name)))
        found[role] = candidates[0]
    return Reading(found)


def _may_hold_ids(sample: RawTable, name: str) -> bool:
    """Fractions are measures, and dates are times."""
    texts = sample.text(name).dropna()
    return bool(len(texts) and texts.str.fullmatch(_FRACTION_OR_DATE).mean() < 0.5)


def _repeats(raw: RawTable, name: str) -> bool:
    codes, distinct = factorize_text(raw.table[name])
    return len(raw) < FEWEST_TO_JUDGE or len(distinct) < int((codes >= 0).sum())


def settle(raw: RawTable, read: Callable[[Columns], Reading], otherwise: Callable[[str], str]) -> Columns:
    """`read` takes further columns as given. `otherwise` says what else to do about an open role."""
    found, role, candidates = read({})
    if not role:
        return found
    if len(list_free(raw, found)) > MOST_FREE_COLUMNS:
        candidates = [name for name in candidates if role in ("user", "item") and names.is_id(name)]
    proposals = [each for name in candidates[:8] if (each := _propose(raw, read, {role: name}))]
    if not proposals:
        raise InputError(
            f"{raw.source}: no column clearly holds the {role}. Its columns are {name_some(raw.names, 12)}. "
            f"If one does, add --set data.{role}=COLUMN, by name or by number. {otherwise(role)}".strip()
        )
    opening = f"{raw.source}: it is not clear which column holds the {role}."
    raise InputError(
        "\n".join([opening, *proposals[:MOST_PROPOSALS], otherwise(role)]).strip(),
        quoting=[each.partition("\n")[2] for each in proposals],
    )


def _propose(raw: RawTable, read: Callable[[Columns], Reading], given: Columns) -> str | None:
    """The settings that complete a reading, and its first rows. None where that would be a poor one."""
    found, role, candidates = read(given)
    if role:
        further = (_propose(raw, read, given | {role: name}) for name in candidates[:MOST_PROPOSALS])
        return next(filter(None, further), None)
    if len(raw) >= FEWEST_TO_JUDGE and not _is_promising(raw, found):
        return None
    assignments = " ".join(f"--set {_assign(role, name)}" for role, name in given.items())
    return f"With {assignments} it is read as:\n{_preview(raw, found)}"


def _is_promising(raw: RawTable, found: Columns) -> bool:
    """There are more than a handful of users and of items, both recur, and most ratings are of a new pair."""
    trial = raw.head(TRIAL_ROWS)
    (users, user_ids), (items, item_ids) = (
        factorize_text(trial.table[found[side]]) for side in ("user", "item")
    )
    fewest = HANDFUL if len(raw) <= TRIAL_ROWS else 0  # The first rows of a sorted file may have few.
    if not all(fewest < len(ids) <= 0.9 * len(trial) for ids in (user_ids, item_ids)):
        return False
    return "rating" not in found or pd.DataFrame({"user": users, "item": items}).duplicated().mean() < 0.5


def _assign(role: str, name: str) -> str:
    is_plain = re.fullmatch(r"[\w-]+", name) and str(parse_value(name)) == name
    return shlex.quote(f"data.{role}={name if is_plain else json.dumps(name, ensure_ascii=False)}")


def _preview(raw: RawTable, found: Columns) -> str:
    order = sorted(found, key=lambda role: (role != "user", role != "item"))
    rows = pd.DataFrame({role: raw.head(3).text(found[role]).fillna("").str[:30] for role in order})
    return "\n".join(f"    {line}" for line in rows.to_string(index=False).splitlines())
