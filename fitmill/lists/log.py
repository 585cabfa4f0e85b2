"""Who did what when: outside ids, dense indices, values and times."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fitmill.core.csr import count_each
from fitmill.core.errors import InputError
from fitmill.core.parallel import batches, map_threads
from fitmill.core.split import hash_texts, mix
from fitmill.core.text import as_column, factorize_ids, find_positions, relabel
from fitmill.storage.tables import read_ids, read_table, write_ids, write_table

THIN_IDS = 300_000


@dataclass(frozen=True)
class Log:
    """A row per event or rating."""

    user_ids: pd.Index
    item_ids: pd.Index
    user_index: np.ndarray
    """int32, into `user_ids`."""
    item_index: np.ndarray
    values: np.ndarray
    """float32: an event's weight, or a rating."""
    times: np.ndarray | None = None
    """float64, in seconds where they are dates, with NaN for a row that has none."""

    @property
    def is_thin(self) -> bool:
        """Very many users and items, with under three rows each: too few to learn long vectors from."""
        ids = len(self.user_ids) + len(self.item_ids)
        return ids > THIN_IDS and len(self) < 3 * ids

    def __len__(self) -> int:
        return len(self.values)

    def select(self, rows: np.ndarray) -> Self:
        """The rows of a mask, without the ids that then have no row."""

        def narrow(side: tuple[pd.Index, np.ndarray]) -> tuple[pd.Index, np.ndarray]:
            ids, index = side
            index = index[rows]
            used = count_each(index, len(ids)) > 0
            index = index if used.all() else relabel(index, np.cumsum(used, dtype=np.int32) - np.int32(1))
            return ids[used], index

        users, items = map_threads(
            narrow, [(self.user_ids, self.user_index), (self.item_ids, self.item_index)]
        )
        return replace(
            self,
            user_ids=users[0],
            item_ids=items[0],
            user_index=users[1],
            item_index=items[1],
            values=self.values[rows],
            times=None if self.times is None else self.times[rows],
        )

    @cached_property
    def user_counts(self) -> np.ndarray:
        return count_each(self.user_index, len(self.user_ids))

    @cached_property
    def item_counts(self) -> np.ndarray:
        return count_each(self.item_index, len(self.item_ids))

    def pair_keys(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """An int64 for each of these rows that tells its user and item from any other pair of this log."""
        return self.user_index[rows].astype(np.int64) * len(self.item_ids) + self.item_index[rows]

    def identities(self) -> np.ndarray:
        """A uint64 per row that depends on its user's and its item's id alone."""
        users, items = hash_texts(self.user_ids), hash_texts(self.item_ids)
        identities = np.empty(len(self), np.uint64)

        def fill(rows: slice) -> None:
            identities[rows] = mix(users[self.user_index[rows]], items[self.item_index[rows]])

        map_threads(fill, batches(len(self), 2**16))
        return identities

    def indexed_by(self, user_ids: pd.Index, item_ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Each row's user and item as positions among other ids, with -1 for an unknown one."""
        users, items = find_positions(self.user_ids, user_ids), find_positions(self.item_ids, item_ids)
        return users[self.user_index], items[self.item_index]

    def write(self, folder: Path) -> None:
        """`events.parquet` holds positions among the ids of the two other tables."""
        columns = {"user_index": self.user_index, "item_index": self.item_index, "values": self.values}
        write_table(
            folder / "events.parquet", columns | ({} if self.times is None else {"times": self.times})
        )
        write_ids(folder / "users.parquet", self.user_ids)
        write_ids(folder / "items.parquet", self.item_ids)

    @classmethod
    def read(cls, folder: Path) -> Self:
        columns = {
            name: column.to_numpy(copy=True) for name, column in read_table(folder / "events.parquet").items()
        }
        return cls(read_ids(folder / "users.parquet"), read_ids(folder / "items.parquet"), **columns)


def join_logs[AnyLog: Log](files: Mapping[str, AnyLog]) -> AnyLog:
    """Those of several files, by their names."""
    logs = list(files.values())
    if len(logs) == 1:
        return logs[0]
    if len(timed := {log.times is not None: name for name, log in files.items()}) > 1:
        raise InputError(
            f"{timed[True]} has times, and {timed[False]} has none. "
            'Name them with data.time, or add --set data.time="".'
        )
    _, user_ids = factorize_ids(as_column(pd.concat(log.user_ids.to_series() for log in logs)))
    _, item_ids = factorize_ids(as_column(pd.concat(log.item_ids.to_series() for log in logs)))
    users, items = zip(*(log.indexed_by(user_ids, item_ids) for log in logs), strict=True)
    times = [log.times for log in logs if log.times is not None]
    values = np.concatenate([log.values for log in logs])
    return type(logs[0])(
        user_ids,
        item_ids,
        np.concatenate(users),
        np.concatenate(items),
        values,
        np.concatenate(times) if times else None,
    )
