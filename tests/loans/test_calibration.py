"""The blend, and the probabilities of the model that ships."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import metrics as reference

from books import LABEL, QUICK, make_book, train
from fitmill.loans import fit
from fitmill.loans.boosting import crossfit, reasons, shapley
from fitmill.loans.boosting.blend import merge_boosters
from fitmill.loans.boosting.calibration import fit_shares, sigmoid
from fitmill.loans.data import encoder
from fitmill.loans.evaluation.metrics import differ_beyond_chance, measure
from fitmill.loans.evaluation.tables import build_tables
from fitmill.reports.tables import headline
from harness import message

BOOK, NEW = make_book(), make_book(6000, seed=1)


@pytest.mark.parametrize("options", [{}, {"xgboost": {"max_depth": 3}}], ids=["blend", "one booster"])
def test_drift_is_counted_once(options):
    book = make_book(8000, shift=np.where(np.arange(8000) < 6400, -0.3, 0.6))
    run = train(book, **options)
    assert book["default"][6400:].mean() > 1.8 * book["default"][:6400].mean()
    assert run.served.score(NEW)["probability"].mean() == pytest.approx(book["default"].mean(), abs=0.008)
    known_rate = book["default"][run.window.known].mean()
    assert run.evaluated.evaluation.metrics["mean_probability"] == pytest.approx(known_rate, abs=0.008)


@pytest.mark.parametrize("enough", [5000, 100, 12], ids=["three folds", "one fold", "spare loans"])
def test_an_overfitted_booster_is_tamed_by_loans_that_did_not_train_it(monkeypatch, enough):
    monkeypatch.setattr(crossfit, "ENOUGH_LOANS", enough)
    model = fit(
        BOOK, label=LABEL, xgboost={"max_depth": 8, "eta": 0.5, "lambda": 0}, rounds=80, early_stopping=0
    )
    losses = [
        reference.log_loss(NEW["default"], each) for each in (model.score(NEW)["probability"], [0.125] * 6000)
    ]
    assert model.card.calibration.slope < 0.5 and losses[0] < 1.02 * losses[1]


def test_a_merged_booster_is_the_weighted_sum_of_its_members():
    matrix = BOOK[["income", "debt", "late"]].to_numpy()
    boosters = [
        xgboost.train(
            {"objective": "binary:logistic", "max_depth": depth}, xgboost.DMatrix(matrix, labels), 9
        )
        for depth, labels in ((2, BOOK["default"]), (7, BOOK["debt"]))
    ]
    margins = [each.inplace_predict(matrix, predict_type="margin") for each in boosters]
    merged = merge_boosters(boosters, [0.7, 0.3]).inplace_predict(matrix, predict_type="margin")
    np.testing.assert_allclose(merged, 0.7 * margins[0] + 0.3 * margins[1], atol=1e-5)


def test_shares_follow_the_evidence_and_are_never_negative():
    first, second, noise = np.random.default_rng(0).normal(size=(3, 40_000))
    labels = np.random.default_rng(1).random(40_000) < sigmoid(0.75 * first + 0.25 * second - 0.2 * noise)
    assert fit_shares(np.column_stack([first, second, noise]), labels) == pytest.approx(
        [0.75, 0.25, 0], abs=0.03
    )


def test_the_blend_leans_on_deep_trees_only_where_the_signal_is_strong():
    twisted = (BOOK["debt"] * 10 // 2 + BOOK["phones"] + (BOOK["income"] > 40_000)) % 2
    strong = BOOK.assign(default=np.where(np.arange(3000) % 8 == 0, BOOK["default"], twisted).astype(int))
    shares = [fit(book, label=LABEL).card.shares.get("deep", 0) for book in (BOOK, strong)]
    assert shares[0] < 0.4 and shares[1] > 0.6


def test_any_xgboost_parameter_gives_exactly_that_booster():
    model = fit(BOOK, label=LABEL, xgboost={"max_depth": 2}, rounds=17, early_stopping=0)
    trees = json.loads(model.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert len(trees) == 17 and max(len(tree["left_children"]) for tree in trees) == 7
    assert not model.card.shares and fit(BOOK, **QUICK).leaderboard["candidate"][0] == "blend"


def test_a_column_that_begins_to_vary_late_reaches_the_model_that_ships():
    new_product = (BOOK["issue_date"] >= "2021-10") & (BOOK.index % 2 == 0)
    book = BOOK.assign(
        product=new_product.astype(int), default=BOOK["default"] | new_product & (BOOK.index % 4 == 0)
    )
    old, new = fit(book, **QUICK).score(NEW.iloc[[0, 0]].assign(product=[0, 1]))["probability"]
    assert new > 1.5 * old


def test_tables_that_disagree_with_xgboost_are_not_trusted(monkeypatch):
    model, build = fit(BOOK, **QUICK), shapley.build_tables
    expected = model.score(NEW[:500])["reasons"]
    monkeypatch.setattr(reasons, "TABLES_FROM_ROWS", 1)
    monkeypatch.setattr(shapley, "build_tables", lambda booster: build(booster[:20]))
    pd.testing.assert_series_equal(model.score(NEW[:500])["reasons"], expected)


def test_trees_with_several_outputs_are_refused_at_the_start():
    assert "multi_strategy" in message(fit, BOOK, xgboost={"multi_strategy": "multi_output_tree"})


def test_ahead_means_beyond_the_paired_interval():
    random = np.random.default_rng(0)

    def differ(rows):
        signal = random.normal(size=rows)
        labels = (random.random(rows) < sigmoid(signal - 2)).astype(float)
        return differ_beyond_chance(*(signal + random.normal(0, 0.5, (2, rows))), labels, "binary", None)

    assert np.mean([differ(60) for _ in range(300)]) < 0.07
    labels = NEW["default"].to_numpy(float)
    assert differ_beyond_chance(NEW["debt"].to_numpy(), NEW["phones"].to_numpy(), labels, "binary", None)
    few = train(make_book(400), baselines=["logistic", "forest"]).evaluated.evaluation
    assert few.within_chance == ["logistic", "forest"] and "ahead" not in headline(few)


def test_a_weight_counts_as_so_many_copies():
    random, target = np.random.default_rng(0), fit(BOOK, **QUICK).card.target
    scores, weights = random.random(400), random.integers(1, 5, 400)
    metadata = pd.DataFrame(
        {"label": 1.0 * (random.random(400) < scores), "amount": scores, "time": 600.0, "term": 12.0}
    )
    copies = np.repeat(np.arange(400), weights)
    weighted = measure(scores, metadata["label"].to_numpy(), "binary", weights)
    for name, value in measure(scores[copies], metadata["label"].to_numpy()[copies], "binary").items():
        assert weighted[name] == pytest.approx(value) or name in ("auc_low", "auc_high")
    tables = build_tables(scores, metadata.assign(weight=weights), target, 0.5)
    for name, table in build_tables(scores[copies], metadata.iloc[copies], target, 0.5).items():
        both = (
            each.drop(columns="loans", errors="ignore").filter(regex="^(?!auc_|p_value)")
            for each in (table, tables[name])
        )
        pd.testing.assert_frame_equal(*both, atol=0.08 if name == "deciles" else 1e-9)


def test_a_wide_table_holds_out_fewer_folds_and_keeps_its_level(monkeypatch):
    fits, train_again = [], crossfit.train_again
    monkeypatch.setattr(crossfit, "train_again", lambda *given: fits.append(1) or train_again(*given))
    train(BOOK, **QUICK)
    narrow = len(fits)
    monkeypatch.setattr(encoder, "WIDE_NUMBERS", 1)
    probabilities = train(BOOK, **QUICK).served.score(NEW)["probability"]
    assert len(fits) - narrow < narrow
    assert probabilities.mean() == pytest.approx(NEW["default"].mean(), abs=0.02)
