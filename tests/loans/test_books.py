"""Another lender's own book: its labels, weights, customers, codes and protected columns."""

import numpy as np
import pandas as pd
import pytest

from books import LABEL, QUICK, clean, make_book, split, train
from fitmill import load
from fitmill.loans import fit, score
from fitmill.loans.data.names import find_protected_trait
from fitmill.loans.sample import generate_loans
from harness import message

BOOK = make_book()
PLAIN = BOOK.drop(columns=["loan_id", "issue_date"])
RANDOM = np.random.default_rng(5)
NOISE = RANDOM.random(len(BOOK))


@pytest.mark.parametrize(
    "name",
    """
    sex CODE_GENDER applicant_race Ethnicity religion Nationality foreign_worker MARRIAGE maritalStatus
    NAME_FAMILY_STATUS personal_status_and_sex age AgeGroup person_age age_in_years age_at_loan
    card_holder_age DAYS_BIRTH DOB dateofbirth is_disabled customerage
    """.split(),  # noqa: SIM905
)
def test_protected_names(name):
    assert find_protected_trait(name)


@pytest.mark.parametrize(
    "name",
    [
        "mortgage",
        "OWN_CAR_AGE",
        "account_age",
        "age_of_oldest_account",
        "coverage",
        "wage",
        "trace",
        "essex",
        "ageing",
        "client_agent",
    ],
)
def test_other_names(name):
    assert not find_protected_trait(name)


def test_a_protected_column_changes_no_score_unless_it_is_included():
    book = PLAIN.assign(sex=np.where(0.3 + 0.4 * PLAIN["default"] > NOISE, "m", "f"), tribe=PLAIN["late"] % 2)
    changed = book.assign(sex=book["sex"].to_numpy()[::-1], tribe=0)
    options = QUICK | {"columns": {"protected": "tribe"}}
    model = fit(book, **options)
    for other in (model.score(changed), fit(changed, **options).score(book), model.score(PLAIN)):
        pd.testing.assert_frame_equal(other, model.score(book))
    assert "Left out as protected: sex, tribe" in " ".join(model.audit.notes) and "sex, tribe" in repr(model)
    assert fit(book, **QUICK, columns={"include": "sex"}).score(book)["reasons"].str.contains("sex").any()


@pytest.mark.parametrize(
    ("file", "label", "protected"),
    [
        ("german-credit.csv", "creditability", ["personal_status_and_sex", "age_in_years", "foreign_worker"]),
        ("home-credit-sample.tsv.gz", "TARGET", ["CODE_GENDER", "NAME_FAMILY_STATUS", "DAYS_BIRTH"]),
    ],
)
def test_real_protected_columns(real, file, label, protected):
    frame = pd.read_csv(real / "loans" / file, sep="\t" if "tsv" in file else ",")
    assert clean(frame, label={"column": label}).loans.schema.protected == protected


@pytest.mark.parametrize("name", ["repaid", "FullyPaid", "no_default", "target"])
def test_a_label_in_which_1_may_mean_good_is_a_question(name):
    book = PLAIN.drop(columns="default").assign(**{name: 1 - PLAIN["default"]})
    assert "Is 1 a good loan?" in message(fit, book, label={"column": name})
    for answer in ({"bad": 0}, {"good": 1}):
        cleaned = clean(book, label={"column": name} | answer)
        assert cleaned.loans.labels.tolist() == PLAIN["default"].tolist()
        assert f"({PLAIN['default'].mean():.1%}) are bad: {name} is 0" in cleaned.decisions[0]


@pytest.mark.parametrize("name", ["not.fully.paid", "target", "SeriousDlqin2yrs"])
def test_a_rare_1_is_bad(name):
    assert clean(PLAIN.rename(columns={"default": name}), label={"column": name}).loans.target.bad == ["1"]


def test_a_label_can_be_a_bound():
    days = np.where(PLAIN["default"] == 1, 90 + NOISE * 200 // 1, NOISE * 90 // 1)
    book = PLAIN.drop(columns="default").assign(dpd=days)
    assert ">=90" in message(clean, book, label={"column": "dpd"})
    assert (
        clean(book, label={"column": "dpd", "bad": ">= 90"}).loans.labels.tolist()
        == PLAIN["default"].tolist()
    )
    strict = clean(book, label={"column": "dpd", "bad": ">=90", "good": "<30"})
    assert strict.audit.kept == ((days >= 90) | (days < 30)).sum() and len(strict.audit.dropped) == 1


def test_weights_reach_training_calibration_and_every_figure():
    whole = make_book(12_000)
    sample = whole[(whole["default"] == 1) | (whole.index % 4 == 0)]
    run = train(sample.assign(sample_weight=np.where(sample["default"] == 1, 10, 40)), baselines="logistic")
    rate, evaluation = whole["default"].mean(), run.evaluated.evaluation
    assert sample["default"].mean() > 2.5 * rate and "sample_weight" not in run.served.card.encoder.names
    scores = run.served.score(whole)
    assert scores["probability"].mean() == pytest.approx(rate, abs=0.01)
    assert scores["band"].value_counts(normalize=True).tolist() == pytest.approx([0.2] * 5, abs=0.03)
    figures = evaluation.metrics["bad_rate"], evaluation.baselines["logistic"]["mean_probability"]
    assert (*figures, run.evaluated.tables["cutoffs"]["bad_rate"].iloc[-1]) == pytest.approx(
        [rate] * 3, abs=0.02
    )


def test_unclear_and_unreadable_weights():
    book = PLAIN.assign(weight=[-1, np.nan, 0, *(1 + NOISE[3:])])
    assert "columns.weight=weight" in message(clean, book)
    assert "weight" in clean(book, columns={"weight": ""}).loans.features()
    assert list(clean(book, columns={"weight": "weight"}).audit.dropped.values()) == [2, 1]


@pytest.mark.parametrize("columns", [{}, {"customer": "who"}])
def test_a_customer_stays_on_one_side(columns):
    name = columns.get("customer", "Customer ID")
    book = pd.concat(
        [PLAIN[:700].assign(**{name: range(700)}, phones=copy) for copy in range(4)], ignore_index=True
    )
    loans = clean(book, columns=columns).loans
    window = split(loans)
    assert book.assign(side=window.test + 2 * window.validation).groupby(name)["side"].nunique().max() == 1
    assert name not in loans.features() and window.test.mean() == pytest.approx(0.2, abs=0.05)


def test_many_look_alikes_are_split_like_any_others_and_copies_stay_together():
    thin = pd.DataFrame(
        {"income": -9, "debt": -9, "late": -9, "phones": 1, "default": np.arange(300) % 3 // 2}
    )
    window = split(clean(pd.concat([thin, PLAIN, PLAIN], ignore_index=True)).loans)
    assert window.test[:300].mean() == pytest.approx(0.2, abs=0.07)
    assert window.test[300:3300].tolist() == window.test[3300:].tolist()


def test_codes_stay_apart_from_numbers_and_from_each_other():
    code = np.select([NOISE < 0.1, NOISE < 0.2], ["-7", "no file"], PLAIN["debt"].astype(str))
    book = PLAIN.assign(debt=code, default=np.where(NOISE < 0.1, NOISE < 0.07, PLAIN["default"]))
    model = fit(book, label=LABEL, data={"missing": [-7, "No file"]})
    table = model.score(PLAIN.iloc[[0] * 4].assign(debt=["-7", "-7.0", "NO FILE", "0"]))
    coded, again, no_file, zero = table["probability"]
    assert coded == again > 2 * max(no_file, zero) and table["reasons"].iloc[0].startswith("debt")
    assert table["warnings"].eq("").all() and model.card.encoder.slots[0].low >= 0


@pytest.mark.parametrize("word", ["Open", "laufend", None])
@pytest.mark.parametrize("known", ["nothing", "terms", "terms and as-of"])
def test_the_maturity_rule_holds_for_any_lender(word, known):
    book = make_book(6000, months=36)
    age, term = 35 - np.arange(6000) * 36 // 6000, np.random.default_rng(0).choice([6, 12], 6000)
    status = np.where(book["default"] == 1, "Default", np.where(age >= term, "Paid", word))
    book = book.drop(columns="default").assign(
        status=status, **({} if known == "nothing" else {"tenor": term})
    )
    label = {"column": "status", "good": "Paid", "as_of": "2022-12" if "as-of" in known else None}
    cleaned, true_rate = clean(book, label=label), (status == "Default").mean()
    assert cleaned.loans.labels.mean() == pytest.approx(true_rate, abs=0.008) and cleaned.audit.kept >= 4000
    assert clean(book, label=label | {"matured_only": False}).loans.labels.mean() > true_rate + 0.025


def test_open_loans_without_dates_are_a_question_and_cancelled_ones_are_only_dropped():
    def book(word):
        return BOOK.assign(default=np.where(BOOK["default"] == 1, "bad", np.where(NOISE < 0.3, word, "paid")))

    label = LABEL | {"good": "paid"}
    assert "date" in message(fit, book("active").drop(columns="issue_date"), label=label)
    assert list(clean(book("cancelled"), label=label).audit.dropped) == ["another label (cancelled)"]


def test_a_column_of_its_own_beside_lendingclubs_names_is_used_or_named():
    book = generate_loans(500).assign(bureau_score=NOISE[:500], written_off=PLAIN["default"][:500])
    own = clean(book, label={"column": "written_off"}).loans.features()
    assert "bureau_score" in own and "recoveries" not in own
    assert "bureau_score" in " ".join(clean(book, label={}).decisions)


def test_a_rare_worst_grade_is_no_leak_and_a_rare_flag_is():
    bad = PLAIN["default"] == 1
    worst = bad & (bad.cumsum() <= 14)
    grade = np.select([worst, 0.02 + 0.2 * bad > NOISE], ["G", "F"], np.where(NOISE < 0.5, "B", "A"))
    assert "rating" in fit(PLAIN.assign(rating=grade), **QUICK).card.encoder.names
    stage = np.select([worst, NOISE < 0.5], ["sold to a collector", "web"], "branch")
    assert "The column stage gives" in message(fit, PLAIN.assign(stage=stage), **QUICK)


@pytest.mark.parametrize("spread", [0.3, 1.5])
def test_columns_that_leak_only_together_stop_the_run(spread):
    amount = np.random.default_rng(1).lognormal(9, spread, len(PLAIN)).round()
    book = PLAIN.assign(amount=amount, back=amount * np.where(PLAIN["default"] == 1, 0.5 + 0.4 * NOISE, 1.1))
    text = message(fit, book, label=LABEL)
    assert "together" in text and "amount" in text and "back" in text and "phones" not in text
    assert "back" in fit(book, **QUICK, columns={"include": "back"}).card.encoder.names


def test_rare_levels_of_a_very_wide_table_get_no_column_and_no_warning(tmp_path):
    random = np.random.default_rng(0)
    loans = generate_loans(3000)
    kinds = pd.DataFrame(random.integers(600, size=(len(loans), 5))).add_prefix("kind_").astype(str)
    loans = loans.join("L" + kinds)
    fit(
        loans, rounds=30, columns={"include": list(kinds)}, xgboost={"min_child_weight": 0, "lambda": 0}
    ).save(tmp_path)
    model = load(tmp_path)
    slots = {slot.name: slot for slot in model.card.encoder.slots}
    assert sum(len(slot.levels or ()) for slot in slots.values()) == 1000 and not slots["purpose"].rare
    assert len(slots["kind_0"].levels) + len(slots["kind_0"].rare) == loans["kind_0"].nunique()
    assert not score(model, loans)["warnings"].str.contains("kind_").any()
    assert score(model, loans.assign(**dict.fromkeys(kinds, "new")))["warnings"].str.contains("unseen").all()
