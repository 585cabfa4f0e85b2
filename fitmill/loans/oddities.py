"""What is odd about each applicant's row, though it can be scored."""

from collections.abc import Iterator

import numpy as np

from fitmill.loans.data.features import Columns
from fitmill.loans.model import LoanModel

RARELY_BLANK = 0.002
CHANCE = 1e-6


def list_warnings(model: LoanModel, features: Columns, coded: np.ndarray) -> np.ndarray:
    """A text per row, which is empty for most."""
    texts = np.full(len(coded), "leaky model" if model.card.leaky else "", object)
    for rows, text in _find(model, features, coded):
        if rows.any():
            texts[rows] = np.where(texts[rows] == "", text, texts[rows] + f"; {text}")
    return texts


def _find(model: LoanModel, features: Columns, coded: np.ndarray) -> Iterator[tuple[np.ndarray, str]]:
    """The texts quote no value, so that rows with one trouble can be counted together."""
    card = model.card
    slots = {slot.name: position for position, slot in enumerate(card.encoder.slots)}
    low, high = card.encoder.plausible
    is_odd = (np.isnan(coded) | (coded < low) | (coded > high)).any(axis=0)
    for feature in model.needed:
        if feature.kind == "ratio" or not is_odd[position := slots[feature.name]]:
            continue
        slot, column, values = card.encoder.slots[position], feature.columns[0], coded[:, position]
        blank = np.isnan(values)
        if slot.levels is not None and blank.any():
            unseen = slot.find_unseen(features[feature.name], values)
            yield unseen, f"{column} has a value unseen in training, read as blank"
            blank &= features[feature.name].codes < 0
        if slot.plausible:
            yield values < slot.plausible[0], f"{column} is far below the training range"
            yield values > slot.plausible[1], f"{column} is far above the training range"
        if feature.kind == "code" or not blank.any():
            continue
        if (code := f"{column} (code)") in features:
            blank &= features[code].isna()
        share = card.feature_reference[feature.name].shares[-1]
        if code in slots:
            share -= 1 - card.feature_reference[code].shares[-1]
        if share < RARELY_BLANK:
            yield blank, f"{column} is blank, as it hardly ever was in training"
        elif blank.all() and share ** len(blank) < CHANCE:
            yield blank, f"{column} is blank throughout"
