"""Ratings into training, validation and test rows."""

import numpy as np

from fitmill.core.errors import InputError
from fitmill.core.split import TEST, TRAIN, assign_parts
from fitmill.ratings.data import Ratings
from fitmill.ratings.settings import RatingsSplit


def split_ratings(
    ratings: Ratings, settings: RatingsSplit, seed: int, test: Ratings | None = None
) -> np.ndarray:
    """Each rating's part. A random split hashes the user's and the item's id.

    With given `test` rows, the only part TEST is that of ratings which they repeat.
    """
    if settings.kind == "time" and ratings.times is None:
        raise InputError(
            "A time split needs a column of times. Name it with data.time, or use split.kind=random."
        )
    times = ratings.times if settings.kind == "time" else None
    identities = ratings.identities()
    parts = assign_parts(
        identities, times, settings.without_test() if test else settings, seed, settings.folds
    )
    if test:
        parts[np.isin(identities, test.identities())] = TEST
        if settings.folds == 1 and not (parts == TRAIN).any():
            parts[parts != TEST] = TRAIN
        if (parts == TEST).all():
            raise InputError("Every rating is in the test file too, so none is left to train on.")
    if settings.folds > 1 and len(np.unique(parts[parts != TEST])) < settings.folds:
        raise InputError(
            f"{len(ratings):,} ratings are too few for {settings.folds} folds. Lower split.folds."
        )
    return parts


def take_fold(ratings: Ratings, parts: np.ndarray, fold: int | None) -> tuple[Ratings, Ratings]:
    """The training and the validation rows of a fold. Fold None holds nothing but the test rows out."""
    held = np.zeros(len(parts), bool) if fold is None else parts == fold
    return ratings.select(~held & (parts != TEST)), ratings.select(held)


def list_folds(settings: RatingsSplit) -> dict[str, int | None]:
    """The folds that each trial is fitted on, by label. The first gives the objective's curve."""
    return (
        {"": 0}
        if settings.folds == 1
        else {"": None} | {f"fold {fold + 1}": fold for fold in range(settings.folds)}
    )
