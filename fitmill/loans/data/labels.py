"""What happened to each loan."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fitmill.core import limits
from fitmill.core.audit import RowFilter, show_rows
from fitmill.core.errors import InputError, name_some
from fitmill.core.numbers import is_number
from fitmill.core.raw import RawTable
from fitmill.core.settings import Settings
from fitmill.core.text import loosen, normalize_name
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.features import BLANK_LEVELS, read_category, read_number
from fitmill.loans.data.names import true_means_bad
from fitmill.loans.data.schema import Schema
from fitmill.loans.settings import LabelSettings

_BAD_WORDS = frozenset({"1", "true", "bad", "default", "defaulted", "charged off", "written off"})
_BOUND = re.compile(r"(>=|<=|>|<)\s*(-?\d+(?:\.\d+)?)")
_COMPARISONS = {">=": np.greater_equal, "<=": np.less_equal, ">": np.greater, "<": np.less}
_OPPOSITES = {">=": "<", "<=": ">", ">": "<=", "<": ">="}
MOSTLY = 0.6
"""A yes that more than this share of loans have may well mean a good loan."""


class Target(Settings):
    """How a label column becomes numbers. The test file is read with the training files' target."""

    column: str
    task: Task
    bad: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    good: list[str] = []  # noqa: RUF012
    classes: list[str] = []  # noqa: RUF012
    is_status: bool = False

    def agrees_with(self, other: Target) -> bool:
        """Whether a model of one can be judged on labels of the other."""
        same_kind = (normalize_name(self.column), self.task, self.classes) == (
            normalize_name(other.column),
            other.task,
            other.classes,
        )
        return same_kind and not set(self.bad) & set(other.good) and not set(self.good) & set(other.bad)


def _levels(texts: Sequence[str]) -> list[str]:
    """`1`, `1.0` and ` 1 ` are one label."""
    loose = loosen(pd.Index(texts, dtype="str").str.strip()).str.replace(r"^[.,]0+$", "0", regex=True)
    return list(loose.str.replace(r"^(\d+)(\.0+|,00?)$", r"\1", regex=True))


def _read_levels(raw: RawTable, name: str, *, has_signs: bool) -> pd.Categorical:
    """Beside `+`, a `-` is a label and not a blank."""
    return read_category(raw, name, BLANK_LEVELS - {"-"} if has_signs else BLANK_LEVELS)


def find_target(files: Iterable[RawTable], schema: Schema, task: Task, settings: LabelSettings) -> Target:
    column, profile = schema.roles["label"], schema.profile
    if task in ("regression", "count"):
        return Target(column=column, task=task)
    counts = Counter[str]()
    for raw in files:
        tally = _read_levels(raw, raw.require(column, "label.column"), has_signs=True).value_counts()
        for level, count in zip(_levels(list(tally.index)), tally, strict=True):
            counts[level] += count
    if "+" not in counts and "-" not in [*(settings.bad or []), *(settings.good or [])]:
        del counts["-"]
    levels = sorted(counts)
    held = f"holds {name_some(levels, 8) or 'nothing'}"

    def refusal(rest: str) -> InputError:
        return InputError(f"{raw.source}: the label {column} {held}{rest}", quoting=[held])

    if task == "multiclass":
        if len(levels) > limits.CLASSES:
            raise refusal(
                f". The limit is {limits.CLASSES} classes; for a number use a regression objective."
            )
        return Target(column=column, task=task, classes=levels)
    bad, good = (_levels(texts or []) for texts in (settings.bad, settings.good))
    if profile.telling_statuses & set(levels) and profile.spell(column) == profile.roles["label"]:
        bad = bad or list(profile.bad)
        good = good or [status for status in profile.good if status not in bad]
        return Target(column=column, task=task, bad=bad, good=good, is_status=True)
    if bounds := [bound for text in bad if text not in levels and (bound := _BOUND.fullmatch(text))]:
        if len(bounds) > 1 or not any(map(is_number, levels)):
            raise refusal(". label.bad takes one bound, and only for a column of numbers.")
        return Target(
            column=column, task=task, bad=bad, good=good or [_OPPOSITES[bounds[0][1]] + bounds[0][2]]
        )
    if bad and not set(bad) & set(levels):
        raise refusal(", and label.bad names none of these.")
    if not bad and levels in (["0", "1"], ["false", "true"]):
        if good:
            bad = [level for level in levels if level not in good]
        else:
            _confirm_yes_is_bad(raw.source, column, levels, counts[levels[1]] / counts.total())
    bad = bad or [
        level for level in levels if level in _BAD_WORDS and (level != "1" or set(levels) <= {"0", "1"})
    ]
    rest = [level for level in levels if level not in bad]
    if not bad and len(levels) > 1:
        raise refusal(
            ". Say which mean a bad loan with --set label.bad=VALUE, or a bound such as "
            "'label.bad=>=90'. To predict a number or several classes, set xgboost.objective, for example "
            "to reg:squarederror or multi:softprob."
        )
    if not good and len(rest) > 1:
        raise refusal(". Say which mean a good loan with --set 'label.good=[...]'; the others are dropped.")
    return Target(column=column, task=task, bad=bad, good=good or rest)


def _confirm_yes_is_bad(source: str, column: str, levels: Sequence[str], share: float) -> None:
    by_name = true_means_bad(column)
    if by_name is False or (by_name is None and share > MOSTLY):
        no, yes = levels
        raise InputError(
            f"{source}: the label {column} is {yes} for {share:.0%} of the loans. Is {yes} a good loan? Add "
            f"--set label.bad={no} if so, else label.bad={yes}."
        )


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
    category = _read_levels(raw, name, has_signs="-" in (*target.bad, *target.good, *target.classes))
    numbers = (
        dict.fromkeys(target.good, 0)
        | dict.fromkeys(target.bad, 1)
        | {name: at for at, name in enumerate(target.classes)}
    )
    by_level = [numbers.get(level, np.nan) for level in _levels(category.categories)]
    labels = np.array([*by_level, np.nan], np.float32)[category.codes]
    for text, label in numbers.items():
        if target.task == "binary" and (bound := _BOUND.fullmatch(text)):
            labels[_COMPARISONS[bound[1]](raw.numbers(name)[0], float(bound[2]))] = label
    return labels, category
