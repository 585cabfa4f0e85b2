"""Loans into training, validation and test rows."""

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.split import TEST, TRAIN, VALIDATION, assign_parts
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.features import name_month
from fitmill.loans.settings import LoansSplit

FEWEST_MONTHS = 6


def split_loans(
    metadata: pd.DataFrame, task: Task, settings: LoansSplit, seed: int
) -> tuple[np.ndarray, str]:
    """Each loan's part, and a sentence on how they were split."""
    own, all_labels = ~metadata["given_test"].to_numpy(), metadata["label"].to_numpy()
    issued = np.where(own, metadata["issued"].to_numpy(float), np.nan)
    months = np.unique(issued[~np.isnan(issued)])
    if settings.kind == "time" and not len(months):
        raise InputError(
            "A time split needs issue dates. Name their column with columns.date, or use split.kind=random."
        )
    by_time = settings.kind == "time" or (settings.kind == "auto" and len(months) >= FEWEST_MONTHS)
    shares = settings if own.all() else settings.without_test()
    parts = assign_parts(metadata["identity"].to_numpy(), issued if by_time else None, shares, seed)
    parts[~own] = TEST
    labels = all_labels[parts == TRAIN]
    if not len(labels) or np.ptp(labels) == 0:
        raise InputError(
            f"The {len(labels):,} training rows that the split leaves have one class. More loans are needed."
        )
    if task == "binary" and len(set(all_labels[parts == VALIDATION])) == 1:
        parts[parts == VALIDATION] = TRAIN  # One class can neither choose nor calibrate.
    if not by_time:
        few = (
            f", because the loans span only {len(months)} months"
            if settings.kind == "auto" and len(months)
            else ""
        )
        return parts, f"The split is random{few}."
    starts = [
        (name, issued[own & (parts == part)]) for name, part in (("validation", VALIDATION), ("test", TEST))
    ]
    spans = [f"{name} from {name_month(dates.min())}" for name, dates in starts if len(dates)]
    return (
        parts,
        f"The split is by issue date: {', '.join([f'training from {name_month(months[0])}', *spans])}.",
    )
