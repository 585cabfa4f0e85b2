"""Fit a model of who likes what, and choose how lists are ranked."""

from collections.abc import Iterator

import numpy as np

from fitmill.core.csr import Csr, count_each
from fitmill.core.parallel import BATCH_ROWS, batches, map_threads, serial_blas
from fitmill.core.ridge import Regressors, solve
from fitmill.ratings.data import Ratings
from fitmill.ratings.factors import Factors
from fitmill.ratings.metrics import measure_lists
from fitmill.ratings.ranker import Ranker, top_items
from fitmill.ratings.settings import RankingSettings

LIST_LENGTH = 10
JUDGED_USERS = 20_000
"""Lists are judged on a seeded sample of at most this many users."""


def with_confidence(groups: Csr, scale: tuple[float, float]) -> Csr:
    """Ratings as the extra weight that an item gets over an unrated one: more, the higher the rating."""
    low, span = np.float32(scale[0]), np.float32(scale[1] - scale[0] or 1)
    weights = np.empty_like(groups.data)

    def fill(rows: slice) -> None:
        weights[rows] = 0.05 + 4 * np.square(np.square(np.clip((groups.data[rows] - low) / span, 0, 1)))

    map_threads(fill, batches(len(weights), BATCH_ROWS))
    return groups._replace(data=weights)


def solve_implicit(groups: Csr, others: np.ndarray, penalty: float) -> np.ndarray:
    """One side of implicit-feedback ALS (Hu, Koren and Volinsky): every unrated pair is a 0 of weight 1."""
    prior = others.T @ others + penalty * np.eye(others.shape[1])
    return solve(groups, Regressors.of(others, has_biases=False), prior, implicit=True)


def fit_implicit(ratings: Ratings, settings: RankingSettings, penalty: float, seed: int) -> Ranker:
    by_user, by_item = (
        with_confidence(groups, ratings.scale) for groups in (ratings.by_user, ratings.by_item)
    )
    items = (
        np.random.default_rng(seed).standard_normal((len(ratings.item_ids), settings.factors), np.float32)
        * 0.1
    )
    with serial_blas():
        for _ in range(settings.iterations):
            items = solve_implicit(by_item, solve_implicit(by_user, items, penalty), penalty)
        return Ranker("implicit", solve_implicit(by_user, items, penalty), items, penalty)


def fit_ranker(
    name: str, ratings: Ratings, factors: Factors | None, settings: RankingSettings, seed: int
) -> Ranker:
    """The ranker of that name, on uncentered ratings."""
    if name == "rating":
        assert factors, "A cell that is ranked first has not diverged."
        return Ranker.by_rating(factors)
    if name == "popularity":
        return Ranker.by_popularity(len(ratings.user_ids), ratings.item_counts)
    return fit_implicit(ratings, settings, float(name.partition("=")[2]), seed)


def _names(settings: RankingSettings) -> Iterator[str]:
    yield from ("rating", "popularity")
    yield from (f"implicit regularization={penalty:g}" for penalty in settings.regularization)


def compare_rankers(
    train: Ratings, validation: Ratings, factors: Factors | None, settings: RankingSettings, seed: int
) -> tuple[str, dict[str, dict[str, float]]]:
    """The name of the ranker that finds most held-out favourites, and every ranker's metrics."""
    scores = {
        name: judge_lists(fit_ranker(name, train, factors, settings, seed), train, validation, settings)
        for name in _names(settings)
    }
    return max(scores, key=lambda name: scores[name].get(f"precision_at_{LIST_LENGTH}", 0)), scores


def judge_lists(
    ranker: Ranker, train: Ratings, held_out: Ratings, settings: RankingSettings
) -> dict[str, float]:
    """Metrics of lists over all unseen items, for known users with a held-out favourite."""
    low, high = train.scale
    users, items = held_out.indexed_by(train.user_ids, train.item_ids)
    liked = (users >= 0) & (
        held_out.values >= (low + 0.7 * (high - low) if settings.liked is None else settings.liked)
    )
    with_favourites = np.flatnonzero(count_each(users[liked], len(train.user_ids)))
    judged = np.sort(np.random.default_rng(0).permutation(with_favourites)[:JUDGED_USERS])
    if not len(judged):
        return {}
    liked &= np.isin(users, judged)
    starts, seen, _ = train.by_user
    lists, _ = top_items(
        ranker.users[judged], ranker.items, starts[judged], starts[judged + 1], seen, LIST_LENGTH
    )
    gains = held_out.values[liked] - min(low, 0)
    return measure_lists(
        lists, np.searchsorted(judged, users[liked]), items[liked], gains, len(train.item_ids)
    )
