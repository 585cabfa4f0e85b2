"""The outcomes that a run knew, and what has become of them by the next."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fitmill.loans.data.filtering import hash_features
from fitmill.loans.data.loans import Loans
from fitmill.loans.data.schema import Feature
from fitmill.loans.evaluation.metrics import relative

MOST_CURED, MOST_SOURED = 0.1, 0.3
"""How many known loans may turn good, and turn bad, as shares of those that were bad."""
FEWEST_CHANGES = 5


def list_outcomes(loans: Loans) -> pd.DataFrame:
    weights = np.float32(1) if loans.weights is None else loans.weights
    return loans.metadata[["identity", "label", "time"]].assign(weight=weights)


def record_outcomes(loans: Loans, trained: np.ndarray, importance: pd.DataFrame) -> pd.DataFrame:
    """What a later run needs to know of this one's loans. It holds no feature.

    Loans without ids also get an `anchor`, by which they are still known when a weak column has gone.
    """
    outcomes = list_outcomes(loans).assign(trained=trained)
    if loans.has_ids:
        return outcomes
    anchors = find_anchors(loans.schema.features, importance)
    hashes = [hash_features(part.features(anchors)) for part in loans.by_partition()]
    return outcomes.assign(anchor=np.concatenate(hashes))


def find_anchors(features: Sequence[Feature], importance: pd.DataFrame) -> list[str]:
    """The features of the stronger half of the columns."""
    strong = set(importance["column"][: -(-len(importance) // 2)])
    return [each.name for each in features if each.columns[0] in strong and each.kind != "ratio"]


def describe_relabelling(known: pd.DataFrame, now: pd.DataFrame) -> str | None:
    """What has happened, if the labels of known loans have changed in bulk."""
    before, after = (table.drop_duplicates("identity", keep=False) for table in (known, now))
    both = before[["identity", "label"]].merge(
        after[["identity", "label"]], on="identity", suffixes=("", "_now")
    )
    bad, change = both["label"].sum(), both["label_now"] - both["label"]
    cured, soured = int((change < 0).sum()), int((change > 0).sum())
    if cured >= FEWEST_CHANGES and cured > MOST_CURED * bad:
        return f"known loans' labels have changed: {cured:,} of {bad:,.0f} bad loans are now good"
    if soured >= 2 * FEWEST_CHANGES and soured > MOST_SOURED * bad:
        return f"known loans' labels have changed: {soured:,} good loans have joined the {bad:,.0f} bad ones"
    return None


def find_vanished(known: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """Known loans that the data no longer has. Those from before its first month have only aged out."""
    return known[~known["identity"].isin(now["identity"]) & ~(known["time"] < now["time"].min())]


def find_explained_rate(known: pd.DataFrame | None, now: pd.DataFrame) -> tuple[float, float]:
    """The bad rate of all outcomes, vanished ones too, and the standard error of that of today's."""
    every = now if known is None else pd.concat([now, find_vanished(known, now)])
    rate = float(np.average(every["label"], weights=every["weight"]))
    pulls = relative(now["weight"].to_numpy(), len(now)) * (now["label"] - rate) / len(now)
    return rate, float(np.linalg.norm(pulls))
