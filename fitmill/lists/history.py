"""Who has had what: a log's events, added up by user and item."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fitmill.core.csr import Csr, count_each
from fitmill.core.text import find_positions
from fitmill.lists.log import Log
from fitmill.lists.rules import Rules
from fitmill.storage.files import load_array
from fitmill.storage.tables import read_ids, write_ids

LATEST_ITEMS = 1000
"""Neighbours go by at most so many of a user's items."""
ORDERED_ROWS = 20_000_000
"""Above this, ratings stay in the file's order, since sorting them would take more memory than they do."""
HALF_LIVES = (1, 4, 12)
"""Of a pair's faded counts, in periods."""


@dataclass(frozen=True)
class Users:
    """Some users whose lists are asked for."""

    pairs: Csr
    """Their rows of `History.by_user`."""
    facts: dict[str, np.ndarray]
    user_index: np.ndarray | None
    """None for users whom the model was not fitted on."""
    banned: Csr
    """What each one's list may not hold."""
    allowed: np.ndarray | None = None
    """By item: whether any list may hold it."""

    def __len__(self) -> int:
        return self.pairs.height

    @cached_property
    def latest(self) -> Csr:
        return self.pairs.head(LATEST_ITEMS)


@dataclass(frozen=True)
class History:
    user_ids: pd.Index
    item_ids: pd.Index
    by_user: Csr
    """Each pair's strength. A user's latest item comes first, or without times the strongest."""
    item_counts: np.ndarray
    """Each item's users."""
    facts: dict[str, np.ndarray] = field(default_factory=dict)
    """By pair: the `age` of its last event in periods, and where lists repeat, its counts of events."""

    @cached_property
    def by_item(self) -> Csr:
        return self.by_user.transposed(self.item_counts)

    def sum_by_item(self, by_pair: np.ndarray) -> np.ndarray:
        return count_each(self.by_user.indices, len(self.item_ids), by_pair)

    def most_popular(self, most: int) -> np.ndarray:
        """Those items, in ascending order."""
        return np.sort(np.argsort(-self.item_counts, kind="stable")[:most]).astype(np.int32)

    def holds(self, log: Log) -> np.ndarray:
        """Whether each row's user has had its item."""
        users, items = log.indexed_by(self.user_ids, self.item_ids)
        known = np.unique(users[users >= 0])
        pairs, _ = self.by_user.take(known)
        had = (known[pairs.row_index()].astype(np.int64) << 32) + pairs.indices
        return pd.Index((users.astype(np.int64) << 32) + items).isin(had)

    def take(self, user_index: np.ndarray, *, repeats: bool) -> Users:
        pairs, places = self.by_user.take(user_index)
        facts = {name: values[places] for name, values in self.facts.items()}
        return Users(pairs, facts, user_index, Csr.empty(len(user_index)) if repeats else pairs)

    def without_caches(self) -> Self:
        return replace(self)

    def write(self, folder: Path) -> None:
        write_ids(folder / "users.parquet", self.user_ids)
        write_ids(folder / "items.parquet", self.item_ids)
        arrays = dict(zip(("seen_starts", "seen_items", "strengths"), self.by_user, strict=True))
        arrays |= {f"pair_{name}": values for name, values in self.facts.items()}
        for name, array in (arrays | {"item_counts": self.item_counts}).items():
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Formats 1 and 2 have no strengths."""
        items = load_array(folder, "seen_items")
        has_strengths = (folder / "strengths.npy").exists()
        strengths = load_array(folder, "strengths") if has_strengths else np.ones(len(items), np.float32)
        names = sorted(path.stem for path in folder.glob("pair_*.npy"))
        return cls(
            read_ids(folder / "users.parquet"),
            read_ids(folder / "items.parquet"),
            Csr(load_array(folder, "seen_starts"), items, strengths),
            load_array(folder, "item_counts"),
            {name.removeprefix("pair_"): load_array(folder, name) for name in names},
        )


def summarize(log: Log, rules: Rules, now: float | None = None, *, ordered: bool = True) -> History:
    """Ages count from `now`, by default the log's latest time. Ratings are quicker if not `ordered`."""
    ages = _find_ages(log, rules, now)
    if rules.scale and (len(log) > ORDERED_ROWS or not ordered):
        rated = Csr.from_pairs(log.user_index, log.item_index, rules.strengths(log.values), log.user_counts)
        facts = (
            {}
            if ages is None
            else {"age": Csr.from_pairs(log.user_index, log.item_index, ages, log.user_counts).data}
        )
        return History(log.user_ids, log.item_ids, rated, log.item_counts, facts)

    from fitmill.lists.kernels import number_pairs  # Predicting needs no numba.

    order = np.argsort(-log.values if ages is None else ages, kind="stable").astype(np.int32)
    indptr, items, rows = Csr.from_pairs(log.user_index[order], log.item_index[order], order, log.user_counts)
    pairs = np.empty(len(log), np.int32)
    number_pairs(indptr, items, pairs, np.zeros(len(log.item_ids), np.int32))
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(pairs), prepend=-1))

    def add_up(values: np.ndarray) -> np.ndarray:
        return count_each(pairs, len(firsts), values[rows])

    facts = {} if ages is None else {"age": ages[rows[firsts]]}
    if rules.repeats:
        facts["count"] = count_each(pairs, len(firsts)).astype(np.float32)
    if rules.repeats and ages is not None:
        facts |= {f"faded_{life}": add_up(np.exp2(-ages / life)).astype(np.float32) for life in HALF_LIVES}
    by_user = Csr(np.searchsorted(firsts, indptr), items[firsts], rules.strengths(add_up(log.values)))
    return History(log.user_ids, log.item_ids, by_user, count_each(by_user.indices, len(log.item_ids)), facts)


def find_now(log: Log, rules: Rules) -> float | None:
    if log.times is None or rules.end is None:
        return None
    return float(np.fmin(np.fmax.reduce(log.times, initial=np.nan), rules.end))


def _find_ages(log: Log, rules: Rules, now: float | None) -> np.ndarray | None:
    """A row without a time is as old as the oldest."""
    if log.times is None or not rules.period:
        return None
    now = find_now(log, rules) if now is None else now
    ages = np.empty(len(log), np.float32)
    np.subtract(now or 0, log.times, out=ages)
    ages /= rules.period
    ages[np.isnan(ages)] = np.fmax.reduce(ages, initial=0)
    return np.maximum(ages, 0, out=ages)


def seen_by_any(histories: Sequence[History], user_ids: pd.Index, item_ids: pd.Index) -> Csr:
    """A row for each of these users, whom all the histories know: what any has of them among `item_ids`."""
    rows, items = [], []
    for history in histories:
        pairs, _ = history.by_user.take(find_positions(user_ids, history.user_ids))
        found = find_positions(history.item_ids, item_ids)[pairs.indices]
        rows.append(pairs.row_index()[found >= 0])
        items.append(found[found >= 0])
    row, item = np.concatenate(rows), np.concatenate(items)
    return Csr.from_pairs(row, item, np.ones(len(row), np.float32), np.bincount(row, minlength=len(user_ids)))
