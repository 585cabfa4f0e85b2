"""What a grid's curves say, and which setting mends it."""

from collections.abc import Sequence

import pandas as pd

from fitmill.core.errors import name_some
from fitmill.core.grid import Candidate
from fitmill.ratings.trial import Trial


def diagnose(
    trials: Sequence[Trial], curves: Sequence[pd.DataFrame], ranked: Sequence[Candidate], metric: str
) -> list[str]:
    """Sentences on divergence, on a missing penalty, on overfitting and on stopping too soon."""
    notes = []
    if diverged := sorted(
        {candidate.trial for candidate in ranked if candidate.diverged and trials[candidate.trial].iterations}
    ):
        names = name_some(trials[trial].name for trial in diverged)
        notes.append(
            f"Diverged, because each step overshoots: {names}. A lower model.learning_rate ends that."
        )
    winner = ranked[0]
    trial, curve = trials[winner.trial], curves[winner.trial]
    if not trial.iterations:
        return notes
    if trial.settings.get("regularization") == 0:
        notes.append(
            "Without a penalty no rate converges: factors can grow without end to fit the training ratings a "
            "little better, and predictions get worse. A penalty ends that: with gd, --set "
            "model.regularization=2 --set model.learning_rate=auto converges in a few hundred iterations."
        )
    if f"validation_{metric}" not in curve:
        return notes
    errors = curve.set_index("iteration")[f"validation_{metric}"].dropna()
    moved = abs((winner.objective or 0) - curve["objective"].iloc[0]) > 0.01 * curve["objective"].iloc[0]
    if winner.iterations > 1 and not moved and errors.iloc[0] < 1.001 * errors.min():
        notes.append(
            "No candidate predicts validation rows better than one that has hardly left its random start, "
            "so the winner's factors mean nothing. More ratings help, as does --set model.algorithm=bayes."
        )
    elif errors.iloc[-1] > 1.01 * errors.min() and not trial.early_stopping:
        notes.append(
            f"{trial.name} overfits: its validation {metric.upper()} is {errors.min():.4f} at "
            f"iteration {errors.idxmin():,} and {errors.iloc[-1]:.4f} at {errors.index[-1]:,}. "
            "A higher model.regularization or --set model.early_stopping=3 ends that."
        )
    elif (
        winner.iterations == trial.iterations[-1]
        and len(errors) > 3
        and errors.iloc[-1] < 0.995 * errors.iloc[-4]
    ):
        notes.append(f"{trial.name} was still improving at its last iteration. Raise model.iterations.")
    return notes
