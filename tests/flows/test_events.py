"""The events commands, on real Prefect and MLflow."""

import re
from pathlib import Path

import httpx
import pandas as pd
import pytest

import fitmill
from fitmill.events.sample import generate_events
from harness import ran, serving, sets

pytestmark = pytest.mark.xdist_group("ratings")
LOG = generate_events(400, 150, 16_000).astype({"user": str, "item": str, "title": str})
LOG["title"] = "<b>" + LOG["title"]
WEEK_AGO = LOG[LOG["time"] <= LOG["time"].max() - pd.Timedelta(days=7)]
ITEMS = pd.DataFrame({"item": range(1, 151), "shelf": ["top", "low", "back"] * 50})
SHOP = {"name": "shop", "model.rounds": 40, "model.factors": 16, "data.weights": {"view": 1, "purchase": 3}}
SETS = sets(name="shop", model__rounds=40, model__factors=16, data__weights="{view = 1, purchase = 3}")


@pytest.fixture(scope="module")
def trained(shared):
    files = shared.save("early.csv", WEEK_AGO[:5000]), shared.save("late.csv", WEEK_AGO[5000:])
    return shared.json("events", "train", *files, "--items", shared.save("shelves.csv", ITEMS), *SETS)


def test_a_run_is_tracked_and_its_figures_equal_an_independent_count(shared, trained):
    assert trained["rows"]["kept"] == len(WEEK_AGO) and trained["model"]["champion"]
    assert set(trained["baselines"]) == {"popularity", "recent_popularity", "most_frequent", "als"}
    assert trained["winner"] == "xgboost" and "times that of the best baseline" in trained["summary"]
    children = {run.data.tags["fitmill.candidate"]: run for run in shared.children(trained["run_id"])}
    assert set(children) == {cell["name"] for cell in trained["cells"]}
    assert len(shared.mlflow().get_metric_history(children["als confidence=4"].info.run_id, "objective")) == 6

    evaluated = next(step for step in trained["steps"] if step["name"] == "evaluate")
    twin = fitmill.load(shared.root / "data/steps" / evaluated["folder"] / "twin/model")
    is_test = WEEK_AGO["time"] > WEEK_AGO["time"].max() - pd.Timedelta(days=14)
    later = WEEK_AGO[is_test & WEEK_AGO["user"].isin(WEEK_AGO["user"][~is_test])][
        ["user", "item"]
    ].drop_duplicates()
    hits = len(twin.recommend().merge(later))
    assert trained["metrics"]["precision_at_10"] == pytest.approx(hits / 10 / later["user"].nunique())


def test_the_report_has_examples_with_titles_and_keeps_text_as_text(trained):
    page = Path(trained["report"]).read_text()
    headings = " ".join(re.findall(r"<h2>(.*?)</h2>", page))
    assert all(words in headings for words in ("beside the baselines", "activity", "An example"))
    assert "&lt;b&gt;Garden item" in page and "<b>" not in page


def test_filters_and_histories_agree_on_the_command_line_in_python_and_over_http(shared, trained):
    def command(*arguments):
        return [row["item"] for row in shared.json("events", *arguments, "--model", "shop/1")["results"]]

    model = fitmill.load("shop/1", shared.root)
    banned = model.recommend([7], where={"shelf": "top"})["item"][:2].tolist()
    (shared.root / "banned.txt").write_text("\n".join(banned))
    (shared.root / "mine.txt").write_text("3\n9\n")
    filtered = model.recommend([7], where={"shelf": "top"}, exclude=banned)["item"].tolist()
    newcomer, similar = model.recommend_new([3, 9])[0]["item"].tolist(), model.similar(3)["item"].tolist()
    assert command("recommend", "--user", 7, "--where", "shelf=top", "--exclude", "banned.txt") == filtered
    assert command("recommend", "--history", "mine.txt") == newcomer and command("similar", 3) == similar
    with serving(shared, "shop") as url:

        def ask(records, **params):
            reply = httpx.post(
                url, json={"dataframe_records": records, "params": params}, timeout=120, trust_env=False
            )
            return (
                [row["item"] for row in reply.json()["predictions"]]
                if reply.is_success
                else reply.status_code
            )

        assert ask([{"user": 7}], where={"shelf": "top"}, exclude=list(map(int, banned))) == filtered
        assert ask([{"user": "x", "item": 3}, {"user": "x", "item": 9}]) == newcomer
        assert ask([{"item": 3}]) == similar and ask([{"user": 7}], shelf="top") == 400


def test_nothing_runs_twice_a_fresher_week_takes_over_and_worse_lists_do_not(shared, trained):
    def train(data, **settings):
        return fitmill.train(
            "events", data, items=shared.root / "shelves.csv", settings=SHOP | settings, workspace=shared.root
        )

    assert ran(train([shared.root / "early.csv", shared.root / "late.csv"]).to_dict()) == []
    assert train(LOG).promoted
    worse = train(LOG, **{"model.algorithm": "popular"})
    assert not worse.promoted and "worse than the champion" in worse.verdict
