"""The ratings commands, on real Prefect and MLflow."""

import base64
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pandas as pd
import pytest

from fitmill.ratings.sample import generate_ratings
from harness import QUICK, ran, serving, sets, wait_for

pytestmark = pytest.mark.xdist_group("ratings")
SCRIPT = "<script>alert(1)</script>"
FRAME = generate_ratings(150, 120, 6000).astype({"user": str, "item": str})
FRAME["user"] = FRAME["user"].replace({"1": "007", "2": "NA"})
FRAME["item"] = FRAME["item"].replace(
    dict(zip(FRAME["item"].value_counts().index, [SCRIPT, "=1+1", "O'Brien", "$a$"], strict=False))
)
UV_FILES = {"pyproject.toml", "uv.lock"}
GRID = sets(
    name="films", model__factors=2, model__learning_rate=[0.06, 0.12, 1000], model__iterations=[5, 20]
)


@pytest.fixture(scope="module")
def trained(shared):
    """In a uv project. The data is deleted afterwards, since a model must not need it."""
    for name in UV_FILES:
        (shared.root / name).write_text("# An index's password could be here.\n")
    result = shared.json("ratings", "train", shared.save("O'Brien <b>.csv", FRAME), *GRID)
    (shared.root / "O'Brien <b>.csv").unlink()
    return result


def test_the_result_has_the_promised_shape(trained):
    assert trained["rows"] == {"read": 6000, "kept": 6000, "dropped": {}}
    assert (trained["users"], trained["items"], trained["device"]) == (150, 120, "cpu")
    assert (
        trained["metrics"]["rmse"]
        < trained["baselines"]["biases"]["rmse"]
        < trained["baselines"]["mean"]["rmse"]
    )
    assert [step["name"] for step in trained["steps"]][:4] == ["ingest", "clean", "split", "center"]
    assert trained["model"] == {"name": "films", "version": 1, "champion": True}


def test_mlflow_has_a_child_per_cell_with_its_curves(shared, trained):
    client, children = (
        shared.mlflow(),
        {run.data.tags["fitmill.candidate"]: run for run in shared.children(trained["run_id"])},
    )
    assert len(children) == 6 and sum(run.data.tags["diverged"] == "true" for run in children.values()) == 2
    winner = children[trained["winner"]]
    curve = client.get_metric_history(winner.info.run_id, "objective")
    assert [point.step for point in curve] == list(range(1, int(winner.data.params["iterations"]) + 1))
    assert winner.data.metrics["validation_rmse"] == min(
        run.data.metrics.get("validation_rmse", 9) for run in children.values()
    )
    parent = client.get_run(trained["run_id"])
    assert parent.info.status == "FINISHED" and parent.data.metrics["rmse"] == trained["metrics"]["rmse"]
    assert (
        len(parent.data.tags["fitmill.data_digest"]) == 64
        and "<b>" not in parent.data.tags["mlflow.note.content"]
    )
    assert {"model", "report.html", "curves.parquet"} <= {
        file.path for file in client.list_artifacts(trained["run_id"])
    }


def test_prefect_has_every_step_and_each_twin_names_the_other(shared, trained):
    flow_run_id = shared.mlflow().get_run(trained["run_id"]).data.tags["prefect.flow_run_id"]
    own = {"flow_runs": {"id": {"any_": [flow_run_id]}}}
    assert shared.prefect("flow_runs/filter", own)[0]["labels"]["mlflow.run_id"] == trained["run_id"]
    wait_for(
        lambda: (
            {
                task["name"]
                for task in shared.prefect("task_runs/filter", own)
                if task["state_type"] == "COMPLETED"
            }
            == set(ran(trained))
        )
    )


def test_the_report_is_self_contained_and_keeps_text_as_text(trained):
    page = Path(trained["report"]).read_text()
    charts = [base64.b64decode(chart).decode() for chart in re.findall(r"base64,([^\"]+)", page)]
    assert re.findall(r'<img alt="([^"]+)', page) == [
        "Hits",
        "Training objective",
        "Error on validation rows",
        "Rate by iterations",
        "Map",
    ]
    assert "&lt;script&gt;" in page and not re.search(
        r"<script|<b>|(src|href)=\"http", page + "".join(charts)
    )
    assert "diverged" in charts[3]


def test_predictions_keep_order_and_ids(shared, trained):
    pairs = pd.DataFrame({"Item": ["=1+1"] * 4 + ["nothing"], "User": ["007", "7", "NA", "999", "7"]})
    for out in ("out.csv", "out.parquet"):
        assert (
            "2 predictions are fallbacks"
            in shared.run(
                "ratings", "predict", shared.save("pairs.csv", pairs), "--out", out, "--model", "films"
            ).stderr
        )
    table = pd.read_parquet(shared.root / "out.parquet")
    assert table[["item", "user"]].to_numpy().tolist() == pairs.to_numpy().tolist()
    assert (
        table["source"].tolist() == ["model"] * 3 + ["unknown_user", "unknown_item"]
        and table["prediction"].nunique() == 5
    )
    assert shared.read("out.csv")["item"][0] == "'=1+1"
    strangers = shared.save("strangers.csv", pd.DataFrame({"user": ["x"], "item": ["y"]}))
    assert "knows no user" in shared.refusal(
        "ratings", "predict", strangers, "--out", "out.csv", "--model", trained["run_id"]
    )
    assert len(shared.read("out.csv")) == 5


def test_lists_for_one_for_all_and_for_a_newcomer(shared, trained):
    def ask(*arguments):
        return shared.json("ratings", *arguments, "--model", "films/1")

    titles = shared.save(
        "titles.csv",
        pd.DataFrame({"movieId": FRAME["item"].unique()}).assign(
            title=lambda table: "Film " + table["movieId"]
        ),
    )
    one = pd.DataFrame(ask("recommend", "--user", "007", "-n", 3, "--items", titles)["results"])
    assert (one["title"] == "Film " + one["item"]).all()
    ask("recommend", "--all", "-n", 3, "--out", "all.parquet")
    assert (
        pd.read_parquet(shared.root / "all.parquet").query("user == '007'")["item"].tolist()
        == one["item"].tolist()
    )
    new = ask(
        "recommend",
        "--ratings",
        shared.save("mine.csv", pd.DataFrame({"item": [SCRIPT, "zz"], "rating": [5, 4]})),
    )
    assert len(new["results"]) == 10 and "zz" in new["notes"][0]
    assert len(ask("similar", "film o'brien", "--items", titles)["results"]) == 10


def test_mlflow_loads_the_model_in_a_process_without_fitmill(shared, trained, tmp_path):
    script = """
import sys
sys.meta_path[:] = [finder for finder in sys.meta_path if "fitmill" not in repr(finder)]
import mlflow, pandas
model = mlflow.pyfunc.load_model("models:/films@champion")
assert "mlruns" in sys.modules["fitmill"].__file__
print(model.predict(pandas.DataFrame({"user": ["007"], "item": [9]})).to_csv(index=False))
"""
    env = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{shared.root}/mlflow.db"}
    done = subprocess.run(
        [sys.executable, "-P", "-c", script], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (shared.root / "one.csv").write_text("007,9\n")
    expected = shared.json("ratings", "predict", "one.csv", "--model", "films")["results"][0]["prediction"]
    assert pd.read_csv(io.StringIO(done.stdout))["prediction"].tolist() == pytest.approx([expected])


def test_the_model_carries_no_file_of_the_users_project(shared, trained):
    stored = {path.name for path in (shared.root / "mlruns").rglob("*")}
    assert "requirements.txt" in stored and not stored & UV_FILES


def test_mlflow_serves_predictions_and_lists(shared, trained):
    with serving(shared, "films") as url:

        def ask(records, **more):
            return httpx.post(url, json={"dataframe_records": records, **more}, timeout=120, trust_env=False)

        answers = ask([{"user": user, "item": 9} for user in ("007", "7", "NA", 7)]).json()["predictions"]
        assert [answer["user"] for answer in answers] == ["007", "7", "NA", "7"]
        assert len({answer["prediction"] for answer in answers}) == 3 and {
            answer["source"] for answer in answers
        } == {"model"}
        listed = ask([{"user": "007"}], params={"n": 3}).json()["predictions"]
        expected = shared.json("ratings", "recommend", "--user", "007", "-n", 3, "--model", "films")[
            "results"
        ]
        assert [row["item"] for row in listed] == [row["item"] for row in expected]
        assert len(ask([{"item": "O'Brien", "rating": 5}]).json()["predictions"]) == 10
        assert ask([{"item": "x"}]).status_code == 400
        assert len(ask([{"item": "O'Brien"}], params={"n": 4}).json()["predictions"]) == 4
        for unread, reply in {
            "item_id": ask([{"user": "007", "item_id": 9}]),
            "category": ask([{"user": "007"}], params={"category": "toys"}),
        }.items():
            assert reply.status_code == 400 and "Nothing reads the" in reply.text and unread in reply.text
        as_csv = httpx.post(
            url, content="user,item\n007,9\n", headers={"Content-Type": "text/csv"}, trust_env=False
        )
        assert as_csv.json()["predictions"] == answers[:1]


@pytest.mark.slow
def test_a_step_runs_again_only_when_something_has_changed(shared):
    def train(*more):
        return shared.json("ratings", "train", "weekly.csv", *QUICK, *sets(name="weekly"), *more)

    path = shared.root / shared.save("weekly.csv", FRAME)
    first = train()
    path.touch()
    again = train()
    assert ran(again) == [] and again["model"] == first["model"]
    assert (
        shared.json("ratings", "recommend", "--user", "7", "--model", again["run_id"])["model"]["name"]
        == "weekly"
    )
    cut = shared.root / "data/steps" / first["steps"][1]["folder"] / "ratings/ratings.parquet"
    cut.write_bytes(cut.read_bytes()[:100])
    assert ran(train()) == ["clean"]
    assert ran(shared.json("rerun", first["run_id"][:8], "--from", "refit")) == ["refit", "report"]
    shared.save(
        "weekly.csv",
        FRAME.assign(rating=[6 - FRAME["rating"][0] + (FRAME["rating"][0] == 3), *FRAME["rating"][1:]]),
    )
    edited = train()
    assert "train sgd learning_rate=0.06" in ran(edited) and edited["steps"][0]["why"] == "its input changed"
    differences = shared.json("runs", first["run_id"], edited["run_id"])["differences"]
    assert [row["what"] for row in differences if row["kind"] in ("data", "code", "setting")] == ["digest"]


def test_mistakes_get_one_message_and_earlier_results_stand(shared, trained):
    (shared.root / "empty.csv").touch()
    (shared.root / "broken.csv").write_text("user,item,rating\na,x,good\n")
    assert "no file" in shared.refusal("ratings", "train", "nowhere.csv")
    assert "empty.csv is empty" in shared.refusal("ratings", "train", "empty.csv", *GRID)
    assert "line 2" in shared.refusal("ratings", "check", "broken.csv")
    assert "model.factors" in shared.refusal("ratings", "train", "broken.csv", *sets(model__factor=2))
    assert "--sett" in shared.refusal("ratings", "check", "broken.csv", "--sett", "a=1")
    diverged = shared.run(
        "ratings", "train", shared.save("films.csv", FRAME), *GRID, *sets(model__learning_rate=1000), status=1
    )
    assert "learning_rate" in diverged.stderr.splitlines()[-1]
    assert shared.json("ratings", "recommend", "--user", "7", "--model", "films")["model"]["version"] == 1


def test_check_starts_no_service_and_saves_rejected_rows(fresh):
    (fresh.root / "in.csv").write_text(FRAME.to_csv(index=False) + "a,x,=bad,1\n")
    result = fresh.json("ratings", "check", "in.csv")
    assert result["rows"] == {"read": 6001, "kept": 6000, "dropped": {"rating is not a number": 1}}
    assert fresh.read(result["rejected"])[["line", "reason"]].to_numpy().tolist() == [
        [6002, "rating is not a number"]
    ]
    assert sorted(path.name for path in fresh.root.iterdir()) == ["data", "in.csv"]


@pytest.mark.slow
def test_the_default_flow_on_the_first_official_fold(shared, real):
    folder = real / "ratings/ml-100k"
    result = shared.json(
        "ratings", "train", folder / "u1.base", "--test", folder / "u1.test", *sets(name="fold")
    )
    assert result["metrics"]["rmse"] <= 0.89 and result["baselines"]["knn"]["rmse"] == pytest.approx(
        0.988862, abs=1e-4
    )
    shared.run("ratings", "predict", folder / "u1.test", "--out", "fold.csv", "--model", "fold")
    errors = shared.read("fold.csv")["prediction"] - pd.read_csv(folder / "u1.test", sep="\t", header=None)[2]
    assert errors.abs().mean() == pytest.approx(result["metrics"]["mae"])


@pytest.mark.slow
def test_the_recipes_on_their_files(shared, real):
    sheet = shared.json(
        "ratings",
        "train",
        real / "ratings/class-sheet/movies.csv",
        "--config",
        "class-sheet",
        *sets(name="sheet"),
    )
    assert len(sheet["cells"]) == 28 and "Without a penalty" in " ".join(sheet["notes"])
    assert {cell["parameters"]["learning_rate"] for cell in sheet["cells"] if cell["diverged"]} == {0.1, 0.8}
    books = shared.json(
        "ratings",
        "train",
        real / "ratings/book-crossing/BX-Book-Ratings.csv",
        "--config",
        "conf/books.toml",
        *sets(name="books"),
    )
    assert books["rows"]["dropped"]["marked as not rated"] == 120_730 and set(books["baselines"]) == {
        "mean",
        "biases",
        "knn",
        "svd",
    }
