"""What a validator asks about a tested model: calibration, stability, effects and fairness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.raw import RawTable
from fitmill.loans.boosting.reasons import contributions
from fitmill.loans.data.loans import Loans, Rows
from fitmill.loans.evaluation.fairness import measure_fairness, read_groups
from fitmill.loans.evaluation.groups import measure_groups, name_vintages
from fitmill.loans.evaluation.monitoring import compare_all
from fitmill.loans.explanation import find_words, show_value
from fitmill.loans.model import LoanModel, as_score
from fitmill.loans.scale import find_bands

EFFECTS = 6
EFFECT_ROWS = 2000
MOST_VALUES = 8
SCORE = "(the score)"


@dataclass(frozen=True)
class Judged:
    """A model's predictions for loans that it has not seen."""

    model: LoanModel
    loans: Loans
    rows: Rows
    predictions: np.ndarray

    @classmethod
    def of(cls, model: LoanModel, loans: Loans) -> Judged:
        rows = loans.encode(model.card.encoder)
        return cls(model, loans, rows, model.predict_coded(rows.coded))

    @property
    def cutoff(self) -> float:
        """Without one of the lender's, the riskiest fifth of the training loans would be declined."""
        card = self.model.card
        return card.band_edges[-1] if card.scale.cutoff is None else card.scale.cutoff


def review(
    judged: Judged, partitions: Sequence[Callable[[], RawTable]], protected: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """`partitions` are the raw ones that the loans came from, and `protected` is `columns.protected`."""
    card, metadata, predictions = judged.model.card, judged.loans.metadata, judged.predictions
    task = card.target.task
    tables = {
        "vintages": measure_groups("vintage", name_vintages(metadata), predictions, metadata, task),
        "stability": _measure_stability(judged),
    }
    if task == "binary":
        named = pd.Categorical.from_codes(
            find_bands(card.band_tops, predictions), list(card.band_tops), ordered=True
        )
        bands = measure_groups("band", named, predictions, metadata, task)
        tables["bands"] = bands.drop(columns=["auc", "auc_low", "auc_high"])
        groups = read_groups(judged.loans, partitions, protected)
        tables["fairness"] = measure_fairness(groups, predictions, metadata, judged.cutoff)
    return {name: table for name, table in tables.items() if len(table)}


def _measure_stability(judged: Judged) -> pd.DataFrame:
    """Against the model's training rows, with the score first."""
    model, coded = judged.model, judged.rows.typical(len(judged.loans))
    assert model.card.score_reference, "A finished model has a reference."
    is_whole = judged.rows.weights is None
    scores = pd.DataFrame({SCORE: as_score(judged.predictions if is_whole else model.predict_coded(coded))})
    tables = (
        compare_all({SCORE: model.card.score_reference}, scores),
        compare_all(model.card.feature_reference, coded[[feature.name for feature in model.needed]]),
    )
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def measure_effects(model: LoanModel, loans: Loans) -> pd.DataFrame:
    """The strongest features' mean contributions at each value or range. For good and bad, in log-odds."""
    coded = (
        loans.select(np.s_[:: -(-len(loans) // EFFECT_ROWS)]).encode(model.card.encoder).typical(EFFECT_ROWS)
    )
    shares = np.concatenate(list(contributions(model, coded))) * model.card.calibration.slope
    sizes, tables = np.abs(shares).mean(axis=0), []
    for position in np.argsort(-sizes, kind="stable")[: min(EFFECTS, np.count_nonzero(sizes))]:
        values = _name_values(model, position, coded.iloc[:, position].to_numpy())
        table = pd.Series(shares[:, position], dtype=float).groupby(values).agg(loans="size", effect="mean")
        table = table.set_axis(table.index.astype("str")).rename_axis("value").reset_index()
        tables.append(table.assign(feature=model.features[position].name))
    columns = ["feature", "value", "loans", "effect"]
    return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)


def _name_values(model: LoanModel, position: int, values: np.ndarray) -> pd.Categorical:
    """The commonest levels, or ranges that hold about as many loans each."""
    feature, levels = model.features[position], model.card.encoder.slots[position].levels
    words, filled = find_words(model.card.wording, feature), pd.Series(values).dropna()
    if levels is not None:
        common = filled.value_counts().index[:MOST_VALUES].astype(int)
        names = [levels[code] for code in common] + ["(others)"]
        codes = pd.Index(common).get_indexer(values) % len(names)
    else:
        tops = np.unique(filled)
        if len(tops) > MOST_VALUES:
            tops = np.unique(np.quantile(filled, np.arange(1, MOST_VALUES + 1) / MOST_VALUES, method="lower"))
        codes = np.searchsorted(tops, values)
        ends = filled.groupby(codes[filled.index]).agg(["min", "max"]).to_numpy()
        names = [
            " to ".join(dict.fromkeys(show_value(feature, words, end, digits=3) for end in pair))
            for pair in ends
        ]
    named = np.array([*names, "(blank)"], object)[np.where(np.isnan(values), -1, codes)]
    return pd.Categorical(named, list(dict.fromkeys([*names, "(blank)"])))


def compare_shipped(judged: Judged, shipped: LoanModel) -> str:
    """How far the refit moves the test loans' scores."""
    if shipped.card.target.task != "binary":
        return ""
    tested, refitted = judged.predictions, Judged.of(shipped, judged.loans).predictions
    before, after = (np.average(each, weights=judged.rows.weights) for each in (tested, refitted))
    return (
        f"For the test loans, which it has now seen, it gives a mean probability of {after:.1%} where the "
        f"tested one gave {before:.1%}, and a single loan's differs by "
        f"{100 * np.abs(refitted - tested).mean():.1f} percentage points on average."
    )
