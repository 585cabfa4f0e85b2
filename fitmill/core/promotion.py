"""Whether a new model takes over from the champion."""

from dataclasses import dataclass

import numpy as np

from fitmill.core.settings import PromotionSettings

FEWEST_ROWS = 20


@dataclass(frozen=True)
class Verdict:
    promote: bool
    reason: str
    """A clause that completes "... because"."""


def judge_size(rows: int, champion_rows: int, settings: PromotionSettings) -> Verdict | None:
    """A refusal where the data has shrunk suspiciously."""
    if rows < settings.min_rows_share * champion_rows:
        return Verdict(False, f"its data has shrunk to {rows:,} rows from the champion's {champion_rows:,}")
    return None


def judge_first(losses: np.ndarray, baseline_losses: np.ndarray, baseline: str) -> Verdict:
    """The first champion has to beat the baseline on the test rows."""
    if not len(losses):
        return Verdict(False, "there are no test rows to judge it on")
    if losses.mean() < baseline_losses.mean():
        return Verdict(True, f"it is the first to beat {baseline} on test rows")
    return Verdict(False, f"it does not beat {baseline} on {len(losses):,} test rows")


def judge_challenger(
    losses: np.ndarray, champion_losses: np.ndarray, loss: str, settings: PromotionSettings
) -> Verdict:
    """Compare two models' losses, row by row, on rows that neither was trained on.

    The 95% interval of the mean difference must not lie above zero, nor reach above the tolerance.
    """
    if len(losses) < FEWEST_ROWS:
        return Verdict(False, f"only {len(losses)} test rows are new to both models, too few to compare")
    differences = (losses - champion_losses) / max(float(champion_losses.mean()), 1e-12)
    middle = float(differences.mean())
    margin = 1.96 * float(differences.std(ddof=1)) / np.sqrt(len(differences))
    low, high = middle - margin, middle + margin
    evidence = (
        f"on {len(losses):,} rows that neither saw "
        f"({loss} {middle:+.1%}, 95% interval {low:+.1%} to {high:+.1%})"
    )
    if low > 0:
        return Verdict(False, f"it is worse than the champion {evidence}")
    if high > settings.tolerance:
        return Verdict(False, f"it may be worse than the champion {evidence}")
    return Verdict(True, f"it is {'better' if high < 0 else 'no worse'} than the champion {evidence}")
