"""A finished loan model: the one place where a loan gets its score."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.errors import TrainingError
from fitmill.core.settings import Settings
from fitmill.core.text import normalize_name
from fitmill.loans.boosting.calibration import Calibration, sigmoid
from fitmill.loans.boosting.matrix import predict_outputs
from fitmill.loans.boosting.training import ADVICE
from fitmill.loans.data.columns import Feature, Schema
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.labels import Target
from fitmill.loans.evaluation.monitoring import Distribution

BANDS = ("very low", "low", "medium", "high", "very high")
REFERENCE_ROWS = 50_000


class Card(Settings):
    """All of a model but its booster."""

    columns: Schema
    target: Target
    encoder: Encoder
    objective: str
    linear: bool
    leaky: bool
    calibration: Calibration
    band_edges: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """The fifths of the training rows' probabilities."""
    score_reference: Distribution | None = None
    feature_reference: dict[str, Distribution] = {}  # noqa: RUF012


@dataclass(frozen=True)
class LoanModel:
    card: Card
    booster: xgboost.Booster

    @classmethod
    def finish(cls, card: Card, booster: xgboost.Booster, coded: pd.DataFrame) -> Self:
        """Add the bands and the reference for monitoring, from the rows that the booster was trained on."""
        booster.set_param({"device": "cpu"})  # Wherever it was trained, it scores anywhere.
        sample = coded.iloc[:: -(-len(coded) // REFERENCE_ROWS)]
        scores = as_score(cls(card, booster).predict_coded(sample))
        references = {
            "band_edges": np.quantile(scores, np.arange(1, len(BANDS)) / len(BANDS)).tolist(),
            "score_reference": Distribution.of(scores),
            "feature_reference": {
                slot.name: Distribution.of(sample[slot.name].to_numpy(), len(slot.levels or []))
                for slot in card.encoder.slots
            },
        }
        return cls(Card.parse(dict(card) | references), booster)

    def predict(self, features: pd.DataFrame) -> np.ndarray:
        """Calibrated probabilities of bad; or a column of probabilities per class; or numbers."""
        return self.predict_coded(self.card.encoder.code(features))

    def predict_coded(self, coded: pd.DataFrame) -> np.ndarray:
        card, binary = self.card, self.card.target.task == "binary"
        if not len(coded):
            return np.empty((0, len(card.target.classes)) if card.target.classes else 0)
        outputs = predict_outputs(self.booster, card.encoder, coded, linear=card.linear, margins=binary)
        if not np.isfinite(outputs).all():
            raise TrainingError(f"The model's scores are not finite: its training diverged. {ADVICE}")
        return sigmoid(card.calibration.logits(outputs)) if binary else outputs

    @cached_property
    def needed(self) -> list[Feature]:
        """The features that a score depends on, with those that they are made of."""
        owners = self.card.encoder.owners(self.card.linear)
        used = (
            range(len(owners)) if self.card.linear else [int(name[1:]) for name in self.booster.get_score()]
        )
        names = {self.card.encoder.names[owners[column]] for column in used}
        return [feature for feature in self.card.columns.features if feature.name in names]

    @cached_property
    def wanted(self) -> set[str]:
        """The folded names of the columns that scoring reads."""
        schema, inputs = self.card.columns, (name for feature in self.needed for name in feature.columns)
        return {
            normalize_name(name) for name in (*inputs, schema.id_column or "id", schema.date_column) if name
        }

    def choose_columns(self, names: list[str]) -> list[str]:
        """Those that scoring reads, and the first, which shows what is a row."""
        return [name for name in names if normalize_name(name) in self.wanted or name == names[0]]


def as_score(predictions: np.ndarray) -> np.ndarray:
    """One number per loan: of several classes, the probability of the likeliest."""
    return predictions if predictions.ndim == 1 else predictions.max(axis=1)
