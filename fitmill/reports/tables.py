"""The tables and the sentence that sum up a run, for the terminal and for the report."""

import math
from typing import Any

import pandas as pd

from fitmill.core.metrics import as_loss
from fitmill.core.results import Evaluation, Leaderboard
from fitmill.lists.metrics import METRIC

_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "auc": "AUC",
    "ks": "KS",
    "gini": "Gini",
    "brier": "Brier",
    "r2": "R²",
    "ndcg": "nDCG",
    "psi": "PSI",
    "poisson": "Poisson",
}
_SHOWN = (
    "rmse",
    "mae",
    "r2",
    "poisson_deviance",
    "auc",
    "auc_low",
    "auc_high",
    "gini",
    "ks",
    "log_loss",
    "brier",
    "error",
)
_LIST_METRICS = [METRIC, "precision_at_10", "recall_at_10", "hit_rate_at_10", "coverage"]
COMPARED_METRICS = [
    "auc",
    "ks",
    "log_loss",
    "mean_probability",
    "bad_rate",
    "rmse",
    "mae",
    "r2",
    *_LIST_METRICS,
]
SHORT_METRICS = ("rmse", "mae", "r2", "poisson_deviance", "auc", "ks", "log_loss", "brier", "error")


def label(name: str) -> str:
    """`ndcg_at_10` as `nDCG at 10`."""
    return " ".join(_NAMES.get(word, word) for word in name.split("_"))


def show(value: Any) -> str:
    """A table's cell as text."""
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        if abs(value) < 100:
            return f"{value:.4f}"
        return f"{value:,.1f}" if abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def leaderboard_table(leaderboard: Leaderboard) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "candidate": [candidate.name for candidate in leaderboard.candidates],
            "objective": [candidate.objective for candidate in leaderboard.candidates],
        }
    )
    for name in dict.fromkeys((leaderboard.metric, f"{leaderboard.metric}_spread", "mae", "auc")):
        if name in leaderboard.candidates[0].validation:
            heading = "spread over folds" if name.endswith("_spread") else f"validation {label(name)}"
            table[heading] = [
                None if candidate.diverged else candidate.validation.get(name)
                for candidate in leaderboard.candidates
            ]
    notes = [candidate.note for candidate in leaderboard.candidates]
    return table.assign(note=notes) if any(notes) else table


def metrics_table(
    rows: dict[str, dict[str, float]], heading: str, names: list[str] | None = None
) -> pd.DataFrame:
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.filter(names or table.columns).rename(columns=label).rename_axis(heading).reset_index()


def test_table(evaluation: Evaluation, names: tuple[str, ...] = _SHOWN) -> pd.DataFrame:
    """The winner and the baselines on the same test rows."""
    if evaluation.is_of_lists:
        return lists_table(evaluation)
    rows = {evaluation.winner.name: evaluation.metrics} | evaluation.baselines
    return metrics_table(
        rows, "model", [*names, *(f"{name}_{part}" for part in ("warm", "cold") for name in names)]
    )


def lists_table(evaluation: Evaluation) -> pd.DataFrame:
    rows = {
        name if at == 0 else label(name): scores for at, (name, scores) in enumerate(evaluation.lists.items())
    }
    return metrics_table(rows, "lists by", _LIST_METRICS)


def headline(evaluation: Evaluation) -> str:
    """A sentence for each use: how the winner did, beside the best baseline."""
    if evaluation.is_of_lists:
        return _lists_headline(evaluation)
    return f"{_errors_headline(evaluation)} {_lists_headline(evaluation) if evaluation.lists else ''}".strip()


def _lists_headline(evaluation: Evaluation) -> str:
    if not evaluation.lists:
        why = "no known user has a test row" if evaluation.test_rows else "no rows were held out for a test"
        return f"{evaluation.winner.name} was chosen, but {why}, so nothing says how good its lists are."
    (winner, own), *others = ((name, scores[METRIC]) for name, scores in evaluation.lists.items())
    sentence = (
        f"The lists, by {winner}, have {label(METRIC)} of {own:.4f} for {evaluation.list_users:,} test users"
    )
    if not others:
        return f"{sentence}."
    name, best = max(others, key=lambda other: other[1])
    if own <= best:
        standing = "no better than"
    elif name in evaluation.within_chance:
        standing = "within chance of"
    else:
        standing = f"{own / best:.2f} times that of" if best else "ahead of"
    return f"{sentence}, {standing} the best baseline ({label(name)}, {best:.4f})."


def _errors_headline(evaluation: Evaluation) -> str:
    name = evaluation.headline_metric
    start = f"LEAKY: {evaluation.winner.name}" if evaluation.leaky else evaluation.winner.name
    if name not in evaluation.metrics:
        why = "the test rows have one class" if evaluation.test_rows else "no rows were held out for a test"
        return f"{start} was chosen, but {why}, so nothing says how well it predicts."
    value = evaluation.metrics[name]
    sentence = f"{start} has {label(name)} {value:.4f} on {evaluation.test_rows:,} test rows"
    if others := {other: metrics[name] for other, metrics in evaluation.baselines.items() if name in metrics}:
        best = min(others, key=lambda other: as_loss(name, others[other]))
        standing = "ahead of" if as_loss(name, value) < as_loss(name, others[best]) else "no better than"
        if standing == "ahead of" and best in evaluation.within_chance:
            standing = "within chance of"
        sentence += f", {standing} the best baseline ({best}, {others[best]:.4f})"
    return f"{sentence}."
