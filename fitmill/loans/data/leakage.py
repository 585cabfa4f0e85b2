"""Stop at a column that gives the label away."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.parallel import map_threads
from fitmill.core.split import Window
from fitmill.core.text import normalize_name
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans

SAMPLE_ROWS = 100_000
PURITY = 0.98
CHANCE = 1e-6
"""A pure group counts only if chance would make it this rarely."""
EXPLAINED = 0.8
"""The share of a two-class label's variance that one honest column never explains."""
EXPLAINED_OTHERWISE = 0.97


def fit_screened_encoder(loans: Loans, window: Window, allowed: Sequence[str]) -> Encoder:
    """The encoder of the training rows, once no column has been found to give the label away."""
    encoder = Encoder.fit(loans.select(window.train).sample().features())
    check_for_leakage(loans.select(window.known), encoder.names, allowed)
    return encoder


def check_for_leakage(loans: Loans, features: Collection[str], allowed: Sequence[str]) -> None:
    """Screen each column alone. Columns that leak only together get past it."""
    if loans.leaky:
        return
    loans = loans.sample()
    loans = loans.select(np.s_[:: -(-len(loans) // SAMPLE_ROWS)])
    exempt = set(map(normalize_name, allowed))
    names = [
        each.name
        for each in loans.schema.features
        if each.name in features and each.kind != "ratio" and normalize_name(each.name) not in exempt
    ]
    table, labels, task = loans.features(names), loans.labels, loans.target.task
    findings = map_threads(lambda name: _screen(table[name], labels, task), names)
    if found := {name: finding for name, finding in zip(names, findings, strict=True) if finding}:
        listed = ", ".join(f'"{name}"' for name in found)
        raise InputError(
            " ".join(f"The column {name} gives the label away: {finding}." for name, finding in found.items())
            + f" If it is filled in after the application, add --set 'columns.exclude=[{listed}]'. "
            f"If it really is known then, add --set 'columns.include=[{listed}]'."
        )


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
            tallies += zip(map(repr, levels), counts, bad, strict=True)
        for where, size, size_bad in tallies:
            if finding := _purity(where, int(size), int(size_bad), len(labels), int(labels.sum())):
                return finding
    bins = codes if column.dtype == "category" else _bins(codes, counts, pd.isna(levels))
    share = _explained_share(
        bins, pd.get_dummies(labels).to_numpy(float) if task == "multiclass" else labels[:, None]
    )
    if share > (EXPLAINED if task == "binary" else EXPLAINED_OTHERWISE):
        return f"alone it explains {share:.0%} of the label's variance"
    return None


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
