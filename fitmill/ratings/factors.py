"""The numbers of a fitted factorization, by dense index."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import batches, map_threads
from fitmill.core.ridge import Regressors, solve
from fitmill.ratings.predictors import FACTORS, Predictor
from fitmill.storage.files import load_array, read_json, write_json

NOISE_SHARE = 0.2
"""A new user's ratings are taken to have this much noise, as a share of the scale's span."""


@dataclass(frozen=True)
class Side:
    """Users or items. One more row at the end, which index -1 reaches, stands for an unknown id."""

    vectors: np.ndarray
    """float32, (ids + 1, rank)."""
    biases: np.ndarray
    variances: np.ndarray | None = None
    """What each row adds to a prediction's variance, where the algorithm knows it."""

    @classmethod
    def with_unknown(
        cls, vectors: np.ndarray, biases: np.ndarray, *, centered: bool, order: np.ndarray | None = None
    ) -> Side:
        """A copy of the rows, in some `order`. An unknown id gets zeros if centered, else the average row."""
        picks = np.append(np.arange(len(vectors)) if order is None else order, 0)

        def extend(rows: np.ndarray) -> np.ndarray:
            extended = rows.take(picks, axis=0).astype(np.float32, copy=False)
            extended[-1] = 0 if centered else extended[:-1].mean(axis=0)
            return extended

        return cls(extend(vectors), extend(biases))


@dataclass(frozen=True)
class Factors(Predictor):
    """A rating is `offset + b_u + b_i + p_u . q_i`."""

    users: Side
    items: Side
    offset: float
    mean: float
    has_biases: bool

    @property
    def kind(self) -> str:
        return FACTORS

    def score(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray:
        """Unclipped predictions. Where the known side has no bias to go by, the training mean."""
        scores = np.empty(len(user_index))

        def fill(rows: slice) -> None:
            users, items = user_index[rows], item_index[rows]
            products = np.einsum(
                "nk,nk->n", self.users.vectors.take(users, 0), self.items.vectors.take(items, 0)
            )
            scores[rows] = products + self.users.biases[users] + self.items.biases[items]
            scores[rows] += self.offset
            unknown = (users < 0) & (items < 0) if self.has_biases else (users < 0) | (items < 0)
            scores[rows][unknown] = self.mean

        map_threads(fill, batches(len(scores), 4096))
        return scores

    @cached_property
    def _item_columns(self) -> np.ndarray:
        items = self.items
        return np.ascontiguousarray(
            np.column_stack([items.vectors, np.ones_like(items.biases), items.biases])[:-1].T
        )

    def score_items(self, user_index: np.ndarray) -> np.ndarray:
        vectors, biases = self.users.vectors[user_index], self.users.biases[user_index]
        return np.column_stack([vectors, biases + self.offset, np.ones_like(biases)]) @ self._item_columns

    def deviations(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray | None:
        if self.users.variances is None or self.items.variances is None:
            return None
        return np.sqrt(self.users.variances[user_index] + self.items.variances[item_index], dtype=float)

    def item_vectors(self) -> np.ndarray:
        return self.items.vectors[:-1]

    def fold_in(self, rated: Csr, scale: tuple[float, float]) -> tuple[Predictor, int]:
        """One ridge solve, with the mean and the covariance of the fitted users as its prior."""
        users = np.column_stack([self.users.vectors, self.users.biases])[:-1]
        covariance = np.cov(users, rowvar=False, bias=True)
        jitter = 1e-3 * covariance.diagonal().mean() + 1e-6
        precision = np.linalg.inv(covariance + jitter * np.eye(len(covariance)))
        row = solve(
            rated._replace(data=rated.data - np.float32(self.offset)),
            Regressors.of(np.column_stack([self.items.vectors, self.items.biases]), has_biases=True),
            precision,
            prior_terms=(users.mean(axis=0, keepdims=True) @ precision).astype(np.float32),
            weights=(NOISE_SHARE * (scale[1] - scale[0] or 1)) ** -2,
        )
        return replace(self, users=Side.with_unknown(row[:, :-1], row[:, -1], centered=True)), 0

    def write(self, folder: Path) -> None:
        write_json(
            folder / f"{FACTORS}.json",
            {"offset": self.offset, "mean": self.mean, "has_biases": self.has_biases},
        )
        for name, side in (("user", self.users), ("item", self.items)):
            for part, array in vars(side).items():
                if array is not None:
                    np.save(folder / f"{name}_{part}.npy", array)

    @staticmethod
    def read(folder: Path) -> Factors:
        def side(name: str) -> Side:
            has_variances = (folder / f"{name}_variances.npy").exists()
            variances = load_array(folder, f"{name}_variances") if has_variances else None
            return Side(
                load_array(folder, f"{name}_vectors"), load_array(folder, f"{name}_biases"), variances
            )

        return Factors(side("user"), side("item"), **read_json(folder / f"{FACTORS}.json"))

    def is_finite(self) -> bool:
        sides = (self.users, self.items)
        return all(np.isfinite(side.vectors).all() and np.isfinite(side.biases).all() for side in sides)
