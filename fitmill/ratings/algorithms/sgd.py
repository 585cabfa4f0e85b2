"""Stochastic gradient descent, a step per rating, on all cores.

Users and items are each partitioned into the same number of strata, which cuts the ratings into a square of
blocks. The blocks of one diagonal share no user and no item, so threads take them at once. The square
depends on the data alone, and so the result does not depend on the threads.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fitmill.core.alignment import LANES, aligned_zeros, padded
from fitmill.core.csr import read_only
from fitmill.core.parallel import batches, map_threads
from fitmill.ratings.algorithms.base import Axes, Trainer
from fitmill.ratings.algorithms.factorization import PenalizedFactorization, Rate, rating_unit
from fitmill.ratings.algorithms.schedule import GROWN_SIZES, START_WIDTH, plan_pass, row_shares
from fitmill.ratings.factors import Factors, Side

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

BLOCK_RATINGS = 50_000
FEW_RATINGS = 300_000


class Sgd(PenalizedFactorization):
    learning_rate: Rate
    """The step size."""
    schedule: Literal["adaptive", "constant"] = "adaptive"
    """With `adaptive`, the steps fall with the passes, and are smaller for a row with many ratings."""

    @classmethod
    def default_grid(cls, ratings: Ratings, given: Mapping[str, list[Any]]) -> Axes:
        unit = rating_unit(ratings)
        if given.get("schedule") == ["constant"]:
            rates, passes = [0.005 / unit, 0.01 / unit, 0.02 / unit], [10, 20, 40]
        else:
            rates, passes = [0.08, 0.15, 0.25], [5, 10, 20]
        return {
            "factors": [8 if ratings.is_thin else 64],
            "learning_rate": rates[1:2] if "iterations" in given else rates,  # Counted passes mean one fit.
            "regularization": [(0.07 if len(ratings) < FEW_RATINGS else 0.05) * unit],
            "iterations": passes,
        }

    def start(self, ratings: Ratings, seed: int) -> Trainer:
        return SgdTrainer(ratings, self, seed)


class _Side:
    """Users or items, with each stratum's rows together in memory."""

    def __init__(self, counts: np.ndarray, strata: int, start: np.ndarray) -> None:
        index, stratum_size = np.arange(len(counts)), -(-len(counts) // strata)
        self.stratum = index % strata
        self.row = self.stratum * stratum_size + index // strata
        self.vectors = aligned_zeros(strata * stratum_size, padded(start.shape[1]))
        self.vectors[self.row, : start.shape[1]] = start
        self.state = np.zeros((len(self.vectors), 2), np.float32)
        self.counts = np.zeros(len(self.vectors), np.float32)
        self.counts[self.row] = counts

    def places(self, stride: int) -> np.ndarray:
        return np.column_stack([self.stratum * stride, self.row]).astype(np.uint32)

    def sizes(self) -> np.ndarray:
        """The squares of the vectors and of the biases, each counted once per rating."""
        squares = np.einsum("nk,nk->n", self.vectors, self.vectors), self.state[:, 0] ** 2
        return np.array([np.einsum("n,n->", part, self.counts, dtype=np.float64) for part in squares])


class SgdTrainer:
    """The objective is the sum of each step's squared error and penalty."""

    def __init__(self, ratings: Ratings, algorithm: Sgd, seed: int) -> None:
        from fitmill.ratings.kernels import sgd  # Checking settings needs no numba.

        self._kernels = sgd
        self._ratings, self._algorithm = ratings, algorithm
        self._passes, self._size = 0, 0.0
        self._random = np.random.default_rng(seed)
        self._strata = strata = min(128, 2 * round(np.sqrt(len(ratings) / BLOCK_RATINGS) / 2)) or 1
        user_random, item_random = self._random.spawn(2)

        def start_side(of_users: bool) -> _Side:
            counts, random = (
                (ratings.user_counts, user_random) if of_users else (ratings.item_counts, item_random)
            )
            if algorithm.start_deviation:
                return _Side(counts, strata, algorithm.draw_start(random, len(counts), ratings, 0))
            start = random.integers(-127, 128, (len(counts), algorithm.factors), np.int8)  # Bytes are quick.
            side = _Side(counts, strata, start)
            width = START_WIDTH if algorithm.schedule == "adaptive" else 0.07
            side.vectors *= np.float32(width * np.sqrt(ratings.spread) / 255)
            return side

        self.users, self.items = map_threads(start_side, [True, False])
        self.blocks = self._partition()
        self._shares = [row_shares(algorithm, side.counts) for side in (self.users, self.items)]

    def _partition(self) -> list[np.ndarray]:
        """The records of each block: in random order, or user by user under the constant schedule."""
        ratings, blocks = self._ratings, self._strata**2
        columns = [ratings.user_index, ratings.item_index, ratings.values]
        is_textbook = self._algorithm.schedule == "constant"
        if is_textbook:
            columns = [
                np.arange(len(ratings.user_ids), dtype=np.int32).repeat(ratings.user_counts),
                *ratings.by_user[1:],
            ]
        columns = [read_only(column.view(np.int32)) for column in columns]
        places = self.users.places(self._strata), self.items.places(1)
        pieces = batches(len(ratings), max(2**17, len(ratings) // 32))
        # The spare counts keep threads' cache lines apart.
        counts = np.zeros((len(pieces), blocks + 8), np.int64)
        records = np.empty((len(ratings), 3), np.int32)

        def count(piece: int) -> None:
            self._kernels.count_blocks(
                columns[0][pieces[piece]], columns[1][pieces[piece]], *places, counts[piece]
            )

        def fill(piece: int) -> None:
            users, items, values = (column[pieces[piece]] for column in columns)
            self._kernels.fill_blocks(users, items, values, *places, cursors[piece], records)

        map_threads(count, range(len(pieces)))
        ends = np.cumsum(counts.sum(axis=0))
        cursors = ends - np.cumsum(counts[::-1], axis=0)[::-1]
        map_threads(fill, range(len(pieces)))
        partitioned = np.split(records, ends[: blocks - 1])
        seeds = self._random.integers(2**62, size=blocks).tolist()
        if not is_textbook:
            map_threads(
                lambda block: self._kernels.shuffle_records(partitioned[block], seeds[block]), range(blocks)
            )
        return partitioned

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        strata, users, items = self._strata, self.users, self.items
        steps = plan_pass(self._algorithm, self._passes, self._ratings.spread)
        self._grow()
        for side, shares in zip((users, items), self._shares, strict=True):
            side.state[:, 1] = steps.rate * shares
        lanes, numbers = (0,) * (users.vectors.shape[1] // LANES), np.array(steps[1:], np.float32)

        def descend(records: np.ndarray) -> float:
            sides = users.vectors, items.vectors, users.state, items.state
            return self._kernels.descend_block(records, records.view(np.float32), lanes, *sides, *numbers)

        squares = 0.0
        for shift in self._random.permutation(strata).tolist():
            diagonal = [
                self.blocks[stratum * strata + (stratum + shift) % strata] for stratum in range(strata)
            ]
            squares += sum(map_threads(descend, diagonal))
        self._passes += 1
        self._size, bias_size = np.add(*map_threads(_Side.sizes, [users, items]))
        penalty = self._algorithm.regularization * self._size + steps.bias_penalty * bias_size
        return 1, np.array([squares + penalty])

    def _grow(self) -> None:
        """From the tiny start to a working size, however weak the data or low the rate."""
        ratings, algorithm = self._ratings, self._algorithm
        starts_tiny = algorithm.schedule == "adaptive" and not algorithm.start_deviation
        if starts_tiny and self._passes in GROWN_SIZES and self._size:
            size = np.sqrt(self._size / (2 * len(ratings) * ratings.spread))
            if (growth := np.float32(GROWN_SIZES[self._passes] / size)) > 1:
                self.users.vectors *= growth
                self.items.vectors *= growth

    def snapshot(self) -> Factors:
        ratings, algorithm = self._ratings, self._algorithm

        def fitted(side: _Side) -> Side:
            return Side.with_unknown(
                side.vectors[:, : algorithm.factors],
                side.state[:, 0],
                centered=ratings.is_centered,
                order=side.row,
            )

        users, items = map_threads(fitted, [self.users, self.items])
        return Factors(users, items, ratings.offset, ratings.mean, algorithm.biases)
