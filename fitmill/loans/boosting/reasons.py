"""Why a loan got its score: SHAP contributions, summed back to the file's columns."""

from collections.abc import Callable, Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import xgboost

from fitmill.core.parallel import batches
from fitmill.loans.boosting.matrix import batch_rows
from fitmill.loans.data.loans import Rows
from fitmill.loans.model import LoanModel

MOST_REASONS = 4
TABLES_FROM_ROWS = 2500
"""numba and the tables cost about as much as XGBoost takes for these rows."""
CHECKED_ROWS = 32

LookUp = Callable[[np.ndarray], np.ndarray]
_LOOK_UPS = WeakKeyDictionary[LoanModel, LookUp | None]()


def origins(model: LoanModel) -> tuple[list[str], np.ndarray]:
    """The file's columns, and the position among them of each column of the matrix."""
    card = model.card
    origin = {feature.name: feature.columns[0] for feature in card.columns.features}
    positions, names = pd.factorize(pd.Series([origin[name] for name in card.encoder.names]))
    return list(names), positions[card.encoder.owners(card.linear)]


def contributions(model: LoanModel, coded: pd.DataFrame) -> Iterator[np.ndarray]:
    """Batches of (loans, columns): how far each column moves the margin from its average.

    Of several classes, the margin is that of the likeliest.
    """
    card, (names, positions) = model.card, origins(model)
    summing = np.eye(len(names), dtype=np.float32)[positions]
    if len(coded) >= TABLES_FROM_ROWS and model not in _LOOK_UPS:
        _LOOK_UPS[model] = _tabulate(model, coded.iloc[:CHECKED_ROWS], positions, summing)
    look_up = _LOOK_UPS[model] if len(coded) >= TABLES_FROM_ROWS else None
    for rows in batches(len(coded), batch_rows(card.encoder) // max(1, len(card.target.classes))):
        matrix = card.encoder.expand(coded.iloc[rows], linear=card.linear)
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


def give_reasons(model: LoanModel, coded: pd.DataFrame) -> pd.Series:
    """For each loan, the columns that raise its score most, strongest first."""
    names, texts = pa.array(origins(model)[0]), []
    for shares in contributions(model, coded):
        top = np.argsort(-shares, axis=1, kind="stable")[:, :MOST_REASONS]
        raises = np.take_along_axis(shares, top, axis=1) > 0
        lists = pa.ListArray.from_arrays(np.append(0, np.cumsum(raises.sum(axis=1))), names.take(top[raises]))
        texts.append(pc.binary_join(lists, "; "))
    return pd.Series(pa.chunked_array(texts, pa.string()), dtype="str")


def measure_importance(model: LoanModel, rows: Rows, most_rows: int = 1000) -> pd.DataFrame:
    """Each column's share of the mean absolute contribution, from the largest down."""
    sizes = np.abs(np.concatenate(list(contributions(model, rows.typical(most_rows))))).mean(
        axis=0, dtype=float
    )
    table = pd.DataFrame({"column": origins(model)[0], "importance": sizes / (sizes.sum() or 1)})
    return table[sizes > 0].sort_values("importance", ascending=False, ignore_index=True)
