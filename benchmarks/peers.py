"""Other libraries' fits. Each function prepares its input and returns the work to time."""

import contextlib
import io
import threading
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from fitmill.core.parallel import thread_count

Predict = Callable[[pd.DataFrame], np.ndarray]
Fit = Callable[[], Predict]


def _with_fallback(train: pd.DataFrame, predict: Predict) -> Predict:
    """The training mean for a pair with an unknown id."""

    def answer(test: pd.DataFrame) -> np.ndarray:
        known, predictions = (
            (test["user"].isin(train["user"]) & test["item"].isin(train["item"])).to_numpy(),
            np.full(len(test), train["rating"].mean()),
        )
        predictions[known] = predict(test[known])
        return predictions

    return answer


def libmf(train: pd.DataFrame, penalty: float) -> Fit:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from libmf import mf
    rows = train.to_numpy(np.float32).copy(order="C")

    def fit() -> Predict:
        penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": penalty, "lambda_q2": penalty}
        model = mf.MF(k=64, nr_iters=10, nr_threads=thread_count(), quiet=True, **penalties)
        # About once in fifty fits, LIBMF's threads deadlock as they end. The median passes over the retry.
        worker = threading.Thread(target=model.fit, args=(rows,), daemon=True)
        worker.start()
        worker.join(5 + len(rows) / 1e6)
        if worker.is_alive():
            return fit()
        return _with_fallback(
            train,
            lambda test: np.einsum(
                "nk,nk->n", model.p_factors()[test["user"]], model.q_factors()[test["item"]]
            ),
        )

    return fit


def cmfrec(train: pd.DataFrame) -> Fit:
    """Its authors' settings for MovieLens: rank 50, 15 sweeps, a penalty of 0.05 scaled by the counts."""
    from cmfrec import CMF

    matrix = sparse.coo_matrix((train["rating"], (train["user"], train["item"])), dtype=np.float32)

    def fit() -> Predict:
        options = {
            "use_cg": True,
            "finalize_chol": False,
            "use_float": True,
            "precompute_for_predictions": False,
        }
        model = CMF(
            k=50, niter=15, lambda_=0.05, scale_lam=True, nthreads=thread_count(), verbose=False, **options
        ).fit(matrix)
        return _with_fallback(
            train, lambda test: model.predict(test["user"].to_numpy(), test["item"].to_numpy())
        )

    return fit


def myfm(train: pd.DataFrame) -> Fit:
    """Rank 16 and 200 draws, with a group of priors for users and one for items."""
    from myfm import MyFMRegressor
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(handle_unknown="ignore")
    design, groups = encoder.fit_transform(train[["user", "item"]]), list(map(len, encoder.categories_))

    def fit() -> Predict:
        with contextlib.redirect_stderr(io.StringIO()):
            model = MyFMRegressor(rank=16).fit(
                design, train["rating"].to_numpy(float), n_iter=200, n_kept_samples=195, group_shapes=groups
            )
        return lambda test: model.predict(encoder.transform(test[["user", "item"]]))

    return fit


def implicit_vectors(
    confidence: sparse.csr_matrix, factors: int, penalty: float
) -> tuple[np.ndarray, np.ndarray]:
    """The users' and the items'."""
    from implicit.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(factors, regularization=penalty, use_gpu=False, random_state=0)
        model.fit(confidence, show_progress=False)
    return model.user_factors, model.item_factors


def implicit_lists(train: pd.DataFrame, factors: int, iterations: int = 15) -> Callable[[], np.ndarray]:
    """Fits implicit's ALS, and returns the work of listing ten unseen items for every user."""
    from implicit.als import AlternatingLeastSquares

    matrix = sparse.csr_matrix((train["rating"] / 2, (train["user"], train["item"])), dtype=np.float32)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors, regularization=10, iterations=iterations, use_gpu=False, random_state=0
        )
        model.fit(matrix, show_progress=False)
    return lambda: model.recommend(np.arange(matrix.shape[0]), matrix, N=10)[0]
