"""The winner of a grid as a finished model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.grid import Candidate
from fitmill.core.split import TEST, TRAIN
from fitmill.loans.boosting.training import Rows, calibration_of, train_again
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data.cleaning import Loans
from fitmill.loans.data.columns import Schema
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.labels import Target
from fitmill.loans.data.leakage import check_for_leakage
from fitmill.loans.model import Card, LoanModel

Boost = Callable[[Rows, Encoder, Trial], xgboost.Booster]


def fit_encoder(
    loans: Loans, parts: np.ndarray, schema: Schema, target: Target, allowed: Sequence[str], *, leaky: bool
) -> Encoder:
    """The encoder of the training rows, once no column has been found to give the label away."""
    encoder = Encoder.fit(loans.features, parts == TRAIN)
    if not leaky:
        used = [feature for feature in schema.features if feature.name in encoder.names]
        check_for_leakage(loans, parts != TEST, used, target.task, allowed)
    return encoder


class Winner(NamedTuple):
    trial: Trial
    candidate: Candidate
    schema: Schema
    target: Target
    leaky: bool

    def fit(self, loans: Loans, among: np.ndarray, boost: Boost = train_again) -> tuple[LoanModel, Rows]:
        """Train again for the chosen rounds, on the rows of a mask and with their own encoder."""
        encoder = Encoder.fit(loans.features, among)
        coded = encoder.code(loans.features)
        rows = Rows(coded if among.all() else coded[among], loans.labels[among])
        booster = boost(rows, encoder, self.trial.stopped_at(self.candidate.iterations))
        return self.finish(booster, rows.coded, encoder), rows

    def finish(self, booster: xgboost.Booster, coded: pd.DataFrame, encoder: Encoder) -> LoanModel:
        card = Card(
            columns=self.schema,
            target=self.target,
            encoder=encoder,
            objective=self.trial.parameters["objective"],
            linear=self.trial.is_linear,
            leaky=self.leaky,
            calibration=calibration_of(self.candidate),
        )
        return LoanModel.finish(card, booster, coded)
