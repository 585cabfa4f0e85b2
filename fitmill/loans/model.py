"""A finished loan model: the one place where a loan gets its score."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import xgboost

from fitmill.core.errors import InputError, TrainingError, name_some
from fitmill.core.settings import Settings
from fitmill.core.text import normalize_name
from fitmill.loans.boosting.calibration import Calibration, sigmoid
from fitmill.loans.boosting.history import ADVICE
from fitmill.loans.boosting.matrix import load_booster, predict_outputs
from fitmill.loans.data.encoder import Coded, Encoder, find_plausible
from fitmill.loans.data.labels import Target
from fitmill.loans.data.loans import Rows
from fitmill.loans.data.profiles import find_profile
from fitmill.loans.data.schema import Feature, Schema
from fitmill.loans.data.wording import Wording, Words, for_schema, read_wording, usual_wording
from fitmill.loans.evaluation.monitoring import Distribution
from fitmill.loans.scale import BANDS, Scale
from fitmill.storage.files import digest_value
from fitmill.storage.models import Model, Request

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
    shares: dict[str, float] = {}  # noqa: RUF012
    """Of the members of a blend, whose trees the booster holds."""
    recipe: list[str] = []  # noqa: RUF012
    """The settings of the trials that it was chosen from."""
    band_edges: list[float] = []  # noqa: RUF012 (pydantic copies defaults)
    """The fifths of the training rows' probabilities."""
    score_reference: Distribution | None = None
    feature_reference: dict[str, Distribution] = {}  # noqa: RUF012
    scale: Scale = Scale()
    wording: Wording = {}  # noqa: RUF012

    @property
    def band_tops(self) -> dict[str, float]:
        return self.scale.band_tops(self.band_edges)


@dataclass(frozen=True, repr=False, eq=False)
class LoanModel(Model):
    pipeline: ClassVar[str] = "loans"
    card: Card
    booster: xgboost.Booster

    @classmethod
    def finish(cls, card: Card, booster: xgboost.Booster, rows: Rows) -> Self:
        """Add the usual wording, and the training rows' bands and reference for monitoring."""
        sample = rows.typical(REFERENCE_ROWS)
        scores = as_score(cls(card, booster).predict_coded(sample))
        references = {
            "wording": usual_wording(card.columns),
            "band_edges": np.quantile(scores, np.arange(1, len(BANDS)) / len(BANDS)).tolist(),
            "score_reference": Distribution.of(scores),
            "feature_reference": {
                slot.name: Distribution.of(sample[slot.name].to_numpy(), len(slot.levels or []))
                for slot in card.encoder.slots
            },
        }
        return cls(Card.parse(dict(card) | references), booster)

    @property
    def kind(self) -> str:
        return "xgboost"

    @property
    def uses(self) -> tuple[str, ...]:
        return ("probabilities",) if self.card.target.task in ("binary", "multiclass") else ("predictions",)

    def score(self, frame: Any, **options: Any) -> pd.DataFrame:
        """`fitmill.loans.score` of this model."""
        from fitmill.loans.api import score

        return score(self, frame, **options)

    def answer(self, request: Request, parameters: Mapping[str, Any]) -> pa.Table:
        from fitmill.loans.api import answer

        self.refuse_unread(request, parameters)
        return answer(self, request, parameters)

    def warm_up(self) -> None:
        """Tables give one loan's reasons ten times as fast. Made-up loans check them."""
        from fitmill.loans.boosting.reasons import CHECKED_ROWS, tabulate

        random, reference = np.random.default_rng(0), self.card.feature_reference
        made_up = {
            name: random.choice([*reference[name].edges, np.nan], CHECKED_ROWS)
            for name in self.card.encoder.names
        }
        tabulate(self, pd.DataFrame(made_up, dtype=np.float32))

    def request_parameters(self) -> dict[str, Any]:
        return {"cutoff": None, "as_of": None}

    def find_scale(self, asked: Scale) -> Scale:
        """Its own, with what is `asked` for."""
        scale = self.card.scale.updated(asked)
        if self.card.target.task != "binary" and scale != Scale():
            raise InputError("Bands, points and a cut-off are for a label of good and bad. Leave them out.")
        return scale

    def find_wording(self, file: Path | None) -> Wording:
        """Its own, with the rows of a file in their columns' place."""
        if not file:
            return self.card.wording
        if not (own := for_schema(read_wording(file), self.card.columns)):
            names = name_some(feature.name for feature in self.needed)
            raise InputError(f"{file.name} names none of the model's columns, such as {names}.")
        return self.card.wording | own

    def presented(self, scale: Scale, wording: Path | None) -> Self:
        """The same probabilities, on another scale and in other words."""
        changes = {"scale": self.find_scale(scale), "wording": self.find_wording(wording)}
        return replace(self, card=Card.parse(dict(self.card) | changes))

    @cached_property
    def name(self) -> str:
        """What its scores call it: `NAME/VERSION`, or where it is not registered, a digest."""
        if self.registered_as:
            return self.registered_as
        trees = hashlib.sha256(self.booster.save_raw()).hexdigest()
        return f"unregistered/{digest_value([trees, *self.card.calibration])[:12]}"

    @cached_property
    def features(self) -> list[Feature]:
        """That of each of the encoder's slots."""
        by_name = {feature.name: feature for feature in self.card.columns.features}
        return [by_name[name] for name in self.card.encoder.names]

    @cached_property
    def read_features(self) -> list[Feature]:
        """Those of the slots, with what they are made of and the codes that stand in their columns."""
        columns = {column for feature in self.features for column in feature.columns}
        return [each for each in self.card.columns.features if columns.issuperset(each.columns)]

    def predict_coded(self, coded: Coded) -> np.ndarray:
        """Calibrated probabilities of bad; or a column of probabilities per class; or numbers."""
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
        """The normalized names of the columns that scoring reads."""
        schema, names = self.card.columns, self.card.encoder.names
        inputs = (
            column for feature in schema.features if feature.name in names for column in feature.columns
        )
        return {
            normalize_name(name)
            for name in (*inputs, schema.roles.get("id", "id"), schema.roles.get("time"))
            if name
        }

    def choose_columns(self, names: list[str]) -> list[str]:
        """Those that scoring reads, and the first, which shows what is a row."""
        return [name for name in names if normalize_name(name) in self.wanted or name == names[0]]

    def _summary(self) -> dict[str, str]:
        target = self.card.target
        predicts = (
            f"whether {target.column} is {' or '.join(target.bad)}"
            if target.task == "binary"
            else target.column
        )
        summary = {
            "predicts": predicts,
            "from": f"{len(self.needed)} features, in {self.booster.num_boosted_rounds():,} rounds",
        }
        if self.card.shares:
            summary["blends"] = ", ".join(f"{share:.0%} {name}" for name, share in self.card.shares.items())
        if protected := self.card.columns.protected:
            summary["leaves out"] = f"{', '.join(protected)}, as protected"
        return (
            summary | {"LEAKY": "it reads what is known only after a loan is issued"}
            if self.card.leaky
            else summary
        )

    def _write_parts(self, folder: Path) -> dict[str, Any]:
        (folder / "booster.ubj").write_bytes(self.booster.save_raw())
        return {"card": self.card.model_dump(mode="json")}

    @classmethod
    def _read_parts(cls, folder: Path, description: dict[str, Any]) -> Self:
        card = _from_format_1(description["card"]) if description["format"] == 1 else description["card"]
        if description["format"] < 3:  # No groups, so that its reasons stay as they were.
            usual = usual_wording(Schema.model_validate(card["columns"]))
            card["wording"] = {
                name: Words(wording=each.wording, unit=each.unit) for name, each in usual.items()
            }
        return cls(Card.model_validate(card), load_booster((folder / "booster.ubj").read_bytes()))


def _from_format_1(card: dict[str, Any]) -> dict[str, Any]:
    """It has two columns in place of the roles, no profile, one kind of duration and no plausible ranges."""
    columns = card["columns"]
    roles = {"id": columns["id_column"], "time": columns["date_column"], "label": card["target"]["column"]}
    schema = {
        "features": [
            feature | {"kind": "years"}
            if (feature["name"], feature["kind"]) == ("emp_length", "duration")
            else feature
            for feature in columns["features"]
        ],
        "roles": {role: name for role, name in roles.items() if name},
        "lender": find_profile([feature["name"] for feature in columns["features"]]).name,
    }
    slots = [
        slot | {"plausible": find_plausible(np.array([slot["low"], slot["high"]]))}
        if slot["low"] < slot["high"]
        else slot
        for slot in card["encoder"]["slots"]
    ]
    return card | {"columns": schema, "encoder": {"slots": slots}}


def as_score(predictions: np.ndarray) -> np.ndarray:
    """One number per loan: of several classes, the probability of the likeliest."""
    return predictions if predictions.ndim == 1 else predictions.max(axis=1)
