"""Every other command, the Python calls and the served models, on a small input and on a large one."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import pandas as pd

from benchmarks.inputs import write_loans, write_ratings
from benchmarks.timing import FITMILL, clock, heading, row, run, seconds, settings, workspace
from fitmill.loans import score
from fitmill.storage.models import load_loan_model
from fitmill.storage.workspace import Workspace
from fitmill.tasks.batch import open_ratings_model
from fitmill.tracking.versions import MODEL_FILES, artifact_folder, resolve

SIZED = {
    "ratings check": "ratings check ratings-{}.csv",
    "ratings predict": "ratings predict ratings-{}.csv --out out.csv",
    "loans check": "loans check loans-{}.csv",
    "loans score": "loans score loans-{}.csv --out out.csv",
    "loans monitor": "loans monitor loans-{}.csv",
}
OTHERS = [
    "--help",
    "ratings recommend --user 1",
    "ratings recommend --all --out out.csv",
    "ratings recommend --ratings new.csv",
    "ratings similar 1",
    "runs",
    "status",
    "clean",
    "schedule list",
]


@contextmanager
def _served(folder: Path, name: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = f"mlflow models serve -m models:/{name}@champion --env-manager local -p {port}".split()
    env = os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db", "PATH": path}
    with subprocess.Popen(
        command,
        cwd=folder,
        env=env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as server:
        try:
            client = httpx.Client(
                base_url=f"http://127.0.0.1:{port}",
                headers={"Content-Type": "application/json"},
                timeout=120,
                trust_env=False,
            )
            for _ in range(240):
                with suppress(httpx.TransportError):
                    client.get("/ping")
                    break
                time.sleep(0.5)
            yield client
        finally:
            os.killpg(server.pid, 9)


def _time_requests(client: httpx.Client, work: str, table: pd.DataFrame) -> None:
    bodies = (
        json.dumps({"dataframe_split": json.loads(rows.to_json(orient="split", index=False))})
        for rows in (table[:1], table[:10_000])
    )
    row(
        work,
        *(
            seconds(clock(lambda body=body: client.post("/invocations", content=body).raise_for_status())[0])
            for body in bodies
        ),
    )


def time_commands() -> None:
    with workspace() as folder:
        for size, ratings, loans in (("small", 2000, 100), ("large", 10**7, 10**6)):
            write_ratings(folder / f"ratings-{size}.csv", ratings)
            write_loans(folder / f"loans-{size}.csv", loans)
        (folder / "new.csv").write_text("item,rating\n1,5\n2,1\n")
        run(
            [
                *FITMILL,
                "ratings",
                "train",
                "ratings-large.csv",
                *settings(model__iterations=10, baselines=[]),
            ],
            folder,
        )
        run(
            [*FITMILL, "loans", "train", write_loans(folder / "loans.csv", 30_000), *settings(rounds=400)],
            folder,
        )

        def whole(command: str, repeats: int = 3) -> str:
            done = sorted(run([*FITMILL, *command.split()], folder) for _ in range(repeats))[repeats // 2]
            return f"{seconds(done.seconds)}, {done.gigabytes:.2f} GB"

        heading(
            "Whole processes that read a file",
            "Command",
            "2,000 ratings or 100 loans",
            "10M ratings or 1M loans",
        )
        for name, command in SIZED.items():
            row(f"`{name}`", whole(command.format("small")), whole(command.format("large"), 1))
        heading("Other whole processes, with a model of 71,000 users", "Command", "Time and peak memory")
        for command in OTHERS:
            row(f"`{command}`", whole(command))

        pairs, loans = (
            pd.read_csv(folder / "ratings-large.csv", nrows=10_000).iloc[:, :2],
            pd.read_csv(folder / "loans.csv", nrows=10_000, low_memory=False),
        )
        heading("Calls", "Call", "1 row", "10,000 rows")
        place = Workspace(folder)
        with (
            open_ratings_model(place, "ratings", None) as (model, _),
            artifact_folder(place, resolve(place, "loans", "loans", None), MODEL_FILES) as files,
        ):
            calls = {
                "`model.predict`": (pairs, lambda rows: model.predict(rows["user"], rows["item"])),
                "`model.recommend`": (pairs, lambda rows: model.recommend(rows["user"])),
                "`loans.score`": (loans, partial(score, load_loan_model(files))),
            }
            for name, (table, call) in calls.items():
                row(name, *(seconds(clock(partial(call, rows))[0]) for rows in (table[:1], table)))
        with _served(folder, "ratings") as client:
            _time_requests(client, "HTTP predictions", pairs)
            _time_requests(client, "HTTP lists", pairs[["user"]])
        with _served(folder, "loans") as client:
            _time_requests(client, "HTTP loan scores", loans)
