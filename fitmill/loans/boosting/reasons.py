"""Why a loan got its score: SHAP contributions, summed by feature and by group."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.parallel import batches
from fitmill.core.text import normalize_name
from fitmill.loans.boosting.matrix import batch_rows, take_rows
from fitmill.loans.data.loans import Rows
from fitmill.loans.data.schema import Feature
from fitmill.loans.data.wording import Wording, Words
from fitmill.loans.model import LoanModel

MOST_REASONS = 4
TABLES_FROM_ROWS = 2500
"""numba and the tables cost about as much as XGBoost takes for these rows."""
CHECKED_ROWS = 32

LookUp = Callable[[np.ndarray], np.ndarray]
_LOOK_UPS = WeakKeyDictionary[LoanModel, LookUp | None]()


def contributions(model: LoanModel, coded: pd.DataFrame) -> Iterator[np.ndarray]:
    """Batches of (loans, features): how far each moves the margin from its average.

    Of several classes, the margin is that of the likeliest.
    """
    card = model.card
    positions = card.encoder.owners(card.linear)
    summing = np.eye(len(card.encoder.slots), dtype=np.float32)[positions]
    if len(coded) >= TABLES_FROM_ROWS and model not in _LOOK_UPS:
        _LOOK_UPS[model] = _tabulate(model, coded.iloc[:CHECKED_ROWS], positions, summing)
    look_up = _LOOK_UPS[model] if len(coded) >= TABLES_FROM_ROWS else None
    for rows in batches(len(coded), batch_rows(card.encoder) // max(1, len(card.target.classes))):
        matrix = card.encoder.expand(take_rows(coded, rows), linear=card.linear)
        yield look_up(matrix) if look_up else _ask_xgboost(model, matrix) @ summing


def _tabulate(
    model: LoanModel, some: pd.DataFrame, positions: np.ndarray, summing: np.ndarray
) -> LookUp | None:
    """The tables read XGBoost's private layout, which changes between releases, so they are tried first."""
    from fitmill.loans.boosting import shapley  # It imports numba.

    if not (tables := shapley.build_tables(model.booster)):
        return None
    look_up, matrix = partial(shapley.contribute, tables, groups=positions), model.card.encoder.expand(some)
    return look_up if np.allclose(look_up(matrix), _ask_xgboost(model, matrix) @ summing, atol=1e-4) else None


def _ask_xgboost(model: LoanModel, matrix: np.ndarray) -> np.ndarray:
    shares = model.booster.predict(xgboost.DMatrix(matrix), pred_contribs=True)
    if shares.ndim == 3:
        shares = shares[np.arange(len(shares)), shares.sum(axis=2).argmax(axis=1)]
    return np.asarray(shares[:, :-1])


def _grouping(keys: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct keys, and a matrix of (features, keys) with a 1 at each feature's own."""
    positions, names = pd.factorize(np.array(keys, object))
    return list(names), np.eye(len(names), dtype=np.float32)[positions]


def find_reasons(model: LoanModel, coded: pd.DataFrame, wording: Wording) -> np.ndarray:
    """(loans, reasons): the groups that raise each score most, each as its strongest feature, or else -1."""

    def group_of(feature: Feature) -> str:
        own, column = (wording.get(normalize_name(name)) for name in (feature.name, feature.columns[0]))
        group = (own or column or Words()).group
        return f"group {group.casefold()}" if group else f"column {feature.columns[0]}"

    _, grouping = _grouping([group_of(feature) for feature in model.features])
    members = [np.flatnonzero(column) for column in grouping.T]
    found: list[np.ndarray] = [np.empty((0, min(MOST_REASONS, len(members))), int)]
    for shares in contributions(model, coded):
        totals = shares @ grouping
        top = np.argsort(-totals, axis=1, kind="stable")[:, :MOST_REASONS]
        leads = np.full(top.shape, -1)
        for group in np.unique(top):
            rows, ranks = np.nonzero((top == group) & (totals[:, [group]] > 0))
            leads[rows, ranks] = members[group][shares[np.ix_(rows, members[group])].argmax(axis=1)]
        found.append(leads)
    return np.concatenate(found)


def measure_importance(model: LoanModel, rows: Rows, most_rows: int = 1000) -> pd.DataFrame:
    """Each of the file's columns' share of the mean absolute contribution, from the largest down."""
    columns, grouping = _grouping([feature.columns[0] for feature in model.features])
    shares = np.concatenate(list(contributions(model, rows.typical(most_rows)))) @ grouping
    sizes = np.abs(shares).mean(axis=0, dtype=float)
    table = pd.DataFrame({"column": columns, "importance": sizes / (sizes.sum() or 1)})
    return table[sizes > 0].sort_values("importance", ascending=False, ignore_index=True)
