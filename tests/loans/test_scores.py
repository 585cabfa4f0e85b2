"""What a score says besides its probability."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import fitmill
from books import QUICK, make_book
from fitmill.core.text import normalize_name
from fitmill.loans import fit, score
from fitmill.loans.data import lendingclub
from fitmill.loans.data.profiles import LENDINGCLUB
from fitmill.loans.data.wording import read_wording
from fitmill.loans.sample import generate_loans
from harness import message

NEW, BOOK = generate_loans(1500, seed=1), make_book()
WORDING = "column,wording,unit,group\nincome,yearly pay,euros,means\ndebt,the debt ratio,,means\n"


@pytest.fixture(scope="module")
def model():
    return fit(generate_loans(4000), rounds=80)


@pytest.fixture(scope="module")
def other():
    return fit(BOOK, **QUICK)


def phrases(table):
    """A row per reason, with its column and its words."""
    parts = table[table["reasons"] != ""][["reasons", "explanation"]].map(lambda text: text.split("; "))
    return parts.explode(["reasons", "explanation"])


@pytest.mark.parametrize(
    ("asked", "points", "odds", "doubling"),
    [({}, 600, 50, 20), ({"points": 0, "odds": 1, "doubling": 100}, 0, 1, 100)],
)
def test_points_rise_by_one_step_as_the_odds_double(model, asked, points, odds, doubling):
    table = score(model, NEW, **asked)
    factor = doubling / np.log(2)
    expected = points - factor * np.log(odds) + factor * np.log(1 / table["probability"] - 1)
    assert (table["points"] - expected).abs().max() <= 0.5 and (table["points"] % 1 == 0).all()


def test_a_cutoff_adds_a_decision_that_approves_up_to_it(model):
    plain = score(model, NEW)
    cutoff = plain["probability"][3]
    decided = score(model, NEW.assign(dti=NEW["dti"].astype(str).mask(NEW.index == 0, "high")), cutoff=cutoff)
    assert "decision" not in plain and pd.isna(decided["decision"][0]) and pd.isna(decided["points"][0])
    assert (decided["decision"] == "approve")[1:].equals((plain["probability"] <= cutoff)[1:])
    assert "a probability" in message(score, model, NEW, cutoff=620)
    assert model.answer(NEW, {"cutoff": cutoff}).to_pandas()[1:].equals(decided[1:])
    assert "'cut'" in message(model.answer, NEW, {"cut": 0.1})


def test_a_lenders_scale_stays_with_its_model_and_yields_to_one_at_scoring(tmp_path):
    bands = {"C": 1, "A": 0.05, "B": 0.15}
    own = fitmill.load(fit(BOOK, score={"bands": bands, "cutoff": 0.15}, **QUICK).save(tmp_path / "model"))
    table = own.score(BOOK)
    expected = pd.cut(table["probability"], [0, 0.05, 0.15, 1], labels=["A", "B", "C"])
    assert table["band"].tolist() == expected.tolist() and set(expected) == set(bands)
    assert (table["decision"] == "decline").equals(table["band"] == "C")
    assert set(own.score(BOOK, bands={"in": 0.3, "out": 1})["band"]) == {"in", "out"}


@pytest.mark.parametrize(
    "bands", [{}, {"A": 0.1}, {"A": 0.1, "B": 0.1, "C": 1}, {"A": 0, "B": 1}, {"A": 5, "B": 100}]
)
def test_bands_must_cover_every_probability_once(model, bands):
    assert "highest probability" in message(score, model, NEW, bands=bands)


def test_a_model_of_numbers_has_no_points_and_refuses_a_cutoff():
    number = fit(BOOK, label={"column": "debt"}, xgboost={"objective": "reg:squarederror"}, rounds=5)
    assert "points" not in number.score(BOOK) and "good and bad" in message(number.score, BOOK, cutoff=0.5)


def test_as_of_stands_for_the_issue_date_of_an_application(model):
    undated = NEW.drop(columns="issue_d")
    expected = score(model, NEW.assign(issue_d="Mar-2014"))
    for as_of in ("2014-03", "2014-03-31", date(2014, 3, 5), pd.Timestamp("2014-03-05")):
        pd.testing.assert_frame_equal(score(model, undated, as_of=as_of), expected)
    assert not score(model, undated)["probability"].equals(expected["probability"])
    assert score(model, NEW, as_of="2020-01").equals(score(model, NEW))
    assert "written as" in message(score, model, NEW, as_of="03/04/2014")


def test_the_lenders_grade_and_rate_are_one_reason(model):
    reasons = phrases(score(model, NEW))["reasons"]
    of_grade = reasons.isin(["grade", "sub_grade", "int_rate"]).groupby(level=0).sum()
    assert of_grade.max() == 1 and of_grade.mean() > 0.3 and reasons.groupby(level=0).size().max() == 4


def test_an_explanation_has_the_applicants_own_values(model):
    told = phrases(score(model, NEW)).join(NEW)
    expected = {
        "annual_inc": lambda row: f"yearly income is {row.annual_inc:,.0f}",
        "sub_grade": lambda row: f"the lender's grade is {row.sub_grade}",
        "grade": lambda row: f"the lender's grade is {row.grade}",
        "int_rate": lambda row: f"the interest rate is {float(row.int_rate[:-1]):g}%",
        "term": lambda row: f"the term is {row.term.strip()}",
        "purpose": lambda row: f"the loan's purpose is {row.purpose.replace('_', ' ')}",
        "addr_state": lambda row: f"the state of residence is {row.addr_state}",
    }
    checked = told[told["reasons"].isin(expected)]
    assert checked["reasons"].nunique() >= 5
    assert checked["explanation"].tolist() == [expected[row.reasons](row) for row in checked.itertuples()]


def test_a_blank_is_a_blank_and_a_code_is_a_code():
    stand_in = np.select([BOOK.index % 10 == 0, BOOK.index % 10 == 1], [np.nan, -7], BOOK["income"])
    book = BOOK.assign(income=stand_in, default=BOOK["default"] | ((BOOK.index % 20 < 2) * 1))
    told = phrases(fit(book, data={"missing": [-7]}, **QUICK).score(book)).query("reasons == 'income'")
    assert set(told["explanation"][told.index % 10 == 0]) == {"income is blank"}
    assert set(told["explanation"][told.index % 10 == 1]) == {"income has the code -7"}


def test_lendingclubs_wording_covers_its_columns():
    wording = read_wording(LENDINGCLUB.wording)
    assert set(wording) == set(map(normalize_name, [*lendingclub.AT_APPLICATION, *lendingclub.RATIOS]))
    assert all(words.wording and ";" not in words.wording for words in wording.values())


@pytest.mark.parametrize(
    "text",
    [
        WORDING,
        WORDING.replace(",", ";").replace("column", "Column") + "\n\n",
        WORDING.replace("income,", "INCOME,"),
    ],
)
def test_a_file_words_and_groups_another_lenders_columns(other, tmp_path, text):
    (tmp_path / "words.csv").write_text(text)
    plain, worded = other.score(BOOK), other.score(BOOK, wording=tmp_path / "words.csv")
    assert worded["probability"].equals(plain["probability"])
    assert plain["reasons"].str.contains("income.*debt").any()
    assert not worded["reasons"].str.contains("income.*debt|debt.*income").any()
    told = phrases(worded).query("reasons == 'income'").join(BOOK)
    assert told["explanation"].tolist() == [f"yearly pay is {pay:,.0f} euros" for pay in told["income"]] != []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("column,wording\nsalary,pay\n", "none of the model's columns"),
        ("column,wording,grop\nincome,pay,means\n", "needs a header"),
        ("column,wording\nincome,pay\nIncome,wages\n", "more than one row for Income"),
    ],
)
def test_a_wrong_wording_file_is_refused(other, tmp_path, text, words):
    (tmp_path / "words.csv").write_text(text)
    assert words in message(other.score, BOOK, wording=tmp_path / "words.csv")


def test_a_score_names_its_model_also_once_saved(model, other, tmp_path):
    (name,) = set(score(model, NEW)["model"])
    assert name == fitmill.load(model.save(tmp_path)).score(NEW)["model"][0] != other.score(BOOK)["model"][0]
