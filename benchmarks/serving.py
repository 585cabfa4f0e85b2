"""`fitmill serve`, one row at a time. No row is sent twice, and each server has the machine to itself."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pandas as pd

import fitmill
from benchmarks.inputs import real
from benchmarks.timing import FITMILL, heading, row, run, seconds, workspace
from fitmill.core.display import records
from fitmill.loans.scoring import prepare_applicants
from fitmill.loans.settings import LoanFileSettings
from fitmill.reading.frames import read_frame

REQUESTS, TURNS = 400, 3


@contextmanager
def served(command: Sequence[object], folder: Path) -> Iterator[int]:
    """Gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    arguments = [*map(str, command), "--port", str(port)]
    with subprocess.Popen(arguments, cwd=folder, env=env, start_new_session=True, **quiet) as server:
        try:
            for _ in range(240):
                with suppress(OSError), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", "/ping")
                    connection.getresponse()
                    break
                time.sleep(0.5)
            yield port
        finally:
            os.killpg(server.pid, 9)


def send(port: int, bodies: Sequence[bytes]) -> None:
    """In turn, on one connection."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
            response = connection.getresponse()
            if (answer := response.read()) and response.status != 200:
                raise SystemExit(answer.decode())


def _requests_a_second(port: int, bodies: Iterator[bytes], clients: int) -> float:
    shares = [[next(bodies) for _ in range(REQUESTS // clients)] for _ in range(clients)]
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(lambda share: send(port, share), shares))
    return REQUESTS / (time.perf_counter() - began)


def _as_bodies(form: str, rows: Sequence[object]) -> Iterator[bytes]:
    return (json.dumps({form: [each]}).encode() for each in rows)


def time_one_loan() -> None:
    import mlflow.xgboost

    heading(
        "One loan: requests a second",
        "MLflow's request",
        "Clients",
        "MLflow, a bare booster",
        "`fitmill serve`",
        "Ratio",
    )
    data = real("loans/LoanStats3a.csv.zip")
    loans = pd.read_csv(data, skiprows=1, low_memory=False).dropna(subset="loan_status")
    loans = loans.dropna(axis=1, how="all").sample(REQUESTS * TURNS * 3, random_state=0)
    with workspace() as folder:
        run([*FITMILL, "loans", "train", data], folder)
        model, settings = fitmill.load("loans", folder), LoanFileSettings()
        matrix = model.card.encoder.expand(
            prepare_applicants(model, read_frame(loans, settings, ()), settings).coded
        )
        mlflow.xgboost.save_model(model.booster, folder / "bare", pip_requirements=["xgboost"])
        coded = pd.DataFrame(matrix).add_prefix("f")
        ours = _as_bodies("dataframe_records", records(loans))
        theirs = {
            "dataframe_records": _as_bodies("dataframe_records", coded.to_dict("records")),
            "inputs": _as_bodies("inputs", matrix.tolist()),
        }
        with (
            served(["mlflow", "models", "serve", "-m", "bare", "--env-manager", "local"], folder) as peer,
            served([*FITMILL, "serve"], folder) as own,
        ):
            for form, clients in (("dataframe_records", 1), ("dataframe_records", 4), ("inputs", 1)):
                sides = ((peer, theirs[form]), (own, ours))
                rates = [[_requests_a_second(*side, clients) for side in sides] for _ in range(TURNS)]
                bare, whole = pd.DataFrame(rates).median()
                row(f"`{form}`", clients, f"{bare:.0f}", f"{whole:.0f}", f"{whole / bare:.1f}x")


def time_one_list() -> None:
    heading("One user's list through `fitmill serve`", "Log", "Mean time")
    data = real("events/gowalla/train.parquet")
    users = pd.read_parquet(data)["user"].drop_duplicates().sample(REQUESTS * TURNS, random_state=0)
    bodies = _as_bodies("dataframe_records", [{"user": user} for user in users.tolist()])
    with workspace() as folder:
        run([*FITMILL, "events", "train", data], folder)
        with served([*FITMILL, "serve"], folder) as port:
            rates = sorted(_requests_a_second(port, bodies, 1) for _ in range(TURNS))
    row("Gowalla", seconds(1 / rates[TURNS // 2]))
