"""`evaluate` and `backtest`, on real Prefect and MLflow."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fitmill
from books import make_book
from fitmill.events.sample import generate_events
from fitmill.ratings.sample import generate_ratings
from harness import message, patched, ran, sets

pytestmark = pytest.mark.xdist_group("loans")
LOANS = {"label.column": "default", "rounds": 20, "xgboost.eta": 0.3, "baselines": "logistic"}
BACKTESTS = {
    "loans": (make_book(3000).assign(term=3), "issue_date", ["income", "debt", "late", "default"], LOANS),
    "events": (
        generate_events(200, 80, 6000),
        "time",
        ["user", "item"],
        {"model.algorithm": ["repeats", "trending"]},
    ),
    "ratings": (
        generate_ratings(150, 120, 6000),
        "timestamp",
        ["user", "item", "rating"],
        {
            "model.algorithm": "als",
            "model.factors": 4,
            "ranking.algorithm": "neighbours",
            "baselines": "mean",
        },
    ),
}


def test_evaluations_are_logged_with_their_version_and_show_a_trend(shared):
    book = make_book(4000).rename(columns={"issue_date": "paid_out"})
    trained = fitmill.train(
        "loans",
        book,
        settings=LOANS | {"name": "followed", "columns.date": "paid_out"},
        workspace=shared.root,
    )
    later = [
        make_book(3000, seed, shift=shift).rename(columns={"issue_date": "paid_out"})
        for seed, shift in ((3, 0), (2, 0.8))
    ]
    first = shared.json(
        "loans", "evaluate", shared.save("since.csv", pd.concat([book, later[0]])), "--model", "followed"
    )
    assert first["rows"]["dropped"] == {"the model trained on it": 4000} and first["promise"] == "kept"
    assert first["promised"] == trained.metrics and first["span"] == ["2020-01", "2021-12"]
    for _ in range(2):
        second = fitmill.evaluate("loans", later[1], "followed", workspace=shared.root)
    assert second.promise == "broken" and "has broken its promise" in second.report.read_text()

    happened = [first["metrics"]["auc"], second.metrics["auc"]]
    assert [
        point.value for point in shared.mlflow().get_metric_history(trained.run_id, "later_auc")
    ] == happened
    logged = shared.mlflow().get_run(second.run_id)
    assert (logged.data.tags["fitmill.evaluates"], logged.info.status) == ("followed/1", "FINISHED")
    assert logged.data.metrics["promised_auc"] == trained.metrics["auc"]
    trend = [row for row in shared.json("status")["evaluations"] if row["model"] == "followed/1"]
    assert [(row["happened"], row["promise"]) for row in trend] == list(
        zip(happened, ["kept", "broken"], strict=True)
    )
    assert "the model trained on it" in message(
        fitmill.evaluate, "loans", book, "followed", workspace=shared.root
    )


@pytest.mark.parametrize("pipeline", BACKTESTS)
def test_a_period_keeps_its_figures_when_all_later_rows_are_scrambled(shared, pipeline):
    frame, time, columns, settings = BACKTESTS[pipeline]

    def backtest(rows):
        return fitmill.backtest(
            pipeline, rows, 2, settings=settings | {"name": f"past-{pipeline}"}, workspace=shared.root
        ).to_dict()

    plain = backtest(frame)
    times = pd.to_datetime(frame[time], unit="s" if pipeline == "ratings" else None)
    is_later, scrambled = times >= plain["periods"][0]["end"], frame.copy()
    for seed, column in enumerate(columns):
        scrambled.loc[is_later, column] = np.random.default_rng(seed).permutation(frame[column][is_later])
    other = backtest(scrambled)
    assert other["periods"][0] == plain["periods"][0] and plain["periods"][0]["baselines"]
    assert other["periods"][1]["metrics"] != plain["periods"][1]["metrics"]
    assert not [name for name in ran(other) if name.startswith(("train", "refit"))] and "refit" in ran(plain)
    assert plain["periods"][1]["test_rows"] == is_later.sum() > 0

    children = {run.info.run_name: run.data.metrics for run in shared.children(plain["run_id"])}
    assert all(period["metrics"].items() <= children[period["period"]].items() for period in plain["periods"])
    assert not shared.mlflow().search_model_versions(f"name = 'past-{pipeline}'")
    assert (
        json.loads(json.dumps(plain, allow_nan=False))
        and plain["run_id"] in Path(plain["report"]).read_text()
    )


def test_a_backtest_has_a_child_flow_for_each_period_and_is_taken_up_after_a_failure(shared):
    script = """
from fitmill.loans.evaluation import followup
real = followup.follow_up
def follow_up(model, later, *more):
    assert later.metadata["time"].max() < 623, "planted"
    return real(model, later, *more)
followup.follow_up = follow_up
"""
    flags = sets(name="broken-off", **{key.replace(".", "__"): value for key, value in LOANS.items()})
    data = shared.save("periods.csv", make_book(2000, seed=3).assign(term=17))
    failed = patched(shared, script).run("loans", "backtest", data, "--periods", 3, *flags, status=1)
    assert "planted" in failed.stderr
    again = shared.json("rerun")
    assert [bool(period["metrics"]) for period in again["periods"]] == [False, True, True]
    assert "No outcome was known" in again["periods"][0]["note"] and ran(again) == ["judge"]
    parent = shared.mlflow().get_run(again["run_id"]).data.tags["prefect.flow_run_id"]
    children = shared.prefect("flow_runs/filter", {"flow_runs": {"parent_flow_run_id": {"any_": [parent]}}})
    assert {run["name"] for run in children if run["state_name"] == "Completed"} == {"2021 Q3", "2021 Q4"}


@pytest.mark.slow
def test_a_backtest_on_dask_equals_one_on_threads(shared, fresh):
    log, _, _, settings = BACKTESTS["events"]
    on_threads = fitmill.backtest("events", log, 1, settings=settings, workspace=shared.root)
    on_dask = fitmill.backtest(
        "events", log, 1, settings=settings | {"run.executor": "dask"}, workspace=fresh.root
    )
    pd.testing.assert_frame_equal(on_dask.periods, on_threads.periods)
    assert "train repeats" in ran(on_dask.to_dict()) and on_dask.periods["most_frequent_ndcg_at_10"][0] > 0
