"""Whole training processes."""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.inputs import real, write_loans, write_ratings
from benchmarks.timing import FITMILL, Finished, heading, medians, row, run, seconds, settings, workspace

RELEASE = "5ebc4c8"
GRID = settings(
    model__algorithm="sgd",
    model__learning_rate=[0.08, 0.15, 0.25],
    model__iterations=[10, 20, 40],
    ranking__enabled="false",
)
BOOSTING = settings(
    rounds=100, early_stopping=0, xgboost__max_depth=5, xgboost__eta=0.1, split__kind="random"
)


def _plain(pipeline: str, data: Path, folder: Path) -> Finished:
    return run(
        [sys.executable, "-P", Path(__file__).with_name("plain.py"), pipeline, data],
        folder,
        PREFECT_HOME=str(folder / "prefect"),
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="120",
    )


def train_anew(pipeline: str, data: Path, folder: Path, *more: str, **env: str) -> Finished:
    """With no step to reuse, and under a new name, so that the model is logged and registered."""
    shutil.rmtree(folder / "data" / "steps", ignore_errors=True)
    name = f"run{len(list(folder.glob('mlruns/*')))}"
    return run([*FITMILL, pipeline, "train", data, *more, *settings(name=name), "--json"], folder, **env)


def _compare(work: str, peer: Finished, own: Finished, metric: str) -> None:
    results = (peer, float(peer.output)), (own, json.loads(own.output)["metrics"][metric])
    row(
        work,
        *(f"{seconds(done.seconds)}, {done.gigabytes:.2f} GB, {score:.4f}" for done, score in results),
        f"{peer.seconds / own.seconds:.1f}x",
    )


def time_ratings_flow() -> None:
    heading(
        "A 3 x 3 grid on MovieLens 100K: time, peak memory, test RMSE", "Run", "Plain", "fitmill", "Ratio"
    )
    data = real("ratings/ml-100k/u.data")
    with workspace() as ours, workspace() as theirs:
        cache = {"NUMBA_CACHE_DIR": str(ours / "kernels")}
        _compare(
            "The very first, compiling too",
            _plain("ratings", data, theirs),
            train_anew("ratings", data, ours, *GRID, **cache),
            "rmse",
        )
        train = partial(train_anew, "ratings", data, ours, *GRID, **cache)
        stop = partial(run, [*FITMILL, "stop"], ours)
        _, peer, cold, warm = medians(5, stop, partial(_plain, "ratings", data, theirs), train, train)
        _compare("A later one", peer, warm, "rmse")
        _compare("A later one, after the server has ended", peer, cold, "rmse")


def time_beside_release() -> None:
    heading("Default `ratings train` on MovieLens 1M", "Code", "Time", "Test RMSE", "nDCG at 10")
    data = real("ratings/ml-1m/ratings.dat.gz")
    with workspace() as ours, workspace() as theirs, tempfile.TemporaryDirectory() as code:
        subprocess.run(["git", "archive", "--output", f"{code}/release.tar", RELEASE], check=True)
        shutil.unpack_archive(f"{code}/release.tar", code)
        sides = {
            "Release 0.1.0": partial(train_anew, "ratings", data, theirs, PYTHONPATH=code),
            "This one": partial(train_anew, "ratings", data, ours),
            "With `ranking.algorithm=ease`": partial(
                train_anew, "ratings", data, ours, *settings(ranking__algorithm="ease")
            ),
        }
        for name, done in zip(sides, medians(3, *sides.values()), strict=True):
            metrics = json.loads(done.output)["metrics"]
            row(name, seconds(done.seconds), f"{metrics['rmse']:.4f}", f"{metrics['ndcg_at_10']:.4f}")
        run([*FITMILL, "stop"], theirs, PYTHONPATH=code)


def time_loans_flow() -> None:
    heading(
        "A million loans, 100 rounds of depth 5: time, peak memory, test AUC",
        "Run",
        "Plain",
        "fitmill",
        "Ratio",
    )
    with workspace() as ours, workspace() as theirs:
        small, data = write_loans(ours / "small.csv", 5000), write_loans(ours / "loans.csv", 1_000_000)
        _plain("loans", small, theirs)
        train_anew("loans", small, ours, *BOOSTING)
        train = partial(train_anew, "loans", data, ours, *BOOSTING)
        peer, bare, whole_peer, whole = medians(
            3,
            partial(_plain, "loans", data, theirs),
            partial(train, *settings(baselines=[], refit="false")),
            partial(_plain, "loans-whole", data, theirs),
            train,
        )
        _compare("One fit on both sides", peer, bare, "auc")
        _compare("Three baselines and a refit too, on both sides", whole_peer, whole, "auc")
        _compare("Those on fitmill's side alone", peer, whole, "auc")


def time_growth() -> None:
    heading(
        "Generated ratings through the whole flow, `model.algorithm=sgd`",
        "Ratings",
        "Time",
        "Per million",
        "Peak memory",
        "Test RMSE",
    )
    with workspace() as folder:
        train_anew("ratings", write_ratings(folder / "ratings.csv", 100_000), folder)
        for millions in (1, 10, 100):
            done = train_anew(
                "ratings",
                write_ratings(folder / "ratings.csv", millions * 10**6),
                folder,
                *settings(model__algorithm="sgd"),
            )
            error = json.loads(done.output)["metrics"]["rmse"]
            row(
                f"{millions}M",
                seconds(done.seconds),
                seconds(done.seconds / millions),
                f"{done.gigabytes:.2f} GB",
                f"{error:.4f}",
            )
