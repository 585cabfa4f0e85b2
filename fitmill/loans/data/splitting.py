"""Loans into training, validation and test rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitmill.core.errors import InputError
from fitmill.core.split import Window, split_rows
from fitmill.loans.data.features import name_month
from fitmill.loans.data.loans import Loans
from fitmill.loans.settings import LoansSplit

FEWEST_MONTHS = 6


def split_loans(loans: Loans, settings: LoansSplit, seed: int) -> Iterator[Window]:
    """Out of time where the issue dates allow. The loans of a test file are the only test rows."""
    given = loans.metadata["given_test"].to_numpy()
    shares = settings.without_test() if given.any() else settings
    for window in split_rows(loans.groups, _times_to_split_by(loans, settings), shares, seed):
        window = Window(window.train & ~given, window.validation & ~given, window.test | given, window.as_of)
        labels = loans.labels[window.train]
        if not len(labels) or np.ptp(labels) == 0:
            raise InputError(
                f"The {len(labels):,} training rows that the split leaves have one class. More loans are "
                "needed."
            )
        if loans.target.task == "binary" and len(np.unique(loans.labels[window.validation])) == 1:
            # One class cannot choose.
            window = replace(window, train=window.known, validation=np.zeros_like(given))
        yield window


def _issue_months(loans: Loans) -> np.ndarray:
    return np.where(loans.metadata["given_test"], np.nan, loans.metadata["time"].to_numpy(float))


def _count_months(issued: np.ndarray) -> int:
    return len(np.unique(issued[~np.isnan(issued)]))


def _times_to_split_by(loans: Loans, settings: LoansSplit) -> np.ndarray | None:
    months = _count_months(issued := _issue_months(loans))
    if settings.kind == "time" and not months:
        raise InputError(
            "A time split needs issue dates. Name their column with columns.date, or use split.kind=random."
        )
    return (
        issued if settings.kind == "time" or (settings.kind == "auto" and months >= FEWEST_MONTHS) else None
    )


def describe_split(loans: Loans, window: Window, settings: LoansSplit) -> str:
    issued = _times_to_split_by(loans, settings)
    if issued is None:
        months = _count_months(_issue_months(loans))
        why = f", because the loans span only {months} months" if settings.kind == "auto" and months else ""
        return f"The split is random{why}."
    parts = {"training": window.train, "validation": window.validation, "test": window.test}
    dates = {name: issued[rows & ~np.isnan(issued)] for name, rows in parts.items()}
    spans = [f"{name} from {name_month(months.min())}" for name, months in dates.items() if len(months)]
    return f"The split is by issue date: {', '.join(spans)}."
