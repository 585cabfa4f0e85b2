"""The winner and the baselines on the same test rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.errors import name_some
from fitmill.core.results import Evaluation
from fitmill.loans.boosting.reasons import measure_importance
from fitmill.loans.boosting.training import Rows
from fitmill.loans.data.cleaning import Loans
from fitmill.loans.data.lendingclub import AFTER_ISSUE
from fitmill.loans.evaluation.metrics import measure, predict_base_rate, row_losses
from fitmill.loans.evaluation.tables import build_tables
from fitmill.loans.fitting import Winner
from fitmill.loans.model import LoanModel
from fitmill.loans.settings import Baseline


class Evaluated(NamedTuple):
    evaluation: Evaluation
    tables: dict[str, pd.DataFrame]
    losses: np.ndarray
    plain_losses: np.ndarray
    """Of predicting the training rows' mean."""


def evaluate_model(
    model: LoanModel,
    winner: Winner,
    train: Rows,
    train_grades: np.ndarray,
    test: Loans,
    baselines: Sequence[Baseline],
    loss_given_default: float,
    seed: int,
) -> Evaluated:
    target, encoder = model.card.target, model.card.encoder
    rows, importance = Rows(encoder.code(test.features), test.labels), measure_importance(model, train.coded)
    predictions, notes = model.predict_coded(rows.coded), expose_leak(model, rows, importance)
    scores: dict[str, dict[str, float]] = {}
    if baselines:
        from fitmill.loans.evaluation.baselines import (
            measure_baselines,  # It imports scikit-learn's ensembles.
        )

        scores, more = measure_baselines(
            baselines,
            train,
            rows,
            (train_grades, test.metadata["sub_grade"].to_numpy()),
            encoder,
            target,
            seed,
        )
        notes += more
    evaluation = Evaluation(
        winner=winner.candidate,
        metrics=measure(predictions, test.labels, target.task),
        baselines=scores,
        headline_metric={"binary": "auc", "multiclass": "log_loss"}.get(target.task, "rmse"),
        train_rows=len(train.labels),
        test_rows=len(test),
        notes=notes,
        device=winner.trial.parameters["device"],
        leaky=model.card.leaky,
    )
    tables = build_tables(predictions, test.metadata, target, loss_given_default) | {"importance": importance}
    plain = predict_base_rate(train.labels, len(test), target.task, len(target.classes))
    return Evaluated(
        evaluation, tables, *(row_losses(values, test.labels, target.task) for values in (predictions, plain))
    )


def expose_leak(model: LoanModel, test: Rows, importance: pd.DataFrame) -> list[str]:
    """What a leaky model's scores are worth on the day of an application, when nothing has been repaid."""
    later = importance[importance["column"].isin(AFTER_ISSUE)]
    if not model.card.leaky or not len(later):
        return []
    note = (
        f"This model is leaky, and its scores are an illusion: {later['importance'].sum():.0%} of what it "
        f"relies on is known only after a loan is issued ({name_some(later['column'], 4)})."
    )
    at_application = test.coded.assign(**{name: 0.0 for name in AFTER_ISSUE if name in test.coded})
    if "auc" in (honest := measure(model.predict_coded(at_application), test.labels, model.card.target.task)):
        note += (
            " With those at 0, as on the day of the application, its AUC on the same loans is "
            f"{honest['auc']:.3f} "
            f"and its error {honest['error']:.1%}."
        )
    return [note]
