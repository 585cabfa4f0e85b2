"""The winner of a grid as a finished model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import TrainingError
from fitmill.core.grid import Cell
from fitmill.core.split import TEST, TRAIN
from fitmill.loans.cleaning import Loans
from fitmill.loans.columns import Schema
from fitmill.loans.encoder import Encoder
from fitmill.loans.labels import Target
from fitmill.loans.model import Card, LoanModel
from fitmill.loans.screening import refuse_giveaways
from fitmill.loans.training import ADVICE, Fit, Rows, calibration_of, run_trial
from fitmill.loans.trial import Trial

Boost = Callable[[Rows, Encoder, Trial], Fit]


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

    def fit(self, loans: Loans, among: np.ndarray, boost: Boost = run_trial) -> tuple[LoanModel, Rows]:
        """Train again for the chosen rounds, on the rows of a mask and with an encoder of their
        categories."""
        encoder = Encoder.fit(loans.features, among)
        rows = Rows(encoder.code(loans.features)[among], loans.labels[among])
        fit = boost(rows, encoder, self.trial.stopped_at(self.cell.iterations))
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
