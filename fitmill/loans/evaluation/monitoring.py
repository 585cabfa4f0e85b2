"""Whether new loans still look like those that a model was trained on."""

from typing import Self

import numpy as np
import pandas as pd

from fitmill.core.settings import Settings

WATCH, SHIFTED = 0.1, 0.25
"""The customary thresholds of the population stability index."""


class Distribution(Settings):
    """Shares of the bins between `edges`, then of blanks. A value on an edge belongs below it."""

    edges: list[float]
    shares: list[float]

    @classmethod
    def of(cls, values: np.ndarray, levels: int = 0) -> Self:
        """In deciles, or with a bin for each level of a coded category."""
        filled = values[~np.isnan(values)]
        deciles = np.quantile(filled, np.arange(1, 10) / 10, method="lower") if len(filled) else filled
        edges = np.arange(levels - 1.0) if levels else np.unique(deciles)
        return cls(edges=edges.tolist(), shares=(_count(values, edges) / len(values)).tolist())

    def compare(self, values: np.ndarray) -> tuple[float, str]:
        """The PSI, and its verdict after allowing for what chance gives in a sample of this size."""
        expected = np.array(self.shares)
        # Half a loan keeps an empty bin finite; it goes on both sides, so that equal samples give 0.
        actual, smoothed = (
            shares + 0.5 / len(values)
            for shares in (_count(values, np.array(self.edges)) / len(values), expected)
        )
        actual, smoothed = actual / actual.sum(), smoothed / smoothed.sum()
        psi = float(((actual - smoothed) * np.log(actual / smoothed)).sum())
        beyond_chance = psi - (np.count_nonzero(expected) - 1) / len(values)
        return psi, "shifted" if beyond_chance > SHIFTED else "watch" if beyond_chance > WATCH else "stable"


def _count(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2)


def compare_all(reference: dict[str, Distribution], columns: pd.DataFrame) -> pd.DataFrame:
    """feature, psi, status and the share of blanks then and now, from the largest PSI down."""
    rows = [
        (name, *reference[name].compare(column.to_numpy()), reference[name].shares[-1], column.isna().mean())
        for name, column in columns.items()
    ]
    table = pd.DataFrame(rows, columns=["feature", "psi", "status", "blank_in_training", "blank_now"])
    return table.sort_values("psi", ascending=False, ignore_index=True)
