"""The lender's own grade and two textbook models, to hold the booster against."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model

from fitmill.core.parallel import batches, map_threads, serial_blas, thread_count
from fitmill.loans.boosting.matrix import batch_rows
from fitmill.loans.boosting.training import Rows
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.labels import Target
from fitmill.loans.evaluation.metrics import measure
from fitmill.loans.settings import Baseline

MOST_ROWS = {"sub_grade": 100_000, "logistic": 100_000, "forest": 40_000}


def measure_baselines(
    names: Sequence[Baseline],
    train: Rows,
    test: Rows,
    grades: tuple[np.ndarray, np.ndarray],
    encoder: Encoder,
    target: Target,
    seed: int,
) -> tuple[dict[str, dict[str, float]], list[str]]:
    """Each baseline's metrics on the test rows, and notes. `grades` are the two sets' sub-grades."""
    has_grades = target.task == "binary" and not np.isnan(grades[0]).all()
    names = [
        name for name in dict.fromkeys(names) if len(test.labels) and (has_grades or name != "sub_grade")
    ]
    strides = {name: -(-len(train.labels) // MOST_ROWS[name]) for name in names}
    usual_grade = np.nanmean(grades[0]) if has_grades else 0

    def design(by_grade: bool, side: int, rows: slice) -> np.ndarray:
        if by_grade:
            return np.nan_to_num(grades[side][rows], nan=usual_grade)[:, None] / 10
        return encoder.expand((train, test)[side].coded.iloc[rows], linear=True)

    def fit(name: Baseline) -> Any:
        sample = np.s_[:: strides[name]]
        fitted = _estimator(name, target, seed).fit(
            design(name == "sub_grade", 0, sample), train.labels[sample]
        )
        # The batches of predictions share the cores among themselves.
        return fitted.set_params(n_jobs=1) if name == "forest" else fitted

    def predict(rows: slice) -> list[np.ndarray]:
        designs = {
            by_grade: design(by_grade, 1, rows) for by_grade in {name == "sub_grade" for name in names}
        }
        return [_predict(estimators[name], designs[name == "sub_grade"], target) for name in names]

    with warnings.catch_warnings(action="ignore"), serial_blas():
        estimators = dict(zip(names, map_threads(fit, names), strict=True))
        pieces = map_threads(predict, batches(len(test.labels), min(batch_rows(encoder), 2**14)))
    labels = {"logistic": "linear"} if target.task in ("regression", "count") else {}
    metrics = {
        labels.get(name, name): measure(np.concatenate(parts, dtype=float), test.labels, target.task)
        for name, *parts in zip(names, *pieces, strict=True)
    }
    return metrics, [
        f"The {name} baseline is fitted on one training row in {stride}."
        for name, stride in strides.items()
        if stride > 1
    ]


def _estimator(name: Baseline, target: Target, seed: int) -> Any:
    classifies = target.task in ("binary", "multiclass")
    if name == "forest":
        forest = ensemble.RandomForestClassifier if classifies else ensemble.RandomForestRegressor
        features = "sqrt" if classifies else 0.3
        return forest(
            min_samples_leaf=10,
            max_features=features,
            max_samples=0.5,
            n_jobs=thread_count(),
            random_state=seed,
        )
    if classifies:
        return linear_model.LogisticRegression(C=0.1, max_iter=200)
    return linear_model.PoissonRegressor(alpha=1e-3) if target.task == "count" else linear_model.Ridge()


def _predict(estimator: Any, matrix: np.ndarray, target: Target) -> np.ndarray:
    if target.task in ("regression", "count"):
        return np.asarray(estimator.predict(matrix))
    probabilities = np.zeros((len(matrix), max(2, len(target.classes))))
    probabilities[:, estimator.classes_.astype(int)] = estimator.predict_proba(matrix)
    return probabilities[:, 1] if target.task == "binary" else probabilities
