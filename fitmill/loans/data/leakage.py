"""Stop at columns that give the label away."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError, name_some
from fitmill.core.metrics import Metrics
from fitmill.core.parallel import map_columns
from fitmill.core.split import Window
from fitmill.core.text import normalize_name
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, Rows

SAMPLE_ROWS = 100_000
PURITY = 0.98
CHANCE = 1e-6
"""A pure group counts only if chance would make it this rarely."""
EXPLAINED = 0.8
"""The share of a two-class label's variance that one honest column never explains."""
EXPLAINED_OTHERWISE = 0.97
RARE_SHARE = 0.05
"""Of the bad loans."""
HIGH_AUC, NEAR_PERFECT_AUC = 0.85, 0.99
FEWEST_LOANS = 15
"""Of each class. On fewer, an honest model may be perfect by luck."""
STRONGEST = 6


def fit_screened_encoder(loans: Loans, window: Window, allowed: Sequence[str]) -> Encoder:
    """The encoder of the training rows, once no column has been found to give the label away."""
    encoder = Encoder.fit(loans.select(window.train).sample().features())
    check_for_leakage(loans.without_test_file(), allowed)
    return encoder


def check_for_leakage(loans: Loans, allowed: Sequence[str]) -> None:
    """Screen each column alone."""
    if loans.leaky:
        return
    loans = loans.sample()
    loans = loans.select(np.s_[:: -(-len(loans) // SAMPLE_ROWS)])
    exempt = set(map(normalize_name, allowed))
    columns = {
        each.name: each.columns[0]
        for each in loans.schema.features
        if each.kind != "ratio" and normalize_name(each.columns[0]) not in exempt
    }
    names = list(columns)
    table, labels, task = loans.features(names), loans.labels, loans.target.task
    findings = map_columns(lambda name: _screen(table[name], labels, task), names, len(table))
    if found := {columns[name]: finding for name, finding in zip(names, findings, strict=True) if finding}:
        listed = ", ".join(f'"{name}"' for name in found)
        raise InputError(
            " ".join(f"The column {name} gives the label away: {finding}." for name, finding in found.items())
            + f" If it is filled in after the application, add --set 'columns.exclude=[{listed}]'. "
            f"If it really is known then, add --set 'columns.include=[{listed}]'."
        )


def check_for_joint_leakage(
    loans: Loans, rows: Rows, validation: Metrics, gains: pd.Series, allowed: Sequence[str]
) -> None:
    """Stop at a near-perfect validation score. `gains` are the booster's by feature, from the largest down.

    Trees follow a ratio only roughly, so under a merely high score the strongest pairs are divided out.
    """
    if (
        loans.leaky
        or validation.get("auc_low", 0) < HIGH_AUC
        or min(np.bincount(rows.labels == 1, minlength=2)) < FEWEST_LOANS
    ):
        return
    made_of = {each.name: each.columns for each in loans.schema.features}
    exempt = set(map(normalize_name, allowed))

    def refuse(features: Iterable[str], finding: str) -> None:
        columns = list(dict.fromkeys(column for name in features for column in made_of[name]))
        if exempt.isdisjoint(map(normalize_name, columns)):
            raise InputError(
                f"The columns {name_some(columns, 8)} give the label away together: {finding}. Name the one "
                "that is filled in after the application with --set columns.exclude=NAME. If all really are "
                "known then, name one with --set columns.include=NAME."
            )

    numbers = [name for name in gains.index[:STRONGEST] if name in loans.schema.numbers]
    for above, below in itertools.combinations(numbers, 2):
        ratio = rows.coded[above] / rows.coded[below].where(rows.coded[below] != 0)
        if (share := _explain(ratio, rows.labels, "binary")) > EXPLAINED:
            refuse([above, below], f"their ratio explains {share:.0%} of the label's variance")
            return
    if validation["auc"] >= NEAR_PERFECT_AUC:
        carriers = gains.index[: 1 + np.searchsorted(gains.cumsum(), 0.9 * gains.sum())]
        refuse(carriers, f"the validation AUC is {validation['auc']:.3f}")


def _screen(column: pd.Series, labels: np.ndarray, task: Task) -> str | None:
    codes, levels = pd.factorize(column, sort=True, use_na_sentinel=False)
    if len(levels) < 2:
        return None
    counts = np.bincount(codes)
    if task == "binary":
        bad = np.bincount(codes, labels)
        groups = {"neither blank nor zero": ~(pd.isna(levels) | (levels == 0)), "blank": pd.isna(levels)}
        groups["not its commonest value"] = np.arange(len(levels)) != counts.argmax()
        tallies = [(where, counts[rows].sum(), bad[rows].sum()) for where, rows in groups.items()]
        if column.dtype == "category":
            kept = ~_find_worst_grades(counts, bad)
            tallies += zip(map(repr, levels[kept]), counts[kept], bad[kept], strict=True)
        for where, size, size_bad in tallies:
            if finding := _purity(where, int(size), int(size_bad), len(labels), int(labels.sum())):
                return finding
    if (share := _explain_codes(codes, levels, labels, task)) > (
        EXPLAINED if task == "binary" else EXPLAINED_OTHERWISE
    ):
        return f"alone it explains {share:.0%} of the label's variance"
    return None


def _find_worst_grades(counts: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """Rare levels that end a slope of risk. A leak's level stands alone above the others."""
    rates, rate = bad / counts, bad.sum() / counts.sum()
    is_between = (rates < PURITY) & (bad - counts * min(2 * rate, (1 + rate) / 2) > np.sqrt(bad))
    return (bad < RARE_SHARE * bad.sum()) & is_between.any()


def _explain(numbers: pd.Series, labels: np.ndarray, task: Task) -> float:
    codes, levels = pd.factorize(numbers, sort=True, use_na_sentinel=False)
    return _explain_codes(codes, levels, labels, task)


def _explain_codes(codes: np.ndarray, levels: pd.Index, labels: np.ndarray, task: Task) -> float:
    bins = codes if levels.dtype == "category" else _bins(codes, np.bincount(codes), pd.isna(levels))
    return _explained_share(
        bins, pd.get_dummies(labels).to_numpy(float) if task == "multiclass" else labels[:, None]
    )


def _purity(where: str, size: int, size_bad: int, rows: int, rows_bad: int) -> str | None:
    """Bad loans only, in however small a group; or good loans only, in a group that holds most of them."""
    rate = rows_bad / rows
    if size and size_bad >= PURITY * size and rate < 0.9 and size_bad * np.log(rate) < np.log(CHANCE):
        return f"where it is {where}, {size_bad:,} of {size:,} loans are bad"
    good = size - size_bad
    if (
        size_bad <= 0.002 * size * rate
        and good > 0.5 * (rows - rows_bad)
        and good * np.log1p(-rate) < np.log(CHANCE)
    ):
        return f"where it is {where}, {good:,} of {size:,} loans are good"
    return None


def _bins(codes: np.ndarray, counts: np.ndarray, blank: np.ndarray) -> np.ndarray:
    """Sorted values in bins of about equal size, with blanks apart."""
    bins = min(200, max(2, len(codes) // 10))
    return np.where(blank, bins, (np.cumsum(counts) - counts) * bins // len(codes))[codes]


def _explained_share(bins: np.ndarray, targets: np.ndarray) -> float:
    """R squared of the bins' means, adjusted for their number."""
    counts = np.bincount(bins)
    centered = targets - targets.mean(axis=0, dtype=float)
    between = sum((np.bincount(bins, column) ** 2 / np.maximum(counts, 1)).sum() for column in centered.T)
    spare = len(bins) - np.count_nonzero(counts)
    return 1 - (1 - between / np.square(centered).sum()) * (len(bins) - 1) / spare if spare >= 20 else 0.0
