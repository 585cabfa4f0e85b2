"""`fitmill.train` and `fitmill.load`, from a program, a notebook and a user's own flow."""

import json
import os
import queue
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pandas as pd
import polars as pl
import pytest
from jupyter_client.manager import start_new_kernel

import fitmill
from fitmill.loans.sample import generate_loans
from fitmill.ratings.sample import generate_ratings
from harness import Shell, message, ran, serving, sets, wait_for, write_manuals_modules

pytestmark = pytest.mark.xdist_group("python")
FRAME, LOANS = generate_ratings(150, 120, 6000), generate_loans(3000)
QUICK = {"model.algorithm": "als", "model.factors": 4, "ranking.enabled": False, "baselines": "mean"}
START = f"""
import json, os
import fitmill
from fitmill.ratings.sample import generate_ratings
frame, QUICK, before = generate_ratings(150, 120, 6000), {QUICK}, dict(os.environ)

def leftovers():
    changed = {{name: value for name, value in os.environ.items() if before.get(name) != value}}
    libraries = ("KMP_", "_MLFLOW_TELEMETRY", "_RJEM_")  # What importing them sets.
    return {{name: value for name, value in changed.items() if not name.startswith(libraries)}}
"""


def completed_tasks(shell, run_id):
    own = {"flow_runs": {"id": {"any_": [shell.mlflow().get_run(run_id).data.tags["prefect.flow_run_id"]]}}}
    return {
        task["name"] for task in shell.prefect("task_runs/filter", own) if task["state_type"] == "COMPLETED"
    }


@pytest.mark.parametrize(
    ("pipeline", "frame", "settings"),
    [("ratings", FRAME, {"model.factors": [2, 8], "model.iterations": 5}), ("loans", LOANS, {"rounds": 50})],
    ids=["ratings", "loans"],
)
def test_a_table_gives_what_the_command_gives_on_its_file(shared, pipeline, frame, settings):
    flags = [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
    command = shared.json(
        pipeline, "train", shared.save(f"{pipeline}.csv", frame), *flags, *sets(name=f"file-{pipeline}")
    )
    name = f"table-{pipeline}"
    run = fitmill.train(
        pipeline, pl.from_pandas(frame), settings=settings | {"name": name}, workspace=shared.root
    )
    assert [run.to_dict()[key] for key in ("metrics", "baselines", "cells", "rows")] == [
        command[key] for key in ("metrics", "baselines", "cells", "rows")
    ]
    assert run.promoted and "is the champion" in run.verdict and run.report.is_file()
    assert run.leaderboard["candidate"][0] == command["winner"] and len(repr(run).splitlines()) <= 6
    assert shared.mlflow().get_run(run.run_id).data.metrics["rows"] == len(frame) == run.model.audit.kept
    request = frame[:20].drop(columns=["rating", "timestamp"], errors="ignore")
    for reference in (name, f"{name}@champion", f"{name}/1", run.run_id[:8], f"file-{pipeline}"):
        model = fitmill.load(reference, workspace=shared.root)
        expected = run.model.answer(request, {}).to_pandas()
        if "model" in expected:
            expected["model"] = f"{reference if reference.startswith('file') else name}/1"
        pd.testing.assert_frame_equal(model.answer(request, {}).to_pandas(), expected)
    assert "latest version is 1" in message(fitmill.load, f"{name}/7", shared.root)
    assert ran(shared.json("rerun", run.run_id)) == []


def test_a_test_table_titles_and_mistakes(shared):
    def train(data=FRAME[:5000], **options):
        return fitmill.train(
            "ratings", data, workspace=shared.root, **{"settings": QUICK | {"name": "titled"}} | options
        )

    run = train(test=FRAME[5000:], items=pd.DataFrame({"item": range(200), "title": "A film"}))
    assert run.evaluation.test_rows == 1000 and run.model.recommend([1])["title"].eq("A film").all()
    assert "not a table" in message(train, {"user": [1]}) and "at least one" in message(train, [])
    assert "model.factors" in message(train, settings={"model.factor": 2})
    assert "Did you mean 'ratings'" in message(fitmill.train, "rating", FRAME)
    text = message(train, FRAME.assign(rating=FRAME["rating"].where(FRAME.index % 3 == 0, 0)))
    assert 'settings={"data.missing": [0]}' in text and "--set" not in text


@pytest.mark.slow
def test_worse_lists_hold_a_model_back(shared):
    frame = generate_ratings()

    def train(rows, **more):
        return fitmill.train(
            "ratings", frame[:rows], settings=QUICK | {"name": "lists"} | more, workspace=shared.root
        )

    assert train(28_000, **{"ranking.enabled": True}).promoted
    without = train(30_000)
    assert not without.promoted and "its lists are worse" in without.verdict
    assert train(30_000, **{"ranking.enabled": True}).promoted


@pytest.mark.slow
def test_the_manuals_model_is_tracked_judged_served_and_refitted_when_edited(shared):
    write_manuals_modules(shared.root)
    source = shared.root / "my_models.py"
    both = sets(
        name="own",
        model__algorithm="[als,my_models.ResidualSvd]",
        model__rank=[2, 4],
        model__factors=1,
        model__iterations=1,
    )
    train = ["ratings", "train", shared.save("own.csv", FRAME), *both, *sets(baselines=[])]
    first = shared.json(*train)
    assert first["winner"].startswith("my_models.ResidualSvd rank=") and first["model"]["champion"]
    assert {child.data.params.get("rank") for child in shared.children(first["run_id"])} == {None, "2", "4"}
    expected = fitmill.load("own", shared.root).predict([1], [9])

    source.write_text(source.read_text().replace("Shrunk biases,", "Biases,"))
    assert ran(shared.json(*train)) == []
    source.write_text(source.read_text().replace("left * sizes", "left * sizes * 0.9"))
    edited = shared.json(*train, *sets(promotion__approval="manual"))
    fits = {step["name"]: step["why"] for step in edited["steps"] if step["name"].startswith("train")}
    assert fits == {"train als": "nothing has changed"} | {
        f"train my_models.ResidualSvd rank={rank}": "the code changed" for rank in (2, 4)
    }
    assert edited["metrics"] != first["metrics"] and "rows that neither saw" in edited["verdict"]

    source.unlink()
    with serving(shared, "own") as url:
        answer = httpx.post(
            url, json={"dataframe_records": [{"user": 1, "item": 9}]}, timeout=120, trust_env=False
        )
    assert [row["prediction"] for row in answer.json()["predictions"]] == pytest.approx(expected)
    assert "no module my_models" in shared.refusal(*train)


@pytest.mark.slow
def test_an_emptied_workspace_starts_afresh_in_the_same_process(fresh):
    for _ in range(2):
        run = fitmill.train("ratings", FRAME, settings=QUICK, workspace=fresh.root)
        assert run.version.number == 1 and "first to beat" in run.verdict
        assert [found["run_id"] for found in fresh.json("runs")["runs"]] == [run.run_id]
        fresh.run("stop")
        shutil.rmtree(fresh.root)
        fresh.root.mkdir()


class Notebook:
    def __init__(self, folder, environment):
        self.manager, self.client = start_new_kernel(cwd=folder, env=environment)

    def run(self, code, interrupt_at=None):
        """What a cell shows: its `stdout`, `stderr`, `error`, and its result by MIME type."""
        shown, cell = {"stdout": "", "stderr": ""}, self.client.execute(code)
        while True:
            try:
                sent = self.client.get_iopub_msg(timeout=240)
            except queue.Empty:
                pytest.fail(f"The cell did not end: {shown}")
            content = sent["content"] if sent["parent_header"].get("msg_id") == cell else {}
            if "text" in content:
                shown[content["name"]] += content["text"]
            shown |= content.get("data", {}) | ({"error": content["ename"]} if "ename" in content else {})
            if interrupt_at and interrupt_at in shown["stderr"]:
                interrupt_at = None
                time.sleep(2)  # Into the fits.
                self.manager.interrupt_kernel()
            if content.get("execution_state") == "idle":
                return shown


@pytest.fixture
def plain_environment(tmp_path):
    """A user's, in which nothing of Prefect's or MLflow's is set but what keeps their own use of both
    offline."""
    kept = {"DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED", "MLFLOW_DISABLE_TELEMETRY"}
    own = {
        name: value
        for name, value in os.environ.items()
        if name in kept or not name.startswith(("PREFECT", "MLFLOW"))
    }
    return own | {"PREFECT_HOME": str(tmp_path / "prefect"), "IPYTHONDIR": str(tmp_path / "ipython")}


@pytest.mark.slow
def test_a_notebook_trains_in_two_workspaces_is_interrupted_and_goes_on(tmp_path, plain_environment):
    with Shell(tmp_path / "one") as one, Shell(tmp_path / "two") as two:
        notebook = Notebook(tmp_path, plain_environment)
        try:
            assert "error" not in notebook.run(START)
            for name in ("one", "two"):
                shown = notebook.run(
                    f"{name} = fitmill.train('ratings', frame, settings=QUICK, workspace='{name}')\n{name}"
                )
                assert "Leaderboard" in shown["text/html"] and "is the champion" in shown["text/plain"], shown
                assert all(line.startswith(("  ", "Starting")) for line in shown["stderr"].splitlines()), (
                    shown["stderr"]
                )
            endless = (
                "{'model.algorithm': 'sgd', 'model.learning_rate': [0.1, 0.2], 'model.iterations': 10**7}"
            )
            shown = notebook.run(
                f"fitmill.train('ratings', frame, settings={endless}, workspace='one')", "plan:"
            )
            assert shown["error"] == "KeyboardInterrupt"
            grid = "QUICK | {'model.factors': [2, 3]}"
            assert "error" not in notebook.run(
                f"three = fitmill.train('ratings', frame, settings={grid}, workspace='one')"
            )
            shown = notebook.run(
                "print(json.dumps([leftovers(), [run.run_id for run in (one, two, three)]]))"
            )
        finally:
            notebook.client.stop_channels()
            notebook.manager.shutdown_kernel(now=True)
        leftovers, run_ids = json.loads(shown["stdout"])
        assert leftovers == {}
        assert [run["status"] for run in one.json("runs")["runs"]] == ["finished", "killed", "finished"]
        assert (one.flow_states(), two.flow_states()) == (
            ["Completed", "Crashed", "Completed"],
            ["Completed"],
        )
        for shell, run_id in zip((one, two, one), run_ids, strict=True):
            wait_for(
                lambda shell=shell, run_id=run_id: {"ingest", "register"} <= completed_tasks(shell, run_id)
            )


@pytest.mark.slow
def test_a_users_own_flow_calls_train(fresh, plain_environment):
    script = f"""{START}
from prefect import flow, get_client, get_run_logger, task
from prefect.runtime import flow_run

@task
def retrain(name):
    return fitmill.train("ratings", frame, settings=QUICK | {{"name": name}})

@flow
def weekly():
    own = flow_run.id
    runs = [fitmill.train("ratings", frame, settings=QUICK), *retrain.map(["a", "b"]).result()]
    get_run_logger().info("Still mine")
    with get_client(sync_client=True) as client:
        assert [found.id.hex for found in client.read_flow_runs()] == [own.replace("-", "")]
    return [run.run_id for run in runs if run.promoted]

print(json.dumps([weekly(), leftovers()]))
"""
    Path(fresh.root / "weekly.py").write_text(script)
    done = subprocess.run(
        [sys.executable, "weekly.py"], cwd=fresh.root, env=plain_environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    run_ids, leftovers = json.loads(done.stdout)
    assert len(run_ids) == 3 and leftovers == {} and fresh.flow_states() == ["Completed"] * 3
    assert "Still mine" in done.stderr and "Task run 'ingest'" not in done.stderr
    wait_for(lambda: all("register" in completed_tasks(fresh, run_id) for run_id in run_ids))
