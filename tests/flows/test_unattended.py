"""A workspace that nobody watches: alerts, what its records may hold, and its size."""

import contextlib
import json
import random
import stat
import subprocess
import time

import psutil
import pytest

import fitmill
from fitmill.loans.sample import generate_loans
from fitmill.orchestration import alerts
from fitmill.ratings.sample import generate_ratings
from fitmill.storage.workspace import Workspace
from harness import (
    QUICK,
    ROOT,
    Shell,
    command,
    failing_fit,
    find_in_records,
    free_port,
    listener,
    patched,
    sets,
    wait_for,
)

RATINGS, LOANS = generate_ratings(300, 100, 12_000), generate_loans(4000)
PERSON = "Planted Person 078-05-1120"
SMALL_LOANS = sets(rounds=30, xgboost__eta=0.2, baselines=[])


def write_ratings(shell, rows, unreadable=0):
    """By a rename, as a tick may be reading it."""
    text = RATINGS[["user", "item", "rating"]][:rows].to_csv(index=False) + f"7,8,{PERSON}\n" * unreadable
    (draft := shell.root / "draft").write_text(text)
    draft.chmod(0o600)
    draft.replace(shell.root / "ratings.csv")


def titles(received):
    return [alert["title"].removeprefix("fitmill: ") for alert in received]


def test_each_trouble_gives_one_alert_and_no_record_holds_a_row_or_a_password(fresh, monkeypatch):
    train = ["ratings", "train", "ratings.csv", *QUICK]
    with listener() as (address, received):
        monkeypatch.setenv("FITMILL_NOTIFY", address)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
        monkeypatch.setenv(
            "PREFECT_SERVER_DATABASE_CONNECTION_URL", f"sqlite+aiosqlite:///{fresh.root}/team.db"
        )
        write_ratings(fresh, 12_000, unreadable=3)
        command(fresh, *train)
        assert "Nothing needs a person" in command(fresh, "status", "--check") and not received

        write_ratings(fresh, 12_000, unreadable=2000)
        assert PERSON in command(fresh, *train, status=2)
        assert "cannot be read" in received[0]["message"] and "fitmill rerun" in received[0]["message"]
        assert "last run failed" in command(fresh, "status", "--check", status=1)

        write_ratings(fresh, 6000)
        command(fresh, "rerun")
        assert "shrunk" in received[1]["message"] and "fitmill promote ratings/2" in received[1]["message"]
        (mended,) = fresh.mlflow_runs("tags.`fitmill.version` = 'ratings/2'")
        assert [each.dataset.digest for each in mended.inputs.dataset_inputs] == [
            mended.data.tags["fitmill.data_digest"][:12]
        ]
        assert "is not promoted" in command(fresh, "status", "--check", status=1)
        command(fresh, "promote", "ratings/1", "--reason", "It stays")
        command(fresh, "status", "--check")

        command(fresh, "loans", "train", fresh.save("loans.csv", LOANS), *SMALL_LOANS)
        later = generate_loans(2000, seed=1)
        command(fresh, "loans", "monitor", fresh.save("usual.csv", later))
        command(fresh, "loans", "evaluate", "usual.csv")
        assert len(received) == 2
        command(
            fresh,
            "loans",
            "monitor",
            fresh.save("poor.csv", later.assign(annual_inc=later["annual_inc"] / 3)),
        )
        shuffled = later.assign(loan_status=later["loan_status"].to_numpy()[::-1])
        command(fresh, "loans", "evaluate", fresh.save("shuffled.csv", shuffled))
        assert "annual_inc" in received[2]["message"] and "rollback loans" in received[3]["message"]
        assert "broke its promise" in command(fresh, "status", "--check", status=1)

    kinds = ["failed", "held a model back", "found drift", "found a broken promise"]
    assert titles(received) == [f"A run by hand {kind}" for kind in kinds]
    assert "Planted" not in json.dumps(received) and not (fresh.root / "team.db").exists()
    assert not find_in_records(fresh.root, "Planted Person") + find_in_records(fresh.root, "planted-secret")
    (rejected,) = fresh.root.glob("data/outputs/*.rejected.csv")
    private = [rejected, *fresh.root.glob("data/steps/ratings-*/*/**/*")]
    assert PERSON in rejected.read_text() and len(private) > 20
    assert not [path for path in private if stat.S_IMODE(path.stat().st_mode) & 0o077]


@pytest.mark.parametrize(
    "address", ["json://bot:planted-secret@127.0.0.1:{port}", "planted-secret", "no://a"]
)
def test_an_alert_that_cannot_be_sent_fails_nothing_and_names_no_address(
    address, monkeypatch, capsys, caplog
):
    monkeypatch.setenv("FITMILL_NOTIFY", address.format(port=free_port()))
    alerts.send(Workspace.locate(), alerts.Alert("failed", "A cause.", "A step."))
    said = capsys.readouterr().err + caplog.text
    assert "could not be sent" in said and "planted" not in said


def test_an_alert_leaves_out_what_a_library_quotes():
    alert = alerts.of_error(
        ValueError(f"could not convert {PERSON!r} at https://me:planted@host\n{PERSON}"), ""
    )
    assert alert.cause == "ValueError: could not convert [...] at https://host"


@pytest.mark.slow
def test_scheduled_checks_and_cleaning_and_what_the_worker_prints(fresh):
    later = generate_loans(2000, seed=1)
    fresh.save("poor.csv", later.assign(annual_inc=later["annual_inc"] / 3))
    fresh.save("shuffled.csv", later.assign(loan_status=later["loan_status"].to_numpy()[::-1]))
    for rows in (4000, 2000, 2100, 2200):
        command(fresh, "loans", "train", fresh.save("loans.csv", LOANS[:rows]), *SMALL_LOANS)
    command(fresh, "promote", "loans/2")
    command(fresh, "rollback", "loans")
    write_ratings(fresh, 1000, unreadable=500)
    for name, action in {
        "watch": ["loans", "monitor", "poor.csv"],
        "judge": ["loans", "evaluate", "shuffled.csv"],
        "early": ["loans", "evaluate", "loans.csv"],
        "tidy": ["clean", "--keep", 0, "--versions"],
        "broken": ["ratings", "train", "ratings.csv", *sets(name="broken")],
    }.items():
        command(fresh, "schedule", "add", name, *action, "--every", "20s")
    assert "No worker" in command(fresh, "status", "--check", status=1)
    expected = [
        "watch: Completed. The scores of 2,000 loans",
        "judge: Completed. loans version 1",
        "early: Completed. loans.csv has no later outcome",
        "tidy: Completed. Freed",
        "broken: Failed. ratings.csv: 500 of 1,500 rows cannot be read",
    ]
    log = fresh.root / ".fitmill/logs/foreground.log"
    with listener() as (address, received), log.open("w") as file:
        variables = {"FITMILL_NOTIFY": address, "MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}
        fresh.start("schedule", "run", env=variables, stdout=file, stderr=file)
        wait_for(lambda: all(line in log.read_text() for line in expected), 300)
        concerns = " ".join(json.loads(command(fresh, "status", "--json"))["concerns"])
        wait_for(lambda: "Running" in fresh.flow_states())
        fresh.run("stop")
    time.sleep(10)
    assert not fresh.daemon("prefect").running()
    assert {title for title in titles(received) if not title.endswith("crashed")} == {
        "The schedule watch found drift",
        "The schedule judge found a broken promise",
        "The schedule broken failed",
    }
    assert "watch found drift" in concerns and "broken failed" in concerns and "No worker" not in concerns
    assert sorted(int(each.version) for each in fresh.mlflow().search_model_versions()) == [1, 2, 4]
    assert not find_in_records(fresh.root, "Planted Person") + find_in_records(fresh.root, "planted-secret")


@pytest.mark.slow
def test_a_run_killed_under_another_host_name_is_taken_up_but_a_live_one_is_not(fresh, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import socket; socket.gethostname = lambda: 'old-container'")
    waiting = failing_fit(0.06, "open('waiting', 'w'); time.sleep(600)")
    write_ratings(fresh, 12_000)
    with patched(fresh, waiting) as old:
        process = old.start(
            "ratings", "train", "ratings.csv", *QUICK, env={"PYTHONPATH": f"{tmp_path}:{ROOT}"}
        )
        wait_for((fresh.root / "waiting").exists)
        (run,) = fresh.json("runs")["runs"]
        assert run["status"] == "running" and "is in a run" in fresh.refusal("clean")
        for each in (*psutil.Process(process.pid).children(), process):
            each.kill()
        process.wait()
    with listener() as (address, received):
        assert fresh.json("rerun", env={"FITMILL_NOTIFY": address})["run_id"] == run["run_id"]
    assert fresh.flow_states() == ["Completed"] and titles(received) == ["A run by hand crashed"]


@pytest.mark.slow
def test_a_job_too_long_for_a_tag_is_taken_up_twice(fresh):
    names = [f"{'a-long-name-' * 5}{part:03}.csv" for part in range(130)]
    for part, name in enumerate(names):
        fresh.save(name, RATINGS[part::130])
    failing = patched(fresh, failing_fit(0.06, "raise RuntimeError('planted')"))
    failing.run("ratings", "train", *names, *QUICK, status=1)
    assert "planted" in failing.run("rerun", status=1).stderr
    assert fresh.json("rerun")["rows"]["kept"] == 12_000


@pytest.mark.slow
def test_a_hundred_ticks_with_kills_among_them(tmp_path):
    chance, sizes, registered = random.Random(0), [], set()

    def ticks(*types):
        return shell.prefect("flow_runs/count", {"flow_runs": {"state": {"type": {"any_": types}}}})

    def start_worker():
        return shell.start("schedule", "run", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def kill_something():
        """The flow's process, perhaps with its worker, at a moment of its imports or its work."""
        nonlocal worker
        wait_for(lambda: ticks("RUNNING" if chance.random() < 0.3 else "PENDING"))
        time.sleep(chance.uniform(0, 6))
        victims = psutil.Process(worker.pid).children(recursive=True)
        takes_worker = chance.random() < 0.25
        for victim in [worker, *victims] if takes_worker else victims:
            with contextlib.suppress(psutil.NoSuchProcess):
                victim.kill()
        if takes_worker:
            worker.wait()
            worker = start_worker()

    with listener() as (address, received), Shell(tmp_path, {"FITMILL_NOTIFY": address}) as shell:
        write_ratings(shell, 8000)
        shell.run("schedule", "add", "often", "ratings", "train", "ratings.csv", "--every", "2s", *QUICK)
        worker = start_worker()
        while (ended := ticks("COMPLETED", "FAILED", "CRASHED")) < 100:
            write_ratings(shell, 8000 + 40 * ended, unreadable=2000 if ended % 25 in (10, 11) else 1)
            if ended % 25 not in range(9, 13) and ended > 3 and chance.random() < 0.2:
                kill_something()
            wait_for(lambda ended=ended: ticks("COMPLETED", "FAILED", "CRASHED") > ended, 300)
            with contextlib.suppress(FileNotFoundError):
                sizes.append(sum(path.stat().st_size for path in tmp_path.glob("data/steps/**/*")))
            registered |= {int(each.version) for each in shell.mlflow().search_model_versions()}
        shell.run("schedule", "pause", "often")
        wait_for(lambda: not ticks("PENDING", "RUNNING"))
        shell.run("status")
        told = titles(received)
        print(f"{len(registered)} versions; {ticks('FAILED')} failed and {ticks('CRASHED')} crashed ticks")
        print(
            f"The steps' size after ticks 5, 25, 50 and the last: {sizes[4], sizes[24], sizes[49], sizes[-1]}"
        )
        assert ticks("CRASHED") >= 5 and ticks("FAILED") >= 2
        failures = [title for title in told if title.endswith(("often failed", "often crashed"))]
        assert len(failures) == ticks("FAILED", "CRASHED")
        assert len(registered) >= 50 and max(sizes) < 2.5 * sizes[4]
        for number in registered:
            assert len(fitmill.load(f"ratings/{number}", tmp_path).recommend([1])) == 10
        assert shell.json("status")["champions"][0]["version"] > 0.9 * max(registered)
        assert not find_in_records(tmp_path, "Planted Person") + find_in_records(tmp_path, "planted-secret")
