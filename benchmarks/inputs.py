"""The benchmarks' data: real files from FITMILL_TEST_DATA, and generated ones."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fitmill.ratings import names
from fitmill.ratings.cleaning import clean
from fitmill.ratings.sample import generate_ratings
from fitmill.ratings.settings import DataSettings
from fitmill.reading.files import read_raw_table

REAL = {
    "MovieLens 100K": ("ml-100k/u.data", None),
    "MovieLens 1M": ("ml-1m/ratings.dat.gz", None),
    "MovieTweetings": ("movietweetings/ratings.dat", None),
    "Book-Crossing": ("book-crossing/BX-Book-Ratings.csv", [0.0]),
    "Jester": ("jester/jester-data-1.csv.gz", [99.0]),
}
GENERATED = {
    "2M sparse": (100_000, 20_000, 2_000_000),
    "10M generated": (70_000, 10_700, 10_000_000),
    "5M with many items": (20_000, 60_000, 5_000_000),
}


def real(name: str) -> Path:
    if not (folder := os.environ.get("FITMILL_TEST_DATA")):
        raise SystemExit("Set FITMILL_TEST_DATA to the folder of real files; see docs/development.md.")
    return Path(folder).resolve() / name


@cache
def split_ratings(name: str, test_share: float = 0.1) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Training and test rows in random order. Ids are scattered integers, as a database's are."""
    if name in REAL:
        settings = DataSettings(missing=REAL[name][1])
        ratings = clean(
            [read_raw_table(real(f"ratings/{REAL[name][0]}"), settings, names.KNOWN)], settings
        ).ratings
        frame = pd.DataFrame(
            {"user": ratings.user_index, "item": ratings.item_index, "rating": ratings.values}
        )
    else:
        frame = (
            generate_ratings(*GENERATED[name], seed=7)
            .drop(columns="timestamp")
            .astype({"rating": np.float32})
        )
    for side in ("user", "item"):
        frame[side] = np.random.default_rng(0).choice(10**9, frame[side].max() + 1, replace=False)[
            frame[side]
        ]
    frame = frame.sample(frac=1, random_state=2027, ignore_index=True)
    cut = int(len(frame) * test_share)
    return frame[cut:].reset_index(drop=True), frame[:cut]


def write_ratings(path: Path, rows: int) -> Path:
    """About 140 ratings a user, as in MovieLens 10M."""
    frame = generate_ratings(rows // 140, int(3.4 * rows**0.5), rows, seed=8)
    pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), path)
    return path


def write_loans(path: Path, rows: int) -> Path:
    """LendingClub's 111 columns: real loans drawn with replacement, with new ids and jittered amounts."""
    loans = pd.read_csv(real("loans/LoanStats3a.csv.zip"), skiprows=1, dtype=str)
    random = np.random.default_rng(0)
    loans = loans[loans["loan_status"].isin(["Fully Paid", "Charged Off"])].sample(
        rows, replace=True, random_state=0
    )
    loans["id"] = np.arange(rows) + 10_000_000
    for name in ("annual_inc", "dti", "revol_bal", "installment"):
        loans[name] = (loans[name].astype(float) * random.uniform(0.9, 1.1, rows)).round(2)
    pyarrow.csv.write_csv(pa.Table.from_pandas(loans, preserve_index=False), path)
    return path
