"""Ratings into training, validation and test rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fitmill.core.errors import InputError
from fitmill.core.split import Window, split_rows
from fitmill.ratings.data import Ratings
from fitmill.ratings.settings import RatingsSplit


@dataclass(frozen=True)
class Fold:
    train: Ratings
    validation: Ratings


def split_ratings(
    ratings: Ratings, settings: RatingsSplit, seed: int, test: Ratings | None = None
) -> Iterator[Window]:
    """A window for each of `name_folds`. A random split hashes the user's and the item's id.

    With given `test` rows, a window's test rows are only the ratings that those repeat.
    """
    if settings.kind == "time" and ratings.times is None:
        raise InputError(
            "A time split needs a column of times. Name it with data.time, or use split.kind=random."
        )
    times = ratings.times if settings.kind == "time" else None
    identities = ratings.identities()
    repeated = np.isin(identities, test.identities()) if test else None
    shares = settings.without_test() if test else settings
    for number, window in enumerate(split_rows(identities, times, shares, seed, settings.folds)):
        if repeated is not None:
            window = _hold_out(window, repeated, settings.folds)
        if settings.folds > 1 and not (window.validation if number else window.train).any():
            raise InputError(
                f"{len(ratings):,} ratings are too few for {settings.folds} folds. Lower split.folds."
            )
        yield window


def _hold_out(window: Window, repeated: np.ndarray, folds: int) -> Window:
    if repeated.all():
        raise InputError("Every rating is in the test file too, so none is left to train on.")
    train, validation = window.train & ~repeated, window.validation & ~repeated
    return (
        Window(train, validation, repeated)
        if folds > 1 or train.any()
        else Window(validation, train, repeated)
    )


def name_folds(settings: RatingsSplit) -> list[str]:
    """Each trial is fitted on every window. The first gives the objective's curve."""
    return ["", *(f"fold {number + 1}" for number in range(settings.folds))] if settings.folds > 1 else [""]


def take_fold(ratings: Ratings, window: Window, *, center: bool) -> Fold:
    train = ratings.select(window.train)
    return Fold(train.centered() if center else train, ratings.select(window.validation))
