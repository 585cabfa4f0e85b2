"""A raw table through a model: its scores, and how far it has drifted."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fitmill.core.audit import RowFilter, by_file, join_notes, show_rows
from fitmill.core.errors import name_some
from fitmill.core.raw import RawTable
from fitmill.loans.boosting.reasons import find_reasons
from fitmill.loans.data.features import build_features, read_months, require_columns, to_month
from fitmill.loans.evaluation.monitoring import compare_all
from fitmill.loans.explanation import explain, name_reasons
from fitmill.loans.model import LoanModel, as_score
from fitmill.loans.oddities import list_warnings
from fitmill.loans.scale import find_bands
from fitmill.loans.settings import LoanFileSettings, ScoreSettings

LEAKY = "LEAKY: this model reads repayments, which are unknown when a loan is applied for. Do not lend on it."
FEW_FAULTS = 100
"""So many unreadable rows never stop the others, whatever their share."""
_DECISIONS = pd.array(["approve", "decline"], dtype="str")
_AS_TRAINED = ScoreSettings()


class Applicants(NamedTuple):
    coded: pd.DataFrame
    faults: pd.Series
    """Why a row cannot be scored, or missing where it can."""
    features: pd.DataFrame
    unseen: dict[str, dict[str, int]]
    notes: list[str]


def prepare_applicants(
    model: LoanModel, raw: RawTable, settings: LoanFileSettings, as_of: str | None = None
) -> Applicants:
    """Training's own preparation. A loan without an issue date is applied for `as_of`, or else today."""
    card, date_column = model.card, model.card.columns.roles.get("time")
    notes = [LEAKY, *raw.cautions] if card.leaky else list(raw.cautions)
    raw.refuse_malformed()
    require_columns(raw, model.needed, settings.absent)
    issued, undated = np.zeros(len(raw), np.float32), np.zeros(len(raw), bool)
    if any(feature.kind == "history" for feature in model.needed):
        issued, undated = read_months(raw, date_column)
    if count := int((np.isnan(issued) & ~undated).sum()):
        until = as_of or "today"
        notes.append(f"{count:,} loans have no {date_column}, so their credit history is counted to {until}.")
    features, unreadable = build_features(
        raw, card.columns, np.nan_to_num(issued, nan=to_month(as_of or "today"))
    )
    needed = {raw.find([column]) for feature in model.needed for column in feature.columns}
    unreadable = {name: rows for name, rows in unreadable.items() if name in needed}
    if undated.any():
        unreadable[raw.require(date_column or "", "columns.date")] = undated
    few = (min(FEW_FAULTS, len(raw) - 1) + 0.5) / max(1, len(raw))
    row_filter = RowFilter(raw, raw.lines, settings.max_rejected and max(settings.max_rejected, few))
    coded = card.encoder.code(features)
    faults = pd.Series(index=features.index, dtype="str")
    if (empty := _find_empty(features, coded)).any():
        faults[empty] = "not scored: the row has no value that the model reads"
        notes.append(f"{int(empty.sum()):,} rows have no value that the model reads, and are not scored.")
    for name, rows in unreadable.items():
        row_filter.reject(rows, f"{name} cannot be read", show_rows(raw, [name]))
        faults[rows] = f"not scored: {name} cannot be read"
    if rejected := row_filter.audit.rejected:
        notes.append(
            f"{len(rejected):,} loans are not scored ({row_filter.audit.explain_dropped()}): line "
            f"{name_some(row.line for row in rejected)}."
        )
    unseen = card.encoder.count_unseen(features[faults.isna()] if rejected else features)
    for name, levels in unseen.items():
        listed = name_some(f"{level.upper()} ({count:,})" for level, count in levels.items())
        notes.append(
            f"{name}: {sum(levels.values()):,} loans have a value unseen in training, read as blank: "
            f"{listed}."
        )
    return Applicants(coded, faults, features, unseen, notes)


def _find_empty(features: pd.DataFrame, coded: pd.DataFrame) -> np.ndarray:
    empty = np.ones(len(features), bool)
    for name in coded:
        if not (empty := empty & features[name].isna().to_numpy()).any():
            break
    return empty


def predict_table(model: LoanModel, raw: RawTable, settings: LoanFileSettings) -> np.ndarray:
    return model.predict_coded(prepare_applicants(model, raw, settings).coded)


def score_table(
    model: LoanModel,
    raw: RawTable,
    settings: LoanFileSettings,
    asked: ScoreSettings = _AS_TRAINED,
    root: Path = Path(),
) -> tuple[pd.DataFrame, list[str]]:
    """A row per loan, in the file's order, and what the user should know. Without ids, rows count from 1.

    The path of a wording file starts from `root`.
    """
    card, scale = model.card, model.find_scale(asked)
    wording = model.find_wording(root / asked.wording if asked.wording else None)
    applicants = prepare_applicants(model, raw, settings, asked.as_of)
    predictions = model.predict_coded(applicants.coded)
    id_column = raw.find([card.columns.roles.get("id", "id")])
    ids = raw.text(id_column) if id_column else pd.Series([], dtype="str")
    table = pd.DataFrame(
        {"id": ids if ids.notna().any() else pd.Series(np.arange(len(raw)) + 1).astype("str")}
    )
    if card.target.task == "binary":
        table["probability"] = predictions
        table["band"] = pd.Series(find_bands(scale.band_tops(card.band_edges), predictions)).astype("str")
    elif card.target.task == "multiclass":
        table["prediction"] = pd.array(card.target.classes, dtype="str").take(predictions.argmax(axis=1))
        table["probability"] = as_score(predictions)
        table = table.join(pd.DataFrame(predictions, columns=card.target.classes).add_prefix("probability_"))
    else:
        table["prediction"] = predictions
    leads = find_reasons(model, applicants.coded, wording)
    table["reasons"] = name_reasons(model, leads)
    if card.objective == "binary:logitraw":
        table["logit"] = np.log(predictions) - np.log1p(-predictions)
    table["warnings"] = list_warnings(model, applicants.features, applicants.coded)
    if card.target.task == "binary":
        table["points"] = scale.to_points(predictions)
    if scale.cutoff is not None:
        table["decision"] = _DECISIONS.take((predictions > scale.cutoff).astype(np.int8))
    table["explanation"] = explain(model, applicants.features, leads, wording)
    if (faulty := applicants.faults.notna()).any():
        table.loc[faulty, table.columns[1:]] = np.nan
        for column in ("reasons", "warnings", "explanation"):
            table.loc[faulty, column] = applicants.faults
    table["model"] = pd.Series(model.name, table.index, "str")
    notes = applicants.notes
    if (warned := table["warnings"][~faulty & (table["warnings"] != "")]).size and not card.leaky:
        notes = [*notes, f"{len(warned):,} loans have a warning; the commonest is: {warned.mode().iloc[0]}."]
    return table, notes


class Drift(NamedTuple):
    rows: int
    score_psi: float
    score_status: str
    features: pd.DataFrame
    unseen: dict[str, dict[str, int]]
    notes: list[str]

    def describe(self, model: str) -> str:
        return (
            f"The scores of {self.rows:,} loans have a PSI of {self.score_psi:.3f} against the training of "
            f"{model}: {self.score_status}."
        )


def monitor_tables(
    model: LoanModel, raws: Iterable[RawTable], settings: LoanFileSettings, as_of: str | None = None
) -> Drift:
    card, files = (
        model.card,
        by_file((raw.source, prepare_applicants(model, raw, settings, as_of)) for raw in raws),
    )
    coded = pd.concat(each.coded[each.faults.isna()] for each in files.values())
    unseen = defaultdict[str, Counter[str]](Counter)
    for each in files.values():
        for name, counts in each.unseen.items():
            unseen[name].update(counts)
    assert card.score_reference, "A finished model has a reference."
    score = card.score_reference.compare(as_score(model.predict_coded(coded)))
    features = compare_all(card.feature_reference, coded[[feature.name for feature in model.needed]])
    return Drift(
        len(coded),
        *score,
        features,
        dict(unseen),
        join_notes({name: each.notes for name, each in files.items()}),
    )
