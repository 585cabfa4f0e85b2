"""What a training run found, in the same shape for every pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from fitmill.core.grid import Candidate, rank_candidates
from fitmill.core.metrics import Metrics


@dataclass(frozen=True)
class Fit:
    """What one trial gave: a curve, and a candidate for each of its iteration counts."""

    curve: pd.DataFrame
    """By `iteration`: the `objective`, and other metrics where they were taken."""
    candidates: list[Candidate]


@dataclass(frozen=True)
class Leaderboard:
    candidates: list[Candidate]
    """Best first."""
    metric: str
    notes: list[str] = field(default_factory=list)
    is_blend: bool = False
    """Whether the first is a weighted sum of the others, and so wins whatever its score."""

    @property
    def winner(self) -> Candidate:
        return self.candidates[0]

    def to_frame(self) -> pd.DataFrame:
        """A row per candidate, best first: its name, how it did, and its parameters."""
        rows = self.candidates
        validation = pd.DataFrame([row.validation for row in rows])
        deciding_first = sorted(validation, key=lambda name: name != self.metric)
        outcome = {
            "objective": pd.Series([row.objective for row in rows], dtype=float),
            "diverged": [row.diverged for row in rows],
            "note": [row.note for row in rows],
        }
        parameters = pd.DataFrame([row.parameters for row in rows], dtype=object)
        parts = [
            pd.DataFrame({"candidate": [row.name for row in rows]}),
            validation[deciding_first].add_prefix("validation_"),
            pd.DataFrame(outcome),
            parameters.convert_dtypes().rename(columns={"objective": "xgboost_objective"}),
        ]
        return pd.concat(parts, axis=1)

    def in_brief(self) -> pd.DataFrame:
        """The columns that fit a notebook's width."""
        return self.to_frame().filter(["candidate", f"validation_{self.metric}", "objective", "note"])


@dataclass(frozen=True)
class Selection:
    """A grid, ranked."""

    leaderboard: Leaderboard
    trial_names: list[str]
    curves: pd.DataFrame
    """Those of all trials, told apart by the column `trial`."""


def select(fits: Sequence[Fit], trial_names: Sequence[str], metric: str, advice: str) -> Selection:
    """`advice` is what to try if every candidate has diverged."""
    candidates = [replace(each, trial=trial) for trial, fit in enumerate(fits) for each in fit.candidates]
    curves = pd.concat([fit.curve.assign(trial=trial) for trial, fit in enumerate(fits)], ignore_index=True)
    return Selection(
        Leaderboard(rank_candidates(candidates, metric, advice), metric), list(trial_names), curves
    )


def split_curves(selection: Selection) -> list[pd.DataFrame]:
    """A curve per trial, with the columns that it has values for."""
    table = selection.curves
    curves = (
        table[table["trial"] == trial].drop(columns="trial") for trial in range(len(selection.trial_names))
    )
    return [curve.dropna(axis=1, how="all") if len(curve) else curve for curve in curves]


@dataclass(frozen=True)
class Evaluation:
    winner: Candidate
    metrics: Metrics
    """The winner's, on the test rows."""
    baselines: dict[str, Metrics]
    headline_metric: str
    train_rows: int
    test_rows: int
    notes: list[str]
    device: str = "cpu"
    leaky: bool = False
    within_chance: list[str] = field(default_factory=list)
    """The baselines whose paired interval does not tell them from the winner."""
    lists: dict[str, Metrics] = field(default_factory=dict)
    """Of the chosen lists, and then of the baselines' lists."""
    list_users: int = 0
    """How many users' lists those are."""

    @property
    def is_of_lists(self) -> bool:
        """Whether lists are the model's only use."""
        return self.headline_metric.startswith("ndcg_at_")

    @property
    def all_metrics(self) -> Metrics:
        """The winner's, with those of its lists."""
        return self.metrics | next(iter(self.lists.values()), {})

    @property
    def promised(self) -> Metrics:
        """Those, with the counts of the cases that they rest on."""
        return (
            self.all_metrics
            | {"test_rows": self.test_rows}
            | ({"list_users": self.list_users} if self.list_users else {})
        )
