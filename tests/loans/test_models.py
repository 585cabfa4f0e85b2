import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import metrics as reference

from fitmill import load
from fitmill.core.device import Gpu, choose_device, probe_gpu
from fitmill.loans import fit, score
from fitmill.loans.boosting import matrix, shapley, training
from fitmill.loans.boosting.calibration import fit_calibration, sigmoid
from fitmill.loans.boosting.reasons import TABLES_FROM_ROWS, contributions
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.data import lendingclub
from fitmill.loans.data.loans import Rows
from fitmill.loans.evaluation.groups import name_vintages
from fitmill.loans.evaluation.metrics import measure
from fitmill.loans.evaluation.tables import build_tables
from fitmill.loans.sample import generate_loans
from fitmill.loans.scoring import monitor_tables, prepare_applicants, score_table
from fitmill.loans.settings import LoanFileSettings
from harness import as_raw, message

LOANS, NEW = generate_loans(5000), generate_loans(3000, seed=1)
BAD = (NEW["loan_status"] == "Charged Off").to_numpy()
GRADE_AUC = reference.roc_auc_score(BAD, NEW["sub_grade"].rank())
QUICK = {"rounds": 60, "early_stopping": 10}


@pytest.fixture(scope="module")
def model():
    return fit(LOANS)


def auc(model):
    return reference.roc_auc_score(BAD, score(model, NEW)["probability"])


def test_it_beats_the_lenders_grade_and_is_calibrated(model):
    scores = score(model, NEW.drop(columns="loan_status"))
    assert auc(model) > GRADE_AUC + 0.03
    assert scores["probability"].mean() == pytest.approx(BAD.mean(), abs=0.03)
    assert scores["id"].tolist() == NEW["id"].astype(str).tolist()
    by_band = scores.groupby("band")["probability"].mean().sort_values()
    assert by_band.index.tolist() == ["very low", "low", "medium", "high", "very high"]


def test_one_row_with_reversed_columns_equals_the_batch_and_a_missing_column_is_named(model):
    pd.testing.assert_frame_equal(score(model, NEW.iloc[7:8, ::-1]), score(model, NEW)[7:8])
    assert "annual_inc" in message(score, model, NEW.drop(columns="annual_inc"))
    absent = score_table(model, as_raw(NEW.drop(columns="dti")), LoanFileSettings(absent=["dti"]))[0]
    pd.testing.assert_frame_equal(absent.to_pandas(), score(model, NEW.assign(dti=np.nan)))


def test_the_shortcuts_for_many_rows_leave_the_model_as_it_is(monkeypatch):
    """Without sampling, the rows' order cannot matter. Neither can how often the metrics are taken."""
    plain = {"rounds": [22, 41], "early_stopping": 0, "xgboost": {"subsample": 1, "max_bin": 8192}}
    expected = score(fit(LOANS, **plain), NEW)["probability"]
    for module in (matrix, training):
        monkeypatch.setattr(module, "LARGE_ROWS", 1000)
    monkeypatch.setattr(matrix, "PILOT_ROWS", 500)
    fitted = fit(LOANS, **plain)
    np.testing.assert_allclose(score(fitted, NEW)["probability"], expected, atol=1e-5)

    rows = Rows(pd.DataFrame(prepare_applicants(fitted, as_raw(NEW), LoanFileSettings()).coded), BAD)
    parameters = {"objective": "binary:logistic", "device": "cpu", "eta": 0.5}
    trial = Trial(name="", parameters=parameters, rounds=[12, 300], early_stopping=20)
    halves = (Rows(rows.coded[half], BAD[half]) for half in (np.s_[:1500], np.s_[1500:]))
    result = training.run_trial(next(halves), fitted.card.encoder, trial, next(halves))
    assert result.curve["iteration"].tolist()[:8] == [1, 2, 3, 4, 5, 10, 12, 15]
    best = result.curve["iteration"][result.curve["validation_logloss"].idxmin()]
    assert result.candidates[1].iterations == best and 20 <= result.curve["iteration"].max() - best < 25


def test_after_issue_columns_change_nothing(model):
    later = [name for name in lendingclub.AFTER_ISSUE if name in LOANS]
    scrambled = LOANS.assign(**{name: LOANS[name].to_numpy()[::-1] for name in later})
    expected = score(model, NEW)
    pd.testing.assert_frame_equal(score(model, NEW.drop(columns=later)), expected)
    for changed in (scrambled, LOANS.drop(columns=later)):
        pd.testing.assert_frame_equal(score(fit(changed), NEW), expected)


def test_an_unseen_category_is_blank_and_counted(model):
    table, notes = score_table(model, as_raw(NEW[:5].assign(home_ownership="ANY")), LoanFileSettings())
    assert table.to_pandas()["probability"].equals(
        score(model, NEW[:5].assign(home_ownership=None))["probability"]
    )
    assert "home_ownership" in notes[0] and "ANY (5)" in notes[0]


def test_an_unreadable_row_keeps_its_place_and_gets_no_score(model):
    table = score(model, NEW[:100].assign(dti=["high", *NEW["dti"][1:100]]))
    assert table["probability"].isna().tolist() == [True] + [False] * 99 and "dti" in table["reasons"][0]
    assert "row 0" in message(score, model, NEW[:1].assign(dti="high"))


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_zero_and_blank_are_distinct_on_every_path(booster, tmp_path):
    bad = (LOANS["loan_status"] == "Charged Off") & (LOANS.index % 2 == 0) | (LOANS.index % 20 == 1)
    fitted = fit(
        LOANS.assign(delinq_2yrs=np.where(bad, np.nan, LOANS.index % 2)),
        xgboost={"booster": booster},
        **QUICK,
    )
    fitted.save(tmp_path)
    for each in (fitted, load(tmp_path)):
        zero, blank = score(each, NEW.iloc[[0, 0]].assign(delinq_2yrs=[0, np.nan]))["probability"]
        assert blank > 1.5 * zero


@pytest.mark.parametrize("share", [0.2, 0])
def test_a_weight_on_bad_loans_does_not_inflate_probabilities(share):
    weighted = fit(
        LOANS, xgboost={"scale_pos_weight": 9, "eta": 0.1}, split={"validation_share": share}, **QUICK
    )
    assert score(weighted, NEW)["probability"].mean() == pytest.approx(BAD.mean(), abs=0.04)


def test_early_stopping_leaves_only_the_best_trees(tmp_path):
    stopped = fit(LOANS, xgboost={"eta": 0.5}, rounds=500, early_stopping=10)
    stopped.save(tmp_path)
    trees = load(tmp_path).booster.num_boosted_rounds()
    assert trees < 100
    pd.testing.assert_frame_equal(
        score(stopped, NEW), score(fit(LOANS, xgboost={"eta": 0.5}, rounds=trees, early_stopping=0), NEW)
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"tree_method": "exact"},
        {"tree_method": "approx", "grow_policy": "lossguide", "max_leaves": 6},
        {"booster": "dart", "rate_drop": 0.1},
        {"booster": "gblinear", "alpha": 0.0001},
        {"booster": ["gbtree", "gblinear"], "eta": [0.1, 0.3]},
        {"eval_metric": ["error", "auc"], "learning_rate": 0.1, "max_bin": 32},
        {"interaction_constraints": [["dti", "purpose"], ["annual_inc", "loan_amnt"]]},
        {"objective": "binary:logitraw"},
    ],
    ids=str,
)
def test_xgboosts_options_work_and_reasons_add_up_to_the_margin(parameters):
    fitted = fit(LOANS, xgboost=parameters, **QUICK)
    assert auc(fitted) > GRADE_AUC
    coded = prepare_applicants(fitted, as_raw(NEW), LoanFileSettings()).coded
    probabilities = fitted.predict_coded(coded)
    logits = np.log(probabilities / (1 - probabilities))
    assert (
        np.ptp(
            logits - fitted.card.calibration.slope * np.vstack(list(contributions(fitted, coded))).sum(axis=1)
        )
        < 1e-3
    )


def test_reasons_are_the_files_columns_and_match_xgboosts_shap(model):
    coded = prepare_applicants(model, as_raw(NEW), LoanFileSettings()).coded
    theirs = model.booster.predict(xgboost.DMatrix(model.card.encoder.expand(coded)), pred_contribs=True)[
        :, :-1
    ]
    expected = pd.DataFrame(theirs.T).groupby(model.card.encoder.owners(linear=False)).sum().T
    np.testing.assert_allclose(np.vstack(list(contributions(model, coded))), expected, atol=1e-4)
    reasons = score(model, NEW)["reasons"].str.split("; ")
    assert set(reasons.explode()) <= {"", *NEW} and reasons.str.len().max() == 4
    related = dict.fromkeys(["sub_grade", "int_rate"], "grade") | {"installment": "loan_amnt"}
    groups = pd.Series([feature.columns[0] for feature in model.features]).replace(related)
    assert (reasons.str[0].replace(related) == expected.T.groupby(groups).sum().idxmax()).mean() > 0.99


@pytest.mark.parametrize(
    "parameters", [{}, {"max_depth": 6, "lambda": 0}, {"max_depth": 1}, {"num_parallel_tree": 2}], ids=str
)
def test_shap_tables_equal_xgboosts_contributions(parameters):
    fitted = fit(LOANS, xgboost=parameters, rounds=30, early_stopping=0)
    matrix = fitted.card.encoder.expand(prepare_applicants(fitted, as_raw(NEW), LoanFileSettings()).coded)
    matrix[np.random.default_rng(0).random(matrix.shape) < 0.1] = np.nan
    ours = shapley.contribute(shapley.build_tables(fitted.booster), matrix, np.arange(matrix.shape[1]))
    np.testing.assert_allclose(
        ours, fitted.booster.predict(xgboost.DMatrix(matrix), pred_contribs=True)[:, :-1], atol=1e-5
    )


@pytest.mark.parametrize(
    "parameters", [{}, {"booster": "dart", "rate_drop": 0.3}, {"booster": "gblinear"}], ids=str
)
def test_many_loans_get_the_reasons_that_few_do(parameters):
    fitted = fit(LOANS, xgboost=parameters, rounds=12)
    many, few = (score(fitted, rows)["reasons"].iloc[:2000] for rows in (NEW, NEW[:2000]))
    assert len(few) < TABLES_FROM_ROWS <= len(NEW) and (many == few).mean() > 0.998


def test_monotone_constraints_hold(model):
    def probabilities(fitted):
        return score(fitted, NEW.iloc[[0] * 30].assign(dti=np.arange(30)))["probability"].to_numpy()

    assert (np.diff(probabilities(model)) >= 0).all() and np.ptp(probabilities(model)) > 0
    assert (
        np.diff(probabilities(fit(LOANS, xgboost={"monotone_constraints": {"dti": -1}}, **QUICK))) <= 0
    ).all()


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"booster": "gblinear", "max_depth": 3}, "max_depth"),
        ({"subsample": 7}, "subsample"),
        ({"eval_metric": "aucc"}, "aucc"),
        ({"tree_method": "fast"}, "fast"),
        ({"monotone_constraints": {"dtii": 1}}, "'dti'"),
    ],
)
def test_a_value_that_xgboost_refuses_or_ignores_is_an_error(parameters, words):
    assert words in (text := message(fit, LOANS[:500], xgboost=parameters)) and "Stack" not in text


@pytest.mark.parametrize(
    ("objective", "column"), [("reg:squarederror", "revol_util"), ("count:poisson", "inq_last_6mths")]
)
def test_numbers_can_be_predicted(objective, column):
    fitted = fit(LOANS, label={"column": column}, xgboost={"objective": objective, "eta": 0.1}, **QUICK)
    assert reference.r2_score(NEW[column], score(fitted, NEW.drop(columns=column))["prediction"]) > 0.03


@pytest.mark.parametrize("objective", ["multi:softprob", "multi:softmax"])
def test_classes_can_be_predicted(objective):
    options = {"label": {"column": "grade"}, "xgboost": {"objective": objective, "eta": 0.3}, "rounds": 15}
    assert "sub_grade" in message(fit, LOANS, **options)
    table = score(fit(LOANS, columns={"exclude": "sub_grade", "include": "int_rate"}, **options), NEW)
    assert (table["prediction"] == NEW["grade"].str.lower()).mean() > 0.95
    np.testing.assert_allclose(table.filter(like="probability_").sum(axis=1), 1, atol=1e-5)


@pytest.mark.skipif(probe_gpu().works, reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_an_error():
    assert "nvidia-smi" in message(fit, LOANS, device="cuda")


@pytest.mark.parametrize(
    "parameters",
    [
        {"tree_method": "exact"},
        {"updater": "grow_quantile_histmaker"},
        {"updater": "grow_colmaker,prune"},
        {"booster": "gblinear", "updater": "shotgun"},
    ],
    ids=str,
)
def test_what_has_no_gpu_code_trains_on_the_cpu(parameters):
    assert "only on the CPU" in message(fit, LOANS, xgboost=parameters, device="cuda")
    winner = fit(LOANS, xgboost=parameters, **QUICK).provenance.leaderboard.winner
    assert winner.parameters["device"] == "cpu"


@pytest.mark.parametrize(
    ("parameters", "gpu", "device", "cause"),
    [
        ({}, Gpu(True), "cuda", ""),
        ({}, Gpu(False), "cpu", ""),
        ({"tree_method": "exact"}, Gpu(False), "cpu", ""),
        ({"tree_method": "exact"}, Gpu(True), "cpu", "exact tree method"),
        ({"booster": "gblinear", "updater": "coord_descent"}, Gpu(True), "cpu", "gblinear"),
        ({}, Gpu(False, "the driver is old"), "cpu", "the driver is old"),
    ],
)
def test_the_cpu_beside_a_gpu_comes_with_its_cause(parameters, gpu, device, cause):
    chosen = choose_device("auto", parameters, gpu)
    assert chosen.name == device and cause in chosen.note and bool(chosen.note) == bool(cause)


@pytest.mark.skipif(probe_gpu().works, reason="this machine has a GPU")
def test_a_driver_that_xgboost_cannot_use_is_named(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert "needs a driver for CUDA 1" in probe_gpu.__wrapped__().fault


@pytest.mark.skipif(not probe_gpu().works, reason="no GPU")
def test_the_gpu_agrees_with_the_cpu_and_its_model_scores_on_a_cpu(tmp_path):
    fit(LOANS, device="cuda").save(tmp_path)
    loaded = load(tmp_path)
    assert '"device":"cpu"' in loaded.booster.save_config()
    assert auc(loaded) == pytest.approx(auc(fit(LOANS, device="cpu")), abs=0.01)


def test_monitoring_tells_drift_from_chance(model):
    def monitor(frame):
        drift = monitor_tables(model, [as_raw(frame)], LoanFileSettings())
        return drift, drift.features.set_index("feature")["status"]

    assert monitor(LOANS)[0].score_psi == pytest.approx(0, abs=1e-9)
    assert (
        monitor(NEW)[1].eq("stable").all()
        and not monitor(NEW.sample(100, random_state=0))[1].eq("shifted").any()
    )
    drift, status = monitor(NEW.assign(annual_inc=NEW["annual_inc"] / 3, purpose="yacht"))
    assert (drift.score_status, status["annual_inc"], status["purpose"], status["dti"]) == (
        "shifted",
        "shifted",
        "shifted",
        "stable",
    )
    assert drift.unseen == {"purpose": {"yacht": 3000}}


def test_metrics_match_scikit_learn_and_the_interval_a_bootstrap():
    random = np.random.default_rng(0)
    scores = sigmoid(random.normal(-1, 1, 1500)).round(2).clip(0.01, 0.99)
    labels = (random.random(1500) < scores).astype(float)
    found, (good, bad, _) = measure(scores, labels, "binary"), reference.roc_curve(labels, scores)
    expected = [
        function(labels, scores)
        for function in (reference.roc_auc_score, reference.log_loss, reference.brier_score_loss)
    ]
    assert [found[name] for name in ("auc", "log_loss", "brier", "ks")] == pytest.approx(
        [*expected, (bad - good).max()]
    )
    draws = [
        measure(scores[rows], labels[rows], "binary")["auc"]
        for rows in random.integers(1500, size=(400, 1500))
    ]
    assert (found["auc_low"], found["auc_high"]) == pytest.approx(
        np.quantile(draws, [0.025, 0.975]), abs=0.004
    )


def test_calibration_recovers_a_known_slope_and_intercept():
    random = np.random.default_rng(0)
    margins = random.normal(size=50_000)
    assert fit_calibration(margins, random.random(50_000) < sigmoid(0.5 * margins - 2)) == pytest.approx(
        (0.5, -2), abs=0.05
    )


def test_the_cutoff_table_by_hand(model):
    metadata = pd.DataFrame(
        {"label": [0.0] * 7 + [1, 0, 1], "amount": [100.0] * 9 + [300], "time": 500.0, "term": 36.0}
    )
    tables = build_tables(np.arange(1, 11) / 20, metadata, model.card.target, 0.5)
    assert tables["cutoffs"].iloc[[7, 9], 1:].to_numpy() == pytest.approx(
        np.array([[0.8, 1 / 8, 50 / 800], [1, 0.2, 200 / 1200]])
    )
    assert tables["deciles"]["lift"].tolist()[:3] == [5, 0, 5] and set(name_vintages(metadata)) == {"2011 Q3"}


def test_the_default_model_on_later_real_loans(real):
    frame = pd.read_csv(real / "loans/LoanStats3a.csv.zip", skiprows=1, dtype=str).dropna(subset="issue_d")
    late = pd.to_datetime(frame["issue_d"], format="%b-%Y") >= "2011-09"
    probabilities, bad = (
        score(fit(frame[~late]), frame[late])["probability"],
        frame["loan_status"][late] == "Charged Off",
    )
    assert len(bad) == 8684 and reference.roc_auc_score(bad, probabilities) >= 0.707
    assert probabilities.mean() == pytest.approx(bad.mean(), abs=0.03)
