"""The winner and the baselines on the same test rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitmill.ratings.baselines import reason_to_skip, score_baseline
from fitmill.ratings.data import Ratings
from fitmill.ratings.metrics import clip, measure_errors
from fitmill.ratings.settings import Baseline


@dataclass(frozen=True)
class TestPairs:
    """Test ratings by the training rows' indices. A pair is cold if training lacks its user or its item."""

    users: np.ndarray
    items: np.ndarray
    truth: np.ndarray
    scale: tuple[float, float]

    def measure(self, scores: np.ndarray) -> dict[str, float]:
        predictions, cold = clip(scores, self.scale), self.cold
        metrics = measure_errors(predictions, self.truth)
        for suffix, rows in (("warm", ~cold), ("cold", cold)) if cold.any() else ():
            metrics |= {
                f"{key}_{suffix}": value
                for key, value in measure_errors(predictions[rows], self.truth[rows]).items()
            }
        return metrics

    @property
    def cold(self) -> np.ndarray:
        return (self.users < 0) | (self.items < 0)


def pair_up(train: Ratings, test: Ratings, scale: tuple[float, float] | None) -> TestPairs:
    return TestPairs(*test.indexed_by(train.user_ids, train.item_ids), test.values, scale or train.scale)


def measure_baselines(
    names: Sequence[Baseline], train: Ratings, pairs: TestPairs, seed: int
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Each baseline's metrics, and why any is missing."""
    metrics, notes = dict[str, dict[str, float]](), []
    for name in dict.fromkeys(names) if len(pairs.truth) else ():
        if reason := reason_to_skip(name, train):
            notes.append(reason)
        elif np.isfinite(scores := score_baseline(name, train, pairs.users, pairs.items, seed)).all():
            metrics[name] = pairs.measure(scores)
        else:
            notes.append(f"{name} is left out: its fixed learning rate diverges on this scale.")
    return metrics, notes
