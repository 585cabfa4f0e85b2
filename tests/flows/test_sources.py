"""Flows on a folder and on a query."""

import json
from pathlib import Path

import pytest
import sqlalchemy

from fitmill.ratings.sample import generate_ratings
from harness import QUICK, Shell, failing_fit, patched, postgres, ran, sets, wait_for

RATINGS = generate_ratings(300, 100, 9000)


def test_a_folder_is_said_counted_and_read_only_where_it_is_new(shared):
    (shared.root / "days").mkdir()
    for day, rows in enumerate((RATINGS[:4000], RATINGS[:0], RATINGS[4000:8000])):
        shared.save(f"days/{day}.csv", rows)
    options = [*QUICK, *sets(name="daily")]
    said = shared.run("ratings", "train", "days", *options).stderr
    notes = shared.json("ratings", "check", "days")["notes"]
    assert len(notes) >= 4 and all(0 < said.find(note) < said.find("  split:") for note in notes)

    shared.save("days/3.csv", RATINGS[8000:])
    result = shared.json("ratings", "train", "days", *options)
    assert ran(result)[:2] == ["ingest 3.csv", "clean"]
    assert [each["kept"] for each in result["files"].values()] == [4000, 0, 4000, len(RATINGS) - 8000]

    shared.run("ratings", "predict", "days", "--out", "all.csv", *sets(name="daily"))
    assert shared.read("all.csv")["file"].value_counts()["2.csv"] == 4000
    assert "folder of the data" in shared.refusal("ratings", "predict", "days", "--out", "days/all.csv")


@pytest.fixture
def warehouse(tmp_path):
    """A shell that has the database's address, and what adds rows to it."""
    with (
        postgres("shop") as where,
        Shell(tmp_path, {"FITMILL_DATABASE_URL": f"postgresql://{where}/shop"}) as shell,
    ):
        engine = sqlalchemy.create_engine(shell.env["FITMILL_DATABASE_URL"], poolclass=sqlalchemy.NullPool)
        (tmp_path / "ratings.sql").write_text("SELECT * FROM ratings")
        yield shell, lambda rows: rows.to_sql("ratings", engine, index=False, if_exists="append")
        for name in ("worker", "prefect"):
            shell.daemon(name).stop()
        stored = [path for path in tmp_path.rglob("*") if path.is_file()]
        assert {"mlflow.db", "prefect.db"} <= {path.name for path in stored}
        port = where.partition("@")[2].encode()
        assert not [
            path for path in stored if b"planted-secret" in path.read_bytes() or port in path.read_bytes()
        ]


@pytest.mark.slow
def test_a_rerun_sees_the_rows_of_its_query_and_a_new_run_sees_new_ones(warehouse):
    shell, add = warehouse
    add(RATINGS[:8000])
    patched(shell, failing_fit(0.06, "raise RuntimeError")).run(
        "ratings", "train", "ratings.sql", *QUICK, status=1
    )
    add(RATINGS[8000:])
    again = shell.json("rerun")
    assert again["rows"]["read"] == 8000 and ran(again)[0].startswith("train")
    assert shell.json("rerun", again["run_id"], "--from", "evaluate")["rows"]["read"] == 8000
    assert shell.json("ratings", "train", "ratings.sql", *QUICK)["rows"]["read"] == len(RATINGS)
    wrong = {"FITMILL_DATABASE_URL": shell.env["FITMILL_DATABASE_URL"].replace("team", "nobody")}
    assert "authentication" in shell.run("ratings", "train", "ratings.sql", env=wrong, status=2).stderr


@pytest.mark.slow
def test_a_schedule_on_a_query_retrains_only_when_rows_are_added(warehouse):
    shell, add = warehouse
    add(RATINGS[:8000])
    shell.run("schedule", "add", "often", "ratings", "train", "ratings.sql", "--every", "10s", *QUICK)
    shell.start("schedule", "run")

    def finished():
        if not (shell.root / "mlflow.db").exists():
            return []
        return [run for run in shell.mlflow_runs("status = 'FINISHED'")[::-1] if "rows" in run.data.metrics]

    def states(run):
        steps = json.loads(Path(run.info.artifact_uri.removeprefix("file://"), "steps.json").read_text())
        return {step["state"] for step in steps["steps"]}

    first, second = wait_for(lambda: finished()[:2] if len(finished()) > 1 else None, 240)
    assert (states(first), states(second)) == ({"ran"}, {"reused"})
    add(RATINGS[8000:])
    wait_for(lambda: finished()[-1].data.metrics["rows"] == len(RATINGS), 240)
    assert len(shell.mlflow().search_model_versions()) == 2
