"""The lender's own grade and two textbook models, to hold the booster against."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model

from fitmill.core.parallel import batches, serial_blas, thread_count
from fitmill.loans.encoder import Encoder
from fitmill.loans.labels import Target
from fitmill.loans.matrix import batch_rows
from fitmill.loans.metrics import measure
from fitmill.loans.settings import Baseline
from fitmill.loans.training import Rows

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
    metrics, notes = dict[str, dict[str, float]](), []
    for name in dict.fromkeys(names) if len(test.labels) else ():
        if name == "sub_grade" and (target.task != "binary" or np.isnan(grades[0]).all()):
            continue
        sample = slice(None, None, -(-len(train.labels) // MOST_ROWS[name]))
        if sample.step > 1:
            notes.append(f"The {name} baseline is fitted on one training row in {sample.step}.")

        def design(rows: slice, side: int, by_grade: bool = name == "sub_grade") -> np.ndarray:
            if by_grade:
                return np.nan_to_num(grades[side][rows], nan=np.nanmean(grades[0]))[:, None] / 10
            return encoder.expand((train, test)[side].coded.iloc[rows], linear=True)

        with warnings.catch_warnings(action="ignore"), serial_blas():
            estimator = _estimator(name, target, seed).fit(design(sample, 0), train.labels[sample])
            pieces = batches(len(test.labels), batch_rows(encoder))
            predictions = np.concatenate([_predict(estimator, design(rows, 1), target) for rows in pieces])
        label = "linear" if name == "logistic" and target.task in ("regression", "count") else name
        metrics[label] = measure(predictions.astype(float), test.labels, target.task)
    return metrics, notes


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
