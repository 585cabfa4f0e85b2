"""Whether a new model takes over from the champion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fitmill.core.metrics import as_loss
from fitmill.core.settings import PromotionSettings

FEWEST_CASES = 20


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str
    """A clause that completes "... because"."""


class Change(NamedTuple):
    """A mean difference as a share of the champion's mean, with its 95% interval."""

    middle: float
    low: float
    high: float


@dataclass(frozen=True)
class Comparison:
    """One use of two models, case by case, on cases that neither was trained on."""

    use: str
    metric: str
    values: np.ndarray
    champion_values: np.ndarray
    cases: str = "rows that neither saw"

    def change(self) -> Change:
        differences = (self.values - self.champion_values) / max(float(self.champion_values.mean()), 1e-12)
        middle = float(differences.mean())
        margin = 1.96 * float(differences.std(ddof=1)) / np.sqrt(len(differences))
        return Change(middle, middle - margin, middle + margin)

    def worsening(self) -> tuple[float, float]:
        """The ends of the interval, with the sign under which more is worse."""
        ends = [as_loss(self.metric.lower().replace(" ", "_"), end) for end in self.change()[1:]]
        return min(ends), max(ends)

    def evidence(self) -> str:
        middle, low, high = self.change()
        interval = f"95% interval {low:+.1%} to {high:+.1%}"
        return f"on {len(self.values):,} {self.cases} ({self.metric} {middle:+.1%}, {interval})"


@dataclass(frozen=True)
class Evidence:
    """What a pipeline has found about a challenger and the champion."""

    uses: Sequence[Comparison]
    checks: Sequence[Verdict] = ()
    """Of the data and of the models that would be served. Any can hold the challenger back."""
    is_proven: bool = False
    """Whether its recipe is the champion's or fitmill's own, so that only the data is in question."""


def find_unseen(identities: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Which identities are not among the sorted `seen`."""
    return seen[np.minimum(np.searchsorted(seen, identities), len(seen) - 1)] != identities


def judge_size(rows: int, champion_rows: int, settings: PromotionSettings) -> Verdict | None:
    """A refusal where the data has shrunk suspiciously."""
    if rows < settings.min_rows_share * champion_rows:
        return Verdict(False, f"its data has shrunk to {rows:,} rows from the champion's {champion_rows:,}")
    return None


def judge_first(
    losses: np.ndarray, baseline_losses: np.ndarray, baseline: str, weights: np.ndarray | None = None
) -> Verdict:
    """The first champion has to beat the baseline on the test rows."""
    if not len(losses):
        return Verdict(False, "there are no test rows to judge it on")
    if np.average(losses - baseline_losses, weights=weights) < 0:
        return Verdict(True, f"it is the first to beat {baseline} on test rows")
    return Verdict(False, f"it does not beat {baseline} on {len(losses):,} test rows")


def judge_challenger(evidence: Evidence, settings: PromotionSettings) -> Verdict:
    if failed := [check.reason for check in evidence.checks if not check.promote]:
        return Verdict(False, "; and ".join(failed))
    found = [check.reason for check in evidence.checks]
    if evidence.is_proven:
        main, *others = evidence.uses
        verdict = _judge_proven(main, settings)
        if verdict.promote and (worse := [use for use in others if not _judge_proven(use, settings).promote]):
            verdict = _refuse_use(worse[0])
    else:
        verdict = _judge_uses(evidence.uses, settings)
    return Verdict(True, "; ".join([verdict.reason, *found])) if verdict.promote else verdict


def _judge_proven(use: Comparison, settings: PromotionSettings) -> Verdict:
    """Fresher data takes over unless it is shown to be worse, and by more than the tolerance."""
    if len(use.values) < FEWEST_CASES:
        return Verdict(True, "its recipe is a proven one")
    if np.array_equal(use.values, use.champion_values):  # The tested twins are the same.
        return Verdict(True, "it is the champion's recipe on fresher data")
    least, most = use.worsening()
    if least > 0 and (least + most) / 2 > settings.tolerance:
        return Verdict(False, f"it is worse than the champion {use.evidence()}")
    if least > 0:
        return Verdict(True, f"it is within the tolerance of the champion {use.evidence()}")
    standing = "better" if most < 0 else "no worse" if most <= settings.tolerance else "not shown to be worse"
    return Verdict(True, f"it is {standing} than the champion {use.evidence()}")


def _refuse_use(use: Comparison) -> Verdict:
    return Verdict(False, f"its {use.use} are worse than the champion's {use.evidence()}")


def _judge_uses(uses: Sequence[Comparison], settings: PromotionSettings) -> Verdict:
    """The first use must be shown to be no worse. Any other holds the model back if it is shown to be worse.

    No worse is an interval that neither lies above zero nor reaches above the tolerance. Worse is one that
    lies above the tolerance.
    """
    main, *others = uses
    if len(main.values) < FEWEST_CASES:
        return Verdict(False, f"only {len(main.values)} test rows are new to both models, too few to compare")
    least, most = main.worsening()
    if least > 0:
        return Verdict(False, f"it is worse than the champion {main.evidence()}")
    if most > settings.tolerance:
        return Verdict(False, f"it may be worse than the champion {main.evidence()}")
    for other in others:
        if len(other.values) >= FEWEST_CASES and other.worsening()[0] > settings.tolerance:
            return _refuse_use(other)
    return Verdict(True, f"it is {'better' if most < 0 else 'no worse'} than the champion {main.evidence()}")
