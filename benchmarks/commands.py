"""Every other command, the Python calls and the served models, on a small input and on a large one.

Each is listed beside a floor, the least that its work needs, from the worst ratio to the best.
"""

import json
import re
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.inputs import write_loans, write_ratings
from benchmarks.serving import send, served
from benchmarks.timing import (
    FITMILL,
    Finished,
    clock,
    heading,
    medians,
    row,
    run,
    seconds,
    settings,
    workspace,
)
from fitmill import load
from fitmill.loans import score
from fitmill.loans.scoring import prepare_applicants
from fitmill.loans.settings import LoanFileSettings
from fitmill.reading.frames import read_frame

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
START = [
    sys.executable,
    "-c",
    "import pandas, pyarrow.csv, sys; list(map(pyarrow.csv.read_csv, sys.argv[1:]))",
]

Timed = tuple[str, str, str, float, float]
"""The work, two cells about it, its seconds and those of its floor."""


def _rank(timed: Sequence[Timed]) -> None:
    for *cells, took, floor in sorted(timed, key=lambda item: item[-1] / item[-2]):
        row(*cells, seconds(floor), f"{took / floor:.1f}")


def _time_processes(folder: Path) -> None:
    def median(command: Sequence[object]) -> Finished:
        return medians(3, lambda: run(command, folder))[0]

    def timed(name: str, command: str, small: str = "") -> Timed:
        done, files = median([*FITMILL, *command.split()]), re.findall(r"\S+-large.csv", command)
        cost = f"{seconds(done.seconds)}, {done.gigabytes:.2f} GB"
        return f"`{name}`", small, cost, done.seconds, median([*START, *files]).seconds

    heading("Whole processes", "Command", "Small input", "Large input", "Floor", "Times the floor")
    smalls = {name: median([*FITMILL, *command.format("small").split()]) for name, command in SIZED.items()}
    sized = [timed(name, SIZED[name].format("large"), seconds(done.seconds)) for name, done in smalls.items()]
    _rank([*sized, *(timed(command, command) for command in OTHERS)])


def _time_call(name: str, call: Callable[[Any], object], inputs: Sequence[Any], floor: float) -> Timed:
    one, many = (clock(partial(call, rows))[0] for rows in inputs)
    return name, seconds(one), seconds(many), many, floor


def _time_requests(name: str, port: int, table: pd.DataFrame, call: Timed) -> Timed:
    bodies = [
        json.dumps({"dataframe_split": json.loads(rows.to_json(orient="split", index=False))}).encode()
        for rows in (table[:1], table)
    ]
    return _time_call(name, lambda body: send(port, [body]), bodies, call[3])


def _time_calls(folder: Path) -> None:
    pairs = pd.read_csv(folder / "ratings-large.csv", nrows=10_000).iloc[:, :2]
    loans = pd.read_csv(folder / "loans.csv", nrows=10_000, low_memory=False)
    model = load("ratings", folder)
    users, items = model.predictor.users.vectors, model.predictor.items.vectors
    floor = clock(lambda: np.einsum("nk,nk->n", users[pairs["user"] - 1], items[pairs["item"] - 1]))[0]
    predictions = _time_call(
        "`model.predict`",
        lambda rows: model.predict(rows["user"], rows["item"]),
        [pairs[:1], pairs],
        floor,
    )
    ranker = model.list_model.rankers["als"]
    floor = clock(lambda: [(block @ ranker.items.T).shape for block in np.split(ranker.users[:10_000], 100)])[
        0
    ]
    lists = _time_call("`model.recommend`", model.recommend, [pairs["user"][:1], pairs["user"]], floor)
    lender = load("loans", folder)
    matrix = lender.card.encoder.for_trees(
        prepare_applicants(lender, read_frame(loans, LoanFileSettings(), ()), LoanFileSettings()).coded
    )
    floor = clock(partial(lender.booster.inplace_predict, matrix))[0]
    scores = _time_call("`loans.score`", partial(score, lender), [loans[:1], loans], floor)
    timed = [predictions, lists, scores]
    with served([*FITMILL, "serve", "--model", "ratings"], folder) as port:
        timed.append(_time_requests("HTTP predictions", port, pairs, predictions))
        timed.append(_time_requests("HTTP lists", port, pairs[["user"]], lists))
    with served([*FITMILL, "serve", "--model", "loans", "--max-mib", 64], folder) as port:
        timed.append(_time_requests("HTTP loan scores", port, loans, scores))
    heading("Calls", "Call", "1 row", "10,000 rows", "Floor", "Times the floor")
    _rank(timed)


def time_commands() -> None:
    with workspace() as folder:
        for size, ratings, loans in (("small", 2000, 100), ("large", 10**7, 10**6)):
            write_ratings(folder / f"ratings-{size}.csv", ratings)
            write_loans(folder / f"loans-{size}.csv", loans)
        (folder / "new.csv").write_text("item,rating\n1,5\n2,1\n")
        quick = settings(model__iterations=10, baselines=[], ranking__algorithm="als")
        run([*FITMILL, "ratings", "train", "ratings-large.csv", *quick], folder)
        run(
            [*FITMILL, "loans", "train", write_loans(folder / "loans.csv", 30_000), *settings(rounds=400)],
            folder,
        )
        _time_processes(folder)
        _time_calls(folder)
