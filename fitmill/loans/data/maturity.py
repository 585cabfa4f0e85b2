"""Which loans are too young to learn from: those of them that have finished are not typical."""

import numpy as np
import pandas as pd

from fitmill.core.audit import RowFilter
from fitmill.core.raw import RawTable
from fitmill.loans.data.features import name_month, read_months, to_month
from fitmill.loans.data.profiles import Profile

OPEN_SHARE = 0.1
"""Without an as-of date, loans are immature from the month on which more than this share of them is open."""
_OPEN_WORDS = (
    r"\b(?:current|open|active|outstanding|ongoing|running|live|issued|repaying|performing|late|grace|arrears"
    r"|delinquent|past due|overdue|in progress|in repayment)\b"
)


def find_as_of(raw: RawTable, profile: Profile) -> float:
    """The month in which the file was made, or NaN. A few mistyped dates do not move it."""
    months = np.concatenate([read_months(raw, name)[0] for name in profile.last_seen])
    months = np.sort(months[months <= to_month("today") + 1])
    return float(months[-1 - len(months) // 2000]) if len(months) else np.nan


def find_open(metadata: pd.DataFrame) -> np.ndarray:
    """The loans with no outcome yet: by the word for their status, or because it is that of young loans."""
    unlabelled, issued = metadata["label"].isna().to_numpy(), metadata["time"]
    if not unlabelled.any():
        return unlabelled
    levels, codes = metadata["level"].cat.categories, metadata["level"].cat.codes.to_numpy()
    is_open = np.append(levels.str.contains(_OPEN_WORDS), False)[codes]
    old, young = (issued <= issued.quantile(1 / 3)).to_numpy(), (issued > issued.quantile(2 / 3)).to_numpy()
    if young.any():
        for code in np.unique(codes[unlabelled]):
            rows = codes == code
            is_open |= rows & (rows[young].mean() > 2 * rows[old].mean() + 0.05)
    return is_open & unlabelled


def drop_immature(
    metadata: pd.DataFrame, is_open: np.ndarray, as_of: float, source: str, row_filter: RowFilter
) -> None:
    """By the end of each loan's term where that and the as-of date are known, and else by the open loans."""
    terms, notes = metadata["term"], row_filter.audit.notes
    has_terms = terms.notna().any()
    ends = (metadata["time"] + (terms.fillna(terms.median()) if has_terms else 0)).to_numpy()
    if has_terms and not np.isnan(as_of) and not np.isnan(ends).all():
        immature = ends > as_of
        notes.append(f"{source} is as of {name_month(as_of)}.")
    else:
        immature = _from_first_open_month(np.nan_to_num(ends, nan=np.inf), is_open, row_filter.keep)
        notes.append(
            f"{source} does not say whose term has ended, so loans count as immature from the month on which "
            f"over {OPEN_SHARE:.0%} of them are open. That misses them if open loans were removed: then add "
            "--set label.as_of=YYYY-MM, and columns.term if need be."
        )
    if len(taken := row_filter.drop(immature, "immature")):
        counts = terms.iloc[taken].value_counts().sort_index()
        by_term = ", ".join(f"{count:,} of {term:g} months" for term, count in counts.items())
        listed = by_term if 0 < len(counts) <= 6 else f"{len(taken):,} loans"
        notes.append(f"Immature, because their term had not ended: {listed}.")


def _from_first_open_month(ends: np.ndarray, is_open: np.ndarray, among: np.ndarray) -> np.ndarray:
    """One cut for the whole book, so that a small month which has finished by chance does not stay."""
    months, positions = np.unique(ends[among], return_inverse=True)
    excess = np.cumsum(np.bincount(positions, is_open[among] - OPEN_SHARE)[::-1])[::-1]
    return ends >= months[excess.argmax()] if excess.max(initial=0) > 0 else np.zeros(len(ends), bool)
