"""One-hot encoding, fitted on training rows and saved with the model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads
from fitmill.core.settings import Settings
from fitmill.loans.data.features import describe_flaw

SAMPLE_ROWS = 200_000
_FLAGS = dict.fromkeys(("true", "yes", "y"), "1") | dict.fromkeys(("false", "no", "n"), "0")


class Slot(Settings):
    """One feature: its levels, or what a linear model needs to know about its numbers."""

    name: str
    levels: list[str] | None = None
    low: float = 0
    high: float = 0
    center: float = 0
    spread: float = 1
    plausible: tuple[float, float] | None = None
    """A number outside these bounds gets a warning."""

    def find_levels(self, texts: Sequence[str]) -> list[float]:
        """Each text's position among the levels, or NaN. `2` finds a lone `02`, and `1` finds `true`."""
        known = {level: position for position, level in enumerate(self.levels or [])}
        if all(text in known for text in texts):
            return [known[text] for text in texts]
        by_value = defaultdict(list)
        for level, position in known.items():
            by_value[_value_of(level)].append(position)
        alike = {value: positions[0] for value, positions in by_value.items() if len(positions) == 1}
        return [known.get(text, alike.get(_value_of(text), np.nan)) for text in texts]


def _value_of(level: str) -> Decimal | str:
    level = _FLAGS.get(level, level)
    return Decimal(level) if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", level) else level


def find_plausible(numbers: np.ndarray) -> tuple[float, float]:
    """Three spans beyond the bulk, on the numbers' own side of 0 and no nearer to it than a tenth."""
    least, lowest, low, high, highest, most = np.quantile(numbers, [0, 0.0005, 0.005, 0.995, 0.9995, 1])
    margin = 3 * ((high - low) or (most - least))
    below, above = min(low - margin, lowest), max(high + margin, highest)
    if lowest >= 0:
        below = max(below, min(lowest / 10, max(least, 0)))
    if highest < 0:
        above = min(above, max(highest / 10, min(most, 0)))
    return float(below), float(above)


class Encoder(Settings):
    """A feature is first coded as one float32: its number, or its level's position. NaN is a blank.

    Trees get a column per number and per level. A level that a row does not have is missing, not 0, which
    splits the same way and is faster; a number's 0 stays apart from its blank. Linear models get each
    number clipped and standardized, and a second column that marks its blanks.
    """

    slots: list[Slot]

    @classmethod
    def fit(cls, features: pd.DataFrame) -> Self:
        """Features that are empty or constant are left out."""

        def fit_slot(name: str) -> Slot | None:
            column = features[name]
            if describe_flaw(column):
                return None
            if column.dtype == "category":
                return Slot(name=name, levels=sorted(column.unique().dropna()))
            numbers = column.dropna().to_numpy()
            numbers = numbers[:: -(-len(numbers) // SAMPLE_ROWS)].astype(float)
            low, high = np.quantile(numbers, [0.005, 0.995])
            clipped = numbers.clip(low, high)
            return Slot(
                name=name,
                low=low,
                high=high,
                center=clipped.mean(),
                spread=clipped.std() or 1,
                plausible=find_plausible(numbers),
            )

        slots = list(filter(None, map_threads(fit_slot, list(features))))
        if not slots:
            raise InputError(
                "No column is left to learn from: each is empty or constant in the training rows."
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
            positions = slot.find_levels(column.array.categories.tolist())
            return np.array([*positions, np.nan], np.float32)[column.array.codes]

        return pd.DataFrame({slot.name: code(slot) for slot in self.slots}, copy=False)

    def count_unseen(self, features: pd.DataFrame) -> dict[str, dict[str, int]]:
        """For each category with levels that training did not see: how often each occurs."""
        unseen = {}
        for slot in self.slots:
            if slot.levels is not None and set(features[slot.name].cat.categories) - set(slot.levels):
                counts = features[slot.name].value_counts()
                is_unseen = np.isnan(slot.find_levels(counts.index.tolist()))
                unseen[slot.name] = counts[is_unseen & (counts > 0)].to_dict()
        return {name: counts for name, counts in unseen.items() if counts}

    def owners(self, linear: bool) -> np.ndarray:
        """The slot of each column of the matrix."""
        widths = [1 + linear if slot.levels is None else len(slot.levels) for slot in self.slots]
        return np.repeat(np.arange(len(self.slots)), widths)

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([slot.levels is not None for slot in self.slots])

    def for_trees(self, coded: pd.DataFrame) -> sparse.csr_matrix:
        """The one-hot matrix with an entry per slot in every row. To XGBoost, a gap is missing, like NaN."""
        owners, codes = self.owners(linear=False), [column.to_numpy() for _, column in coded.items()]
        values, columns = (np.empty((len(coded), len(codes)), kind) for kind in (np.float32, np.int32))
        starts = np.searchsorted(owners, np.arange(len(codes)))

        def fill(rows: slice) -> None:
            values[rows], columns[rows] = np.array([column[rows] for column in codes]).T, starts
            levels = values[rows, self.is_category]
            columns[rows, self.is_category] += np.nan_to_num(levels).astype(np.int32)
            values[rows, self.is_category] = 0 * levels + 1

        map_threads(fill, batches(len(coded), 8192))
        ends = np.arange(len(coded) + 1) * len(codes)
        return sparse.csr_matrix((values.ravel(), columns.ravel(), ends), (len(coded), len(owners)))

    def expand(self, coded: pd.DataFrame, *, linear: bool = False) -> np.ndarray:
        """The whole one-hot matrix, float32."""
        entries, numeric = self.for_trees(coded), ~self.is_category
        values, columns = (
            part.reshape(len(coded), len(self.slots)) for part in (entries.data, entries.indices)
        )
        matrix = np.full((len(coded), len(self.owners(linear))), 0 if linear else np.nan, np.float32)
        if linear:
            # Past the earlier numbers' second columns.
            columns += np.cumsum(numeric, dtype=np.int32) - numeric
            np.put_along_axis(matrix, columns[:, numeric] + 1, np.isnan(values[:, numeric]), axis=1)
            fields = [(slot.low, slot.high, slot.center, slot.spread) for slot in self.slots]
            low, high, center, spread = np.array(fields, np.float32)[numeric].T
            values[:, numeric] = (values[:, numeric].clip(low, high) - center) / spread
            values[np.isnan(values)] = 0
        np.put_along_axis(matrix, columns, values, axis=1)
        return matrix
