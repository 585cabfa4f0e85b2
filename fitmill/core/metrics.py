"""Which way each metric points."""

import re

Metrics = dict[str, float]

_HIGHER_IS_BETTER = {
    "auc",
    "aucpr",
    "ks",
    "gini",
    "r2",
    "ndcg",
    "precision",
    "pre",
    "recall",
    "hit",
    "map",
    "ams",
}


def higher_is_better(metric: str) -> bool:
    """For fitmill's names, such as `ndcg_at_10`, and for XGBoost's, such as `map@5`."""
    return re.split("[_@-]", metric)[0] in _HIGHER_IS_BETTER


def as_loss(metric: str, value: float) -> float:
    """The value with the sign under which lower is better."""
    return -value if higher_is_better(metric) else value
