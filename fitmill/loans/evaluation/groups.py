"""Predictions against outcomes in groups of loans, with Jeffreys' test of each group's probabilities."""

import numpy as np
import pandas as pd

from fitmill.loans.boosting.parameters import Task
from fitmill.loans.evaluation.metrics import measure, relative

FEWEST_LOANS = 50
LEVEL = 0.025
"""Of each of the two one-sided tests."""
TOO_FEW = "too few to judge"
_SHOWN = ("auc", "auc_low", "auc_high", "mean_probability", "bad_rate")


def jeffreys_test(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray | None) -> float:
    """Small where the probabilities are too low. Weighted loans count as Kish's effective number."""
    from scipy.special import betainc  # Slow to import, and scoring has no use for it.

    weights = relative(weights, len(labels))
    loans = weights.sum() ** 2 / np.square(weights).sum()
    bad = loans * np.average(labels, weights=weights)
    return float(betainc(bad + 0.5, loans - bad + 0.5, np.average(probabilities, weights=weights)))


def describe_test(p_value: float, loans: int) -> str:
    if loans < FEWEST_LOANS:
        return TOO_FEW
    return "too low" if p_value < LEVEL else "too high" if p_value > 1 - LEVEL else "in line"


def name_vintages(metadata: pd.DataFrame) -> pd.Categorical:
    quarters = pd.Categorical(metadata["time"] // 3)
    return quarters.rename_categories(lambda quarter: f"{1970 + quarter // 4:.0f} Q{quarter % 4 + 1:.0f}")


def name_terms(metadata: pd.DataFrame) -> pd.Categorical:
    return pd.Categorical(metadata["term"].round(1)).rename_categories(lambda term: f"{term:g} months")


def read_outcomes(metadata: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the weights."""
    labels = metadata["label"].to_numpy(float)
    return labels, metadata["weight"].to_numpy(float) if "weight" in metadata else np.ones(len(labels))


def measure_groups(
    heading: str, groups: pd.Categorical, predictions: np.ndarray, metadata: pd.DataFrame, task: Task
) -> pd.DataFrame:
    """A row for each group that has loans. `loans` counts rows, and every rate is by weight."""
    (labels, weights), rows = read_outcomes(metadata), []
    for code in np.unique(groups.codes[groups.codes >= 0]):
        own = groups.codes == code
        metrics = measure(predictions[own], labels[own], task, weights[own])
        row = {heading: groups.categories[code], "loans": int(own.sum())}
        if task == "binary":
            p_value = jeffreys_test(predictions[own], labels[own], weights[own])
            row |= {name: metrics.get(name, np.nan) for name in _SHOWN}
            rows.append(row | {"p_value": p_value, "probabilities": describe_test(p_value, row["loans"])})
        else:
            rows.append(row | metrics)
    return pd.DataFrame(rows)
