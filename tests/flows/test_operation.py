"""Reruns, promotion, schedules, cleaning and the services."""

import json
import signal
import stat
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import psutil
import pytest

from fitmill.ratings.sample import generate_ratings
from harness import QUICK, Shell, failing_fit, patched, ran, sets, wait_for

FRAME = generate_ratings(300, 100, 12_000)
FOUR_FITS = [*QUICK, *sets(model__learning_rate=[0.01, 0.02, 0.03, 0.04])]


@pytest.mark.xdist_group("loans")
def test_a_rerun_does_only_the_fit_that_failed(shared):
    arguments = ["ratings", "train", shared.save("four.csv", FRAME), *FOUR_FITS, *sets(name="four")]
    failed = patched(shared, failing_fit(0.03, "raise RuntimeError('planted')")).run(*arguments, status=1)
    assert "planted" in failed.stderr.splitlines()[-1]
    (run,) = shared.mlflow_runs("params.name = 'four'")
    assert run.info.status == "FAILED"
    again = shared.json("rerun")
    assert [name for name in ran(again) if name.startswith(("train", "ingest"))] == [
        "train sgd learning_rate=0.03"
    ]
    assert again["run_id"] == run.info.run_id and len(shared.children(again["run_id"])) == 4
    (flow_run,) = shared.prefect(
        "flow_runs/filter", {"flow_runs": {"id": {"any_": [run.data.tags["prefect.flow_run_id"]]}}}
    )
    assert (flow_run["state_name"], flow_run["run_count"]) == ("Completed", 2)
    passing = patched(shared, failing_fit(0.03, "raise ConnectionResetError")).json(*arguments, *sets(seed=1))
    assert len(passing["cells"]) == 4


@pytest.mark.xdist_group("loans")
def test_promotion_by_evidence_and_by_hand(shared):
    def train(frame, **settings):
        return shared.json(
            "ratings", "train", shared.save("shop.csv", frame), *QUICK, *sets(name="shop", **settings)
        )

    def champion():
        return int(shared.mlflow().get_model_version_by_alias("shop", "champion").version)

    first = train(FRAME[:10_000])
    grown = train(FRAME)
    assert champion() == 2 and "rows that neither saw" in grown["verdict"]
    assert shared.mlflow().get_run(grown["run_id"]).data.tags["fitmill.verdict"] == grown["verdict"]
    assert "shrunk to 6,000 rows" in train(FRAME[:6000])["verdict"]
    other_split = train(FRAME, model__iterations=1, seed=5)
    assert (
        "is worse" in other_split["verdict"] and int(other_split["verdict"].split(" on ")[1].split()[0]) < 600
    )
    waiting = train(FRAME, model__iterations=30, promotion__approval="manual")
    assert "awaits approval" in waiting["verdict"] and champion() == 2
    shared.run("promote", waiting["run_id"][:8], "--reason", "Signed off <b>today</b>")
    assert champion() == 5
    assert (
        "is the champion, promoted by hand"
        in shared.mlflow().get_run(waiting["run_id"]).data.tags["fitmill.verdict"]
    )
    for version in (2, first["model"]["version"]):
        shared.run("rollback", "shop", "--reason", "Complaints")
        assert champion() == version
    assert "no earlier champion" in shared.refusal("rollback", "shop")
    changes = shared.json("history", "shop")["changes"]
    assert [(each["before"], each["version"]) for each in changes] == [
        (None, 1),
        (1, 2),
        (2, 5),
        (5, 2),
        (2, 1),
    ]
    assert [each["reason"] for each in changes[2:]] == ["Signed off <b>today</b>", "Complaints", "Complaints"]
    assert changes[1]["reason"] in grown["verdict"] and all(each["when"] and each["who"] for each in changes)
    assert "no longer the champion" in shared.mlflow().get_model_version("shop", "5").description
    assert (
        "<b>" not in (description := shared.mlflow().get_registered_model("shop").description)
        and "Signed off" in description
    )
    shared.mlflow().set_registered_model_alias("shop", "champion", "3")
    assert shared.json("history", "shop")["changes"][-1]["action"] == "set without a record"


@pytest.mark.slow
def test_four_first_runs_at_once_then_a_move_and_a_clean(fresh, tmp_path):
    (fresh.root / "data/raw").mkdir(parents=True)
    data = fresh.save("data/raw/ratings.csv", FRAME)
    runs = [
        fresh.start("ratings", "train", data, *QUICK, *sets(seed=seed % 3), "--json") for seed in range(4)
    ]
    outputs = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, outputs
    assert sorted({json.loads(out)["model"]["version"] for out, _ in outputs}) == [1, 2, 3]
    fresh.started.clear()
    lists, server = fresh.json("ratings", "recommend", "--user", 1), fresh.daemon("prefect").running().process

    with Shell(fresh.root.rename(tmp_path / "moved")) as moved, Shell(tmp_path / "elsewhere") as elsewhere:
        wait_for(server.has_ended)
        assert elsewhere.json("--workspace", moved.root, "ratings", "recommend", "--user", 1) == lists
        assert len(elsewhere.json("runs", env={"FITMILL_WORKSPACE": str(moved.root)})["runs"]) == 4
        again = moved.json("rerun", json.loads(outputs[0][0])["run_id"])
        assert ran(again) == [] and not list(elsewhere.root.iterdir()) and not fresh.root.exists()

        folders = set(moved.root.glob("data/steps/*/*"))
        assert (
            moved.json("clean", "--keep", 1)["bytes"] > 0
            and set(moved.root.glob("data/steps/*/*")) == folders
        )
        moved.run("clean", "--keep", 1, "--yes")
        assert set(moved.root.glob("data/steps/*/*")) < folders and len(moved.json("runs")["runs"]) == 4
        assert ran(moved.json("rerun", again["run_id"])) == []
        moved.run("clean", "--keep", 0, "--yes")
        assert not list(moved.root.glob("data/steps/*/*")) and (moved.root / data).exists()
        for version in (1, 2, 3):
            assert moved.json("ratings", "similar", 1, "--model", version)["results"]
        assert "prefect" in moved.run("stop").stdout and not moved.daemon("prefect").running()


@pytest.mark.slow
def test_a_schedule_ticks_catches_up_once_and_keeps_its_state(fresh):
    def finished():
        return (
            fresh.mlflow_runs("tags.`fitmill.pipeline` = 'ratings' and attributes.status = 'FINISHED'")
            if (fresh.root / "mlflow.db").exists()
            else []
        )

    def ticks(name):
        deployments = {"deployments": {"name": {"any_": [name]}}, "sort": "EXPECTED_START_TIME_ASC"}
        return fresh.prefect("flow_runs/filter", deployments)

    fresh.save("weekly.csv", FRAME[:10_000])
    assert "time zone" in fresh.refusal(
        "schedule", "add", "a", "ratings", "train", "weekly.csv", "--cron", "0 6 * * 1", "--timezone", "Mars"
    )
    fresh.run("schedule", "add", "often", "ratings", "train", "weekly.csv", "--every", "5s", *QUICK)
    wait_for(lambda: sum(tick["state_name"] == "Late" for tick in ticks("often")) >= 3)
    missed = [tick["id"] for tick in ticks("often") if tick["state_name"] == "Late"]
    worker = fresh.start("schedule", "run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(finished)
    assert sum(tick["run_count"] for tick in ticks("often") if tick["id"] in missed) <= 1
    assert ticks("often")[0]["run_count"] == 1  # So it keeps its turn among other schedules.
    fresh.save("next.csv", FRAME)
    (fresh.root / "next.csv").replace(fresh.root / "weekly.csv")
    wait_for(lambda: [run.data.metrics["rows"] for run in finished()].count(12_000) >= 2, 180)
    fresh.run("schedule", "pause", "often")
    assert len(fresh.mlflow().search_model_versions()) == 2
    spans = sorted(
        (tick["start_time"], tick["end_time"]) for tick in ticks("often") if tick["state_name"] == "Completed"
    )
    assert all(earlier[1] < later[0] for earlier, later in zip(spans, spans[1:], strict=False))  # noqa: RUF007

    (fresh.root / "banned.txt").write_text("\n".join(map(str, range(1, 31))))
    lists = ["ratings", "recommend", "--exclude", "banned.txt", "--out", "lists-{date}.csv"]
    fresh.run("schedule", "add", "lists", *lists, "--every", "5s")
    listed = fresh.read(wait_for(lambda: list(fresh.root.glob("lists-2*.csv")))[0])
    assert len(listed) > 2000 and listed["item"].astype(int).min() > 30
    fresh.run("stop")
    assert worker.wait(30) == 0
    status = fresh.json("status")
    assert {item["name"]: item["state"] for item in status["schedules"]} == {
        "often": "paused",
        "lists": "active",
    }
    assert status["champions"][0]["version"] == 2 and status["services"]["worker"] == "stopped"
    fresh.run("schedule", "remove", "lists")
    assert [item["name"] for item in fresh.json("schedule", "list")["schedules"]] == ["often"]


@pytest.mark.xdist_group("loans")
@pytest.mark.slow
def test_the_services_are_private_to_their_workspace_and_end_when_idle(shared, fresh):
    shared.run("schedule", "list")
    urls = fresh.json("ui", env={"FITMILL_IDLE_MINUTES": "0.05"})
    secret = fresh.root / ".fitmill/secret"
    login, other = (tuple(path.read_text().split(":")) for path in (secret, shared.root / ".fitmill/secret"))
    assert (
        stat.S_IMODE(secret.stat().st_mode) == 0o600
        and urls["prefect"] != shared.daemon("prefect").running().url
    )
    with httpx.Client(trust_env=False) as client:
        flows, experiments = (
            f"{urls['prefect']}/api/flows/filter",
            f"{urls['mlflow']}/api/2.0/mlflow/experiments/search",
        )
        assert [client.post(flows, auth=auth).status_code for auth in (login, other, None)] == [200, 401, 401]
        assert [client.post(experiments, auth=auth).status_code for auth in (other, None)] == [401, 401]
        for url in (flows, experiments):
            for headers, status in (
                ({}, 200),
                ({"Origin": "http://localhost:1"}, 403),
                ({"Origin": "null"}, 403),
                ({"Host": "other.test"}, 403),
            ):
                assert (
                    client.post(
                        url,
                        json={"max_results": 1} if url == experiments else {},
                        auth=login,
                        headers=headers,
                    ).status_code
                    == status
                )
    for name in ("prefect", "mlflow"):
        sockets = psutil.Process(fresh.daemon(name).running().process.pid).net_connections()
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    fresh.daemon("worker").stop()
    wait_for(lambda: not fresh.daemon("prefect").running())


@pytest.mark.xdist_group("loans")
@pytest.mark.parametrize(
    ("number", "states"), [(signal.SIGKILL, "FAILED"), (signal.SIGINT, "KILLED")], ids=["kill", "ctrl-c"]
)
def test_both_tools_show_an_interrupted_fit_without_another_command(shared, number, states):
    name = f"signal{int(number)}"
    script = failing_fit(0.06, f"os.kill(os.getpid(), {int(number)}); time.sleep(1)")
    with_fault = patched(shared, f"{script}\nsignal.signal(signal.SIGINT, signal.default_int_handler)")
    with_fault.run(
        "ratings",
        "train",
        shared.save("four.csv", FRAME),
        *QUICK,
        *sets(name=name, seed=int(number)),
        status=130 if number == signal.SIGINT else -9,
    )
    (run,) = wait_for(
        lambda: shared.mlflow_runs(f"params.name = '{name}' and attributes.status = '{states}'")
    )
    own = {"flow_runs": {"id": {"any_": [run.data.tags["prefect.flow_run_id"]]}}}
    wait_for(lambda: shared.prefect("flow_runs/filter", own)[0]["state_name"] == "Crashed")
    assert shared.json("rerun", run.info.run_id)["model"]["champion"]


@pytest.mark.xdist_group("loans")
def test_mlflow_tells_candidates_apart_and_gives_a_diverged_one_no_score(shared):
    grid = sets(name="diverging", model__learning_rate=[0.03, 0.06, 30])
    result = shared.json("ratings", "train", shared.save("four.csv", FRAME), *QUICK, *grid)
    children = sorted(shared.children(result["run_id"]), key=lambda child: child.info.run_name)
    assert len({child.info.run_name[:8] for child in children}) == 3
    assert children[2].info.run_name.startswith("3. 30") and children[2].data.tags["diverged"] == "true"
    assert set(children[2].data.metrics) <= {"objective_until_diverged"}
    assert "validation_rmse" in children[0].data.metrics


@pytest.mark.slow
def test_hundreds_of_missed_ticks_become_one(fresh):
    fresh.run("schedule", "add", "often", "clean", "--every", "1h")
    (deployment,) = fresh.prefect("deployments/filter")
    now = datetime.now(UTC)
    span = {"start_time": (now - timedelta(days=30)).isoformat(), "end_time": now.isoformat()}
    fresh.prefect(f"deployments/{deployment['id']}/schedule", span | {"min_runs": 450, "max_runs": 450})
    overdue = {"flow_runs": {"expected_start_time": {"before_": now.isoformat()}}}
    assert fresh.prefect("flow_runs/count", overdue) == 450
    fresh.start("schedule", "run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: "Completed" in fresh.flow_states())
    overdue["flow_runs"]["state"] = {"name": {"any_": ["Skipped"]}}
    assert fresh.prefect("flow_runs/count", overdue) == 449


@pytest.mark.slow
def test_the_server_starts_behind_a_launcher_as_in_a_venv_on_windows(fresh, tmp_path):
    (launcher := tmp_path / "python").write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    patched(fresh, f"import sys; sys.executable = {str(launcher)!r}").run("schedule", "list")
    assert (
        psutil.Process(fresh.daemon("prefect").running().process.pid).children() and not fresh.flow_states()
    )
