"""`fitmill serve`, and scoring where nothing can be written."""

import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import psutil
import pytest

import fitmill
from fitmill.core.display import records
from fitmill.loans.sample import generate_loans
from fitmill.ratings.sample import generate_ratings
from harness import QUICK, ROOT, Shell, command, free_port, is_up, sets, wait_for

pytestmark = pytest.mark.xdist_group("serve")
RATINGS = generate_ratings(300, 100, 12_000).astype({"user": str}).replace({"user": {"1": "007", "2": "NA"}})


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("serve") / "my models") as shell:
        for rows in (11_000, 12_000):
            command(shell, "ratings", "train", shell.save("ratings.csv", RATINGS[:rows]), *QUICK)
        loans = shell.save("loans.csv", generate_loans(3000))
        command(shell, "loans", "train", loans, *sets(rounds=30, xgboost__eta=0.2, baselines=[]))
        assert [path.name for path in shell.root.parent.iterdir()] == ["my models"]
        yield shell


def start_server(shell, name):
    port = free_port()
    process = shell.start("serve", "--model", name, "--port", port, "--max-mib", 1)
    wait_for(lambda: is_up(f"http://127.0.0.1:{port}/ping") or process.poll() is not None)
    assert process.poll() is None, process.stderr.read()
    listening = [
        each.laddr for each in psutil.Process(process.pid).net_connections() if each.status == "LISTEN"
    ]
    assert listening == [("127.0.0.1", port)]
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)


@pytest.fixture(scope="module")
def client(shell):
    with start_server(shell, "ratings") as client:
        yield client


def ask(client, request):
    return client.post("/invocations", json=request).raise_for_status().json()["predictions"]


def send_csv(client, text):
    return client.post("/invocations", content=text, headers={"Content-Type": "text/csv; charset=utf-8"})


@pytest.mark.parametrize(
    "request_",
    [
        {"dataframe_records": [{"user": "007", "item": 9}, {"user": "NA", "item": 3}]},
        {"dataframe_split": {"columns": ["user", "item"], "data": [["007", 9], ["NA", 3]]}},
        {"instances": [{"user": "007", "item": 9}, {"user": "NA", "item": 3}]},
        {"inputs": {"user": ["007", "NA"], "item": [9, 3]}},
        "user,item\n007,9\nNA,3\n",
        "\ufeffUser;Item\r\n007;9\r\n\r\nNA;3",
    ],
    ids=str,
)
def test_each_form_of_request_gets_the_models_own_answer(shell, client, request_):
    expected = fitmill.load("ratings", shell.root).predict_table(["007", "NA"], [9, 3])
    given = (
        send_csv(client, request_).json()["predictions"]
        if isinstance(request_, str)
        else ask(client, request_)
    )
    assert given == records(expected) and {row["source"] for row in given} == {"model"}


def test_lists_take_parameters_and_one_column_of_csv(shell, client):
    model = fitmill.load("ratings", shell.root)
    request = {"dataframe_records": [{"user": "NA"}], "params": {"n": 3, "exclude": [1, 2]}}
    assert ask(client, request) == records(model.recommend(["NA"], 3, exclude=[1, 2]))
    assert send_csv(client, "user\n007\nNA\n").json()["predictions"] == records(
        model.recommend(["007", "NA"])
    )


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"json": {"rows": []}}, 400, "dataframe_records"),
        ({"json": [1]}, 400, "dataframe_records"),
        ({"json": {"dataframe_records": [1]}}, 400, "not a table"),
        ({"json": {"dataframe_records": []}}, 400, "Send the columns"),
        ({"json": {"dataframe_split": {"data": [[1]]}}}, 400, "not a table"),
        ({"json": {"dataframe_records": [{"user": 7, "colour": 1}]}}, 400, "'colour'"),
        ({"json": {"dataframe_records": [{"item": 7, "rating": "good"}]}}, 400, "not a rating"),
        ({"json": {"dataframe_records": [{"user": 7}], "params": {"m": 1}}}, 400, "'m'"),
        ({"json": {"dataframe_records": [{"user": 7}], "params": {"n": "x"}}}, 400, "length"),
        ({"json": {"dataframe_records": [{"user": 7}] * 2000, "params": {"n": 1000}}}, 413, "in parts"),
        ({"content": "{", "headers": {"Content-Type": "application/json"}}, 400, "not JSON"),
        ({"content": b"\xff", "headers": {"Content-Type": "text/csv"}}, 400, "UTF-8"),
        ({"content": "user\n7"}, 415, "Content-Type"),
        ({"json": {"inputs": "x" * 2**20}}, 413, "1 MiB"),
        ({"content": iter([b"7\n" * 2**18] * 3), "headers": {"Content-Type": "text/csv"}}, 413, "1 MiB"),
        ({"json": {}, "headers": {"Origin": "http://localhost:1"}}, 403, "origins"),
    ],
    ids=lambda value: str(value)[:40] if isinstance(value, str) else "",
)
def test_a_wrong_request_is_refused_with_its_cause(client, options, status, cause):
    response = client.post("/invocations", **options)
    assert response.status_code == status and cause in response.text


def test_a_new_champion_is_taken_up_under_load_and_no_request_fails(shell, client):
    expected = {
        f"ratings/{number}": records(fitmill.load(f"ratings/{number}", shell.root).recommend(["007"]))
        for number in (1, 2)
    }
    seen, done = [], threading.Event()

    def keep_asking():
        while not done.is_set():
            response = client.post("/invocations", json={"dataframe_records": [{"user": "007"}]})
            seen.append(response.raise_for_status().headers["Fitmill-Model"])
            assert response.json()["predictions"] == expected[response.headers["Fitmill-Model"]]

    with ThreadPoolExecutor(4) as pool:
        askers = [pool.submit(keep_asking) for _ in range(4)]
        try:
            wait_for(lambda: seen[-1:] == ["ratings/2"])
            command(shell, "rollback", "ratings")
            wait_for(lambda: seen[-4:] == ["ratings/1"] * 4, 30)
            command(shell, "promote", "ratings/2")
            wait_for(lambda: seen[-4:] == ["ratings/2"] * 4, 30)
        finally:
            done.set()
    for asker in askers:
        asker.result()
    assert expected["ratings/1"] != expected["ratings/2"]


def test_loans_get_what_the_command_gives(shell):
    loans = generate_loans(20, seed=3).assign(id=[f"{number:03}" for number in range(20)])
    printed = command(shell, "loans", "score", shell.save("new.csv", loans), "--cutoff", 0.1, "--json")
    expected = json.loads(printed.splitlines()[-1])["results"]
    with start_server(shell, "loans") as client:
        assert ask(client, {"dataframe_records": records(loans), "params": {"cutoff": 0.1}}) == expected
        singles = [ask(client, {"dataframe_records": [row]})[0] for row in records(loans)]
        by_csv = send_csv(client, loans.to_csv(index=False)).json()["predictions"]
    assert singles == by_csv == records(pd.DataFrame(expected).drop(columns="decision"))
    assert expected[7]["id"] == "007" and "ratings, loans" in command(shell, "serve", status=2)


@pytest.mark.slow
def test_a_read_only_copy_scores_with_no_cache_for_numba(shell, tmp_path):
    copy, code = tmp_path / "copy", tmp_path / "code"
    shutil.copytree(shell.root, copy, ignore=shutil.ignore_patterns(".fitmill"))
    shutil.copytree(ROOT / "fitmill", code / "fitmill", ignore=shutil.ignore_patterns("__pycache__"))
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a read-only mount needs root")
    arguments = ["ratings", "recommend", "--user", "007"]
    expected = shell.json(*arguments)
    hidden = shell.root / "mlruns"
    script = 'mount --bind -o ro "$0" "$0" && mount -t tmpfs none "$1" && shift && exec "$@"'
    launcher = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        script,
        tmp_path,
        hidden,
        sys.executable,
        "-P",
        "-m",
        "fitmill",
    ]
    variables = {"PYTHONPATH": str(code), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    assert Shell(tmp_path.parent, variables, launcher).json(*arguments, "--workspace", copy) == expected
    assert not list(code.rglob("*.nbi"))
