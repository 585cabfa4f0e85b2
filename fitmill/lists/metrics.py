"""How many held-out items the lists find."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fitmill.core.csr import Csr
from fitmill.core.metrics import Metrics
from fitmill.core.text import find_positions
from fitmill.lists.history import History
from fitmill.lists.log import Log
from fitmill.lists.rules import Rules
from fitmill.lists.sparse import find_entries

LIST_LENGTH = 10
METRIC = f"ndcg_at_{LIST_LENGTH}"
"""What chooses between models, and what promotion compares."""
JUDGED_USERS = 20_000
"""Lists are judged on a seeded sample of at most this many users."""


@dataclass(frozen=True)
class Targets:
    """The held-out pairs that lists should find. Every user has at least one."""

    user_ids: pd.Index
    pairs: Csr
    """A row per user, with the gains. The item -1 is one that the model does not know."""

    def __len__(self) -> int:
        return len(self.user_ids)

    @classmethod
    def of(
        cls, held_out: Log, rows: np.ndarray, item_ids: pd.Index, rules: Rules, most: int = JUDGED_USERS
    ) -> Self:
        """From the rows of a mask, with items by their positions in `item_ids`."""
        gains = rules.gains(held_out.values)
        rows = rows & (gains > 0)
        is_judged = np.zeros(len(held_out.user_ids), bool)
        is_judged[np.random.default_rng(0).permutation(np.unique(held_out.user_index[rows]))[:most]] = True
        kept = np.flatnonzero(rows & is_judged[held_out.user_index])
        kept = kept[np.unique(held_out.pair_keys(kept), return_index=True)[1]]
        counts = np.bincount(held_out.user_index[kept], minlength=len(is_judged))[is_judged]
        items = find_positions(held_out.item_ids, item_ids)[held_out.item_index[kept]]
        return cls(held_out.user_ids[is_judged], Csr(np.append(0, np.cumsum(counts)), items, gains[kept]))

    def gains_in(self, lists: np.ndarray) -> np.ndarray:
        """What each place of the users' lists has found."""
        gains = np.zeros(lists.shape)
        gains[lists >= 0] = np.append(self.pairs.data, 0)[find_entries(self.pairs, Csr.from_lists(lists))]
        return gains

    def best_gains(self, n: int) -> np.ndarray:
        """The discounted gain of each user's perfect list."""
        rows, gains = self.pairs.row_index(), self.pairs.data
        places = np.arange(len(rows)) - self.pairs.indptr[rows]
        discounts = np.append(_discounts(n), 0)[np.minimum(places, n)]
        return np.bincount(rows, gains[np.lexsort((-gains, rows))] * discounts, len(self))


def find_targets(held_out: Log, history: History, rules: Rules, most: int = JUDGED_USERS) -> Targets:
    """Those of the users whom the history knows. Unless lists repeat, only what is new to its user counts."""
    rows = (find_positions(held_out.user_ids, history.user_ids) >= 0)[held_out.user_index]
    if not rules.repeats and not rules.scale:  # A pair has one rating, so a held-out one is always new.
        rows &= ~history.holds(held_out)
    return Targets.of(held_out, rows, history.item_ids, rules, most)


def _discounts(n: int) -> np.ndarray:
    return 1 / np.log2(np.arange(n) + 2)


def score_users(lists: np.ndarray, targets: Targets, n: int = LIST_LENGTH) -> pd.DataFrame:
    """A row per user. `lists` is (users, places), with -1 for an empty place."""
    gains = targets.gains_in(lists[:, :n])
    hits = (gains > 0).sum(axis=1)
    scores = {
        "precision": hits / n,
        "recall": hits / targets.pairs.lengths(),
        "ndcg": gains @ _discounts(gains.shape[1]) / targets.best_gains(n),
        "hit_rate": (hits > 0).astype(float),
    }
    return pd.DataFrame(scores).add_suffix(f"_at_{n}")


def ndcg_by_chance(targets: Targets, catalogue: int) -> np.ndarray:
    """What each user's list would score on average, if it were drawn at random."""
    known = np.where(targets.pairs.indices >= 0, targets.pairs.data, 0)
    gains = np.bincount(targets.pairs.row_index(), known, len(targets))
    return gains / catalogue * _discounts(min(LIST_LENGTH, catalogue)).sum() / targets.best_gains(LIST_LENGTH)


def measure_lists(lists: np.ndarray, targets: Targets, catalogue: int) -> Metrics:
    """The users' mean scores, and the share of the catalogue that their lists show."""
    shown = lists[:, :LIST_LENGTH]
    coverage = len(np.unique(shown[shown >= 0])) / catalogue
    return dict(score_users(lists, targets).mean().to_dict()) | {"coverage": coverage}
