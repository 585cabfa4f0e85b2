"""The periods of a backtest of loans, and from when each loan's outcome was known."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from fitmill.core.backtest import Period, count_back
from fitmill.core.errors import InputError
from fitmill.core.raw import RawTable
from fitmill.core.settings import BacktestOptions
from fitmill.loans.data.features import name_month, read_months
from fitmill.loans.data.loans import Loans

QUARTER = 3
HINDSIGHT = (
    "Each model learned the final outcomes of all loans issued before its period. Many of those were not "
    "known by then, so the figures are better than could have been had."
)


def plan_periods(loans: Loans, options: BacktestOptions) -> tuple[list[Period], list[str]]:
    """They follow the calendar, and the last is the latest with a usable loan."""
    issued, months = loans.metadata["time"].dropna(), options.length or QUARTER
    if not len(issued):
        raise InputError("A backtest needs issue dates. Name their column with --set columns.date=NAME.")
    periods = []
    for start, end in count_back(
        issued.min(), (issued.max() // months + 1) * months, months, options.periods
    ):
        first = name_month(start)
        name = f"{first[:4]} Q{start % 12 // QUARTER + 1:.0f}" if months == QUARTER else first
        periods.append(Period(float(start), float(end), (f"{first}-01", f"{name_month(end)}-01"), name))
    ends = _find_term_ends(loans, options)
    if ends is None:
        why = (
            ""
            if options.hindsight
            else "The data has no terms, and so cannot say when an outcome was known. "
        )
        notes = [why + HINDSIGHT]
    elif not (ends < periods[-1].start).any():
        raise InputError(
            f"No loan's term had ended by {name_month(periods[-1].start)}, so no model could have been "
            "trained then. --hindsight uses the outcomes that came later."
        )
    else:
        notes = [
            "Each model learned only from loans whose term had ended before its period. An outcome is "
            "assumed to be known from then, or from the last payment where the data has a later one."
        ]
    if undated := len(loans) - len(issued):
        notes.append(f"{undated:,} loans have no issue date, and neither train nor judge.")
    return periods, notes


def _find_term_ends(loans: Loans, options: BacktestOptions) -> pd.Series | None:
    terms = loans.metadata["term"]
    if options.hindsight or terms.isna().all():
        return None
    return loans.metadata["time"] + terms.fillna(terms.max())


def date_loans(
    loans: Loans, partitions: Sequence[Callable[[], RawTable]], options: BacktestOptions
) -> Iterator[pd.DataFrame]:
    """By raw partition: the months of issue and of a known outcome, blank for a row that is not usable."""
    ends = _find_term_ends(loans, options)
    for number, load in enumerate(partitions):
        raw, own = load(), loans.metadata[loans.metadata["partition"] == number]
        known = own["time"]
        if ends is not None:
            paid = read_months(raw, loans.schema.profile.last_payment)[0][own["row"]]
            known = np.maximum(ends[own.index], np.nan_to_num(paid, nan=-np.inf))
        dates = pd.DataFrame({"happened": own["time"], "known": known}).set_axis(own["row"])
        yield dates.reindex(range(len(raw))).reset_index(drop=True)
