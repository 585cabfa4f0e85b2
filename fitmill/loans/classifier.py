"""The loan model as a scikit-learn classifier."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from fitmill.core.errors import InputError
from fitmill.core.text import ArrowStream
from fitmill.loans.api import fit
from fitmill.loans.boosting.parameters import TASKS, grid_axes
from fitmill.loans.data.columns import known_columns
from fitmill.loans.scoring import predict_table
from fitmill.loans.settings import LoanFileSettings, LoansSettings
from fitmill.reading.frames import read_frame, to_arrow

LABEL = "label to predict"


class LoanClassifier(ClassifierMixin, BaseEstimator):
    """`X` is a raw table of loans, or a matrix of numbers. Of two classes, the second is the bad one.

    The parameters are those of `fitmill.loans.fit`. The fitted model is `model_`.
    """

    def __init__(
        self,
        *,
        xgboost: Mapping[str, Any] | None = None,
        rounds: int | Sequence[int] | None = None,
        early_stopping: int | None = None,
        columns: Mapping[str, Any] | None = None,
        split: Mapping[str, Any] | None = None,
        metric: str | None = None,
        device: Any = None,
        random_state: int | None = None,
    ) -> None:
        self.xgboost = xgboost
        self.rounds = rounds
        self.early_stopping = early_stopping
        self.columns = columns
        self.split = split
        self.metric = metric
        self.device = device
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def set_params(self, **parameters: Any) -> Self:
        """`xgboost__max_depth` reaches into a table of settings, as a search spells it."""
        for key in [
            key
            for key in parameters
            if key.partition("__")[0] in ("xgboost", "columns", "split") and "__" in key
        ]:
            table, _, name = key.partition("__")
            earlier = parameters.get(table, getattr(self, table)) or {}
            parameters[table] = {**earlier, name: parameters.pop(key)}
        return super().set_params(**parameters)

    def fit(self, X: Any, y: Any) -> Self:
        table = self._as_table(X, reset=True)
        y = column_or_1d(y, warn=True)
        check_consistent_length(table, y)
        if pd.isna(y).any():
            raise InputError("y has blanks. Leave out the loans that have no outcome yet.")
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        xgboost = dict(self.xgboost or {})
        if len(self.classes_) > 2:
            xgboost.setdefault("objective", "multi:softprob")
        if any(
            TASKS.get(name) in ("regression", "count") for name in grid_axes(xgboost).get("objective", [])
        ):
            raise InputError(
                "A classifier's objective is binary:* or multi:*. For a number, use fitmill.loans.fit."
            )
        known = known_columns(LoansSettings.parse({"columns": self.columns or {}}))
        self.model_ = fit(
            to_arrow(table, known).append_column(LABEL, pa.array(positions)),
            label={"column": LABEL, "bad": "1" if len(self.classes_) == 2 else None},
            xgboost=xgboost,
            rounds=self.rounds,
            early_stopping=self.early_stopping,
            columns=self.columns,
            split=self.split,
            metric=self.metric,
            device=self.device,
            seed=self.random_state,
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "model_")
        model, settings = self.model_, LoanFileSettings(max_rejected=0)
        raw = read_frame(self._as_table(X, reset=False), settings, model.wanted, model.choose_columns)
        predictions = predict_table(model, raw, settings)
        if predictions.ndim == 1:
            return np.column_stack([1 - predictions, predictions])
        probabilities = np.zeros((len(predictions), len(self.classes_)))
        probabilities[:, list(map(int, model.card.target.classes))] = predictions
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return self.classes_[probabilities.argmax(axis=1)]

    def _as_table(self, X: Any, *, reset: bool) -> Any:
        """A table's columns go by name, so it may have them in any order, and others besides."""
        if isinstance(X, pd.DataFrame | ArrowStream):
            if reset:
                validate_data(self, X, skip_check_array=True)
            return X
        matrix = check_array(X, accept_sparse=True, dtype=None, ensure_all_finite=False)
        validate_data(self, matrix, skip_check_array=True, reset=reset)
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(matrix.shape[1])])
        return pd.DataFrame(matrix.toarray() if sparse.issparse(matrix) else matrix, columns=names)
