"""The tables of a validation report, from test rows."""

import numpy as np
import pandas as pd

from fitmill.loans.data.labels import Target
from fitmill.loans.evaluation.groups import measure_groups, name_terms, read_outcomes
from fitmill.loans.evaluation.metrics import tally


def build_tables(
    predictions: np.ndarray, metadata: pd.DataFrame, target: Target, loss_given_default: float
) -> dict[str, pd.DataFrame]:
    """`loans` counts rows. Every rate and share is by weight."""
    labels, weights = read_outcomes(metadata)
    if not len(labels):
        return {}
    tables = {"terms": measure_groups("term", name_terms(metadata), predictions, metadata, target.task)}
    if target.task == "multiclass":
        size = len(target.classes)
        counts = np.bincount(labels.astype(int) * size + predictions.argmax(axis=1), weights, size**2)
        confusion = pd.DataFrame(
            counts.reshape(size, size), pd.Index(target.classes, name="actual"), target.classes
        )
        tables["confusion"] = confusion.round().astype(int).add_prefix("as ").reset_index()
    else:
        tables["deciles"] = _deciles(predictions, labels, weights, target.task == "binary")
    if target.task == "binary":
        tables["roc"] = _roc(predictions, labels, weights)
        amounts = metadata["amount"].to_numpy(float)
        tables["cutoffs"] = _cutoffs(predictions, labels, weights, amounts, loss_given_default)
    return {name: table for name, table in tables.items() if len(table)}


def _deciles(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray, binary: bool) -> pd.DataFrame:
    """Decile 1 has the highest predictions."""
    order, deciles = np.argsort(-predictions, kind="stable"), np.empty(len(labels), int)
    deciles[order] = 1 + 10 * (np.cumsum(weights[order]) - weights[order] / 2) // weights.sum()
    loans = pd.DataFrame(
        {"loans": 1, "weight": weights, "predicted": weights * predictions, "actual": weights * labels}
    )
    sums = loans.groupby(pd.Series(deciles, name="decile")).sum()
    table = sums[["loans"]].join(sums[["predicted", "actual"]].div(sums["weight"], axis=0))
    if binary and labels.any():
        table["lift"] = table["actual"] / np.average(labels, weights=weights)
        table["bad_caught"] = sums["actual"].cumsum() / sums["actual"].sum()
    return table.reset_index()


def _roc(predictions: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
    if labels.min() == labels.max():
        return pd.DataFrame()
    good, bad = (
        np.append(0, np.cumsum(counts[::-1])) / counts.sum()
        for counts in tally(predictions, labels, weights)[:2]
    )
    points = np.unique(np.linspace(0, len(good) - 1, 101).astype(int))
    return pd.DataFrame({"good_refused": good[points], "bad_refused": bad[points]})


def _cutoffs(
    predictions: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    amounts: np.ndarray,
    loss_given_default: float,
) -> pd.DataFrame:
    """What approving every loan up to each cut-off would have given. Without amounts, loans weigh alike."""
    lent = weights * (1 if np.isnan(amounts).all() else np.nan_to_num(amounts, nan=np.nanmean(amounts)))
    rows = []
    for cutoff in np.unique(
        np.quantile(predictions, np.arange(1, 11) / 10, weights=weights, method="inverted_cdf")
    ):
        approved = predictions <= cutoff
        lost = loss_given_default * (lent * labels)[approved].sum() / (lent[approved].sum() or 1)
        bad_rate = np.average(labels[approved], weights=weights[approved])
        rows.append((cutoff, np.average(approved, weights=weights), bad_rate, lost))
    return pd.DataFrame(rows, columns=["cutoff", "approval_rate", "bad_rate", "loss_rate"])
