"""Why a loan got its score: SHAP contributions, summed by feature and by group."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import xgboost

from fitmill.core.parallel import batches
from fitmill.core.text import normalize_name
from fitmill.loans.boosting.matrix import batch_rows
from fitmill.loans.data.encoder import Coded
from fitmill.loans.data.loans import Rows
from fitmill.loans.data.schema import Feature
from fitmill.loans.data.wording import Wording
from fitmill.loans.model import LoanModel

MOST_REASONS = 4
TABLES_FROM_ROWS = 2500
"""numba and the tables cost about as much as XGBoost takes for these rows."""
CHECKED_ROWS = 32

LookUp = Callable[[np.ndarray], np.ndarray]
_LOOK_UPS = WeakKeyDictionary[LoanModel, LookUp | None]()


def contributions(model: LoanModel, coded: Coded) -> Iterator[np.ndarray]:
    """Batches of (loans, features): how far each moves the margin from its average.

    Of several classes, the margin is that of the likeliest.
    """
    card = model.card
    if len(coded) >= TABLES_FROM_ROWS and model not in _LOOK_UPS:
        tabulate(model, coded[:CHECKED_ROWS])
    look_up = _LOOK_UPS.get(model)
    outputs = len(card.target.classes) or 1
    for rows in batches(len(coded), max(1, batch_rows(card.encoder, dense=True) // outputs)):
        matrix = card.encoder.expand(coded[rows], linear=card.linear)
        yield look_up(matrix) if look_up else _ask_xgboost(model, matrix)


def tabulate(model: LoanModel, some: Coded) -> None:
    """The tables read XGBoost's private layout, which changes between releases, so they are tried first."""
    from fitmill.loans.boosting import shapley  # It imports numba.

    _LOOK_UPS[model], encoder = None, model.card.encoder
    if tables := shapley.build_tables(model.booster):
        look_up = partial(shapley.contribute, tables, groups=encoder.owners(linear=False))
        matrix = encoder.expand(some)
        if np.allclose(look_up(matrix), _ask_xgboost(model, matrix), atol=1e-4):
            _LOOK_UPS[model] = look_up


def _ask_xgboost(model: LoanModel, matrix: np.ndarray) -> np.ndarray:
    shares = model.booster.predict(xgboost.DMatrix(matrix), pred_contribs=True)
    if shares.ndim == 3:
        shares = shares[np.arange(len(shares)), shares.sum(axis=2).argmax(axis=1)]
    owners = model.card.encoder.owners(model.card.linear)
    return np.add.reduceat(shares[:, :-1], np.flatnonzero(np.diff(owners, prepend=-1)), axis=1)


@lru_cache(16)
def _grouping(keys: tuple[str, ...]) -> tuple[list[str], np.ndarray]:
    """The distinct keys, and a matrix of (features, keys) with a 1 at each feature's own."""
    positions, names = pd.factorize(np.array(keys, object))
    return list(names), np.eye(len(names), dtype=np.float32)[positions]


def find_reasons(model: LoanModel, coded: Coded, wording: Wording) -> np.ndarray:
    """(loans, reasons): the groups that raise each score most, each as its strongest feature, or else -1."""

    def group_of(feature: Feature) -> str:
        own, column = (wording.get(normalize_name(name)) for name in (feature.name, feature.columns[0]))
        group = words.group if (words := own or column) else None
        return f"group {group.casefold()}" if group else f"column {feature.columns[0]}"

    _, grouping = _grouping(tuple(map(group_of, model.features)))
    found: list[np.ndarray] = [np.empty((0, min(MOST_REASONS, grouping.shape[1])), int)]
    for shares in contributions(model, coded):
        totals = shares @ grouping
        top = np.argsort(-totals, axis=1, kind="stable")[:, :MOST_REASONS]
        leads = np.full(top.shape, -1)
        for group in np.unique(top):
            rows, ranks = np.nonzero((top == group) & (totals[:, [group]] > 0))
            members = np.flatnonzero(grouping[:, group])
            leads[rows, ranks] = members[shares[rows[:, None], members].argmax(axis=1)]
        found.append(leads)
    return np.concatenate(found)


def measure_importance(model: LoanModel, rows: Rows, most_rows: int = 1000) -> pd.DataFrame:
    """Each of the file's columns' share of the mean absolute contribution, from the largest down."""
    columns, grouping = _grouping(tuple(feature.columns[0] for feature in model.features))
    shares = np.concatenate(list(contributions(model, rows.typical(most_rows)))) @ grouping
    sizes = np.abs(shares).mean(axis=0, dtype=float)
    table = pd.DataFrame({"column": columns, "importance": sizes / (sizes.sum() or 1)})
    return table[sizes > 0].sort_values("importance", ascending=False, ignore_index=True)
