"""The loan model as a scikit-learn classifier, and scikit-learn's classifiers as its baselines."""

import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fitmill.core.plugins import find_plugins
from fitmill.loans import LoanClassifier, fit
from fitmill.loans.data.cleaning import clean_tables
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.evaluation.baselines import predict_baselines
from fitmill.loans.evaluation.metrics import measure
from fitmill.loans.sample import generate_loans
from fitmill.loans.settings import LoansSettings
from harness import as_raw, message, write_manuals_modules

LOANS = generate_loans(3000)
X, BAD = LOANS.drop(columns="loan_status"), LOANS["loan_status"] == "Charged Off"
QUICK = LoanClassifier(rounds=40, xgboost={"eta": 0.1})


def test_it_clones_and_cross_validates_on_raw_loans_without_reading_the_repayments():
    assert is_classifier(QUICK) and clone(QUICK).get_params() == QUICK.get_params()
    scores = cross_val_score(QUICK, X, BAD, cv=3, scoring="roc_auc", error_score="raise")
    assert 0.62 < scores.min() <= scores.max() < 0.8
    with pytest.raises(NotFittedError):
        QUICK.predict(X)


def test_it_is_the_model_that_fit_gives():
    fitted = pickle.loads(pickle.dumps(clone(QUICK).fit(X, BAD)))
    model = fit(X.assign(bad=BAD), label={"column": "bad"}, rounds=40, xgboost={"eta": 0.1})
    expected = model.score(X)["probability"].tolist()
    assert fitted.predict_proba(X.iloc[:, ::-1])[:, 1].tolist() == expected
    assert fitted.predict_proba(pl.from_pandas(X))[:, 1].tolist() == expected
    assert list(fitted.feature_names_in_) == list(X)


@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "sparse"])
def test_it_ends_a_pipeline(threshold):
    columns = make_column_transformer(
        (StandardScaler(), ["revol_util", "dti", "annual_inc", "loan_amnt", "delinq_2yrs"]),
        (OneHotEncoder(), ["purpose", "addr_state"]),
        sparse_threshold=threshold,
    )
    pipeline = make_pipeline(columns, clone(QUICK)).fit(X[:2000], BAD[:2000])
    assert roc_auc_score(BAD[2000:], pipeline.predict_proba(X[2000:])[:, 1]) > 0.62


def test_a_search_reaches_into_xgboosts_parameters():
    search = GridSearchCV(
        QUICK, {"xgboost__max_depth": [1, 2]}, cv=2, scoring="neg_log_loss", error_score="raise"
    )
    best = search.fit(X, BAD).best_estimator_
    assert best.xgboost == {"eta": 0.1, "max_depth": search.best_params_["xgboost__max_depth"]}
    assert QUICK.xgboost == {"eta": 0.1} and len(set(search.cv_results_["mean_test_score"])) == 2


@pytest.mark.parametrize(
    "classes", [["bad", "good"], [-1, 1], list(range(12))], ids=["words", "signs", "twelve"]
)
def test_columns_follow_the_classes_whatever_they_are(classes):
    random = np.random.default_rng(0)
    positions = random.integers(len(classes), size=1500)
    matrix = np.eye(len(classes))[positions] + random.normal(
        0, 0.4 if len(classes) > 2 else 0.7, (1500, len(classes))
    )
    y = np.array(classes)[positions]
    fitted = LoanClassifier(rounds=20, xgboost={"eta": 0.3}).fit(matrix, y)
    assert list(fitted.classes_) == classes and fitted.score(matrix, y) > 0.65
    np.testing.assert_allclose(fitted.predict_proba(matrix).sum(axis=1), 1)


def test_a_leak_and_an_unreadable_row_are_errors():
    assert "gives the label away" in message(clone(QUICK).fit, X[["dti"]].assign(fee=BAD), BAD)
    assert "dti" in message(clone(QUICK).fit(X, BAD).predict, X[:100].assign(dti=["high", *X["dti"][1:100]]))


def baselines(names, folder):
    settings = LoansSettings.parse({"baselines": names})
    loans = clean_tables([as_raw(LOANS)], settings.cleaning()).loans
    encoder = Encoder.fit(loans.features())
    train, test = (loans.select(rows).encode(encoder) for rows in (np.s_[:2000], np.s_[2000:]))
    grades = np.full(2000, np.nan), np.full(1000, np.nan)
    predicted, _ = predict_baselines(
        names, find_plugins(settings, folder), train, test, grades, encoder, loans.target, 0
    )
    scores = {name: measure(each, test.labels, "binary") for name, each in predicted.items()}
    return scores, [(encoder.expand(rows.coded, linear=True), rows.labels) for rows in (train, test)]


def test_any_classifier_is_a_baseline(tmp_path):
    write_manuals_modules(tmp_path)
    names = [
        "sklearn.naive_bayes.GaussianNB",
        "sklearn.naive_bayes:MultinomialNB",
        "sklearn.svm.LinearSVC",
        "sklearn.ensemble.ExtraTreesClassifier",
        "xgboost.XGBClassifier",
        "my_baselines.shallow",
    ]
    scores, (train, (matrix, labels)) = baselines(names, tmp_path)
    assert list(scores) == names and all(each["auc"] > 0.55 for each in scores.values())
    expected = roc_auc_score(labels, GaussianNB().fit(*train).predict_proba(matrix)[:, 1])
    assert scores[names[0]]["auc"] == pytest.approx(expected)
    assert baselines(names[3:4], tmp_path)[0][names[3]] == scores[names[3]]


@pytest.mark.parametrize(
    ("name", "words"),
    [("sklearn.linear_model.Ridge", "not a scikit-learn classifier"), ("sklearn.svm.Nothing", "Nothing"),
     ("sklearn.ensemble.VotingClassifier", "a variable"), ("forrest", "'forest'")],
)  # fmt: skip
def test_what_is_no_classifier_is_refused(tmp_path, name, words):
    assert words in message(baselines, [name], tmp_path)
