"""A workspace that the release of format 1 made, under today's code."""

import subprocess
import sys

import httpx
import pandas as pd
import pytest

import fitmill
from fitmill.loans.sample import generate_loans
from fitmill.ratings.sample import generate_ratings
from harness import QUICK, ROOT, Shell, serving, sets, wait_for

RELEASE = "5ebc4c8"
RATINGS, LOANS = generate_ratings(300, 100, 12_000), generate_loans(6000)
QUESTIONS = {
    "predictions": ["ratings", "predict", "pairs.csv"],
    "lists": ["ratings", "recommend", "--all"],
    "newcomer": ["ratings", "recommend", "--ratings", "mine.csv"],
    "similar": ["ratings", "similar", 9],
    "scores": ["loans", "score", "applicants.csv"],
}


def answers(shell):
    for name, command in QUESTIONS.items():
        shell.run(*command, "--out", f"{name}.parquet")
    return {name: pd.read_parquet(shell.root / f"{name}.parquet") for name in QUESTIONS}


@pytest.fixture
def old(fresh, tmp_path):
    """A shell in the same workspace that runs the release's code."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this clone's history does not reach {RELEASE}")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    old = Shell(fresh.root, {"PYTHONPATH": str(folder)})
    where = subprocess.check_output(
        [sys.executable, "-P", "-c", "import fitmill; print(fitmill.__file__)"], env=old.env
    )
    assert where.decode().startswith(str(folder))
    return old


def test_its_run_its_champion_and_its_schedule_open(fresh, old):
    first = old.json("ratings", "train", old.save("ratings.csv", RATINGS[:11_000]), *QUICK)
    old.run("schedule", "add", "weekly", "ratings", "train", "ratings.csv", "--cron", "0 6 * * MON")
    predict = ["ratings", "predict", old.save("pairs.csv", RATINGS[-200:]), "--out"]
    old.run(*predict, "before.csv")
    old.run("stop")

    fresh.run(*predict, "after.csv")
    pd.testing.assert_frame_equal(fresh.read("after.csv"), fresh.read("before.csv"), check_exact=True)
    second = fresh.json("ratings", "train", fresh.save("ratings.csv", RATINGS), *QUICK)
    assert second["model"]["version"] == 2 and "rows that neither saw" in second["verdict"]
    status = fresh.json("status")
    assert [(each["name"], each["state"]) for each in status["schedules"]] == [("weekly", "active")]
    assert fresh.mlflow().get_run(first["run_id"]).data.metrics["rmse"] == first["metrics"]["rmse"]


@pytest.mark.slow
def test_its_models_answer_its_schedules_tick_and_its_champions_are_challenged(fresh, old):
    old.run("init")
    old.save("ratings.csv", RATINGS[:11_000])
    old.save("loans.csv", LOANS[:5400])
    old.save(
        "titles.csv", pd.DataFrame({"item": range(101), "title": [f"Film {number}" for number in range(101)]})
    )
    old.save("pairs.csv", pd.concat([RATINGS[-200:], RATINGS[:1].assign(user=9999)]))
    old.save("mine.csv", pd.DataFrame({"item": [1, 2, 3], "rating": [5, 1, 4]}))
    old.save("applicants.csv", generate_loans(300, seed=1))
    first = old.json("ratings", "train", "ratings.csv", "--items", "titles.csv")
    old.json("loans", "train", "loans.csv")
    old.run(
        "schedule",
        "add",
        "weekly",
        "ratings",
        "train",
        "ratings.csv",
        "--every",
        "5s",
        *sets(baselines="mean"),
    )
    old.run(
        "schedule",
        "add",
        "nightly",
        "loans",
        "score",
        "applicants.csv",
        "--every",
        "5s",
        "--out",
        "nightly.parquet",
    )
    before = answers(old)
    old.run("stop")

    for name, table in answers(fresh).items():
        # The last bit of a list's score depends on how BLAS cuts a batch of users.
        tolerance = {"rtol": 1e-6, "atol": 0} if name == "lists" else {"check_exact": True}
        pd.testing.assert_frame_equal(table[list(before[name])], before[name], **tolerance)
    old_columns = list(before["lists"])
    pd.testing.assert_frame_equal(
        fitmill.load("ratings@champion", fresh.root).recommend()[old_columns], before["lists"]
    )
    assert fresh.json("runs", first["run_id"])["run"]
    for pipeline, later, kept in (("ratings", RATINGS, 1000), ("loans", generate_loans(300, seed=1), 300)):
        followed = fitmill.evaluate(pipeline, later, workspace=fresh.root)
        assert followed.audit.kept == kept and followed.promised and followed.found.promises
    with serving(fresh, "ratings") as url:
        served = httpx.post(
            url, json={"dataframe_records": [{"user": 1}]}, timeout=120, trust_env=False
        ).json()
    assert [row["item"] for row in served["predictions"]] == before["lists"]["item"][:10].tolist()

    fresh.save("ratings.csv", RATINGS)
    fresh.start("schedule", "run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: fresh.mlflow_runs("tags.`fitmill.version` = 'ratings/2'"), 240)
    wait_for((fresh.root / "nightly.parquet").exists, 240)
    fresh.daemon("worker").stop()
    assert pd.read_parquet(fresh.root / "nightly.parquet")["probability"].equals(
        before["scores"]["probability"]
    )
    second = fresh.mlflow().get_model_version("ratings", "2")
    assert "champion" in second.aliases and "rows that neither saw" in second.tags["fitmill.verdict"]

    loans = fresh.json("loans", "train", fresh.save("loans.csv", LOANS))
    assert loans["model"]["version"] == 2 and "rows that neither saw" in loans["verdict"]
    fresh.run("rollback", "ratings")
    pd.testing.assert_frame_equal(
        fitmill.load("ratings", fresh.root).recommend()[old_columns], before["lists"]
    )
