"""Clean ratings: outside ids, dense indices and values."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from fitmill.core.csr import Csr, count_each, read_only
from fitmill.core.parallel import BATCH_ROWS, batches, map_threads
from fitmill.core.split import hash_texts, mix
from fitmill.core.text import relabel
from fitmill.storage.files import read_json, write_json
from fitmill.storage.tables import read_column, read_ids, write_ids, write_table

Scale = tuple[float, float]
"""The lowest and the highest rating."""


@dataclass(frozen=True)
class Ratings:
    """One rating per user and item. Every id has a rating."""

    user_ids: pd.Index
    item_ids: pd.Index
    user_index: np.ndarray
    """int32, into `user_ids`."""
    item_index: np.ndarray
    values: np.ndarray
    """float32, less `offset`."""
    times: np.ndarray | None = None
    offset: float = 0.0
    is_centered: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: np.ndarray) -> Self:
        """The rows of a mask, without the ids that then have no rating."""

        def narrow(side: tuple[pd.Index, np.ndarray]) -> tuple[pd.Index, np.ndarray]:
            ids, index = side
            index = index[rows]
            used = count_each(index, len(ids)) > 0
            index = index if used.all() else relabel(index, np.cumsum(used, dtype=np.int32) - np.int32(1))
            return ids[used], index

        users, items = map_threads(
            narrow, [(self.user_ids, self.user_index), (self.item_ids, self.item_index)]
        )
        times = None if self.times is None else self.times[rows]
        return replace(
            self,
            user_ids=users[0],
            item_ids=items[0],
            user_index=users[1],
            item_index=items[1],
            values=self.values[rows],
            times=times,
        )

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
    def user_counts(self) -> np.ndarray:
        return count_each(self.user_index, len(self.user_ids))

    @cached_property
    def item_counts(self) -> np.ndarray:
        return count_each(self.item_index, len(self.item_ids))

    @cached_property
    def by_user(self) -> Csr:
        return Csr.from_pairs(self.user_index, self.item_index, self.values, self.user_counts)

    @cached_property
    def by_item(self) -> Csr:
        return Csr.from_pairs(self.item_index, self.user_index, self.values, self.item_counts)

    def identities(self) -> np.ndarray:
        """A uint64 per rating that depends on its user's and its item's id alone."""
        users, items = hash_texts(self.user_ids), hash_texts(self.item_ids)
        identities = np.empty(len(self), np.uint64)

        def fill(rows: slice) -> None:
            identities[rows] = mix(users[self.user_index[rows]], items[self.item_index[rows]])

        map_threads(fill, batches(len(self), 2**16))
        return identities

    def indexed_by(self, user_ids: pd.Index, item_ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Each rating's user and item as positions among other ids, with -1 for an unknown one."""
        users, items = user_ids.get_indexer(self.user_ids), item_ids.get_indexer(self.item_ids)
        return users.astype(np.int32)[self.user_index], items.astype(np.int32)[self.item_index]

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
