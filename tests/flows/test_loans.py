"""The loan commands, on real Prefect, MLflow and XGBoost."""

from pathlib import Path

import httpx
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fitmill.core.device import probe_gpu
from fitmill.loans.sample import generate_loans
from harness import serving, sets

pytestmark = pytest.mark.xdist_group("loans")
LOANS, NEW = generate_loans(4000), generate_loans(1000, seed=1)


@pytest.fixture(scope="module")
def trained(shared):
    files = shared.save("first.csv", LOANS[:2500]), shared.save("second.csv", LOANS[2000:])
    grid = sets(name="credit", xgboost__eta=[0.1, 0.3], rounds=[20, 200], early_stopping=10)
    return shared.json("loans", "train", *files, "--test", shared.save("new.csv", NEW), *grid)


def test_a_grid_over_several_files(shared, trained):
    assert trained["rows"] == {
        "read": 4500,
        "kept": 4000,
        "dropped": {"an earlier state of the same loan": 500},
    }
    assert set(trained["baselines"]) == {"sub_grade", "logistic", "forest"}
    assert trained["device"] == ("cuda" if probe_gpu().works else "cpu")
    children, parent = shared.children(trained["run_id"]), shared.mlflow().get_run(trained["run_id"])
    assert len(children) == 4 and {"objective", "validation_raw_log_loss", "validation_auc"} <= set(
        children[0].data.metrics
    )
    assert parent.data.tags["device"] == trained["device"] and parent.data.metrics["training_seconds"] > 0
    page = Path(trained["report"]).read_text()
    assert all(
        words in page
        for words in (
            "AUC low",
            "Gini",
            "By vintage",
            "By term",
            "By cut-off",
            "Only accepted loans",
            "known only after issue",
        )
    )


def test_evaluation_the_command_and_http_give_the_same_scores(shared, trained):
    applications = NEW.drop(columns=["loan_status", "total_pymnt"])
    shared.run(
        "loans",
        "score",
        shared.save("applications.csv", applications),
        "--out",
        "scores.csv",
        "--model",
        "credit",
    )
    scores = shared.read("scores.csv")
    assert list(scores) == [
        "id",
        "probability",
        "band",
        "reasons",
        "warnings",
        "points",
        "explanation",
        "model",
    ]
    assert roc_auc_score(NEW["loan_status"] == "Charged Off", scores["probability"]) == pytest.approx(
        trained["metrics"]["auc"], abs=1e-9
    )
    rows = [int(np.argmax(applications["delinq_2yrs"].isna())), 0]
    records = applications.iloc[rows].astype(object).where(applications.notna(), None).to_dict("records")
    records += [records[1] | {"annual_inc": 1e9}, records[1] | {"dti": "high"}]
    with serving(shared, "credit") as url:
        request = {"dataframe_records": records, "params": {"cutoff": 1, "as_of": "2020-01"}}
        answers = httpx.post(url, json=request, timeout=120, trust_env=False).json()["predictions"]
    assert [row["decision"] for row in answers] == ["approve"] * 3 + [None]
    assert [row["model"] for row in answers] == ["credit/1"] * 4 == scores["model"][:4].tolist()
    assert [row["explanation"] for row in answers[:2]] == scores["explanation"][rows].fillna("").tolist()
    assert [answer["probability"] for answer in answers[:2]] == pytest.approx(
        scores["probability"][rows].tolist()
    )
    assert "far above" in answers[2]["warnings"] and "cannot be read" in answers[3]["warnings"]


def test_monitor_and_check(shared, trained):
    drift = shared.json(
        "loans",
        "monitor",
        shared.save("poorer.csv", NEW.assign(annual_inc=9000, home_ownership="ANY")),
        "--model",
        "credit",
    )
    assert drift["score_status"] == "shifted" and drift["unseen"] == {"home_ownership": {"any": 1000}}
    columns = {row["column"]: row for row in shared.json("loans", "check", "first.csv")["columns"]}
    assert columns["dti"]["used"] and columns["recoveries"] == {
        "column": "recoveries",
        "used": False,
        "why": "known only after issue",
    }


def test_next_weeks_model_is_compared_on_loans_that_neither_saw(shared):
    def train(frame, **settings):
        return shared.json(
            "loans", "train", shared.save("book.csv", frame), *sets(name="book", baselines=[], **settings)
        )

    assert train(LOANS[:3500].drop(columns="id"))["model"]["champion"]
    worse = train(LOANS.drop(columns="id"), rounds=1, xgboost__max_depth=1, columns__lender_model="false")
    assert not worse["model"]["champion"] and "rows that neither saw" in worse["verdict"]


@pytest.mark.slow
def test_a_held_back_model_says_why_and_can_be_overruled_or_judged_again(shared):
    def train(frame, **settings):
        options = sets(name="gated", baselines=[], rounds=40, **settings)
        return shared.json("loans", "train", shared.save("gated.csv", frame), *options)

    first = train(LOANS.assign(gender="f"))
    assert all(
        words in " ".join(first["notes"]) for words in ("are bad: loan_status is", "protected: gender")
    )
    forgetful = train(
        LOANS.assign(loan_status=LOANS["loan_status"].where(LOANS.index % 2 == 0, "Fully Paid"))
    )
    assert not forgetful["model"]["champion"] and "labels have changed" in forgetful["verdict"]
    assert "has shrunk" in train(LOANS[1500:])["verdict"]
    assert "Nothing has changed" in train(LOANS[1500:])["verdict"]
    again = train(LOANS[1500:], promotion__min_rows_share=0)["model"]
    assert again["champion"] and again["version"] == 3
    shared.run("promote", forgetful["run_id"])
    assert "champion" in shared.mlflow().get_model_version("gated", "2").aliases


@pytest.mark.slow
def test_the_leaky_tutorial_is_marked_and_never_the_champion(shared, real):
    result = shared.json(
        "loans",
        "train",
        real / "loans/LoanStats3a.csv.zip",
        "--config",
        "loans-leaky",
        *sets(name="tutorial", baselines=[]),
    )
    assert result["metrics"]["error"] < 0.003 and result["leaky"] and not result["model"]["champion"]
    assert (
        "illusion" in Path(result["report"]).read_text()
        and "LEAKY" in shared.mlflow().get_run(result["run_id"]).info.run_name
    )
    assert "leaky" in shared.refusal("promote", result["run_id"])
    assert "no champion" in shared.refusal(
        "loans", "score", real / "loans/dec-2018-all-current.csv", "--model", "tutorial"
    )


@pytest.mark.slow
def test_real_files_in_other_layouts(shared, real):
    loans = real / "loans"
    german = shared.json(
        "loans", "train", loans / "german-credit.csv", *sets(name="german", label__column="creditability")
    )
    assert german["metrics"]["auc"] > 0.72
    assert "would stop" not in " ".join(shared.json("loans", "check", loans / "credit-risk.csv.gz")["notes"])
    assert "100 immature" in shared.refusal(
        "loans", "train", loans / "dec-2018-all-current.csv", *sets(name="late")
    )
    late = shared.json(
        "loans", "train", loans / "late-2011-as-of-jan-2016.csv", *sets(name="late", baselines=[])
    )
    assert late["rows"]["dropped"] == {"immature": 1614}
    scored = shared.json("loans", "score", loans / "dec-2018-all-current.csv", "--model", "late")["results"]
    assert [row["id"] for row in scored] == [str(number) for number in range(1, 101)]
