"""The cases that similar tools get wrong. tests/test_contract.py has what holds for every model."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fitmill.core.errors import TrainingError
from fitmill.ratings import fit
from fitmill.ratings.factors import Factors, Side
from fitmill.ratings.metrics import clip
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.sample import generate_ratings
from harness import as_ratings, rmse

FRAME = generate_ratings(200, 120, 9000)
TRAIN, TEST = FRAME[:8000], FRAME[8000:]
SETTINGS = {
    "auto": {},
    "gd": {"algorithm": "gd", "learning_rate": 0.002, "iterations": 200},
    "lbfgs": {"algorithm": "gd"},
    "user_sgd": {"algorithm": "user_sgd"},
    "sgd": {"algorithm": "sgd"},
    "plain": {"algorithm": "sgd", "center": False, "biases": False, "schedule": "constant"},
    "als": {"algorithm": "als"},
    "bayes": {"algorithm": "bayes", "iterations": 40},
}


def table(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


def test_a_newcomer_with_a_users_ratings_is_predicted_like_that_user():
    fitted, user = fit(TRAIN, algorithm="bayes", iterations=40), TRAIN["user"].mode()[0]
    again, _ = fitted.recommend_new(TRAIN[TRAIN["user"] == user].set_index("item")["rating"], 500)
    assert np.corrcoef(again["prediction"], fitted.predict([user] * len(again), again["item"]))[0, 1] > 0.9


def test_similar_items_are_those_rated_alike():
    twin = TRAIN[TRAIN["item"] == TRAIN["item"].mode()[0]].assign(item=9999)
    assert fit(pd.concat([TRAIN, twin])).similar(9999, 3)["item"][0] == str(TRAIN["item"].mode()[0])


@pytest.mark.parametrize("name", SETTINGS)
def test_three_by_three_at_rank_ten_without_a_penalty_is_finite(name):
    tiny = table(
        *((user, item, 1 + (3 * u + i) % 5) for u, user in enumerate("abc") for i, item in enumerate("xyz"))
    )
    penalty = {} if name == "bayes" else {"regularization": 0}
    fitted = fit(tiny, **SETTINGS[name] | {"factors": 10} | penalty)
    assert np.isfinite(fitted.predict(tiny["user"], tiny["item"])).all()


@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize("rows", [[("a", "x", 3)], [("a", "x", 3), ("b", "y", 3), ("a", "y", 3)]])
def test_ratings_that_are_all_alike_are_predicted_so(name, rows):
    assert fit(table(*rows), **SETTINGS[name]).predict(["a"], ["x"]).tolist() == [3]


@pytest.mark.parametrize("algorithm", ["sgd", "als", "bayes", "gd"])
def test_the_defaults_suit_any_scale(algorithm):
    def error(scale):
        fitted = fit(TRAIN.assign(rating=TRAIN["rating"] * scale), algorithm=algorithm, missing=[])
        return rmse(fitted.predict(TEST["user"], TEST["item"]) / scale, TEST["rating"])

    assert error(20) == pytest.approx(error(1), rel=0.05) and error(0.1) == pytest.approx(error(1), rel=0.05)


def test_007_7_and_na_are_three_users():
    fitted = fit(table(("007", "x", 1), ("7", "x", 5), ("NA", "x", 3), ("7", "y", 5)), algorithm="als")
    assert fitted.predict_table(["007", "7", "NA"], ["x"] * 3)["source"].eq("model").all()
    assert (np.diff(fitted.predict(["007", "NA", "7"], ["x"] * 3)) > 0).all()


def test_a_diverged_rate_is_never_chosen_and_all_diverged_says_what_to_try():
    good = fit(TRAIN, algorithm="sgd", learning_rate=0.01, iterations=5).predict([1], [1])
    assert fit(TRAIN, algorithm="sgd", learning_rate=[1000, 0.01], iterations=5).predict([1], [1]) == good
    for algorithm in ("sgd", "gd", "user_sgd"):
        with pytest.raises(TrainingError, match="learning_rate"):
            fit(TRAIN, algorithm=algorithm, learning_rate=[1000, 500], iterations=50)
    with pytest.raises(TrainingError):
        clip(np.array([np.nan]), (1, 5))


def test_lists_are_ranked_unclipped_and_shown_clipped():
    ratings = as_ratings(table(("a", "seen", 1), ("b", "low", 5), ("b", "high", 5)))
    users = Side.with_unknown(np.zeros((2, 1)), np.zeros(2), centered=True)
    items = Side.with_unknown(
        np.zeros((3, 1)), ratings.item_ids.map({"seen": 0, "low": 2.1, "high": 2.8}).to_numpy(), centered=True
    )
    lists = RatingsModel(ratings, Factors(users, items, 3, 3, True), (1, 5)).recommend(["a"])
    assert lists["item"].tolist() == ["high", "low"] and lists["prediction"].tolist() == [5, 5]
    assert lists["score"].tolist() == pytest.approx([5.8, 5.1])


def test_short_lists_are_not_padded():
    fitted = fit(table(("a", "x", 1), ("a", "y", 2), ("a", "z", 3), ("b", "x", 4), ("b", "y", 5)))
    assert fitted.recommend(["a", "b"], 5)[["user", "item"]].to_numpy().tolist() == [["b", "z"]]


def test_lists_for_all_of_100_000_users_take_bounded_memory():
    users = np.arange(300_000) // 3
    frame = pd.DataFrame({"user": users, "item": np.arange(300_000) % 5000, "rating": 1 + users % 5})
    fitted = fit(frame, algorithm="sgd", factors=8, iterations=1)
    tracemalloc.start()
    rows = sum(len(piece) for piece in fitted.recommend_batches())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 1_000_000 and peak < 200e6


def test_bayes_knows_how_unsure_it_is():
    fitted = fit(TRAIN, algorithm="bayes")
    answers = fitted.predict_table(TEST["user"], TEST["item"])
    assert (
        abs(answers["prediction"] - TEST["rating"].to_numpy()) < 1.645 * answers["uncertainty"]
    ).mean() == pytest.approx(0.9, abs=0.04)
    assert fitted.predict_table(["new"], ["new"])["uncertainty"][0] > answers["uncertainty"].quantile(0.9)


@pytest.mark.slow
def test_one_thread_and_two_agree_and_no_service_is_imported(monkeypatch):
    script = """
import sys
from fitmill.ratings import fit
from fitmill.ratings.sample import generate_ratings
frame = generate_ratings(2000, 500, 150_000)
lists = {"ranking.enabled": True, "ranking.rounds": 9, "ranking.factors": 16, "ranking.confidence": 4}
for options in ({"algorithm": "sgd", "settings": lists}, {"algorithm": "bayes", "iterations": 10}):
    model = fit(frame, **options)
    print(model.predict(frame.user, frame.item).sum(), model.recommend().score.sum())
assert not {"prefect", "mlflow"} & set(sys.modules)
"""
    outputs = []
    for threads in "12":
        for name in ("NUMBA_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS"):
            monkeypatch.setenv(name, threads)
        outputs.append(
            subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
        )
    assert outputs[0] == outputs[1] != ""
