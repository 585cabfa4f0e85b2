"""The pipelines as one would write them without fitmill: `python plain.py ratings|loans|loans-whole FILE`."""

import sys
from functools import partial

import mlflow
import pandas as pd
from prefect import flow, task
from prefect.cache_policies import NO_CACHE

step = task(cache_policy=NO_CACHE)
NUMBERS = """loan_amnt installment annual_inc dti delinq_2yrs inq_last_6mths mths_since_last_delinq
mths_since_last_record open_acc pub_rec revol_bal total_acc pub_rec_bankruptcies""".split()  # noqa: SIM905
CATEGORIES = "term grade sub_grade emp_length home_ownership verification_status purpose addr_state".split()  # noqa: SIM905


@step
def read_ratings(path: str) -> pd.DataFrame:
    return pd.read_csv(path, sep="\t", names=["user", "item", "rating", "time"])


@step
def split_ratings(frame: pd.DataFrame) -> tuple:
    from surprise import Dataset, Reader, model_selection

    return model_selection.train_test_split(
        Dataset.load_from_df(frame.iloc[:, :3], Reader()), 0.2, random_state=0
    )


@step
def fit_svd(parts: tuple, rate: float, iterations: int) -> tuple:
    from surprise import SVD, accuracy

    model = SVD(n_factors=64, lr_all=rate, n_epochs=iterations, reg_all=0.06, random_state=0).fit(parts[0])
    error = accuracy.rmse(model.test(parts[1]), verbose=False)
    with mlflow.start_run(nested=True):
        mlflow.log_params({"learning_rate": rate, "iterations": iterations})
        mlflow.log_metric("rmse", error)
    return error, model


@flow
def ratings(path: str) -> float:
    from prefect.utilities.annotations import quote  # Or Prefect walks every rating of every argument.

    parts = split_ratings(read_ratings(path))
    with mlflow.start_run():
        fits = [fit_svd(quote(parts), rate, count) for rate in (0.005, 0.01, 0.02) for count in (10, 20, 40)]
        error, model = min(fits, key=lambda fit: fit[0])
        mlflow.pyfunc.log_model(
            name="model",
            python_model=lambda model_input: [model.predict(*pair).est for pair in model_input],
            pip_requirements=["scikit-surprise"],
            registered_model_name="ratings",
        )
    return error


@step
def read_loans(path: str) -> pd.DataFrame:
    return pd.read_csv(path, low_memory=False)


@step
def encode_loans(frame: pd.DataFrame) -> pd.DataFrame:
    rates = {name: frame[name].str.strip(" %").astype(float) for name in ("int_rate", "revol_util")}
    table = pd.get_dummies(frame[NUMBERS + CATEGORIES].assign(**rates), dtype="float32")
    table.columns = table.columns.str.replace("<", "under")
    return table.assign(bad=frame["loan_status"] == "Charged Off")


def score_baselines(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, float]:
    """fitmill's three, on as many training rows as it gives them."""
    from sklearn import ensemble, linear_model, metrics, pipeline, preprocessing

    every, grades = train.columns.drop("bad"), train.filter(like="sub_grade").columns
    logistic = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression(C=0.1))
    forest = ensemble.RandomForestClassifier(min_samples_leaf=10, max_samples=0.5, n_jobs=-1)
    scores = {}
    for name, model, columns, rows in (
        ("sub_grade", logistic, grades, 100_000),
        ("logistic", logistic, every, 100_000),
        ("forest", forest, every, 40_000),
    ):
        model.fit(train[:rows][columns].fillna(0), train["bad"][:rows])
        scores[name] = metrics.roc_auc_score(test["bad"], model.predict_proba(test[columns].fillna(0))[:, 1])
    return scores


@step
def boost(table: pd.DataFrame, whole: bool) -> float:
    """On fitmill's shares of the rows. `whole` adds its default baselines, and its refit on all rows."""
    import xgboost
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split

    def matrix(rows: pd.DataFrame) -> xgboost.DMatrix:
        return xgboost.DMatrix(rows.drop(columns="bad"), rows["bad"])

    train, test = train_test_split(table, test_size=0.2, random_state=0)
    train, validation = train_test_split(train, test_size=0.2, random_state=0)
    watched = [(matrix(validation), "validation")]
    parameters, curves = {"objective": "binary:logistic", "max_depth": 5, "eta": 0.1}, {}
    booster = xgboost.train(
        parameters, matrix(train), 100, evals=watched, evals_result=curves, verbose_eval=False
    )
    auc = roc_auc_score(test["bad"], booster.predict(matrix(test)))
    with mlflow.start_run():
        mlflow.log_params(parameters)
        for number, loss in enumerate(curves["validation"]["logloss"]):
            mlflow.log_metric("logloss", loss, step=number)
        if whole:
            mlflow.log_metrics(score_baselines(train, test))
            booster = xgboost.train(parameters, matrix(table), 100)
        mlflow.xgboost.log_model(
            booster, name="model", pip_requirements=["xgboost"], registered_model_name="loans"
        )
    return auc


@flow
def loans(path: str, whole: bool = False) -> float:
    return boost(encode_loans(read_loans(path)), whole)


if __name__ == "__main__":
    mlflow.set_tracking_uri("sqlite:///plain.db")
    print(
        {"ratings": ratings, "loans": loans, "loans-whole": partial(loans, whole=True)}[sys.argv[1]](
            sys.argv[2]
        )
    )
