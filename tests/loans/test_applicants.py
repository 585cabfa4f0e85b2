"""One reading of an applicant, from a file, a table or a request, and a warning where it is odd."""

import numpy as np
import pandas as pd
import pytest

from books import QUICK, make_book
from fitmill.loans import fit
from fitmill.loans.sample import generate_loans
from fitmill.loans.scoring import score_table
from fitmill.loans.settings import LoanFileSettings
from fitmill.reading.files import read_raw_table

RANDOM = np.random.default_rng(3)
BOOK = make_book().drop(columns="issue_date")
BOOK["guarantor"] = RANDOM.random(3000) < 0.6 - 0.3 * BOOK["default"]
BOOK["branch"] = np.where(
    RANDOM.random(3000) < 0.2 + 0.3 * BOOK["default"], "02", RANDOM.choice(["01", "HQ"], 3000)
)
BOOK["term"] = np.where(RANDOM.random(3000) < 0.2 + 0.3 * BOOK["default"], "60 months", "36 months")
ONE = BOOK[:1].assign(guarantor=True, branch="02", term="60 months", income=80_500, debt=0.5)


@pytest.fixture(scope="module")
def model():
    return fit(BOOK, **QUICK)


def score_every_way(model, frame, folder):
    """The one table that a file, the table and a request's records give."""
    frame.to_csv(path := folder / "applicants.csv", index=False, sep=";")
    table = model.score(frame := frame.reset_index(drop=True))
    from_file = score_table(model, read_raw_table(path, LoanFileSettings(), model.wanted), LoanFileSettings())
    pd.testing.assert_frame_equal(from_file[0].to_pandas(), table)
    pd.testing.assert_frame_equal(model.answer(pd.DataFrame(frame.to_dict("records")), {}).to_pandas(), table)
    return table


@pytest.mark.parametrize(
    "spelling",
    [
        {"guarantor": 1},
        {"guarantor": "Yes"},
        {"branch": 2},
        {"branch": "2.0"},
        {"term": "5 years"},
        {"term": 60},
        {"income": "80.500", "debt": "0,5"},
    ],
    ids=str,
)
def test_another_spelling_is_the_same_value(model, spelling, tmp_path):
    pd.testing.assert_frame_equal(score_every_way(model, ONE.assign(**spelling), tmp_path), model.score(ONE))
    assert model.score(ONE.assign(**dict.fromkeys(spelling)))["warnings"][0]


def test_true_is_1_in_a_column_of_numbers():
    model = fit(BOOK.astype({"guarantor": int}), **QUICK)
    first, second, third = model.score(ONE.iloc[[0] * 3].assign(guarantor=["1", "TRUE", "false"]))[
        "probability"
    ]
    assert first == second < third


def test_years_and_months_of_lendingclubs_columns():
    loans = generate_loans(1500)
    model, five = fit(loans, rounds=60), loans[:5].assign(term=" 60 months", emp_length="2 years")
    pd.testing.assert_frame_equal(
        model.score(five.assign(term="5 years", emp_length="24 months")), model.score(five)
    )


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"income": 8_050_000}, "income is far above the training range"),
        ({"income": 80.5}, "income is far below the training range"),
        ({"late": -5}, "late is far below the training range"),
        ({"branch": "Leeds"}, "branch has a value unseen in training, read as blank"),
        ({"debt": np.nan}, "debt is blank, as it hardly ever was in training"),
    ],
)
def test_an_odd_row_is_scored_with_a_warning(model, change, warning, tmp_path):
    table = score_every_way(model, pd.concat([ONE, ONE.assign(**change)]), tmp_path)
    assert table["warnings"].tolist() == ["", warning] and table["probability"].notna().all()


def test_usual_rows_get_no_warning_and_a_column_that_is_blank_throughout_does():
    model, new = fit(generate_loans(3000), rounds=200), generate_loans(2000, seed=1)
    assert "delinq_2yrs" in [feature.name for feature in model.needed]
    assert model.score(new)["warnings"].ne("").mean() < 0.002
    assert model.score(new.assign(delinq_2yrs=None))["warnings"].str.contains("blank throughout").all()


def test_a_blank_row_and_an_unreadable_one_get_a_cause_and_stop_no_other(model, tmp_path):
    frame = BOOK[:5].astype(object)
    frame.loc[0, "income"] = "unknown amount"
    frame.loc[1, frame.columns[1:]] = None
    table = score_every_way(model, frame, tmp_path)
    assert table["probability"].isna().tolist() == [True, True, False, False, False]
    assert "income cannot be read" in table["warnings"][0] and "no value" in table["warnings"][1]
