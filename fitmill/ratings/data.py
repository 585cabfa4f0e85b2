"""Clean ratings: outside ids, dense indices and values."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from fitmill.core.csr import Csr, read_only
from fitmill.core.parallel import BATCH_ROWS, batches
from fitmill.lists.log import Log
from fitmill.storage.files import read_json, write_json
from fitmill.storage.tables import read_column, read_ids, write_ids, write_table

Scale = tuple[float, float]
"""The lowest and the highest rating."""


@dataclass(frozen=True)
class Ratings(Log):
    """One rating per user and item, whose `values` are less `offset`. Every id has a rating."""

    offset: float = 0.0
    is_centered: bool = False

    def centered(self) -> Self:
        """The same ratings with their mean taken out of `values` and put into `offset`."""
        return replace(
            self, values=self.values - np.float32(self.mean - self.offset), offset=self.mean, is_centered=True
        )

    def read_only(self) -> Self:
        """For a user's code, whose slip must not change what the next fit sees."""
        views: dict[str, Any] = {
            name: read_only(getattr(self, name)) for name in ("user_index", "item_index", "values")
        }
        return replace(self, **views, times=None)

    @cached_property
    def mean(self) -> float:
        return self.offset + float(self.values.mean(dtype=np.float64))

    @cached_property
    def square_sum(self) -> float:
        """The squared error of predicting `offset` everywhere."""
        pieces = (self.values[rows] for rows in batches(len(self), BATCH_ROWS))
        return sum(float(np.square(piece).sum(dtype=np.float64)) for piece in pieces)

    @cached_property
    def spread(self) -> float:
        """The standard deviation, or 1 where all ratings are equal."""
        variance = self.square_sum / len(self) - (self.mean - self.offset) ** 2
        return float(np.sqrt(variance)) if self.scale[1] > self.scale[0] and variance > 0 else 1.0

    @cached_property
    def scale(self) -> Scale:
        low, high = (round(float(end) + self.offset, 5) for end in (self.values.min(), self.values.max()))
        return low, high

    @cached_property
    def by_user(self) -> Csr:
        return Csr.from_pairs(self.user_index, self.item_index, self.values, self.user_counts)

    @cached_property
    def by_item(self) -> Csr:
        return Csr.from_pairs(self.item_index, self.user_index, self.values, self.item_counts)

    def write(self, folder: Path) -> None:
        """Without the times. `ratings.parquet` holds positions among the ids of the two other tables."""
        columns = {"user_index": self.user_index, "item_index": self.item_index, "rating": self.values}
        write_table(folder / "ratings.parquet", columns)
        write_ids(folder / "users.parquet", self.user_ids)
        write_ids(folder / "items.parquet", self.item_ids)
        write_json(folder / "ratings.json", {"offset": self.offset, "is_centered": self.is_centered})

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / "ratings.parquet"
        return cls(
            user_ids=read_ids(folder / "users.parquet"),
            item_ids=read_ids(folder / "items.parquet"),
            user_index=read_column(path, "user_index"),
            item_index=read_column(path, "item_index"),
            values=read_column(path, "rating"),
            **read_json(folder / "ratings.json"),
        )
