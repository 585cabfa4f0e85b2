import numpy as np
import pandas as pd
import pytest

from fitmill.core.grid import rank_candidates
from fitmill.lists.rules import Rules
from fitmill.lists.selection import plan_trials as plan_lists
from fitmill.ratings import trial as planning
from fitmill.ratings.algorithms import bayes
from fitmill.ratings.baselines import reason_to_skip
from fitmill.ratings.diagnosis import diagnose
from fitmill.ratings.evaluation import measure_baselines, pair_up
from fitmill.ratings.sample import generate_ratings
from fitmill.ratings.selection import merge_folds
from fitmill.ratings.settings import ModelSettings, RankingSettings, RatingsSplit
from fitmill.ratings.splitting import split_ratings, take_fold
from fitmill.ratings.training import run_trial
from fitmill.ratings.trial import Trial, plan_trials
from harness import as_ratings, make_trial, message, triples

FRAME = generate_ratings(150, 100, 5000)
TRAIN, VALIDATION = as_ratings(FRAME[:4000]).centered(), as_ratings(FRAME[4000:])
OVERFITS = {
    "algorithm": "sgd",
    "factors": 50,
    "learning_rate": 0.02,
    "regularization": 0,
    "schedule": "constant",
}


def fitted(**settings):
    return run_trial(TRAIN, make_trial(**settings), VALIDATION)


@pytest.mark.parametrize("algorithm", ["gd", "user_sgd", "sgd", "als", "bayes"])
def test_one_fit_serves_every_iteration_count(algorithm):
    numbers = {"algorithm": algorithm, "factors": 4, "learning_rate": 0.002, "regularization": 0.1}
    together = fitted(**numbers, iterations=[3, 11, 30]).candidates
    assert together == [fitted(**numbers, iterations=[count]).candidates[0] for count in (3, 11, 30)]


@pytest.mark.parametrize(
    "change",
    [{"factors": 5}, {"learning_rate": 0.03}, {"regularization": 0.2}, {"biases": False}, {"seed": 1},
     {"schedule": "constant"}, {"start_deviation": 0.2}],
)  # fmt: skip
def test_each_setting_matters(change):
    base = {"algorithm": "sgd", "factors": 4, "learning_rate": 0.02, "regularization": 0.1, "iterations": [5]}
    assert fitted(**base | change).candidates[0].validation != fitted(**base).candidates[0].validation


ADAPTIVE = {"algorithm": "sgd", "factors": 16, "regularization": 0.05}


def test_the_adaptive_schedule_finds_the_tastes_in_a_few_passes_and_keeps_them():
    frame = generate_ratings(seed=5)
    train, held = as_ratings(frame[3000:]).centered(), as_ratings(frame[:3000])

    def errors(**numbers):
        candidates = run_trial(train, make_trial(**ADAPTIVE | numbers), held).candidates
        return [candidate.validation["rmse"] for candidate in candidates]

    (biases,) = errors(learning_rate=0.15, regularization=1, iterations=[40])
    early, late = errors(learning_rate=0.15, iterations=[5, 200])
    assert early < biases - 0.04 and late == pytest.approx(early, abs=0.01)
    slow_early, slow_late = errors(learning_rate=0.02, iterations=[5, 200])
    assert slow_early > early and slow_late < late + 0.02


def test_one_adaptive_rate_suits_every_scale():
    def error(unit):
        train, held = (as_ratings(rows.assign(rating=unit * rows["rating"].astype(int))) for rows in parts)
        trial = make_trial(**ADAPTIVE | {"regularization": 0.05 * unit}, learning_rate=0.15, iterations=[8])
        return run_trial(train.centered(), trial, held).candidates[0].validation["rmse"] / unit

    parts = FRAME[:4000], FRAME[4000:]
    assert error(20) == pytest.approx(error(1), rel=1e-3)


def test_a_diverged_fit_stops_early_and_keeps_its_earlier_cells():
    fit = fitted(algorithm="gd", factors=2, learning_rate=0.02, regularization=0, iterations=[1, 1_000_000])
    assert [candidate.diverged for candidate in fit.candidates] == [False, True] and len(fit.curve) < 50


def test_early_stopping_keeps_the_best_iteration():
    stopped, whole = (
        fitted(**OVERFITS, iterations=[300], early_stopping=3),
        fitted(**OVERFITS, iterations=[300]),
    )
    assert len(stopped.curve) < 100
    assert (
        stopped.candidates[0].validation["rmse"]
        == stopped.curve["validation_rmse"].min()
        < whole.candidates[0].validation["rmse"]
    )


def test_the_diagnosis_names_the_cause_and_the_setting():
    trials = [
        make_trial(**OVERFITS, iterations=[300]),
        make_trial(**OVERFITS | {"learning_rate": 9}, iterations=[300]),
    ]
    fits = [run_trial(TRAIN, trial, VALIDATION) for trial in trials]
    ranked = rank_candidates([fit.candidates[0] for fit in fits], "rmse", "")
    notes = " ".join(diagnose(trials, [fit.curve for fit in fits], ranked, "rmse"))
    assert all(words in notes for words in ("Diverged", "Without a penalty", "overfits", "early_stopping"))
    calm = make_trial(algorithm="bayes", factors=4, iterations=[100])
    fit = run_trial(TRAIN, calm, VALIDATION)
    assert diagnose([calm], [fit.curve], fit.candidates, "rmse") == []


def test_cross_validation_holds_each_row_out_once_and_reports_the_spread():
    ratings, settings = as_ratings(FRAME), RatingsSplit(folds=4)
    folds = [take_fold(ratings, window, center=False) for window in split_ratings(ratings, settings, 0)]
    assert sorted(row for fold in folds[1:] for row in triples(fold.validation)) == triples(folds[0].train)
    trial = make_trial(algorithm="als", factors=3, regularization=0.1, iterations=[3])
    fits = [run_trial(fold.train.centered(), trial, fold.validation) for fold in folds]
    scores = [fit.candidates[0].validation["mae"] for fit in fits[1:]]
    (merged,) = merge_folds(fits).candidates
    assert (merged.validation["mae"], merged.validation["mae_spread"]) == pytest.approx(
        (np.mean(scores), np.std(scores, ddof=1))
    )


def test_a_time_split_trains_on_the_past_and_needs_times():
    ratings = as_ratings(FRAME)
    (window,) = split_ratings(ratings, RatingsSplit(kind="time"), 0)
    train, validation = ratings.select(window.train), ratings.select(window.validation)
    assert train.times.max() < validation.times.min() and len(train) + len(validation) == 4000
    assert "data.time" in message(
        next, split_ratings(as_ratings(FRAME.drop(columns="timestamp")), RatingsSplit(kind="time"), 0)
    )


def test_pairs_of_a_test_file_never_train():
    ratings, test = as_ratings(FRAME), as_ratings(FRAME[:500].assign(rating=3))
    (window,) = split_ratings(ratings, RatingsSplit(), 0, test)
    assert triples(ratings.select(window.known)) == triples(as_ratings(FRAME[500:]))


def test_auto_says_when_it_leaves_bayes_out(monkeypatch):
    def plan(**settings):
        planned = plan_trials(TRAIN, ModelSettings.parse(settings), {}, 0, validated=True)
        return [trial.algorithm for trial in planned.trials], " ".join(planned.notes)

    assert plan() == (["sgd"] * 3 + ["bayes"], "")
    assert plan(factors=[2, 4], regularization=[0.1, 0.2], learning_rate=0.1)[0] == ["sgd"] * 4
    assert "model.factors" in plan(factors=2)[1]
    monkeypatch.setattr(planning, "BAYES_MOST_RATINGS", 100)
    assert "bayes" not in plan()[0] and "model.algorithm=bayes" in plan()[1]


def test_every_model_is_scored_on_the_same_rows_with_warm_and_cold_apart():
    train, test = as_ratings(FRAME[:4000]), FRAME[4000:4004].copy()
    test.loc[4003, "item"] = 9999
    scores, _ = measure_baselines(
        ["mean", "biases", "knn", "svd"], train, pair_up(train, as_ratings(test), None), 0
    )
    assert len(scores) == 4
    for metrics in scores.values():
        assert metrics["mae"] == pytest.approx((3 * metrics["mae_warm"] + metrics["mae_cold"]) / 4)


def test_knn_on_many_users_is_skipped_with_the_reason():
    users = np.arange(140_000) // 2
    crowd = as_ratings(pd.DataFrame({"user": users, "item": np.arange(140_000) % 2, "rating": 1 + users % 5}))
    assert "comparisons" in reason_to_skip("knn", crowd) and reason_to_skip("knn", TRAIN) is None


def test_very_many_ids_with_few_ratings_each_get_short_vectors_and_no_bayes():
    users = np.arange(310_000).repeat(2)
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"user": users, "item": random.integers(5000, size=len(users))})
    ratings = as_ratings(frame.assign(rating=random.integers(1, 6, len(users))))
    plan = plan_trials(ratings, ModelSettings(), {}, 0, validated=True)
    assert {(trial.algorithm, trial.settings["factors"]) for trial in plan.trials} == {("sgd", 8)}
    assert "bayes is left out" in plan.notes[0] and not TRAIN.is_thin
    for rows, rank in ((ratings, 8), (TRAIN, 32)):
        assert {trial.als.factors for trial in plan_lists(RankingSettings(), Rules(), rows, 0).trials} == {
            rank
        }


def test_over_relaxed_draws_settle_sooner_than_plain_ones(monkeypatch):
    frame = generate_ratings(600, 300, 40_000)
    train, validation = as_ratings(frame[:32_000]).centered(), as_ratings(frame[32_000:])

    def error(draws):
        trials = (
            Trial(algorithm="bayes", settings={"factors": 23}, iterations=[draws], seed=seed)
            for seed in range(3)
        )
        return np.mean(
            [run_trial(train, trial, validation).candidates[0].validation["rmse"] for trial in trials]
        )

    relaxed = error(40)
    monkeypatch.setattr(bayes, "RELAXATION", 0)
    assert relaxed < error(40) - 0.0005 and relaxed == pytest.approx(error(200), abs=0.003)
