"""A finished loan model on later loans, beside independent counts."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_ratio, selection_rate
from scipy import stats
from sklearn import metrics

from books import LABEL, clean, make_book, train
from fitmill.core.settings import BacktestOptions
from fitmill.loans import fit
from fitmill.loans.evaluation.backtest import date_loans, plan_periods
from fitmill.loans.evaluation.followup import follow_files, follow_up, select_later
from fitmill.loans.evaluation.groups import jeffreys_test
from fitmill.loans.evaluation.review import measure_effects
from fitmill.loans.sample import generate_loans
from fitmill.loans.settings import LoansSettings
from fitmill.reading.sources import DataFile
from harness import as_raw, message

BOOK, LATER = make_book(6000), make_book(4000, seed=1)


@pytest.fixture(scope="module")
def run():
    return train(BOOK)


@pytest.fixture
def follow(run, tmp_path):
    def on(frame, model=run.served, twin=run.evaluated.twin, **settings):
        frame.to_csv(tmp_path / "later.csv", index=False)
        parsed = LoansSettings.parse({"label": LABEL} | settings)
        return follow_files(
            model, twin, [DataFile.of(tmp_path / "later.csv")], parsed, run.evaluated.evaluation.promised
        )

    return on


def test_the_figures_equal_scikit_learns_and_scipys_on_the_loans_that_it_has_not_seen(run, follow):
    found = follow(pd.concat([BOOK, LATER]))
    assert found.audit.dropped == {"the model trained on it": 6000} and found.standing == "kept"
    scored = LATER.join(run.served.score(LATER)[["probability", "band"]])
    truth, probabilities = scored["default"], scored["probability"]
    expected = {
        "auc": metrics.roc_auc_score(truth, probabilities),
        "log_loss": metrics.log_loss(truth, probabilities),
        "brier": metrics.brier_score_loss(truth, probabilities),
        "ks": stats.ks_2samp(probabilities[truth == 1], probabilities[truth == 0]).statistic,
    }
    assert {name: found.metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)
    vintages = pd.PeriodIndex(scored["issue_date"], freq="Q").strftime("%Y Q%q")
    for name, keys in (("band", scored["band"]), ("vintage", vintages)):
        table = found.tables[f"{name}s"].set_index(name)
        assert table["loans"].sum() == len(LATER)
        for key, own in scored.groupby(keys):
            bad, mean = own["default"].sum(), own["probability"].mean()
            theirs = [len(own), mean, bad / len(own), stats.beta(bad + 0.5, len(own) - bad + 0.5).cdf(mean)]
            assert table.loc[
                key, ["loans", "mean_probability", "bad_rate", "p_value"]
            ].tolist() == pytest.approx(theirs)


def test_a_model_that_was_not_refitted_is_judged_on_its_test_loans_too(run, follow):
    found = follow(BOOK, model=run.evaluated.twin.model)
    assert found.metrics == run.evaluated.evaluation.metrics


def test_nothing_but_its_own_loans_and_no_label_are_errors_that_say_so(follow):
    assert "6,000 the model trained on it" in message(follow(BOOK).require_rows, "later.csv")
    assert "lacks the model's label" in message(follow, LATER.drop(columns="default"))
    assert "lacks the model's column debt" in message(follow, LATER.drop(columns="debt"))


def test_a_refit_of_format_1_cannot_be_judged_on_a_file_with_its_own_loans(run, follow):
    twin = replace(run.evaluated.twin, tables={})
    assert "does not record" in message(follow, pd.concat([BOOK, LATER]), twin=twin)
    assert follow(LATER, twin=twin).audit.kept == len(LATER)


@pytest.mark.parametrize(
    ("frame", "standings"),
    [
        (make_book(4000, seed=2, shift=0.6), ["kept", "broken"]),
        (make_book(4000, seed=2, shift=-0.6), ["kept", "broken"]),
        (LATER.assign(default=LATER["default"].to_numpy()[::-1]), ["broken", "kept"]),
        (LATER[:40], ["too few to judge"] * 2),
    ],
    ids=["more defaults", "fewer defaults", "no ranking", "few loans"],
)
def test_each_promise_is_judged_apart(follow, frame, standings):
    assert [promise.standing for promise in follow(frame).promises] == standings


def test_immature_loans_are_left_out_and_counted():
    model, later = fit(generate_loans(2000), rounds=10), generate_loans(1000, seed=1)
    settings = LoansSettings.parse({"label": {"as_of": "2017-01"}}).cleaning()
    loans, audit = select_later(model, [as_raw(later)], settings)
    is_mature = (later["term"] == " 36 months") | (later["issue_d"] == "Jan-2012")
    assert len(loans) == is_mature.sum() and audit.dropped == {"immature": (~is_mature).sum()}


def test_jeffreys_test_counts_weighted_loans_as_their_effective_number():
    labels, probabilities = np.repeat([1.0, 0, 1], [20, 180, 500]), np.full(700, 0.07)
    nearly_none = np.repeat([5, 1e-12], [200, 500])
    assert jeffreys_test(probabilities, labels, nearly_none) == pytest.approx(
        stats.beta(20.5, 180.5).cdf(0.07)
    )


def test_effects_follow_the_risk(run):
    effects = measure_effects(run.served, run.loans).set_index("feature")
    assert effects.index[0] != "phones" and effects.loc["debt", "loans"].sum() == 2000
    assert stats.spearmanr(effects.loc["debt", "effect"], range(8))[0] > 0.9
    assert stats.spearmanr(effects.loc["income", "effect"], range(8))[0] < -0.9


def judge_fairness(model, later):
    raws = [as_raw(later)]
    loans, audit = select_later(model, raws, LoansSettings().cleaning())
    return follow_up(model, loans, audit, raws, (), {}).tables["fairness"].set_index(["column", "group"])


def test_fairness_equals_fairlearns_on_home_credit(real):
    frame = pd.read_csv(real / "loans/home-credit-sample.tsv.gz", sep="\t")
    model, later = (
        fit(frame[:2500], label={"column": "TARGET"}, score={"cutoff": 0.1}, rounds=60),
        frame[2500:],
    )
    table, scored = judge_fairness(model, later), model.score(later)
    ages = pd.cut(
        -later["DAYS_BIRTH"] / 365.25,
        [0, 25, 35, 45, 62, 200],
        right=False,
        labels=table.loc["DAYS_BIRTH"].index,
    )
    truth, approved = later["TARGET"], scored["decision"] == "approve"
    for column, groups in (
        later[["CODE_GENDER", "NAME_FAMILY_STATUS"]].map(str.lower).assign(DAYS_BIRTH=ages)
    ).items():
        by_decision = MetricFrame(
            metrics=selection_rate, y_true=truth, y_pred=approved, sensitive_features=groups
        )
        by_probability = MetricFrame(
            metrics={
                "auc": metrics.roc_auc_score,
                "bad_rate": lambda y, p: y.mean(),
                "mean_probability": lambda y, p: p.mean(),
            },
            y_true=truth,
            y_pred=scored["probability"],
            sensitive_features=groups,
        )
        theirs = by_probability.by_group.assign(approval_rate=by_decision.by_group)
        own = table.loc[column].loc[list(theirs.index)]
        np.testing.assert_allclose(own[list(theirs)], theirs)
        ratio = demographic_parity_ratio(truth, approved, sensitive_features=groups)
        assert own["approval_ratio"].min() == pytest.approx(ratio)


def test_fairness_flags_a_large_group_marks_a_small_one_and_has_an_included_column():
    def with_people(book):
        gender = np.select([book.index < 30, book["debt"] > 0.6, book.index % 25 == 0], ["X", "M", None], "F")
        born = (pd.Timestamp("1950-01-15") + pd.to_timedelta(book.index * 3, "D")).strftime("%Y-%m-%d")
        return book.assign(gender=gender, age=20 + book.index % 50, birth_date=born)

    model = fit(with_people(BOOK), label=LABEL, columns={"include": ["age"]}, rounds=40)
    table = judge_fairness(model, with_people(LATER))
    found = {"f": "no flag", "m": "under four fifths", "x": "too few to judge", "(blank)": "no flag"}
    assert table.loc["gender", "approval"].to_dict() == found
    assert table.loc["age", "loans"].to_dict() == {
        "under 25": 400,
        "25 to 34": 800,
        "35 to 44": 800,
        "45 to 61": 1360,
        "62 and over": 640,
    }
    assert table.loc["birth_date"].index[0] == "born in the 1950s"


def test_a_backtest_trains_only_on_outcomes_that_were_known_by_its_date():
    book = make_book(2400).assign(term=6, last_pymnt_d="2020-01")
    book.loc[0, "last_pymnt_d"] = "2021-10"
    loans, options = clean(book).loans, BacktestOptions(periods=2)

    def earlier(options):
        periods, notes = plan_periods(loans, options)
        (dates,) = date_loans(loans, [lambda: as_raw(book)], options)
        assert set(book["issue_date"][periods[-1].find_within(dates)]) == {"2021-10", "2021-11", "2021-12"}
        return book.iloc[periods[-1].find_earlier(dates)], [period.name for period in periods], notes[0]

    known, names, note = earlier(options)
    assert names == ["2021 Q3", "2021 Q4"] and "term had ended" in note
    assert known.index.tolist() == book.index[book["issue_date"] <= "2021-03"][1:].tolist()
    known, _, note = earlier(BacktestOptions(hindsight=True))
    assert known["issue_date"].max() == "2021-09" and "not known by then" in note
    assert "cannot say" in plan_periods(clean(book.drop(columns="term")).loans, options)[1][0]
    assert "--hindsight" in message(plan_periods, clean(book.assign(term=36)).loans, options)
    assert "at most 7" in message(plan_periods, loans, BacktestOptions(periods=8))
    assert "issue dates" in message(plan_periods, clean(book.drop(columns="issue_date")).loans, options)
