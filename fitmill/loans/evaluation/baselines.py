"""The lender's own grade, two textbook models and any of the user's, to hold the booster against."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn import base, calibration, ensemble, linear_model, pipeline, preprocessing
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads, serial_blas, thread_count
from fitmill.core.plugins import Plugin
from fitmill.loans.boosting.matrix import batch_rows
from fitmill.loans.boosting.parameters import Task
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.labels import Target
from fitmill.loans.data.loans import Rows
from fitmill.loans.evaluation.metrics import relative

MOST_ROWS = 100_000
FOREST_ROWS = 40_000
DENSE_COLUMNS = 1000
_CLASSIFYING = ("binary", "multiclass")


def predict_baselines(
    names: Sequence[str],
    plugins: Mapping[str, Plugin],
    train: Rows,
    test: Rows,
    grades: tuple[np.ndarray, np.ndarray],
    encoder: Encoder,
    target: Target,
    seed: int,
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each baseline's predictions for the test rows, and notes. `grades` are the two sets' sub-grades."""
    has_grades = target.task == "binary" and not np.isnan(grades[0]).all()
    names = [
        name for name in dict.fromkeys(names) if len(test.labels) and (has_grades or name != "sub_grade")
    ]
    strides = {
        name: -(-len(train.labels) // (FOREST_ROWS if name == "forest" else MOST_ROWS)) for name in names
    }
    usual_grade = np.nanmean(grades[0]) if has_grades else 0
    estimators = {
        name: as_baseline(name, plugins[name].load(), target.task, seed)
        if name in plugins
        else _built_in(name, target.task, seed)
        for name in names
    }

    def design(name: str, side: int, rows: slice | np.ndarray) -> Any:
        if name == "sub_grade":
            return np.nan_to_num(grades[side][rows], nan=usual_grade)[:, None] / 10
        matrix = encoder.for_linear((train, test)[side].coded.iloc[rows])
        is_mostly_empty = matrix.shape[1] > max(DENSE_COLUMNS, 4 * len(encoder.slots))
        return (
            matrix if is_mostly_empty and get_tags(estimators[name]).input_tags.sparse else matrix.toarray()
        )

    def fit(name: str) -> None:
        sample: np.ndarray = np.arange(0, len(train.labels), strides[name])
        weighted = {}
        if train.weights is not None:
            weights = relative(train.weights[sample], len(sample))
            if has_fit_parameter(estimators[name], "sample_weight"):
                weighted["sample_weight"] = weights
            else:
                sample = np.random.default_rng(seed).choice(sample, len(sample), p=weights / weights.sum())
        labels = train.labels[sample].astype(int) if target.task in _CLASSIFYING else train.labels[sample]
        try:
            estimators[name].fit(design(name, 0, sample), labels, **weighted)
        except (ValueError, TypeError) as error:
            raise InputError(f"The baseline {name} cannot be fitted on these loans: {error}") from error
        if name == "forest":  # The batches of predictions share the cores among themselves.
            estimators[name].set_params(n_jobs=1)

    def predict(rows: slice) -> list[np.ndarray]:
        return [_predict(estimators[name], design(name, 1, rows), target) for name in names]

    with warnings.catch_warnings(action="ignore"), serial_blas():
        map_threads(fit, names)
        pieces = map_threads(predict, batches(len(test.labels), min(batch_rows(encoder, dense=True), 2**14)))
    predicted, notes = {}, []
    for name, *parts in zip(names, *pieces, strict=True):
        predictions = np.concatenate(parts, dtype=float)
        if not np.isfinite(predictions).all():
            notes.append(f"The {name} baseline is left out: its predictions are not finite.")
            continue
        shown = "linear" if name == "logistic" and target.task not in _CLASSIFYING else name
        predicted[shown] = predictions
        if strides[name] > 1:
            notes.append(f"The {name} baseline is fitted on one training row in {strides[name]}.")
    return predicted, notes


def as_baseline(path: str, named: Any, task: Task, seed: int) -> Any:
    """A new estimator, from a class, an instance, or a function that makes one.

    One without probabilities is calibrated, and one that takes no negative numbers gets them from 0 to 1.
    """
    kind = "classifier" if task in _CLASSIFYING else "regressor"
    try:
        estimator = base.clone(named) if isinstance(named, base.BaseEstimator) else named()
        tags = get_tags(estimator)
    except (TypeError, AttributeError) as error:
        raise InputError(
            f"The baseline {path} does not give a scikit-learn {kind}: {error}. To set its parameters, name "
            "a variable in a module of your own that holds one."
        ) from None
    if tags.estimator_type != kind:
        raise InputError(f"The baseline {path} is not a scikit-learn {kind}.")
    unseeded = [
        key for key, value in estimator.get_params().items() if key.endswith("random_state") and value is None
    ]
    estimator.set_params(**dict.fromkeys(unseeded, seed))
    if kind == "classifier" and not hasattr(estimator, "predict_proba"):
        estimator = calibration.CalibratedClassifierCV(estimator, cv=3)
    if tags.input_tags.positive_only:
        estimator = pipeline.make_pipeline(preprocessing.MinMaxScaler(clip=True), estimator)
    return estimator


def _built_in(name: str, task: Task, seed: int) -> Any:
    classifies = task in _CLASSIFYING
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
    return linear_model.PoissonRegressor(alpha=1e-3) if task == "count" else linear_model.Ridge()


def _predict(estimator: Any, matrix: Any, target: Target) -> np.ndarray:
    if target.task not in _CLASSIFYING:
        return np.asarray(estimator.predict(matrix))
    probabilities = np.zeros((matrix.shape[0], max(2, len(target.classes))))
    probabilities[:, estimator.classes_] = estimator.predict_proba(matrix)
    return probabilities[:, 1] if target.task == "binary" else probabilities
