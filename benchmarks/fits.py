"""`fit` and `recommend` from Python, beside the fastest library for each."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.inputs import split_ratings
from benchmarks.timing import clock, heading, row, seconds
from fitmill.ratings import fit
from fitmill.ratings.model import RatingsModel

PENALTIES = {
    "MovieLens 1M": 0.05,
    "2M sparse": 0.1,
    "10M generated": 0.04,
    "5M with many items": 0.05,
    "Book-Crossing": 0.1,
    "Jester": 0.2,
}


def _rmse(predictions: np.ndarray, train: pd.DataFrame, test: pd.DataFrame) -> float:
    return float(
        np.sqrt(
            np.mean((predictions.clip(train["rating"].min(), train["rating"].max()) - test["rating"]) ** 2)
        )
    )


def _error(model: RatingsModel, train: pd.DataFrame, test: pd.DataFrame) -> float:
    return _rmse(model.predict(test["user"], test["item"]), train, test)


def _race(data: str, peer: str, peer_fit: peers.Fit, peer_repeats: int, **options: Any) -> None:
    """The time of the fewest iterations that reach the peer's test RMSE, from the DataFrame on."""
    train, test = split_ratings(data)
    peer_seconds, predict = clock(peer_fit, peer_repeats)
    goal = _rmse(predict(test), train, test)
    for iterations in (*range(1, 16), 20, 25, 30, 40):
        if (error := _error(fit(train, iterations=iterations, **options), train, test)) <= goal:
            break
    own_seconds, _ = clock(partial(fit, train, iterations=iterations, **options))
    ratio = f"{peer_seconds / own_seconds:.1f}x" if error <= goal else "not reached"
    row(
        f"`{options['algorithm']}`",
        data,
        f"{peer}: {seconds(peer_seconds)}, {goal:.4f}",
        f"{seconds(own_seconds)}, {error:.4f}",
        iterations,
        ratio,
    )


def time_fits() -> None:
    heading("Time to the peer's test RMSE", "Algorithm", "Data", "Peer", "fitmill", "Iterations", "Ratio")
    for data, penalty in PENALTIES.items():
        peer = peers.libmf(split_ratings(data)[0], penalty)
        _race(data, "LIBMF", peer, 5, algorithm="sgd", factors=64, regularization=penalty)
    for data in ("MovieLens 1M", "2M sparse", "10M generated", "Book-Crossing"):
        _race(data, "cmfrec", peers.cmfrec(split_ratings(data)[0]), 3, algorithm="als")
    _race("MovieLens 100K", "myFM", peers.myfm(split_ratings("MovieLens 100K")[0]), 1, algorithm="bayes")


def time_lists() -> None:
    heading("Top 10 for 70,000 users of 10,700 items, rank 64", "implicit", "fitmill", "Ratio")
    train, _ = split_ratings("10M generated")
    peer_seconds, _ = clock(peers.implicit_lists(train, 64, iterations=2), 3)
    own_seconds, _ = clock(fit(train, algorithm="sgd", factors=64, iterations=2).recommend, 3)
    row(seconds(peer_seconds), seconds(own_seconds), f"{peer_seconds / own_seconds:.1f}x")


def compare_accuracy() -> None:
    heading("Default settings, 10% held out", "Data", "myFM", "fitmill")
    for data in ("MovieLens 1M", "MovieTweetings", "Book-Crossing", "Jester"):
        train, test = split_ratings(data)
        errors = _rmse(peers.myfm(train)()(test), train, test), _error(fit(train, ranking=False), train, test)
        row(data, *(f"{error:.4f}" for error in errors))
    heading(
        "Held-out favourites in top-10 lists, MovieLens 100K, 20% held out",
        "Popularity",
        "implicit",
        "fitmill",
    )
    train, test = split_ratings("MovieLens 100K", 0.2)
    theirs = peers.implicit_lists(train, 32)()
    counts = train["item"].value_counts()
    popular = [counts.drop(seen).index[:10] for _, seen in train.groupby("user")["item"]]
    tables = [
        pd.DataFrame({"user": np.arange(len(lists)).repeat(10), "item": np.ravel(lists)})
        for lists in (popular, theirs)
    ]
    tables.append(fit(train).recommend()[["user", "item"]].astype(int))
    row(*(f"{len(table.merge(test[test['rating'] >= 4])):,}" for table in tables))
