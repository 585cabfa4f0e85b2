"""What `fit`, `score`, `save` and `load` take, and how they refuse the rest."""

import ast
import inspect
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import fitmill
from fitmill import loans, ratings
from fitmill.core.settings import nest
from fitmill.core.spelling import Spelling
from fitmill.loans.sample import generate_loans
from fitmill.loans.settings import LoansSettings
from fitmill.ratings.sample import generate_ratings
from fitmill.ratings.settings import RatingsSettings
from harness import ROOT, message

FRAME, LOANS = generate_ratings(80, 50, 2000), generate_loans(1500)
QUICK = {"algorithm": "als", "factors": 3}
FORMS = {
    "polars": pl.from_pandas,
    "polars with categories": lambda frame: pl.from_pandas(frame).with_columns(
        pl.col(pl.String).cast(pl.Categorical)
    ),
    "arrow": pa.Table.from_pandas,
    "arrow batch": pa.RecordBatch.from_pandas,
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow-backed": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "another index": lambda frame: frame.set_axis(np.arange(len(frame))[::-1]),
    "indexed by id": lambda frame: frame.set_index(frame.columns[0]),
}


def predictions(model):
    return model.predict(FRAME["user"], FRAME["item"]).tolist()


@pytest.mark.parametrize("form", FORMS)
def test_any_table_gives_the_same_model(form):
    named = FRAME.assign(user="u" + FRAME["user"].astype(str))
    lists = [ratings.fit(table, **QUICK).recommend() for table in (named, FORMS[form](named))]
    pd.testing.assert_frame_equal(*lists)
    scores = [loans.score(loans.fit(table, rounds=10), table) for table in (LOANS, FORMS[form](LOANS))]
    pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in scores))


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix])
def test_a_sparse_matrix_is_users_by_items(kind):
    matrix = kind(sparse.coo_array((FRAME["rating"], (FRAME["user"], FRAME["item"]))))
    expected = ratings.fit(FRAME, **QUICK)
    assert predictions(ratings.fit(matrix, **QUICK)) == pytest.approx(predictions(expected), abs=1e-3)


@pytest.mark.parametrize("name", ["user", None])
def test_a_pivot_tables_index_names_its_users(name):
    named = FRAME.assign(user="u" + FRAME["user"].astype(str))
    wide = named.pivot(index="user", columns="item", values="rating").rename_axis(index=name)
    model = ratings.fit(wide, rows="users", **QUICK)
    assert model.predict_table(named["user"], named["item"])["source"].eq("model").all()


@pytest.mark.parametrize(
    "thing",
    [
        None,
        3,
        "a.csv",
        [1, 2],
        {"user": [1]},
        np.ones((3, 3)),
        FRAME["user"],
        pl.LazyFrame({"a": [1]}),
        pl.Series([1]),
    ],
    ids=lambda thing: type(thing).__name__,
)
def test_anything_else_is_refused(thing):
    model = loans.fit(LOANS, rounds=1)
    for call in (ratings.fit, loans.fit, model.score):
        assert "polars DataFrame" in message(call, thing)


def test_a_table_is_no_column_and_a_matrix_no_loans():
    assert "not one column" in message(ratings.fit(FRAME, **QUICK).recommend, FRAME)
    assert "not a table" in message(loans.fit, sparse.eye_array(3))
    assert "no columns" in message(ratings.fit, pd.DataFrame())


def test_shuffled_loans_get_their_own_scores():
    model, shuffled = loans.fit(LOANS, rounds=20), LOANS.sample(frac=1, random_state=0)
    shuffled["p"] = loans.score(model, shuffled).probability
    assert shuffled["p"].sort_index().tolist() == loans.score(model, LOANS).probability.tolist()


@pytest.mark.parametrize("function", [ratings.fit, loans.fit, loans.score, fitmill.train])
def test_parameters_are_listed(function):
    assert all(each.kind != each.VAR_KEYWORD for each in inspect.signature(function).parameters.values())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"factor": 3}, "Did you mean 'factors'"),
        ({"separator": ";"}, "no parameter 'separator'"),
        ({"settings": {"data.encoding": "utf-8"}}, "not read from a file"),
        ({"settings": {"name": "shop"}}, "fitmill.train"),
        ({"settings": {"split": {"test_share": 0.1}}}, "fitmill.train"),
        ({"algorithm": "als", "learning_rate": 0.1}, "learning_rate would have no effect"),
        ({"algorithm": "bayes", "regularization": 0.1}, "regularization would have no effect"),
        ({"algorithm": "als", "schedule": "constant"}, "schedule would have no effect"),
        ({"algorithm": "als", "settings": {"ranking.factors": 8}}, "ranking is off"),
        ({"ignore": ["timestamp"]}, "layout is long"),
        ({"folds": 3, "validation_share": 0.2}, "the folds validate"),
        ({"factors": 0}, "The setting factors cannot be 0"),
    ],
)
def test_fitting_ratings_refuses_what_it_would_ignore(options, words):
    assert words in message(ratings.fit, FRAME, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"baselines": []},
        {"refit": False},
        {"settings": {"run.executor": "dask"}},
        {"split": {"test_share": 0.3}},
        {"data": {"sheet": "a"}},
        {"data": {"absent": ["dti"]}},
        {"settings": {"loss_given_default": 0.5}},
    ],
    ids=str,
)
def test_fitting_loans_refuses_what_it_would_ignore(options):
    assert re.search("no parameter|no effect", message(loans.fit, LOANS, **options))


def test_a_single_candidate_is_validated_when_that_is_asked_for():
    assert "validation_rmse" not in ratings.fit(FRAME, **QUICK).leaderboard
    assert ratings.fit(FRAME, **QUICK, folds=3).leaderboard["validation_rmse_spread"][0] > 0


def test_settings_are_dotted_or_nested_and_may_be_numpys():
    spellings = [
        {"factors": np.array([2, 4]), "iterations": np.int64(3)},
        {"settings": {"model.factors": (2, 4), "model": {"iterations": 3}}},
        {"model.factors": range(2, 5, 2), "model.iterations": 3},
    ]
    one, *others = (ratings.fit(FRAME, algorithm="als", **options) for options in spellings)
    assert len(one.leaderboard) == 2 and all(predictions(other) == predictions(one) for other in others)
    assert nest({"xgboost.monotone_constraints": {"a.b": 1}}) == {
        "xgboost": {"monotone_constraints": {"a.b": 1}}
    }


def test_errors_speak_python_and_their_advice_works():
    zeros = FRAME.assign(rating=FRAME["rating"].where(FRAME.index % 3 == 2, 0))
    text = message(ratings.fit, zeros, **QUICK)
    assert "add missing=[0]" in text and "first on row 0" in text
    assert ratings.fit(zeros, missing=[0], **QUICK).audit.dropped == {
        "marked as not rated": (zeros["rating"] == 0).sum()
    }
    assert 'label={"column": "NAME"}' in message(loans.fit, LOANS.drop(columns="loan_status"))
    model = loans.fit(LOANS, rounds=30)
    assert 'absent=["int_rate"]' in message(model.score, LOANS.drop(columns="int_rate"))
    comma = LOANS[:1].assign(annual_inc="80,500", int_rate=10.5)
    assert 'decimal=","' in message(model.score, comma)
    pd.testing.assert_frame_equal(
        model.score(comma, decimal="."), model.score(comma.assign(annual_inc=80_500))
    )


def test_every_advice_in_the_source_can_be_respelt():
    texts = []
    for folder in ("core", "reading", "ratings", "loans", "tracking"):
        for path in (ROOT / "fitmill" / folder).rglob("*.py"):
            tree = ast.parse(path.read_text())
            inner = {
                part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values
            }
            for node in ast.walk(tree):
                parts = (
                    node.values if isinstance(node, ast.JoinedStr) else [node] if node not in inner else []
                )
                text = "".join(str(part.value) if isinstance(part, ast.Constant) else "x" for part in parts)
                texts += [text] if re.search(r"--set \S+=", text) and path.name != "spelling.py" else []
    assert len(texts) > 25
    for spelling in (Spelling(RatingsSettings), Spelling(LoansSettings)):
        assert [
            text for text in map(spelling.respell, texts) if "--set" in text or "settings={" not in text
        ] == []


def test_saving_never_replaces_a_users_files_and_loading_names_what_is_wrong(tmp_path):
    model = ratings.fit(FRAME, **QUICK)
    (model.save(tmp_path / "model") / "notes.txt").write_text("mine")
    assert "notes.txt" in message(model.save, tmp_path / "model")
    assert "is a file" in message(model.save, tmp_path / "model/notes.txt")
    assert (tmp_path / "model/notes.txt").read_text() == "mine"
    assert "no model.json" in message(fitmill.load, tmp_path)
    assert "no model yet" in message(fitmill.load, "shop@champion", tmp_path)
    (tmp_path / "model/lists/item_counts.npy").unlink()
    assert "item_counts" in message(fitmill.load, tmp_path / "model")
    (tmp_path / "model/model.json").write_text('{"format": 99}')
    assert "newer fitmill" in message(fitmill.load, tmp_path / "model")


def test_a_saved_model_holds_no_rejected_row_and_a_notebook_shows_text_as_text(tmp_path):
    frame = LOANS.astype({"dti": str}).rename(columns={"loan_status": "<b>bad</b>"})
    frame.loc[3, "dti"] = "a secret"
    model = loans.fit(frame, label={"column": "<b>bad</b>"}, rounds=2)
    assert [(row.line, row.text) for row in model.audit.rejected] == [(3, "a secret")]
    assert "secret" not in (model.save(tmp_path) / "model.json").read_text()
    assert "&lt;b&gt;bad" in model._repr_html_() and "<b>bad" not in model._repr_html_()
