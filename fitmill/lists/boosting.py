"""Train the booster that orders candidates, on parts of the log that its retrievers have not seen."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fitmill.core.parallel import batches, map_threads, serial_blas
from fitmill.core.progress import report_progress
from fitmill.core.split import draw_uniform
from fitmill.core.text import find_positions
from fitmill.lists.history import find_now
from fitmill.lists.log import Log
from fitmill.lists.metrics import find_targets
from fitmill.lists.model import USERS_AT_ONCE
from fitmill.lists.reranking import Retrievers
from fitmill.lists.rules import Rules
from fitmill.lists.sparse import find_entries
from fitmill.lists.splitting import identify

HIDDEN_SHARE = 0.1
MOST_DRAWS = 3
MOST_PERIODS = 6
ENOUGH_HITS = 18_000
ENOUGH_ROWS = 500_000
"""No more users are labelled, and no further part is hidden, once there are so many examples."""
PARTS_AT_ONCE = 8
FEWEST_HITS = 1000
"""With fewer to learn from, a booster is not tried unless it is asked for."""
MOST_HIDDEN_ROWS = 4_000_000
"""No further part is hidden once retrievers have been fitted on so many rows in all."""
KEPT_MISSES = 0.25
LEARNING_RATE = 0.05
PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": 5,
    "min_child_weight": 50,
    "subsample": 0.5,
    "colsample_bynode": 0.5,
    "colsample_bytree": 0.5,
    "lambda": 10,
}


@dataclass(frozen=True)
class Examples:
    features: np.ndarray
    is_hit: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Boosted:
    booster: bytes
    losses: pd.Series
    """On the examples, by round."""
    device: str


def collect_examples(
    train: Log, rules: Rules, fit_retrievers: Callable[[Log], Retrievers], seed: int
) -> list[Examples]:
    """Candidates from the rest of the log, labelled by a hidden part; again, until there are enough."""
    examples: list[Examples] = []
    fitted_rows = 0
    for shown, hidden in _hide_parts(train, rules, seed):
        is_enough = count_hits(examples) >= ENOUGH_HITS or (
            count_rows(examples) >= ENOUGH_ROWS and count_hits(examples) >= FEWEST_HITS
        )
        if is_enough or fitted_rows >= MOST_HIDDEN_ROWS:
            break
        if shown.any() and hidden.any():
            examples += label_candidates(fit_retrievers(train.select(shown)), train.select(hidden), seed)
            fitted_rows += int(shown.sum())
    return examples


def count_hits(examples: list[Examples]) -> int:
    return sum(int(part.is_hit.sum()) for part in examples)


def count_rows(examples: list[Examples]) -> int:
    return sum(len(part.is_hit) for part in examples)


def _hide_parts(train: Log, rules: Rules, seed: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    now = find_now(train, rules)
    if rules.by_time and rules.period and train.times is not None and now is not None:
        for number in range(1, MOST_PERIODS + 1):
            cut = now - number * rules.period
            is_later = train.times > cut
            yield ~is_later, is_later & (train.times <= cut + rules.period)
        return
    parts = draw_uniform(identify(train, rules), 2**32 + seed) // HIDDEN_SHARE
    for number in range(MOST_DRAWS):
        yield parts != number, parts == number


def label_candidates(retrievers: Retrievers, hidden: Log, seed: int) -> list[Examples]:
    """The retrievers have not seen the `hidden` rows."""
    history, rules = retrievers.features.history, retrievers.features.rules
    targets = find_targets(hidden, history, rules)
    user_index = find_positions(targets.user_ids, history.user_ids)

    def label(rows: slice) -> Examples:
        users, wanted = history.take(user_index[rows], repeats=rules.repeats), targets.pairs.rows(rows)
        candidates = retrievers.retrieve(users)
        owners, is_hit = candidates.items.row_index(), find_entries(wanted, candidates.items) >= 0
        is_drawn = np.random.default_rng([seed, rows.start]).random(len(is_hit)) < KEPT_MISSES
        # A user without a hit says nothing about the order.
        kept = (np.bincount(owners, is_hit) > 0)[owners] & (is_hit | is_drawn)
        # Every user's list counts the same, so the hits of one who has many count less.
        weights = np.where(is_hit, wanted.lengths()[owners] ** -0.25, 1).astype(np.float32)
        return Examples(retrievers.features.build(users, candidates)[kept], is_hit[kept], weights[kept])

    parts, examples = batches(len(targets), USERS_AT_ONCE), list[Examples]()
    random.Random(seed).shuffle(parts)
    with serial_blas():
        for some in batches(len(parts), PARTS_AT_ONCE):
            examples += map_threads(label, parts[some])
            if count_rows(examples) >= ENOUGH_ROWS:
                break
    return examples


def train_booster(examples: list[Examples], rounds: int, device: str, seed: int, haste: int = 1) -> Boosted:
    """With `haste`, it takes so many times fewer rounds, each so many times as long a step."""
    import xgboost

    from fitmill.core.device import choose_device, device_of
    from fitmill.core.matrix import bin_batches

    matrix = bin_batches(lambda: (part.features for part in examples if len(part.features)))
    is_hit = np.concatenate([part.is_hit for part in examples])
    weights = np.concatenate([part.weights for part in examples])
    weights[is_hit] /= weights[is_hit].mean()
    matrix.set_info(label=is_hit, weight=weights)
    own = {"eta": haste * LEARNING_RATE, "device": choose_device(device, {}).name, "seed": seed}
    booster, rounds = xgboost.Booster(PARAMETERS | own, [matrix]), -(-rounds // haste)
    losses = {}
    for done in range(1, rounds + 1):
        booster.update(matrix, done - 1)
        if done == 1 or done % 10 == 0 or done == rounds:
            losses[done] = float(booster.eval(matrix).rpartition(":")[2])
        report_progress(done, rounds)
    return Boosted(bytes(booster.save_raw()), pd.Series(losses), device_of(booster))
