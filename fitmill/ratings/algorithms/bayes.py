"""Gibbs sampling of a factorization whose priors are learned.

Each row's prior mean is a regression on who rated what, its precision has a Wishart prior, and each user
has a noise level. The model is the average over draws, with early draws weighted less.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.parallel import map_threads
from fitmill.core.ridge import Regressors, solve, squared_errors
from fitmill.ratings.algorithms.average import ProductAverage
from fitmill.ratings.algorithms.base import Axes, Trainer
from fitmill.ratings.algorithms.factorization import Factorization
from fitmill.ratings.algorithms.patterns import describe_raters
from fitmill.ratings.factors import Factors, Side

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

PATTERNS = 32
"""How many singular vectors of who rated what the prior means are regressed on."""
PRIOR_SCATTER = 2.0
NOISE_PRIOR_RATINGS = 40
"""A user's own noise level counts as much as the common one at this many ratings."""
WARM_UP = 20
"""Draws gain weight in the average until this one."""
RELAXATION = -0.8
"""A draw lands on the far side of its mean from the last one (Adler, 1981). The distribution stays the same,
and the average settles in about a third of the draws."""


class Bayes(Factorization):
    @classmethod
    def default_grid(cls, ratings: Ratings, given: Mapping[str, list[Any]]) -> Axes:
        """The more ratings an id has, the higher a rank pays, and the less its draws scatter."""
        per_id = len(ratings) / (len(ratings.user_ids) + len(ratings.item_ids))
        return {"factors": [31 if per_id >= 15 else 23], "iterations": [40 if per_id >= 40 else 160]}

    def start(self, ratings: Ratings, seed: int) -> Trainer:
        return BayesTrainer(ratings, self, seed)


class _Chain:
    """The draws of one side, for ratings of unit spread. The last column is the bias, if any."""

    def __init__(self, rated: Csr, traits: np.ndarray, size: int, random: np.random.Generator) -> None:
        self.rated, self._random = rated, random
        self._traits, self._unknown_traits = traits[:-1], traits[-1]
        self._trait_products = (self._traits.T @ self._traits).astype(np.float64)
        self._link_precision = 10.0
        self.rows = np.zeros((len(self._traits), size), np.float32)
        self.expected = np.zeros((len(traits), size), np.float32)
        """Each row's mean given the other side; the last is that of an id without ratings."""
        self.variances = np.zeros(len(traits))

    def draw_prior(self) -> None:
        """The precision and the link from traits to prior means, given the rows."""
        random, (count, size), traits = self._random, self.rows.shape, len(self._trait_products)
        ridge = np.full(traits, self._link_precision)
        ridge[0] = 1  # The intercept.
        normal = self._trait_products + np.diag(ridge)
        moments = self._traits.T @ self.rows
        link = np.linalg.solve(normal, moments)
        scatter = self.rows.T @ self.rows - moments.T @ link + PRIOR_SCATTER * np.eye(size)
        # Bartlett's decomposition of a Wishart draw.
        bartlett = np.tril(random.standard_normal((size, size)), -1)
        bartlett[np.diag_indices(size)] = np.sqrt(random.chisquare(count + size - np.arange(size)))
        root = np.linalg.solve(np.linalg.cholesky(scatter).T, bartlett)
        self._precision, inverse_root = root @ root.T, np.linalg.inv(root)
        self._covariance = inverse_root.T @ inverse_root
        link += (
            np.linalg.solve(np.linalg.cholesky(normal).T, random.standard_normal(link.shape)) @ inverse_root
        )
        self._link_precision = random.gamma(
            (1 + link[1:].size) / 2, 2 / (1 + np.square(link[1:] @ root).sum())
        )
        self._terms = self._traits @ (link @ self._precision).astype(np.float32)
        self._noise = random.standard_normal((count, size), np.float32)
        self.expected[-1] = self._unknown_traits @ link

    def draw_rows(self, fixed: Regressors, weights: np.ndarray | float) -> None:
        self.expected[:-1] = solve(
            self.rated, fixed, self._precision, prior_terms=self._terms, weights=weights, noise=self._noise
        )
        self._noise *= np.float32(np.sqrt(1 - RELAXATION**2))
        self._noise += np.float32(RELAXATION) * (self.rows - self.expected[:-1])
        self.rows = self.expected[:-1] + self._noise

    def add_variances(self, other: _Chain, has_biases: bool, weight: float) -> None:
        """How far this draw moves each row's predictions, averaged over the other side's ratings."""
        features = Regressors.of(other.expected[:-1], has_biases).features[:, : self.rows.shape[1]]
        shares = (np.diff(other.rated.indptr) / other.rated.indptr[-1]).astype(np.float32)
        moments = features.T @ (features * shares[:, None])
        self.variances[:-1] += weight * np.einsum("nk,nk->n", self._noise @ moments, self._noise)
        self.variances[-1] += weight * np.sum(self._covariance * moments)


class BayesTrainer:
    """The objective is the sum of the current draw's squared errors."""

    def __init__(self, ratings: Ratings, algorithm: Bayes, seed: int) -> None:
        self._ratings, self._algorithm, self._draws = ratings, algorithm, 0
        self._random = np.random.default_rng(seed)
        sides = map_threads(lambda side: getattr(ratings, side), ["by_user", "by_item"])
        traits = describe_raters(sides[0], sides[1], PATTERNS, self._random)
        chains = []
        for rated, side_traits, random in zip(sides, traits, self._random.spawn(2), strict=True):
            scaled = rated._replace(data=rated.data / np.float32(ratings.spread))
            chain = _Chain(scaled, side_traits, algorithm.factors + algorithm.biases, random)
            start = algorithm.draw_start(random, len(chain.rows), ratings, 0.2)
            chain.rows[:, : algorithm.factors] = start / np.sqrt(ratings.spread)
            chain.rows[:, algorithm.factors :] = random.normal(0, 0.3, (len(start), int(algorithm.biases)))
            chains.append(chain)
        self._users, self._items = chains
        self._noise_precisions = np.full(len(ratings.user_ids), 1.5)
        self._average = ProductAverage(max(32, 2 * algorithm.factors))
        self._weight = self._variance_weight = 0.0
        self._biases = [np.zeros(len(chain.expected)) for chain in chains]
        self._noise_variances = np.zeros(len(ratings.user_ids))

    def advance(self, most: int, ceiling: float) -> tuple[int, np.ndarray]:
        users, items, has_biases = self._users, self._items, self._algorithm.biases
        map_threads(_Chain.draw_prior, [users, items])
        items.draw_rows(Regressors.of(users.rows, has_biases, self._noise_precisions), 1.0)
        fixed = Regressors.of(items.rows, has_biases)
        users.draw_rows(fixed, self._noise_precisions)
        squares = squared_errors(users.rated, fixed, users.rows)
        common = max((1 + squares.sum()) / (1 + len(self._ratings)), 1e-3)
        self._noise_precisions = self._random.gamma(
            (NOISE_PRIOR_RATINGS + self._ratings.user_counts) / 2,
            2 / (NOISE_PRIOR_RATINGS * common + squares),
        )
        self._draws += 1
        self._remember(min(1.0, self._draws / WARM_UP) ** 3)
        return 1, np.array([squares.sum() * self._ratings.spread**2])

    def _remember(self, weight: float) -> None:
        """Add this draw. Users count with their mean given the items, which has less sampling noise."""
        rank, has_biases = self._algorithm.factors, self._algorithm.biases
        users, items = self._users.expected, np.vstack([self._items.rows, self._items.expected[-1:]])
        self._average.add(users[:, :rank], items[:, :rank], weight)
        self._weight += weight
        for total, side in zip(self._biases, (users, items), strict=True):
            total += weight * side[:, rank:].sum(axis=1)
        if self._draws % 4 == 1:
            self._variance_weight += weight
            self._noise_variances += weight / self._noise_precisions
            pairs = [(self._users, self._items), (self._items, self._users)]
            map_threads(lambda pair: pair[0].add_variances(pair[1], has_biases, weight), pairs)

    def snapshot(self) -> Factors:
        ratings, spread = self._ratings, self._ratings.spread
        noise = np.append(self._noise_variances, self._noise_variances.mean())
        variances = self._users.variances + noise, self._items.variances
        users, items = (
            Side(
                vectors * np.float32(np.sqrt(spread / self._weight)),
                (biases * spread / self._weight).astype(np.float32),
                (variance * spread**2 / self._variance_weight).astype(np.float32),
            )
            for vectors, biases, variance in zip(self._average.sides(), self._biases, variances, strict=True)
        )
        return Factors(users, items, ratings.offset, ratings.mean, self._algorithm.biases)
