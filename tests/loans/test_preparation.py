from functools import partial

import numpy as np
import pandas as pd
import pytest

from fitmill.core.parallel import batches
from fitmill.core.raw import RawTable
from fitmill.loans import fit
from fitmill.loans.data import cleaning, columns, lendingclub
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans, store_partition
from fitmill.loans.data.splitting import describe_split, split_loans
from fitmill.loans.sample import generate_loans
from fitmill.loans.settings import LoansSettings
from fitmill.reading.files import read_raw_table
from harness import as_raw, message

LOANS = generate_loans(2000)


def clean(*frames, test=None, **options):
    settings = LoansSettings.parse(options)
    files = [frame if isinstance(frame, RawTable) else as_raw(frame) for frame in frames]
    return cleaning.clean_tables(files, settings.cleaning(), test)


def left_out(cleaned):
    unused = cleaned.columns[~cleaned.columns["used"]]
    return dict(zip(unused["column"], unused["why"], strict=True))


def other_lender(rows=1000):
    random = np.random.default_rng(0)
    income = random.lognormal(10, 0.5, rows).round()
    return pd.DataFrame({
        "Reference": np.arange(rows) + 5000,
        "customer_id": random.integers(0, 300, rows),
        "Surname": [f"name{row}" for row in range(rows)],
        "closed": "2020-01-01",
        "income": income,
        "region": random.choice(["< north", "south [b]"], rows),
        "defaulted": (random.random(rows) < 0.3 - 0.15 * (income > 22_000)).astype(int),
    })  # fmt: skip


@pytest.mark.parametrize(
    ("column", "texts", "values"),
    [
        ("emp_length", ["< 1 year", "10+ years", "n/a"], [0, 10, np.nan]),
        ("int_rate", [" 10.65%", "10.65", ""], [10.65, 10.65, np.nan]),
        ("delinq_2yrs", ["0", "", "2.0"], [0, np.nan, 2]),
        ("term", [" 36 months", "60", "36 Months"], [36, 60, 36]),
        ("earliest_cr_line", ["Jan-65", "Jan-2011", "Jan-25"], [47 * 12, 12, 87 * 12]),
        ("sub_grade", ["A1", "b2", "G5"], [1, 7, 35]),
    ],
)
def test_lendingclubs_spellings(column, texts, values):
    features = clean(LOANS[:3].assign(issue_d="Jan-2012", **{column: texts})).loans.features()
    np.testing.assert_allclose(features[column], values, rtol=1e-6)


def test_only_columns_known_at_application_are_used():
    later = dict.fromkeys(lendingclub.AFTER_ISSUE[:9], 1.0)
    cleaned = clean(LOANS.assign(**later, novelty=LOANS["dti"], zip_code="000xx", acc_now_delinq=0))
    assert len(lendingclub.AFTER_ISSUE) == 38 and not set(lendingclub.AFTER_ISSUE) & set(
        lendingclub.AT_APPLICATION
    )
    assert {*later, "novelty", "zip_code", "id", "issue_d", "loan_status"} <= set(left_out(cleaned))
    assert {"acc_now_delinq", "grade"} <= set(cleaned.loans.features())
    without = clean(LOANS, columns={"lender_model": False}).loans.features()
    assert not {*lendingclub.LENDER_MODEL, "installment_to_income"} & set(without)
    assert "after" in message(clean, LOANS, columns={"include": ["recoveries"]})


@pytest.mark.parametrize("with_dates", [True, False])
def test_young_loans_are_immature_and_not_half_bad(with_dates):
    statuses = ["Charged Off"] * 5 + ["Fully Paid"] * 5 + ["Current"] * 90
    young = LOANS[:100].assign(
        issue_d="Jun-2018", loan_status=statuses, last_pymnt_d="Dec-2018", last_credit_pull_d="Dec-2018"
    )
    young = young if with_dates else young.drop(columns=list(lendingclub.LAST_SEEN))
    assert clean(young).audit.dropped == {"immature": 100}
    assert "immature" in message(fit, young)
    assert clean(young, label={"matured_only": False}).audit.dropped == {"not finished (current)": 90}


@pytest.mark.parametrize("order", [1, -1])
def test_a_loan_in_two_files_counts_once_in_its_latest_state(order):
    earlier = LOANS[:300].assign(
        loan_status="Current", last_pymnt_d="Jan-2014", last_credit_pull_d="Jan-2014"
    )
    cleaned = clean(*[earlier, LOANS][::order])
    assert cleaned.audit.rows() == {
        "read": 2300,
        "kept": 2000,
        "dropped": {"an earlier state of the same loan": 300},
    }
    assert cleaned.loans.labels.sum() == (LOANS["loan_status"] == "Charged Off").sum()


def test_look_alike_rows_without_ids_are_one_loan_only_across_files():
    twice = pd.concat([LOANS[:50]] * 2).drop(columns="id")
    assert clean(twice).audit.kept == clean(twice, twice).audit.kept == 100


def test_row_numbers_are_not_taken_for_the_same_loans():
    first, second = LOANS[:500].assign(id=range(500)), LOANS[500:1000].assign(id=range(500))
    assert "columns.id" in message(clean, first, second)
    assert "columns.id" in message(clean, first, test=as_raw(second))
    assert clean(first, second, columns={"id": ""}).audit.kept == 1000


def test_loans_of_a_test_file_never_train():
    cleaned = clean(LOANS, test=as_raw(LOANS[1500:]))
    (window,) = split_loans(cleaned.loans, LoansSettings().split, 0)
    assert cleaned.audit.dropped == {"in the test file too": 500}
    assert np.flatnonzero(window.test).tolist() == list(range(1500, 2000)) and not window.known[1500:].any()


def test_the_default_split_is_out_of_time():
    loans, settings = clean(LOANS).loans, LoansSettings().split
    (window,) = split_loans(loans, settings, 0)
    train, validation, test = (
        loans.metadata["time"][rows] for rows in (window.train, window.validation, window.test)
    )
    assert train.max() < validation.min() <= validation.max() < test.min() == window.as_of
    assert "issue date" in describe_split(loans, window, settings)


def test_columns_have_roles_and_a_lender_a_profile():
    schema = clean(LOANS).loans.schema
    assert schema.lender == "lendingclub" and schema.roles == {"id": "id", **lendingclub.ROLES}
    own = other_lender().assign(lent=np.arange(1000) % 7 + 1)
    loans = clean(own, label={"column": "defaulted"}, columns={"id": "Reference", "amount": "lent"}).loans
    assert loans.schema.lender == "other" and loans.metadata["amount"].tolist() == own["lent"].tolist()
    assert loans.schema.roles == {
        "id": "Reference",
        "customer": "customer_id",
        "amount": "lent",
        "label": "defaulted",
    }


@pytest.mark.parametrize("size", [2000, 700, 64])
def test_any_number_of_partitions_gives_the_same_loans(size, tmp_path):
    frame = pd.concat([LOANS, LOANS[:30]], ignore_index=True)
    frame.loc[100:, "emp_length"] = frame.loc[1000:, "home_ownership"] = None
    raw, settings = as_raw(frame), LoansSettings().cleaning()
    file = [partial(raw.take, np.arange(len(raw))[rows]) for rows in batches(len(raw), size)]
    whole = cleaning.clean_tables([raw], settings)
    cleaned = cleaning.clean([file], settings, keep=partial(store_partition, tmp_path))
    cleaned.loans.write(tmp_path)
    assert cleaned.audit.rows() == whole.audit.rows() and cleaned.columns.equals(whole.columns)
    stored = Loans.read(tmp_path)
    assert stored.identities.tolist() == whole.loans.identities.tolist()
    pd.testing.assert_frame_equal(stored.features().astype(object), whole.loans.features().astype(object))


def test_one_class_is_refused():
    assert "one class" in message(fit, LOANS.assign(loan_status="Fully Paid"))
    assert "one class" in message(fit, other_lender().assign(defaulted=0), label={"column": "defaulted"})


def test_another_lenders_types_are_inferred_and_ids_left_out():
    cleaned = clean(other_lender(), label={"column": "defaulted"})
    assert {feature.name: feature.kind for feature in cleaned.loans.schema.features} == {
        "income": "number",
        "region": "category",
    }
    assert "label.column" in message(clean, other_lender())
    words = other_lender().assign(defaulted=["a", "b", "c", "a"] * 250)
    assert "label.bad" in message(clean, words, label={"column": "defaulted"})
    assert "label.good" in message(clean, words, label={"column": "defaulted", "bad": "a"})
    assert clean(words, label={"column": "defaulted", "bad": "A", "good": "b"}).audit.dropped == {
        "another label (c)": 250
    }


@pytest.mark.parametrize(
    "leak",
    [
        lambda bad, noise: bad * (noise > 0.7) * noise,
        lambda bad, noise: np.where(bad & (noise > 0.5), noise, np.nan),
        lambda bad, noise: np.where(bad & (noise > 0.5), "collections", np.where(noise > 0.3, "x", "y")),
        lambda bad, noise: bad + noise / 2,
        lambda bad, noise: (1 - bad) * noise,
    ],
)
def test_a_column_that_gives_the_label_away_stops_the_run(leak):
    frame = other_lender()
    frame["fee"] = leak(frame["defaulted"].to_numpy(), np.random.default_rng(1).random(1000))
    label = {"column": "defaulted"}
    assert "The column fee gives the label away" in message(fit, frame, label=label)
    assert "fee" not in fit(frame, label=label, columns={"exclude": "fee"}, rounds=2).card.encoder.names
    assert "fee" in fit(frame, label=label, columns={"include": "fee"}, rounds=2).card.encoder.names


def test_a_file_of_constant_columns_is_refused():
    assert "No column is left" in message(
        fit, pd.DataFrame({"id": range(400), "size": 5, "bad": np.arange(400) % 2}), label={"column": "bad"}
    )


def test_an_allowed_lendingclub_column_is_screened_too():
    assert "pub_rec" in message(fit, LOANS.assign(pub_rec=LOANS["recoveries"]))


@pytest.mark.parametrize("linear", [False, True])
def test_the_encoder_keeps_zero_from_blank_and_knows_only_training_levels(linear):
    features = pd.DataFrame(
        {"count": np.array([0, np.nan, 2, 0], "f4"), "home": pd.Categorical(["own", "rent", "own", "any"])}
    )
    encoder = Encoder.fit(features[:3])
    matrix = np.nan_to_num(encoder.expand(encoder.code(features), linear=linear), nan=-9)
    absent = 0 if linear else -9
    assert matrix[:, -2:].tolist() == [[1, absent], [absent, 1], [1, absent], [absent, absent]]
    assert matrix[0, :-2].tolist() == matrix[3, :-2].tolist() != matrix[1, :-2].tolist()
    assert encoder.count_unseen(
        {name: column.array for name, column in features.items()}, encoder.code_matrix(features), True
    ) == {"home": {"any": 1}}


@pytest.mark.parametrize(
    ("name", "read", "width", "dropped", "bad"),
    [
        ("LoanStats3a.csv.zip", 42_535, 111, {"outside the credit policy": 2749}, 5670),
        ("late-2011-as-of-jan-2016.csv", 4999, 74, {"immature": 1614}, 407),
        ("oct-2016-151-columns.csv", 998, 151, {"immature": 998}, 0),
        ("2016q2-saved-by-excel.csv", 4606, 99, {"immature": 4606}, 0),
        ("dec-2018-all-current.csv", 100, 145, {"immature": 100}, 0),
        ("german-credit.csv", 1000, 21, {}, 300),
    ],
)
def test_real_files_are_accounted_for(real, name, read, width, dropped, bad):
    label = {"column": "creditability"} if name.startswith("german") else {}
    raw = read_raw_table(
        real / "loans" / name, LoansSettings().data, columns.header_names(LoansSettings().label)
    )
    cleaned = clean(raw, label=label)
    assert (cleaned.audit.read, len(raw.names), cleaned.audit.dropped) == (read, width, dropped)
    assert not [why for why in left_out(cleaned).values() if why.startswith("not on the list")]
    assert cleaned.loans.labels.sum() == bad
