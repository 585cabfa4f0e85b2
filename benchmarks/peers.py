"""Other libraries' fits. Each starts from a DataFrame, as fitmill's does."""

import contextlib
import io
import threading
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from fitmill.core.parallel import thread_count

Predict = Callable[[pd.DataFrame], np.ndarray]
Fit = Callable[[], Predict]


class Indexed(NamedTuple):
    """The dense indices that the peers need."""

    users: np.ndarray
    user_ids: pd.Index
    items: np.ndarray
    item_ids: pd.Index

    @classmethod
    def of(cls, train: pd.DataFrame) -> Indexed:
        return cls(*pd.factorize(train["user"]), *pd.factorize(train["item"]))

    def predicting(
        self, train: pd.DataFrame, predict: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> Predict:
        """The training mean for a pair with an unknown id."""

        def answer(test: pd.DataFrame) -> np.ndarray:
            users, items = self.user_ids.get_indexer(test["user"]), self.item_ids.get_indexer(test["item"])
            known, predictions = (users >= 0) & (items >= 0), np.full(len(test), train["rating"].mean())
            predictions[known] = predict(users[known], items[known])
            return predictions

        return answer


def libmf(train: pd.DataFrame, iterations: int, penalty: float) -> Predict:
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        from libmf import mf
    index, rows = Indexed.of(train), np.empty((len(train), 3), np.float32)
    rows[:, 0], rows[:, 1], rows[:, 2] = index.users, index.items, train["rating"]
    penalties = {"lambda_p1": 0, "lambda_q1": 0, "lambda_p2": penalty, "lambda_q2": penalty}
    model = mf.MF(k=64, nr_iters=iterations, nr_threads=thread_count(), quiet=True, **penalties)
    # About once in fifty fits, LIBMF's threads deadlock as they end. The median passes over the retry.
    worker = threading.Thread(target=model.fit, args=(rows,), daemon=True)
    worker.start()
    worker.join(5 + iterations * len(rows) / 1e7)
    if worker.is_alive():
        return libmf(train, iterations, penalty)
    return index.predicting(
        train, lambda users, items: np.einsum("nk,nk->n", model.p_factors()[users], model.q_factors()[items])
    )


def cmfrec(train: pd.DataFrame, iterations: int) -> Predict:
    """Its authors' settings for MovieLens: rank 50, and a penalty of 0.05 scaled by the counts."""
    from cmfrec import CMF

    index = Indexed.of(train)
    matrix = sparse.coo_matrix((train["rating"], (index.users, index.items)), dtype=np.float32)
    options = {"use_cg": True, "finalize_chol": False, "use_float": True, "precompute_for_predictions": False}
    model = CMF(
        k=50,
        niter=iterations,
        lambda_=0.05,
        scale_lam=True,
        nthreads=thread_count(),
        verbose=False,
        **options,
    )
    return index.predicting(train, model.fit(matrix).predict)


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


def implicit_lists(
    train: pd.DataFrame, factors: int, iterations: int, penalty: float, confidence: pd.Series | float
) -> Callable[[], pd.DataFrame]:
    """Fits implicit's ALS, and returns the work of listing ten unseen items for every user."""
    from implicit.als import AlternatingLeastSquares

    index = Indexed.of(train)
    weights = np.broadcast_to(confidence, len(train))
    matrix = sparse.csr_matrix((weights, (index.users, index.items)), dtype=np.float32)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            factors, regularization=penalty, iterations=iterations, use_gpu=False, random_state=0
        )
        model.fit(matrix, show_progress=False)

    def recommend() -> pd.DataFrame:
        lists = model.recommend(np.arange(matrix.shape[0]), matrix, N=10)[0]
        ranks = np.tile(np.arange(10) + 1, len(lists))
        return pd.DataFrame(
            {"user": index.user_ids.repeat(10), "rank": ranks, "item": index.item_ids[lists.ravel()]}
        )

    return recommend
