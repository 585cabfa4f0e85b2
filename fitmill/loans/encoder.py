"""One-hot encoding, fitted on training rows and saved with the model."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads
from fitmill.core.settings import Settings
from fitmill.loans.cleaning import describe_flaw

SAMPLE_ROWS = 200_000


class Slot(Settings):
    """One feature: its levels, or what a linear model needs to know about its numbers."""

    name: str
    levels: list[str] | None = None
    low: float = 0
    high: float = 0
    center: float = 0
    spread: float = 1


class Encoder(Settings):
    """A feature is first coded as one float32: its number, or its level's position. NaN is a blank.

    Trees get a column per number and per level. A level that a row does not have is missing, not 0, which
    splits the same way and is faster; a number's 0 stays apart from its blank. Linear models get each
    number clipped and standardized, and a second column that marks its blanks.
    """

    slots: list[Slot]

    @classmethod
    def fit(cls, features: pd.DataFrame, rows: np.ndarray) -> Self:
        """From the rows of a mask. Features that are empty or constant there are left out."""
        slots = []
        for name, whole in features.items():
            if whole.isna().all() or describe_flaw(column := whole[rows]):
                continue
            if column.dtype == "category":
                slots.append(Slot(name=name, levels=sorted(column.dropna().unique())))
            else:
                numbers = column.dropna().to_numpy(float)
                numbers = numbers[:: -(-len(numbers) // SAMPLE_ROWS)]
                low, high = np.quantile(numbers, [0.005, 0.995])
                clipped = numbers.clip(low, high)
                slots.append(
                    Slot(name=name, low=low, high=high, center=clipped.mean(), spread=clipped.std() or 1)
                )
        if not slots:
            raise InputError(
                "No column is left to learn from. `fitmill loans check` says why each is left out."
            )
        return cls(slots=slots)

    @property
    def names(self) -> list[str]:
        return [slot.name for slot in self.slots]

    def code(self, features: pd.DataFrame) -> pd.DataFrame:
        """A float32 column per slot. A level that training did not see is a blank."""

        def code(slot: Slot) -> np.ndarray:
            column = features[slot.name]
            if slot.levels is None:
                return column.to_numpy()
            positions = np.append(pd.Index(slot.levels, dtype="str").get_indexer(column.cat.categories), -1)
            return np.where(positions < 0, np.nan, positions).astype(np.float32)[column.cat.codes]

        return pd.DataFrame({slot.name: code(slot) for slot in self.slots}, copy=False)

    def count_unseen(self, features: pd.DataFrame) -> dict[str, dict[str, int]]:
        """For each category with levels that training did not see: how often each occurs."""
        counts = {
            slot.name: features[slot.name].value_counts().drop(slot.levels, errors="ignore")
            for slot in self.slots
            if slot.levels is not None
        }
        return {name: found[found > 0].to_dict() for name, found in counts.items() if found.any()}

    def owners(self, linear: bool) -> np.ndarray:
        """The slot of each column of the matrix."""
        widths = [1 + linear if slot.levels is None else len(slot.levels) for slot in self.slots]
        return np.repeat(np.arange(len(self.slots)), widths)

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([slot.levels is not None for slot in self.slots])

    def expand(self, coded: pd.DataFrame, *, linear: bool = False) -> np.ndarray:
        """The one-hot matrix of coded rows, float32."""
        owners, codes = self.owners(linear), coded.to_numpy(np.float32)
        starts = np.searchsorted(owners, np.arange(len(self.slots)))
        fields = [
            (slot.low, slot.high, slot.center, slot.spread) for slot in self.slots if slot.levels is None
        ]
        low, high, center, spread = np.array(fields, np.float32).reshape(-1, 4).T
        matrix = np.empty((len(coded), len(owners)), np.float32)

        def fill(rows: slice) -> None:
            block, numbers, levels = (
                matrix[rows],
                codes[rows, ~self.is_category],
                codes[rows, self.is_category],
            )
            block[:] = 0 if linear else np.nan
            if linear:
                block[:, starts[~self.is_category] + 1] = np.isnan(numbers)
                numbers = np.nan_to_num((numbers.clip(low, high) - center) / spread)
            block[:, starts[~self.is_category]] = numbers
            loans, slots = np.nonzero(~np.isnan(levels))
            block[loans, starts[self.is_category][slots] + levels[loans, slots].astype(np.intp)] = 1

        map_threads(fill, batches(len(coded), 4096))
        return matrix
