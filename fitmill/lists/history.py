"""Who has seen what."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from fitmill.core.csr import Csr
from fitmill.storage.files import load_array
from fitmill.storage.tables import read_ids, write_ids


class History(Protocol):
    @property
    def user_ids(self) -> pd.Index: ...

    @property
    def item_ids(self) -> pd.Index: ...

    @property
    def by_user(self) -> Csr: ...

    @property
    def item_counts(self) -> np.ndarray: ...


class SavedHistory(NamedTuple):
    """What a saved model keeps: the pairs, but not their values."""

    user_ids: pd.Index
    item_ids: pd.Index
    by_user: Csr
    item_counts: np.ndarray


def write_history(folder: Path, history: History) -> None:
    write_ids(folder / "users.parquet", history.user_ids)
    write_ids(folder / "items.parquet", history.item_ids)
    np.save(folder / "seen_starts.npy", history.by_user.indptr)
    np.save(folder / "seen_items.npy", history.by_user.indices)
    np.save(folder / "item_counts.npy", history.item_counts)


def read_history(folder: Path) -> History:
    return SavedHistory(
        read_ids(folder / "users.parquet"),
        read_ids(folder / "items.parquet"),
        Csr(load_array(folder, "seen_starts"), load_array(folder, "seen_items"), np.empty(0, np.float32)),
        load_array(folder, "item_counts"),
    )


def seen_by_any(histories: list[History], user_ids: pd.Index, item_ids: pd.Index) -> Csr:
    """A row for each of these users, whom all the histories know: what any has of them among `item_ids`."""
    rows, items = [], []
    for history in histories:
        indptr, indices, _ = history.by_user
        users = history.user_ids.get_indexer(user_ids)
        counts = indptr[users + 1] - indptr[users]
        places = np.arange(counts.sum()) + np.repeat(indptr[users] - (np.cumsum(counts) - counts), counts)
        found = item_ids.get_indexer(history.item_ids).astype(np.int32)[indices[places]]
        rows.append(np.repeat(np.arange(len(users), dtype=np.int32), counts)[found >= 0])
        items.append(found[found >= 0])
    row, item = np.concatenate(rows), np.concatenate(items)
    return Csr.from_pairs(row, item, np.ones(len(row), np.float32), np.bincount(row, minlength=len(user_ids)))
