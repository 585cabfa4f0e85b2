"""The winner of a grid as a finished model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import TrainingError, name_some
from fitmill.core.grid import Cell
from fitmill.core.split import TEST, TRAIN
from fitmill.loans.cleaning import Loans
from fitmill.loans.columns import Schema
from fitmill.loans.encoder import Encoder
from fitmill.loans.labels import Target
from fitmill.loans.lendingclub import AFTER_ISSUE
from fitmill.loans.metrics import measure
from fitmill.loans.model import Card, LoanModel
from fitmill.loans.screening import refuse_giveaways
from fitmill.loans.training import ADVICE, Report, Rows, calibration_of, run_trial
from fitmill.loans.trial import Trial


def fit_encoder(
    loans: Loans, parts: np.ndarray, schema: Schema, target: Target, vouched: Sequence[str], *, leaky: bool
) -> Encoder:
    """The encoder of the training rows, once no column has been found to give the label away."""
    encoder = Encoder.fit(loans.features, parts == TRAIN)
    if not leaky:
        used = [feature for feature in schema.features if feature.name in encoder.names]
        refuse_giveaways(loans, parts != TEST, used, target.task, vouched)
    return encoder


class Winner(NamedTuple):
    trial: Trial
    cell: Cell
    schema: Schema
    target: Target
    leaky: bool

    def fit(
        self, loans: Loans, among: np.ndarray, report: Report = lambda done: None
    ) -> tuple[LoanModel, Rows]:
        """Train again for the chosen rounds on the rows of a mask, with an encoder that knows their
        categories."""
        encoder = Encoder.fit(loans.features, among)
        rows = Rows(encoder.code(loans.features)[among], loans.labels[among])
        fit = run_trial(rows, encoder, self.trial.stopped_at(self.cell.iterations), report=report)
        if fit.cells[0].diverged:
            raise TrainingError(f"{self.cell.name} diverged when it was fitted on more rows. {ADVICE}")
        return self.finish(fit.booster, rows.coded, encoder), rows

    def finish(self, booster: xgboost.Booster, coded: pd.DataFrame, encoder: Encoder) -> LoanModel:
        card = Card(
            columns=self.schema,
            target=self.target,
            encoder=encoder,
            objective=self.trial.parameters["objective"],
            linear=self.trial.is_linear,
            leaky=self.leaky,
            calibration=calibration_of(self.cell),
        )
        return LoanModel.finish(card, booster, coded)


def expose_leak(model: LoanModel, test: Rows, importance: pd.DataFrame) -> list[str]:
    """What a leaky model's scores are worth on the day of an application, when nothing has been repaid."""
    later = importance[importance["column"].isin(AFTER_ISSUE)]
    if not model.card.leaky or not len(later):
        return []
    note = (
        f"This model is leaky, and its scores are an illusion: {later['importance'].sum():.0%} of what it "
        "relies on "
        f"is known only after a loan is issued ({name_some(later['column'], 4)})."
    )
    at_application = test.coded.assign(**{name: 0.0 for name in AFTER_ISSUE if name in test.coded})
    if "auc" in (honest := measure(model.predict_coded(at_application), test.labels, model.card.target.task)):
        note += (
            " With those at 0, as on the day of the application, its AUC on the same loans is "
            f"{honest['auc']:.3f} "
            f"and its error {honest['error']:.1%}."
        )
    return [note]
