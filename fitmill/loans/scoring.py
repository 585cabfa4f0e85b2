"""A raw table through a model: its scores, and how far it has drifted."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core.audit import RowFilter, by_file, join_notes, show_rows
from fitmill.core.errors import name_some
from fitmill.core.raw import RawTable
from fitmill.core.text import tidy_column
from fitmill.loans.boosting.reasons import find_reasons
from fitmill.loans.data.features import Columns, read_column, read_features, require_columns, to_month
from fitmill.loans.evaluation.monitoring import compare_all
from fitmill.loans.explanation import explain, name_reasons
from fitmill.loans.model import LoanModel, as_score
from fitmill.loans.oddities import list_warnings
from fitmill.loans.scale import find_bands
from fitmill.loans.settings import LoanFileSettings, ScoreSettings

LEAKY = "LEAKY: this model reads repayments, which are unknown when a loan is applied for. Do not lend on it."
FEW_FAULTS = 100
"""So many unreadable rows never stop the others, whatever their share."""
_TEXT = pa.large_string()
_AS_TRAINED = ScoreSettings()


class Applicants(NamedTuple):
    coded: np.ndarray
    faults: dict[str, np.ndarray]
    """For each reason why rows cannot be scored, those rows."""
    is_sound: np.ndarray
    features: Columns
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
        dates = raw.find([date_column]) if date_column else None
        issued, undated = read_column(raw, dates, "history") if dates else (issued + np.nan, undated)
    if count := int((np.isnan(issued) & ~undated).sum()):
        until = as_of or "today"
        notes.append(f"{count:,} loans have no {date_column}, so their credit history is counted to {until}.")
    issued = np.where(np.isnan(issued), np.float32(to_month(as_of or "today")), issued)
    features, unreadable = read_features(raw, model.read_features, card.columns.codes, issued)
    if unreadable:
        needed = {raw.find([column]) for feature in model.needed for column in feature.columns}
        unreadable = {name: rows for name, rows in unreadable.items() if name in needed}
    if undated.any():
        unreadable[raw.require(date_column or "", "columns.date")] = undated
    few = (min(FEW_FAULTS, len(raw) - 1) + 0.5) / max(1, len(raw))
    row_filter = RowFilter(raw, raw.lines, settings.max_rejected and max(settings.max_rejected, few))
    coded = card.encoder.code_matrix(features)
    faults = {}
    if (empty := _find_empty(features, card.encoder.names)).any():
        faults["not scored: the row has no value that the model reads"] = empty
        notes.append(f"{int(empty.sum()):,} rows have no value that the model reads, and are not scored.")
    for name, rows in unreadable.items():
        row_filter.reject(rows, f"{name} cannot be read", show_rows(raw, [name]))
        faults[f"not scored: {name} cannot be read"] = rows
    if rejected := row_filter.audit.rejected:
        notes.append(
            f"{len(rejected):,} loans are not scored ({row_filter.audit.explain_dropped()}): line "
            f"{name_some(row.line for row in rejected)}."
        )
    is_sound = row_filter.keep & ~empty
    unseen = card.encoder.count_unseen(features, coded, is_sound)
    for name, levels in unseen.items():
        listed = name_some(f"{level.upper()} ({count:,})" for level, count in levels.items())
        notes.append(
            f"{name}: {sum(levels.values()):,} loans have a value unseen in training, read as blank: "
            f"{listed}."
        )
    return Applicants(coded, faults, is_sound, features, unseen, notes)


def _find_empty(features: Columns, names: list[str]) -> np.ndarray:
    empty = pd.isna(features[names[0]])
    for name in names[1:]:
        if not empty.any():
            break
        empty = empty & pd.isna(features[name])
    return empty


def predict_table(model: LoanModel, raw: RawTable, settings: LoanFileSettings) -> np.ndarray:
    return model.predict_coded(prepare_applicants(model, raw, settings).coded)


def score_table(
    model: LoanModel,
    raw: RawTable,
    settings: LoanFileSettings,
    asked: ScoreSettings = _AS_TRAINED,
    root: Path = Path(),
) -> tuple[pa.Table, list[str]]:
    """A row per loan, in the file's order, and what the user should know. Without ids, rows count from 1.

    The path of a wording file starts from `root`.
    """
    card, scale = model.card, model.find_scale(asked)
    wording = model.find_wording(root / asked.wording if asked.wording else None)
    applicants = prepare_applicants(model, raw, settings, asked.as_of)
    predictions = model.predict_coded(applicants.coded)
    columns: dict[str, Any] = {}
    if card.target.task == "binary":
        columns["probability"] = predictions
        tops = scale.band_tops(card.band_edges)
        columns["band"] = _take(list(tops), find_bands(tops, predictions))
    elif card.target.task == "multiclass":
        columns["prediction"] = _take(card.target.classes, predictions.argmax(axis=1))
        columns["probability"] = as_score(predictions)
        columns |= {
            f"probability_{name}": each for name, each in zip(card.target.classes, predictions.T, strict=True)
        }
    else:
        columns["prediction"] = predictions
    leads = find_reasons(model, applicants.coded, wording)
    columns["reasons"] = name_reasons(model, leads)
    if card.objective == "binary:logitraw":
        columns["logit"] = np.log(predictions) - np.log1p(-predictions)
    warnings = list_warnings(model, applicants.features, applicants.coded)
    columns["warnings"] = pa.array(warnings, _TEXT)
    if card.target.task == "binary":
        columns["points"] = scale.to_points(predictions)
    if scale.cutoff is not None:
        columns["decision"] = _take(["approve", "decline"], (predictions > scale.cutoff).astype(np.int8))
    columns["explanation"] = explain(model, applicants.features, leads, wording)
    if applicants.faults:
        columns = _blank_out(columns, applicants)
    table = pa.table(
        {"id": _read_ids(model, raw), **columns, "model": pa.repeat(pa.scalar(model.name, _TEXT), len(raw))}
    )
    notes = applicants.notes
    if (warned := Counter(warnings[applicants.is_sound & (warnings != "")])) and not card.leaky:
        notes = [
            *notes,
            f"{warned.total():,} loans have a warning; the commonest is: {warned.most_common(1)[0][0]}.",
        ]
    return table, notes


def _take(texts: Sequence[str], positions: np.ndarray) -> pa.Array:
    return pa.array(texts, _TEXT).take(positions)


def _read_ids(model: LoanModel, raw: RawTable) -> pa.Array:
    column = raw.find([model.card.columns.roles.get("id", "id")])
    if column and (ids := tidy_column(raw.table[column])).null_count < len(raw):
        return ids.cast(_TEXT)
    return pa.array(np.arange(len(raw)) + 1).cast(_TEXT)


def _blank_out(columns: dict[str, Any], applicants: Applicants) -> dict[str, pa.Array]:
    """A row that is not scored has its cause in the place of its reasons, and nothing else."""
    causes = np.full(len(applicants.is_sound), None, object)
    for cause, rows in applicants.faults.items():
        causes[rows] = cause
    instead = dict.fromkeys(("reasons", "warnings", "explanation"), pa.array(causes, _TEXT))
    return {
        name: pc.if_else(applicants.is_sound, column, instead.get(name)) for name, column in columns.items()
    }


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
    card = model.card
    files = by_file((raw.source, prepare_applicants(model, raw, settings, as_of)) for raw in raws)
    sound = np.concatenate([each.coded[each.is_sound] for each in files.values()])
    coded = pd.DataFrame(sound, columns=card.encoder.names, copy=False)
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
