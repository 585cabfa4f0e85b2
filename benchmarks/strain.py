"""Default runs on a busy machine, and on small files of an awkward shape."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.flows import train_anew
from benchmarks.inputs import real
from benchmarks.timing import Finished, heading, medians, row, seconds, workspace
from fitmill.core.parallel import thread_count
from fitmill.ratings.sample import generate_ratings


@contextmanager
def _busy_cores() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(thread_count()):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def time_under_load() -> None:
    heading("Default `loans train` on LoanStats3a", "Idle", "With a busy process on each core", "Ratio")
    with workspace() as folder:
        train = partial(train_anew, "loans", real("loans/LoanStats3a.csv.zip"), folder)

        def train_under_load() -> Finished:
            with _busy_cores():
                return train()

        train()
        idle, loaded = medians(3, train, train_under_load)
    row(seconds(idle.seconds), seconds(loaded.seconds), f"{loaded.seconds / idle.seconds:.1f}")


def _with_label(table: pd.DataFrame, risk: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    is_bad = risk + random.logistic(size=len(table)) > 2
    return table.assign(loan_status=np.where(is_bad, "Charged Off", "Fully Paid"))


def _many_levels(random: np.random.Generator) -> pd.DataFrame:
    levels = random.integers(900, size=(20_000, 50))
    table = "L" + pd.DataFrame(levels).add_prefix("kind_").astype(str)
    income = random.normal(size=len(table))
    return _with_label(table.assign(income=income.round(3)), levels[:, 0] % 2 - income, random)


def _many_columns(random: np.random.Generator) -> pd.DataFrame:
    numbers = random.normal(size=(5000, 2000)).round(2)
    return _with_label(pd.DataFrame(numbers).add_prefix("x"), numbers[:, :5].sum(axis=1) / 2, random)


def _as_ratings(users: np.ndarray, items: np.ndarray, random: np.random.Generator) -> pd.DataFrame:
    quality = random.normal(0, 0.5, items.max() + 1)
    ratings = (3.5 + quality[items] + random.normal(size=len(items))).round().clip(1, 5)
    return pd.DataFrame({"user": users, "item": items, "rating": ratings.astype(int)})


def _many_users(random: np.random.Generator) -> pd.DataFrame:
    users = np.arange(1_000_000).repeat(2)
    return _as_ratings(users, (20_000 * random.random(len(users)) ** 2).astype(int), random)


def _one_huge_user(random: np.random.Generator) -> pd.DataFrame:
    users = np.append(np.zeros(200_000, int), random.integers(1, 5000, 100_000))
    return _as_ratings(users, np.append(np.arange(200_000), random.integers(3000, size=100_000)), random)


def _write_stray_cell(folder: Path) -> Path:
    import openpyxl

    book, ratings = openpyxl.Workbook(), generate_ratings(30, 20, 300)
    for cells in [list(ratings), *ratings.to_numpy().tolist()]:
        book.active.append(cells)
    book.active["Z1048576"] = "x"
    book.save(path := folder / "stray.xlsx")
    return path


def _write_csv(make: Callable[[np.random.Generator], pd.DataFrame], folder: Path) -> Path:
    make(np.random.default_rng(0)).to_csv(path := folder / f"{make.__name__}.csv", index=False)
    return path


AWKWARD = {
    "20,000 loans with 50 categories of 900 levels": ("loans", partial(_write_csv, _many_levels)),
    "5,000 loans with 2,000 columns": ("loans", partial(_write_csv, _many_columns)),
    "A million users with two ratings": ("ratings", partial(_write_csv, _many_users)),
    "300,000 ratings, 200,000 of them one user's": ("ratings", partial(_write_csv, _one_huge_user)),
    "A workbook with a stray cell at Z1048576": ("ratings", _write_stray_cell),
}


def time_awkward_files() -> None:
    heading("The whole flow with default settings", "Input", "Time", "Peak memory")
    with workspace() as folder:
        for name, (pipeline, write) in AWKWARD.items():
            done = train_anew(pipeline, write(folder), folder)
            row(name, seconds(done.seconds), f"{done.gigabytes:.2f} GB")
