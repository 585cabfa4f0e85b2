"""A loan's reasons in plain words, with the applicant's own values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fitmill.core.text import normalize_name
from fitmill.loans.data.encoder import Slot
from fitmill.loans.data.features import Columns
from fitmill.loans.data.schema import Feature
from fitmill.loans.data.wording import Wording, Words
from fitmill.loans.model import LoanModel

_UNITS = {"duration": "months", "history": "months", "years": "years"}
_OPEN_YEARS: dict[float, str] = {0: "under 1 year", 10: "10 years or more"}


def name_reasons(model: LoanModel, leads: np.ndarray) -> pa.Array:
    """The file's column behind each reason. `leads` are those of `find_reasons`."""
    return _join(pa.array([feature.columns[0] for feature in model.features], pa.large_string()), leads)


def explain(model: LoanModel, features: Columns, leads: np.ndarray, wording: Wording) -> pa.Array:
    """A phrase for each reason. Each distinct one is written once."""
    phrases, places = list[str](), np.full(leads.shape, -1)
    for position in np.unique(leads[leads >= 0]):
        feature, (rows, ranks) = model.features[position], np.nonzero(leads == position)
        if feature.kind == "code":  # It is one column with its number.
            feature = next(each for each in model.card.columns.features if each.name == feature.columns[0])
        codes, own = _describe(
            feature, model.card.encoder.slots[position], find_words(wording, feature), features, rows
        )
        places[rows, ranks] = codes + len(phrases)
        phrases += own
    return _join(pa.array(phrases, pa.large_string()), places)


def _join(texts: pa.Array, places: np.ndarray) -> pa.Array:
    is_given = places >= 0
    starts = np.append(0, np.cumsum(is_given.sum(axis=1)))
    lists = pa.LargeListArray.from_arrays(starts, texts.take(places[is_given]))
    return pc.binary_join(lists, pa.scalar("; ", pa.large_string()))


def _describe(
    feature: Feature, slot: Slot, words: Words, features: Columns, rows: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """The phrases for these rows' values, and which of them each row has."""
    column = features[feature.name]
    if feature.has_levels:
        codes, values = column.codes[rows].astype(int), column.categories.tolist()
    else:
        codes, values = pd.factorize(column[rows])
    if feature.kind == "category" and slot.levels:  # As training spelt them, so that `2` is `02`.
        found = slot.find_levels(list(values))
        values = [
            text if np.isnan(at) else slot.levels[int(at)] for text, at in zip(values, found, strict=True)
        ]
    phrases = [f"{words.wording} is {show_value(feature, words, value)}" for value in values]
    codes[codes < 0] = len(phrases)
    phrases.append(f"{words.wording} {'cannot be worked out' if feature.kind == 'ratio' else 'is blank'}")
    if (name := f"{feature.name} (code)") in features:
        stand_ins = features[name][rows]
        codes = np.where(stand_ins.codes >= 0, len(phrases) + stand_ins.codes.astype(int), codes)
        phrases += [f"{words.wording} has the code {code}" for code in stand_ins.categories]
    return codes, phrases


def find_words(wording: Wording, feature: Feature) -> Words:
    """Without wording, a column goes by its name."""
    words = wording.get(normalize_name(feature.name), Words())
    return Words(wording=words.wording or feature.name, unit=_UNITS.get(feature.kind, words.unit))


def show_value(feature: Feature, words: Words, value: str | float, digits: int = 7) -> str:
    if isinstance(value, str):
        is_abbreviation = len(value) <= 2 and value != "no"
        return value.upper() if is_abbreviation else value.replace("_", " ")
    if feature.kind == "grade":
        letter, step = divmod(int(value) - 1, 5)
        is_whole_grade = value == 0 or (step == 4 and normalize_name(feature.name) == "grade")
        return "ABCDEFG"[int(value) // 5] if is_whole_grade else f"{'ABCDEFG'[letter]}{step + 1}"
    if feature.kind == "years" and value in _OPEN_YEARS:
        return _OPEN_YEARS[value]
    if feature.kind == "ratio":
        return f"{value:.1%}"
    number = f"{value:,.0f}" if abs(value) >= 10**digits - 1 else f"{value:,.{digits}g}"
    if words.unit in ("", "%"):
        return number + words.unit
    return f"{number} {words.unit.removesuffix('s') if value == 1 else words.unit}"
