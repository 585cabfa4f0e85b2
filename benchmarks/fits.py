"""`fit` and `recommend` from Python, beside the fastest library for each."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.inputs import split_ratings
from benchmarks.lists import score
from benchmarks.timing import clock, heading, row, seconds
from fitmill import events
from fitmill.ratings import fit
from fitmill.ratings.model import RatingsModel

Side = Callable[[int], Any]
"""From a count of iterations to a fitted model."""
MARGIN = 0.002
PEERS_TRIES = (4, 10, 20)
COUNTS = (*range(1, 11), 12, 14, 17, 20, 30, 40)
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


def _race(algorithm: str, data: str, peer: str, sides: Sequence[Side], loss: Callable[[Any], float]) -> None:
    """The peer and fitmill each get their fewest iterations to within `MARGIN` of the peer's best."""
    losses = [cache(lambda iterations, side=side: loss(side(iterations))) for side in sides]
    goal = min(map(losses[0], PEERS_TRIES)) + MARGIN
    cells, times = [], []
    for side, measure in zip(sides, losses, strict=True):
        fewest = next((count for count in COUNTS if measure(count) <= goal), None)
        times.append(clock(partial(side, fewest or COUNTS[-1]), 3)[0] if fewest else np.nan)
        cells.append(f"{seconds(times[-1])}, {fewest}" if fewest else "not reached")
    ratio = "" if np.isnan(times).any() else f"{times[0] / times[1]:.1f}x"
    row(algorithm, data, f"{abs(goal):.4f}", f"{peer}: {cells[0]}", cells[1], ratio)


def _race_ratings(data: str, peer: Callable[..., peers.Predict], name: str, **options: Any) -> None:
    train, test = split_ratings(data)

    def own(iterations: int) -> peers.Predict:
        model = fit(train, iterations=iterations, **options)
        return lambda rows: model.predict(rows["user"], rows["item"])

    sides = partial(peer, train), own
    _race(f"`{options['algorithm']}`", data, name, sides, lambda predict: _rmse(predict(test), train, test))


def _race_implicit(data: str) -> None:
    """Rank 64, a penalty of 30, and a weight of 5 on every pair."""
    train, test = (part[["user", "item"]] for part in split_ratings(data, 0.2))
    test = test[test["user"].isin(train["user"])]
    given = {"algorithm": "als", "factors": 64, "regularization": 30, "confidence": 4}
    sides = (
        lambda iterations: peers.implicit_lists(train, 64, iterations, 30, 5.0),
        lambda iterations: events.fit(train, iterations=iterations, **given).recommend,
    )
    _race("Implicit ALS", data, "implicit", sides, lambda recommend: -score(recommend(), test, 10)[1])


def time_fits() -> None:
    heading("Time, and iterations, to a score", "Algorithm", "Data", "Score", "Peer", "fitmill", "Ratio")
    for data, penalty in PENALTIES.items():
        libmf = partial(peers.libmf, penalty=penalty)
        _race_ratings(data, libmf, "LIBMF", algorithm="sgd", factors=64, regularization=penalty)
    for data in ("MovieLens 1M", "2M sparse", "10M generated", "Book-Crossing"):
        _race_ratings(data, peers.cmfrec, "cmfrec", algorithm="als")
    for data in ("MovieLens 100K", "MovieLens 1M"):
        _race_implicit(data)


def time_lists() -> None:
    heading("Top 10 for 70,000 users of 10,700 items, rank 64", "implicit", "fitmill", "Ratio")
    train, _ = split_ratings("10M generated")
    peer_seconds, _ = clock(peers.implicit_lists(train, 64, 2, 10, train["rating"] / 2), 3)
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
    theirs = peers.implicit_lists(train, 32, 15, 10, train["rating"] / 2)()
    counts = train["item"].value_counts()
    popular = [
        (user, item) for user, seen in train.groupby("user")["item"] for item in counts.drop(seen).index[:10]
    ]
    tables = [pd.DataFrame(popular, columns=["user", "item"]), theirs[["user", "item"]]]
    tables.append(fit(train).recommend()[["user", "item"]].astype(int))
    row(*(f"{len(table.merge(test[test['rating'] >= 4])):,}" for table in tables))
