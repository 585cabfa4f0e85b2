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
from fitmill.core.parallel import batches, map_columns, map_threads
from fitmill.core.settings import Settings
from fitmill.loans.data.features import Columns, describe_flaw

SAMPLE_ROWS = 200_000
MOST_LEVELS = 1000
FEWEST_ROWS = 50
"""Beyond the commonest `MOST_LEVELS` of all categories together, a level needs so many rows for a column."""
WIDE_NUMBERS = 500
_FLAGS = dict.fromkeys(("true", "yes", "y"), "1") | dict.fromkeys(("false", "no", "n"), "0")

type Coded = pd.DataFrame | np.ndarray
"""A float32 column per slot."""


class Slot(Settings):
    """One feature: its levels, or what a linear model needs to know about its numbers."""

    name: str
    levels: list[str] | None = None
    rare: list[str] = []  # noqa: RUF012 (pydantic copies defaults)
    """Levels that training saw, and that have no column. They are coded as blanks."""
    low: float = 0
    high: float = 0
    center: float = 0
    spread: float = 1
    plausible: tuple[float, float] | None = None
    """A number outside these bounds gets a warning."""

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels or [])}

    def find_levels(self, texts: Sequence[str]) -> list[float]:
        """Each text's position among the levels, or NaN. `2` finds a lone `02`, and `1` finds `true`."""
        known = self._positions
        if all(text in known for text in texts):
            return [known[text] for text in texts]
        by_value = defaultdict(list)
        for level, position in known.items():
            by_value[_value_of(level)].append(position)
        alike = {value: positions[0] for value, positions in by_value.items() if len(positions) == 1}
        return [known.get(text, alike.get(_value_of(text), np.nan)) for text in texts]

    def find_unseen(self, column: pd.Categorical, coded: np.ndarray) -> np.ndarray:
        """The rows with a level that training did not see."""
        is_unseen = np.isnan(coded) & (column.codes >= 0)
        return is_unseen & ~column.isin(self.rare) if self.rare and is_unseen.any() else is_unseen


def _set_rare_aside(slots: list[Slot], features: pd.DataFrame) -> list[Slot]:
    """Each column costs every node of every tree, and one with a handful of loans teaches nothing."""
    if sum(len(slot.levels or ()) for slot in slots) <= MOST_LEVELS:
        return slots
    counts = pd.concat({slot.name: features[slot.name].value_counts() for slot in slots if slot.levels})
    places = counts.groupby(level=0).cumcount()
    has_column = (
        (counts >= FEWEST_ROWS)
        | (counts.rank(method="first", ascending=False) <= MOST_LEVELS)
        | (places == 0)
    )

    def narrow(slot: Slot) -> Slot:
        kept = has_column[slot.name]
        levels = sorted(kept.index[kept].intersection(slot.levels))
        return Slot(name=slot.name, levels=levels, rare=sorted(set(slot.levels or ()) - set(levels)))

    return [narrow(slot) if slot.levels else slot for slot in slots]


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

        slots = list(filter(None, map_columns(fit_slot, list(features), len(features))))
        if not slots:
            raise InputError(
                "No column is left to learn from: each is empty or constant in the training rows."
            )
        return cls(slots=_set_rare_aside(slots, features))

    @cached_property
    def names(self) -> list[str]:
        return [slot.name for slot in self.slots]

    def code(self, features: Columns | pd.DataFrame) -> pd.DataFrame:
        """A float32 column per slot. A level that training did not see is a blank."""
        return pd.DataFrame(self.code_matrix(features), columns=self.names, copy=False)

    def code_matrix(self, features: Columns | pd.DataFrame) -> np.ndarray:
        """(rows, slots), stored by column."""
        coded = np.empty((len(self.slots), len(features[self.slots[0].name])), np.float32)
        for row, slot in zip(coded, self.slots, strict=True):
            column = features[slot.name]
            if slot.levels is None:
                row[:] = column
            else:
                column = column.array if isinstance(column, pd.Series) else column
                positions = slot.find_levels(column.categories.tolist())
                row[:] = np.array([*positions, np.nan], np.float32)[column.codes]
        return coded.T

    def count_unseen(
        self, features: Columns, coded: np.ndarray, rows: np.ndarray
    ) -> dict[str, dict[str, int]]:
        """For each category with levels that training did not see: how often each occurs in a mask's rows."""
        unseen = {}
        for position in np.flatnonzero(self.is_category):
            name = (slot := self.slots[position]).name
            if (is_unseen := slot.find_unseen(features[name], coded[:, position]) & rows).any():
                counts = pd.Series(features[name][is_unseen]).value_counts()
                unseen[name] = counts[counts > 0].to_dict()
        return unseen

    def owners(self, linear: bool) -> np.ndarray:
        """The slot of each column of the matrix."""
        return self._owners[linear]

    @cached_property
    def _owners(self) -> list[np.ndarray]:
        return [
            np.repeat(
                np.arange(len(self.slots)),
                [width if slot.levels is None else len(slot.levels) for slot in self.slots],
            )
            for width in (1, 2)
        ]

    @cached_property
    def plausible(self) -> np.ndarray:
        """The lowest and the highest value of each slot."""
        return np.array([slot.plausible or (-np.inf, np.inf) for slot in self.slots], np.float32).T

    @cached_property
    def is_category(self) -> np.ndarray:
        return np.array([slot.levels is not None for slot in self.slots])

    @property
    def is_wide(self) -> bool:
        return bool(np.count_nonzero(~self.is_category) > WIDE_NUMBERS)

    def for_trees(self, coded: Coded) -> sparse.csr_matrix:
        """The one-hot matrix with an entry per slot in every row. To XGBoost, a gap is missing, like NaN."""
        return self._as_sparse(*self._place(coded), linear=False)

    def for_linear(self, coded: Coded) -> sparse.csr_matrix:
        """The matrix for linear models, whose gaps are zeros."""
        values, columns = self._place(coded)
        numeric = ~self.is_category
        columns += np.cumsum(numeric, dtype=np.int32) - numeric  # Past the earlier numbers' second columns.
        fields = [(slot.low, slot.high, slot.center, slot.spread) for slot in self.slots]
        low, high, center, spread = np.array(fields, np.float32)[numeric].T
        is_blank = np.isnan(values)
        values[:, numeric] = (values[:, numeric].clip(low, high) - center) / spread
        columns += is_blank & numeric
        return self._as_sparse(np.where(is_blank, numeric, values), columns, linear=True)

    def expand(self, coded: Coded, *, linear: bool = False) -> np.ndarray:
        """The whole one-hot matrix, float32."""
        if linear:
            return self.for_linear(coded).toarray()
        values, columns = self._place(coded)
        matrix = np.full((len(coded), len(self.owners(linear))), np.nan, np.float32)
        np.put_along_axis(matrix, columns, values, axis=1)
        return matrix

    def _place(self, coded: Coded) -> tuple[np.ndarray, np.ndarray]:
        """(rows, slots) twice: each entry's value, and its column in the matrix for trees."""
        codes = np.asarray(coded)
        values, columns = (np.empty(codes.shape, kind) for kind in (np.float32, np.int32))
        starts = np.searchsorted(self.owners(linear=False), np.arange(len(self.slots)))

        def fill(rows: slice) -> None:
            values[rows], columns[rows] = codes[rows], starts
            levels = values[rows, self.is_category]
            columns[rows, self.is_category] += np.fmax(levels, 0).astype(np.int32)
            values[rows, self.is_category] = 0 * levels + 1

        map_threads(fill, batches(len(coded), 8192))
        return values, columns

    def _as_sparse(self, values: np.ndarray, columns: np.ndarray, *, linear: bool) -> sparse.csr_matrix:
        ends = np.arange(len(values) + 1) * len(self.slots)
        return sparse.csr_matrix(
            (values.ravel(), columns.ravel(), ends), (len(values), len(self.owners(linear)))
        )
