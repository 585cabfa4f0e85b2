"""Stochastic gradient descent, a step per rating, on all cores.

Users and items are each dealt into the same number of hands, which cuts the ratings into a square of
blocks. The blocks of one diagonal share no user and no item, so threads take them at once. The square
depends on the data alone, and so the result does not depend on the threads.
"""

from typing import cast

import numpy as np

from fitmill.core.parallel import batches, map_threads
from fitmill.ratings.data import Ratings, read_only
from fitmill.ratings.factors import Factors
from fitmill.ratings.kernels.lanes import aligned_zeros, padded
from fitmill.ratings.kernels.sgd import count_blocks, descend_block, fill_blocks, shuffle_records
from fitmill.ratings.trainers.start import assemble, draw_start
from fitmill.ratings.trial import Trial

BLOCK_RATINGS = 20_000
ADAPTIVE_BIAS_PACE = 0.25
SLOWING_PER_PASS = 0.5
SLOWING_PER_RATING = 0.003


class _Side:
    """Users or items, with each hand's rows together in memory."""

    def __init__(self, counts: np.ndarray, hands: int, start: np.ndarray) -> None:
        index, hand_size = np.arange(len(counts)), -(-len(counts) // hands)
        self.hand = index % hands
        self.row = self.hand * hand_size + index // hands
        self.vectors = aligned_zeros(hands * hand_size, padded(start.shape[1]))
        self.vectors[self.row, : start.shape[1]] = start
        self.state = np.zeros((len(self.vectors), 2), np.float32)
        self.counts = np.zeros(len(self.vectors), np.float32)
        self.counts[self.row] = counts

    def places(self, stride: int) -> np.ndarray:
        return np.column_stack([self.hand * stride, self.row]).astype(np.uint32)

    def size(self, bias_weight: float) -> float:
        """The squares of all weights, each counted once per rating."""
        squares = np.einsum("nk,nk->n", self.vectors, self.vectors) + bias_weight * self.state[:, 0] ** 2
        return float(np.einsum("n,n->", squares, self.counts, dtype=np.float64))

    def fitted(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        return self.vectors[self.row, :rank], self.state[self.row, 0]


class SgdTrainer:
    """The objective is the sum of each step's squared error and penalty."""

    def __init__(self, ratings: Ratings, trial: Trial) -> None:
        self._ratings, self._trial, self._passes = ratings, trial, 0
        self._random = np.random.default_rng(trial.seed)
        self._hands = hands = min(128, 2 * round(np.sqrt(len(ratings) / BLOCK_RATINGS) / 2)) or 1
        user_random, item_random = self._random.spawn(2)

        def start_side(of_users: bool) -> _Side:
            counts, random = (
                (ratings.user_counts, user_random) if of_users else (ratings.item_counts, item_random)
            )
            return _Side(counts, hands, draw_start(random, len(counts), ratings, trial, 0.035))

        self.users, self.items = map_threads(start_side, [True, False])
        self.blocks = self._deal()

    def _deal(self) -> list[np.ndarray]:
        """The records of each block, in random order."""
        ratings, blocks = self._ratings, self._hands**2
        columns = [
            read_only(part)
            for part in (ratings.user_index, ratings.item_index, ratings.values.view(np.int32))
        ]
        places = self.users.places(self._hands), self.items.places(1)
        pieces = batches(len(ratings), max(2**17, len(ratings) // 32))
        counts = np.zeros(
            (len(pieces), blocks + 8), np.int64
        )  # The spare ones keep threads' cache lines apart.
        records = np.empty((len(ratings), 3), np.int32)

        def count(piece: int) -> None:
            count_blocks(columns[0][pieces[piece]], columns[1][pieces[piece]], *places, counts[piece])

        def fill(piece: int) -> None:
            users, items, values = (column[pieces[piece]] for column in columns)
            fill_blocks(users, items, values, *places, cursors[piece], records)

        map_threads(count, range(len(pieces)))
        ends = np.cumsum(counts.sum(axis=0))
        cursors = ends - np.cumsum(counts[::-1], axis=0)[::-1]
        map_threads(fill, range(len(pieces)))
        dealt = np.split(records, ends[: blocks - 1])
        seeds = self._random.integers(2**62, size=blocks).tolist()
        map_threads(lambda block: shuffle_records(dealt[block], seeds[block]), range(blocks))
        return dealt

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        trial, hands, users, items = self._trial, self._hands, self.users, self.items
        rate, penalty = cast(float, trial.learning_rate), trial.regularization or 0.0
        pace, unit = 1.0, 1.0
        if trial.schedule == "adaptive":
            # In units of the ratings' spread, so that one rate suits every scale.
            unit = self._ratings.spread
            pace = ADAPTIVE_BIAS_PACE * unit
        for side in (users, items):
            slowing = SLOWING_PER_PASS * self._passes + SLOWING_PER_RATING * side.counts * (
                self._passes + 0.5
            )
            side.state[:, 1] = rate / unit / np.sqrt(1 + slowing) if trial.schedule == "adaptive" else rate
        numbers = np.float32(penalty), np.float32(pace * trial.biases), np.float32(penalty / unit)

        def descend(records: np.ndarray) -> float:
            values = records.view(np.float32)
            return descend_block(
                records, values, users.vectors, items.vectors, users.state, items.state, *numbers
            )

        squares = 0.0
        for shift in self._random.permutation(hands).tolist():
            diagonal = [self.blocks[hand * hands + (hand + shift) % hands] for hand in range(hands)]
            squares += sum(map_threads(descend, diagonal))
        self._passes += 1
        size = sum(map_threads(lambda side: side.size(1 / unit), [users, items]))
        return 1, np.array([squares + penalty * size])

    def factors(self) -> Factors:
        rank = self._trial.factors
        return assemble(self._ratings, self._trial, self.users.fitted(rank), self.items.fitted(rank))
