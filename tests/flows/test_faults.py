"""Kill a run at a seeded moment, or fill its disk. The next command must give an undisturbed run's result."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import pytest

from fitmill.ratings.sample import generate_ratings
from harness import QUICK, Shell, failing_fit, patched, sets, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("faults")]
FRAME = generate_ratings(1000, 300, 60_000)
TRAIN = [
    "ratings",
    "train",
    "ratings.csv",
    *QUICK,
    *sets(model__learning_rate=[0.03, 0.06], model__iterations=[10, 20]),
]


def result_of(shell, result):
    lists = shell.json("ratings", "recommend", "--user", 1, "--model", result["model"]["name"])["results"]
    return result["metrics"], result["cells"], lists


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A workspace that has run, its result, and how long a first and a later run take."""
    with Shell(tmp_path_factory.mktemp("faults")) as shell:
        shell.save("ratings.csv", FRAME)
        seconds = []
        for name in ("first", "later"):
            shutil.rmtree(shell.root / "data", ignore_errors=True)
            began = time.monotonic()
            result = shell.json(*TRAIN, *sets(name=name))
            seconds.append(time.monotonic() - began)
        yield shell, result_of(shell, result), seconds


def recover(shell, name, expected):
    unfinished = [run for run in shell.json("runs")["runs"] if run["status"] != "finished"]
    result = shell.json("rerun") if unfinished else shell.json(*TRAIN, *sets(name=name))
    assert result_of(shell, result) == expected
    assert len(shell.children(result["run_id"])) == 4
    assert len(shell.mlflow().search_model_versions(f"name = '{name}'")) == 1
    assert not shell.mlflow_runs("attributes.status = 'RUNNING'")
    assert not {"Running", "Starting", "Pending"} & set(shell.flow_states())


@pytest.mark.parametrize("seed", range(30))
def test_a_kill_at_any_moment(undisturbed, tmp_path, seed):
    used, expected, (first_seconds, later_seconds) = undisturbed
    is_first, with_server = seed % 3 == 0, seed % 2 == 0
    with Shell(tmp_path) if is_first else contextlib.nullcontext(used) as shell:
        shell.save("ratings.csv", FRAME)
        shutil.rmtree(shell.root / "data", ignore_errors=True)
        process = shell.start(*TRAIN, *sets(name=f"seed{seed}"))
        # A later run spends its first half on imports, where a kill proves little.
        time.sleep(
            random.Random(seed).uniform(
                *((0, first_seconds) if is_first else (later_seconds / 2, later_seconds))
            )
        )
        process.kill()
        process.wait()
        if with_server and (server := shell.daemon("prefect").running()):
            os.killpg(server.process.pid, signal.SIGKILL)
        recover(shell, f"seed{seed}", expected)


def test_a_run_outlives_its_killed_server(undisturbed):
    shell, expected, _ = undisturbed
    shutil.rmtree(shell.root / "data", ignore_errors=True)
    shell.run("schedule", "list")
    server = shell.daemon("prefect").running().process
    result = patched(shell, failing_fit(0.06, f"os.kill({server.pid}, 9)")).json(*TRAIN, *sets(name="server"))
    assert server.has_ended() and result_of(shell, result) == expected
    wait_for(lambda: shell.flow_states()[-1] == "Completed")


def test_a_full_disk(undisturbed, tmp_path):
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", tmp_path], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        with Shell(tmp_path) as shell:
            shell.save("ratings.csv", FRAME)
            earlier = shell.json(*TRAIN, *sets(name="earlier", seed=1))
            before = result_of(shell, earlier)
            fill = failing_fit(0.06, "os.system('cat /dev/zero > filler 2> /dev/null')")
            failed = patched(shell, fill).run(*TRAIN, *sets(name="full"), status=1)
            assert "disk is full" in failed.stderr.splitlines()[-1]
            (shell.root / "filler").unlink()
            recover(shell, "full", undisturbed[1])
            assert result_of(shell, earlier) == before
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
