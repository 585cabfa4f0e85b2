"""What happened to each loan, and whether it is too early to say."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fitmill.core import limits
from fitmill.core.audit import RowFilter, show_rows
from fitmill.core.errors import InputError, name_some
from fitmill.core.raw import RawTable
from fitmill.core.settings import Settings
from fitmill.core.text import loosen, normalize_name
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.features import name_month, read_category, read_months, read_number, to_month
from fitmill.loans.data.profiles import Profile
from fitmill.loans.data.schema import Schema
from fitmill.loans.settings import LabelSettings

_BAD_WORDS = frozenset({"1", "true", "bad", "default", "defaulted", "charged off", "written off"})
OPEN_SHARE = 0.1
"""Without an as-of date, a month's loans are immature while more than this share of them is open."""


class Target(Settings):
    """How a label column becomes numbers. The test file is read with the training files' target."""

    column: str
    task: Task
    bad: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    good: list[str] = []  # noqa: RUF012
    classes: list[str] = []  # noqa: RUF012
    is_status: bool = False

    def agrees_with(self, other: "Target") -> bool:
        """Whether a model of one can be judged on labels of the other."""
        same_kind = (normalize_name(self.column), self.task, self.classes) == (
            normalize_name(other.column),
            other.task,
            other.classes,
        )
        return same_kind and not set(self.bad) & set(other.good) and not set(self.good) & set(other.bad)


def _levels(texts: Sequence[str]) -> list[str]:
    """`1`, `1.0` and ` 1 ` are one label."""
    return list(
        loosen(pd.Index(texts, dtype="str").str.strip()).str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    )


def find_target(files: Iterable[RawTable], schema: Schema, task: Task, settings: LabelSettings) -> Target:
    column, profile = schema.roles["label"], schema.profile
    if task in ("regression", "count"):
        return Target(column=column, task=task)
    found: set[str] = set()
    for raw in files:
        found.update(read_category(raw, raw.require(column, "label.column")).categories)
    levels = sorted(set(_levels(list(found))))
    place = f"{raw.source}: the label {column} holds {name_some(levels, 8) or 'nothing'}"
    if task == "multiclass":
        if len(levels) > limits.CLASSES:
            raise InputError(
                f"{place}. The limit is {limits.CLASSES} classes; for a number use a regression objective."
            )
        return Target(column=column, task=task, classes=levels)
    bad, good = (_levels(texts or []) for texts in (settings.bad, settings.good))
    if profile.telling_statuses & set(levels) and profile.spell(column) == profile.roles["label"]:
        bad = bad or list(profile.bad)
        good = good or [status for status in profile.good if status not in bad]
        return Target(column=column, task=task, bad=bad, good=good, is_status=True)
    if bad and not set(bad) & set(levels):
        raise InputError(f"{place}, and label.bad names none of these.")
    bad = bad or [
        level for level in levels if level in _BAD_WORDS and (level != "1" or set(levels) <= {"0", "1"})
    ]
    rest = [level for level in levels if level not in bad]
    if not bad and len(levels) > 1:
        raise InputError(
            f"{place}. Say which mean a bad loan with --set label.bad=VALUE. To predict a number or several "
            "classes, set xgboost.objective, for example to reg:squarederror or multi:softprob."
        )
    if not good and len(rest) > 1:
        raise InputError(
            f"{place}. Say which mean a good loan with --set 'label.good=[...]'; the others are dropped."
        )
    return Target(column=column, task=task, bad=bad, good=good or rest)


def read_labels(
    raw: RawTable, target: Target, row_filter: RowFilter
) -> tuple[np.ndarray, pd.Categorical | None]:
    """float32 labels with NaN where there is none, and the levels they were made from."""
    name = raw.require(target.column, "label.column")
    if target.task in ("regression", "count"):
        values, unreadable = read_number(raw, name)
        row_filter.reject(unreadable, f"{name} is not a number", show_rows(raw, [name]))
        row_filter.reject(
            (values < 0) & (target.task == "count"), f"{name} is a negative count", show_rows(raw, [name])
        )
        return values, None
    category = read_category(raw, name)
    numbers = (
        dict.fromkeys(target.good, 0)
        | dict.fromkeys(target.bad, 1)
        | {name: at for at, name in enumerate(target.classes)}
    )
    by_level = [numbers.get(level, np.nan) for level in _levels(category.categories)]
    return np.array([*by_level, np.nan], np.float32)[category.codes], category


def find_as_of(raw: RawTable, profile: Profile, settings: LabelSettings) -> float:
    """The month in which the file was made, or NaN. A few mistyped dates do not move it."""
    if settings.as_of:
        return to_month(settings.as_of[:7])
    months = np.concatenate([read_months(raw, name)[0] for name in profile.last_seen])
    months = np.sort(months[months <= to_month("today") + 1])
    return float(months[-1 - len(months) // 2000]) if len(months) else np.nan


def drop_immature(metadata: pd.DataFrame, as_of: float, source: str, row_filter: RowFilter) -> None:
    """Leave out loans whose term has not ended: those of them that have finished are not typical."""
    ends = (metadata["time"] + metadata["term"]).to_numpy()
    if np.isnan(as_of):
        cohorts = metadata[row_filter.keep].groupby(["time", "term"], dropna=False)["label"]
        immature = np.zeros(len(metadata), bool)
        immature[row_filter.keep] = cohorts.transform("count") < (1 - OPEN_SHARE) * cohorts.transform("size")
        row_filter.audit.notes.append(
            f"{source} has no as-of date, so a month's loans count as immature while over {OPEN_SHARE:.0%} "
            "of them are open. That misses them if open loans were removed: then add --set "
            "label.as_of=YYYY-MM."
        )
    else:
        immature = ends > as_of
        row_filter.audit.notes.append(f"{source} is as of {name_month(as_of)}.")
    if len(taken := row_filter.drop(immature, "immature")):
        terms = metadata["term"].iloc[taken].value_counts().sort_index()
        by_term = ", ".join(f"{count:,} of {term:g} months" for term, count in terms.items())
        row_filter.audit.notes.append(f"Immature, because their term had not ended: {by_term or len(taken)}.")
