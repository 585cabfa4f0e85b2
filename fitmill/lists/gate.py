"""A challenger's lists beside the champion's, for promotion."""

import numpy as np

from fitmill.core.csr import count_each
from fitmill.core.promotion import Comparison
from fitmill.core.text import find_positions
from fitmill.lists.history import seen_by_any
from fitmill.lists.log import Log
from fitmill.lists.metrics import LIST_LENGTH, METRIC, Targets, score_users
from fitmill.lists.model import ListModel


def compare_lists(
    challenger: ListModel, champion: ListModel, held_out: Log, is_unseen: np.ndarray
) -> Comparison:
    """For users whom both know, on the challenger's test rows. `is_unseen` marks those new to the
    champion."""
    rules, histories = challenger.rules, [challenger.history, champion.history]
    is_judged = np.logical_and(
        *(find_positions(held_out.user_ids, history.user_ids) >= 0 for history in histories)
    )
    if rules.by_time and not champion.rules.by_time:
        # The champion has seen into this period, and so knows what these users did next.
        is_judged &= count_each(held_out.user_index[~is_unseen], len(is_judged)) == 0
    rows = is_unseen & is_judged[held_out.user_index]
    if not rules.repeats:
        rows &= ~challenger.history.holds(held_out) & ~champion.history.holds(held_out)

    def ndcg(model: ListModel) -> np.ndarray:
        history = model.history
        targets = Targets.of(held_out, rows, history.item_ids, rules)
        # What either model has seen cannot be a hit, so it must not take a place in the other's list.
        banned = None if rules.repeats else seen_by_any(histories, targets.user_ids, history.item_ids)
        lists = model.top_items(find_positions(targets.user_ids, history.user_ids), LIST_LENGTH, banned)
        return np.asarray(score_users(lists, targets)[METRIC])

    return Comparison("lists", "nDCG", ndcg(challenger), ndcg(champion), "users with rows that neither saw")
