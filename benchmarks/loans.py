"""The default loan model: its accuracy beside other boosters, and a year of monthly retraining."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold

import fitmill
from benchmarks.inputs import real
from benchmarks.timing import heading, row, seconds, workspace
from fitmill.loans import LoanClassifier
from fitmill.loans.boosting.parameters import TREE_DEFAULTS
from fitmill.loans.data.cleaning import clean_tables
from fitmill.loans.data.columns import header_names
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans
from fitmill.loans.settings import LoansSettings
from fitmill.reading.files import read_raw_table

TABLES = {
    "German credit": ("german-credit.csv", "creditability"),
    "HELOC": ("heloc.csv", "RiskPerformance"),
    "Give Me Some Credit": ("give-me-some-credit.csv.zip", "SeriousDlqin2yrs"),
    "Home Credit": ("home-credit-sample.tsv.gz", "TARGET"),
    "Polish firms": ("polish-firms.csv.gz", "class"),
    "credit-risk": ("credit-risk.csv.gz", "loan_status"),
}
MONTHS = pd.period_range("2010-03", periods=13, freq="M")
"""The first model, and twelve more."""

Predict = Callable[[pd.DataFrame, np.ndarray, pd.DataFrame], np.ndarray]


def _clean(path: Path, label: str | None = None) -> Loans:
    settings = LoansSettings.parse({"label": {"column": label}})
    raw = read_raw_table(path, settings.data, header_names(settings.label))
    return clean_tables([raw], settings.cleaning()).loans


def _lightgbm(train: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    from lightgbm import LGBMClassifier

    return np.asarray(LGBMClassifier(verbose=-1).fit(train, labels).predict_proba(test))


def _catboost(train: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    from catboost import CatBoostClassifier

    categories = list(train.select_dtypes("category"))
    train, test = (
        each.assign(**{name: each[name].cat.codes for name in categories}) for each in (train, test)
    )
    model = CatBoostClassifier(verbose=0, cat_features=categories, allow_writing_files=False)
    return np.asarray(model.fit(train, labels).predict_proba(test))


def _fitmill(train: pd.DataFrame, labels: np.ndarray, test: pd.DataFrame) -> np.ndarray:
    return LoanClassifier().fit(train, labels).predict_proba(test)


def compare_accuracy() -> None:
    """All sides get the columns that fitmill would use, so none gets an id or a protected trait."""
    heading(
        "Default settings: mean AUC and time of five folds",
        "Table",
        "LightGBM",
        "CatBoost",
        "fitmill",
        "Lead",
    )
    leads = []
    for name, (file, label) in TABLES.items():
        loans = _clean(real(f"loans/{file}"), label)
        table, labels = loans.features(), loans.labels.astype(int)
        table.columns = pd.Index([f"x{position}" for position in range(table.shape[1])])
        results = [_cross_validate(predict, table, labels) for predict in (_lightgbm, _catboost, _fitmill)]
        leads.append(results[2][0] - max(results[0][0], results[1][0]))
        row(name, *(f"{auc:.4f}, {seconds(took)}" for auc, took in results), f"{leads[-1]:+.4f}")
    row("Mean", "", "", "", f"{np.mean(leads):+.4f}")


def _cross_validate(predict: Predict, table: pd.DataFrame, labels: np.ndarray) -> tuple[float, float]:
    began = time.perf_counter()
    aucs = [
        roc_auc_score(labels[test], predict(table.iloc[train], labels[train], table.iloc[test])[:, 1])
        for train, test in StratifiedKFold(5, shuffle=True, random_state=0).split(table, labels)
    ]
    return float(np.mean(aucs)), time.perf_counter() - began


def _plain_refit(known: Loans, later: Loans) -> np.ndarray:
    """One uncalibrated booster with the same directions: its rounds from the latest fifth, then all loans."""
    encoder = Encoder.fit(known.features())
    ways = [known.schema.profile.directions.get(encoder.names[slot], 0) for slot in encoder.owners(False)]
    parameters = TREE_DEFAULTS | {"objective": "binary:logistic", "monotone_constraints": tuple(ways)}

    def matrix(loans: Loans) -> xgboost.DMatrix:
        return xgboost.DMatrix(encoder.for_trees(loans.encode(encoder).coded), loans.labels)

    late = (known.metadata["time"] >= known.metadata["time"].quantile(0.8)).to_numpy()
    stopped = xgboost.train(
        parameters,
        matrix(known.select(~late)),
        1000,
        evals=[(matrix(known.select(late)), "late")],
        early_stopping_rounds=50,
        verbose_eval=False,
    )
    return xgboost.train(parameters, matrix(known), stopped.best_iteration + 1).predict(matrix(later))


def retrain_monthly() -> None:
    """Each month's run has the final outcomes of all loans issued by then, which no lender would have had."""
    heading(
        "LendingClub, retrained monthly and judged on the next three months",
        *(
            "Loans up to",
            "Promoted",
            "Log loss",
            "Plain refit",
            "Mean for April 2010's loans",
            "Mean for late 2011's",
        ),
    )
    path = real("loans/LoanStats3a.csv.zip")
    loans = _clean(path)
    book = pd.read_csv(path, skiprows=1, dtype=str)
    book = book[book["loan_status"].isin(["Fully Paid", "Charged Off"])]
    issued = pd.to_datetime(book["issue_d"], format="%b-%Y").dt.to_period("M")
    fixed, times = (book[issued == MONTHS[1]], book[issued >= "2011-11"]), loans.metadata["time"].to_numpy()
    results = []
    with workspace() as folder:
        for month in MONTHS:
            run = fitmill.train("loans", book[issued <= month], settings={"baselines": []}, workspace=folder)
            coming = book[(issued > month) & (issued <= month + 3)]
            own = log_loss(coming["loan_status"] == "Charged Off", run.model.score(coming)["probability"])
            later = loans.select((times > month.ordinal) & (times <= month.ordinal + 3))
            plain = log_loss(later.labels, _plain_refit(loans.select(times <= month.ordinal), later))
            results.append((own, plain, *(run.model.score(each)["probability"].mean() for each in fixed)))
            row(month, "yes" if run.promoted else run.verdict, *(f"{value:.4f}" for value in results[-1]))
    own, plain, *means = np.transpose(results)
    row(
        "Mean",
        "",
        f"{own.mean():.5f}",
        f"{plain.mean():.5f}",
        *(f"largest move {np.abs(np.diff(each)).max():.4f}" for each in means),
    )
