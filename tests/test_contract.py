"""One contract for every model: each built-in algorithm, a user's own, and each kind of loan model."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fitmill
from fitmill import loans, ratings
from fitmill.core import PIPELINES
from fitmill.loans.sample import generate_loans
from fitmill.ratings.algorithms import BUILT_IN
from fitmill.ratings.sample import generate_ratings
from harness import message, rmse, write_manuals_modules

FRAME = generate_ratings(200, 120, 9000)
TRAIN, TEST = FRAME[:8000], FRAME[8000:]
LOANS, APPLICANTS = generate_loans(2500), generate_loans(200, seed=1)
RATINGS = {name: {"algorithm": name} for name in BUILT_IN} | {
    "auto": {},
    "plain gd": {"algorithm": "gd", "learning_rate": 0.002, "iterations": 200},
    "plain sgd": {"algorithm": "sgd", "center": False, "biases": False, "schedule": "constant"},
    "own": {"algorithm": "my_models.ResidualSvd"},
    "own, ranked": {"algorithm": "my_models:ResidualSvd", "ranking": True},
    "own, iterative": {"algorithm": "stepwise.Biases", "iterations": [1, 5], "early_stopping": 2},
}
LOAN_MODELS = {
    "trees": {},
    "linear": {"xgboost": {"booster": "gblinear"}},
    "number": {"label": {"column": "revol_util"}, "xgboost": {"objective": "reg:squarederror"}},
    "classes": {"label": {"column": "term"}, "xgboost": {"objective": "multi:softprob"}},
}
STEPWISE = """
from __future__ import annotations
from dataclasses import dataclass
import numpy as np
from fitmill.ratings import IterativeAlgorithm

@dataclass
class Fitted:
    sides: np.ndarray
    users: int
    def score(self, user_index, item_index):
        user, item = self.sides[user_index], self.sides[self.users + item_index]
        return user + item + 0.1 * user * item

class Trainer:
    def __init__(self, ratings):
        self.ratings, self.users = ratings, len(ratings.user_ids)
        self.sides = np.zeros(self.users + len(ratings.item_ids))
    def advance(self, most, ceiling):
        ratings = self.ratings
        for index in (ratings.user_index, self.users + ratings.item_index):
            errors = ratings.values - self.snapshot().score(ratings.user_index, ratings.item_index)
            counts = np.bincount(index, None, len(self.sides))
            self.sides += np.bincount(index, errors, len(self.sides)) / (counts + 3)
        return 1, np.array([errors @ errors])
    def snapshot(self):
        return Fitted(self.sides.copy(), self.users)

class Biases(IterativeAlgorithm):
    def start(self, ratings, seed):
        return Trainer(ratings)
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Gives a model by its name. The users' modules are gone once the models are fitted."""
    folder = tmp_path_factory.mktemp("own")
    write_manuals_modules(folder)
    (folder / "stepwise.py").write_text(STEPWISE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        models = {name: ratings.fit(TRAIN, **settings) for name, settings in RATINGS.items()}
    for file in folder.glob("*.py"):
        file.unlink()
    return models | {name: loans.fit(LOANS, rounds=30, **settings) for name, settings in LOAN_MODELS.items()}


@pytest.fixture(params=[*RATINGS, *LOAN_MODELS])
def model(request, fitted):
    return fitted[request.param]


@pytest.fixture(params=RATINGS)
def recommender(request, fitted):
    return fitted[request.param]


def questions(model):
    """Rows that each get one answer, shuffled, under an index that is not their position."""
    rows = TEST[["user", "item"]] if model.pipeline == "ratings" else APPLICANTS
    return rows.sample(40, random_state=0)


def ask(model, table):
    return (
        model.predict_table(table["user"], table["item"])
        if model.pipeline == "ratings"
        else model.score(table)
    )


def test_the_contract_covers_every_pipeline(fitted):
    """tests/lists/test_recommenders.py has that of events."""
    assert {model.pipeline for model in fitted.values()} | {"events"} == set(PIPELINES)


def test_answers_keep_the_index_and_a_batch_equals_its_singles(model):
    rows = questions(model)
    answers = ask(model, rows)
    assert answers.index.equals(rows.index)
    singles = pd.concat(ask(model, rows.iloc[[at]]) for at in range(5))
    pd.testing.assert_frame_equal(answers.iloc[:5], singles, rtol=1e-5)


def test_pandas_polars_arrow_and_a_served_request_get_one_answer(model):
    rows = questions(model).reset_index(drop=True)
    for other in (pl.from_pandas(rows), pa.Table.from_pandas(rows)):
        pd.testing.assert_frame_equal(ask(model, other), ask(model, rows))
    pd.testing.assert_frame_equal(model.answer(rows, {}).to_pandas(), ask(model, rows))


def test_no_rows_get_no_answers(model):
    rows = questions(model)
    empty = ask(model, rows.iloc[:0])
    assert empty.empty and list(empty) == list(ask(model, rows))


def test_it_saves_and_loads_without_pickle(model, tmp_path):
    loaded = fitmill.load(model.save(tmp_path / "one"))
    pd.testing.assert_frame_equal(ask(loaded, questions(model)), ask(model, questions(model)))
    pd.testing.assert_frame_equal(loaded.leaderboard, model.leaderboard)
    assert json.loads((tmp_path / "one/model.json").read_text())["kind"] == model.kind == loaded.kind
    assert {path.suffix for path in tmp_path.rglob("*.*")} <= {".json", ".npy", ".parquet", ".ubj", ".py"}
    again = fitmill.load(loaded.save(tmp_path / "one"))
    pd.testing.assert_frame_equal(ask(again, questions(model)), ask(loaded, questions(model)))
    assert [path.name for path in tmp_path.iterdir()] == ["one"]


def test_it_tells_of_itself_in_a_few_lines_and_as_tables(model):
    winner = model.leaderboard["candidate"][0]
    assert model.audit.kept == len(TRAIN if model.pipeline == "ratings" else LOANS)
    assert winner in repr(model) and 3 <= len(repr(model).splitlines()) <= 7
    assert model._repr_html_().count("<table") == 2 and all(use in repr(model) for use in model.uses)


def test_it_learns_more_than_the_items_means(recommender):
    by_item = TEST["item"].map(TRAIN.groupby("item")["rating"].mean()).fillna(3.5)
    share = 0.9 if recommender.kind == "factors" else 0.97
    assert rmse(recommender.predict(TEST["user"], TEST["item"]), TEST["rating"]) < share * rmse(
        by_item, TEST["rating"]
    )


def test_unknown_ids_fall_back_down_to_the_training_mean(recommender):
    answers = recommender.predict_table([196, "196", "999", 196, "999"], [1, "1", 1, "new", "new"])
    assert answers["source"].tolist() == ["model", "model", "unknown_user", "unknown_item", "unknown_both"]
    assert answers["prediction"][0] == answers["prediction"][1]
    assert answers["prediction"][4] == pytest.approx(TRAIN["rating"].mean())
    assert answers["prediction"].between(1, 5).all()
    popular = recommender.recommend(["999"], 3)
    assert popular["source"].eq("popular").all()
    if not recommender.ranked:  # A list model knows the times, and gives what is trending.
        assert popular["score"].tolist() == TRAIN["item"].value_counts().head(3).tolist()


def test_lists_leave_out_what_was_seen_and_are_the_same_one_by_one_and_saved(recommender, tmp_path):
    lists = recommender.recommend(n=5)
    assert lists["user"].nunique() == TRAIN["user"].nunique()
    assert lists.merge(TRAIN.astype({"user": str, "item": str}), on=["user", "item"]).empty
    assert (lists.groupby("user")["score"].diff().dropna() <= 0).all()
    users = TEST["user"][:20]
    singles = pd.concat([recommender.recommend([user], 5) for user in users], ignore_index=True)
    pd.testing.assert_frame_equal(recommender.recommend(users, 5), singles, rtol=1e-4)
    pd.testing.assert_frame_equal(fitmill.load(recommender.save(tmp_path)).recommend(n=5), lists)
    assert list(recommender.recommend([])) == [
        "user",
        "rank",
        "item",
        "score",
        "prediction",
        "source",
        "reason",
        "because",
    ]


def test_a_new_user_gets_a_personal_list_and_hears_of_unknown_items(recommender):
    x, y = TRAIN["item"].value_counts().index[:2].astype(str)
    one, unknown = recommender.recommend_new({x: 5, y: 4, "zz": 4}, 500)
    other, _ = recommender.recommend_new({x: 1, y: 2}, 500)
    assert unknown == ["zz"] and not one["item"].isin([x, y]).any()
    assert one["prediction"].mean() > other["prediction"].mean()
    assert one["item"].tolist() != other["item"].tolist() or "stepwise" in recommender.kind
    assert "scale" in message(recommender.recommend_new, {x: 50})
    stranger, unknown = recommender.recommend_new({"zz": 4})
    assert unknown == ["zz"] and stranger.equals(recommender.recommend(["new"]))


def test_similar_items_are_others_from_the_nearest_down(recommender):
    similar = recommender.similar(1, 5)
    assert len(similar) == 5 and "1" not in set(similar["item"])
    assert (np.diff(similar["similarity"]) <= 0).all() and similar["similarity"].between(0, 1.0001).all()
