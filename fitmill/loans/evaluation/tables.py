"""The tables of a validation report, from test rows."""

import numpy as np
import pandas as pd

from fitmill.loans.data.labels import Target
from fitmill.loans.evaluation.metrics import measure, tally


def build_tables(
    predictions: np.ndarray, metadata: pd.DataFrame, target: Target, loss_given_default: float
) -> dict[str, pd.DataFrame]:
    labels = metadata["label"].to_numpy(float)
    if not len(labels):
        return {}
    years = (1970 + metadata["time"] // 12).to_numpy()
    quarters = years * 10 + metadata["time"].to_numpy() % 12 // 3 + 1
    tables = {
        "vintages": _by_group("vintage", quarters, predictions, labels, target),
        "terms": _by_group("term", metadata["term"].to_numpy(), predictions, labels, target),
    }
    if target.task == "multiclass":
        size = len(target.classes)
        counts = np.bincount(labels.astype(int) * size + predictions.argmax(axis=1), minlength=size**2)
        confusion = pd.DataFrame(
            counts.reshape(size, size), pd.Index(target.classes, name="actual"), target.classes
        )
        tables["confusion"] = confusion.add_prefix("as ").reset_index()
    else:
        tables["deciles"] = _deciles(predictions, labels, target.task == "binary")
    if target.task == "binary":
        tables["roc"] = _roc(predictions, labels)
        tables["cutoffs"] = _cutoffs(
            predictions, labels, metadata["amount"].to_numpy(float), loss_given_default
        )
    return {name: table for name, table in tables.items() if len(table)}


def _by_group(
    name: str, keys: np.ndarray, predictions: np.ndarray, labels: np.ndarray, target: Target
) -> pd.DataFrame:
    shown = (
        ("auc", "auc_low", "auc_high", "mean_probability", "bad_rate") if target.task == "binary" else None
    )
    rows = []
    for key in np.unique(keys[~np.isnan(keys)]):
        metrics = measure(predictions[keys == key], labels[keys == key], target.task)
        group = f"{key // 10:.0f} Q{key % 10:.0f}" if name == "vintage" else f"{key:g} months"
        rows.append(
            {name: group, "loans": int((keys == key).sum())}
            | {metric: metrics.get(metric, np.nan) for metric in shown or metrics}
        )
    return pd.DataFrame(rows)


def _deciles(predictions: np.ndarray, labels: np.ndarray, binary: bool) -> pd.DataFrame:
    """Decile 1 has the highest predictions."""
    groups = [rows for rows in np.array_split(np.argsort(-predictions, kind="stable"), 10) if len(rows)]
    table = pd.DataFrame(
        [
            (number, len(rows), predictions[rows].mean(), labels[rows].mean())
            for number, rows in enumerate(groups, 1)
        ],
        columns=["decile", "loans", "predicted", "actual"],
    )
    if binary and labels.any():
        table["lift"] = table["actual"] / labels.mean()
        table["bad_caught"] = (table["actual"] * table["loans"]).cumsum() / labels.sum()
    return table


def _roc(predictions: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    if labels.min() == labels.max():
        return pd.DataFrame()
    good, bad = (
        np.append(0, np.cumsum(counts[::-1])) / counts.sum() for counts in tally(predictions, labels)
    )
    points = np.unique(np.linspace(0, len(good) - 1, 101).astype(int))
    return pd.DataFrame({"good_refused": good[points], "bad_refused": bad[points]})


def _cutoffs(
    predictions: np.ndarray, labels: np.ndarray, amounts: np.ndarray, loss_given_default: float
) -> pd.DataFrame:
    """What approving every loan up to each cut-off would have given. Without amounts, loans weigh alike."""
    amounts = (
        np.ones(len(labels)) if np.isnan(amounts).all() else np.nan_to_num(amounts, nan=np.nanmean(amounts))
    )
    rows = []
    for cutoff in np.unique(np.quantile(predictions, np.arange(1, 11) / 10)):
        approved = predictions <= cutoff
        lost = loss_given_default * (amounts * labels)[approved].sum() / (amounts[approved].sum() or 1)
        rows.append((cutoff, approved.mean(), labels[approved].mean(), lost))
    return pd.DataFrame(rows, columns=["cutoff", "approval_rate", "bad_rate", "loss_rate"])
