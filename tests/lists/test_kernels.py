"""The fast code against dense NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from fitmill.core.csr import Csr
from fitmill.lists import implicit, neighbours
from fitmill.lists.history import summarize
from fitmill.lists.implicit import ImplicitAls
from fitmill.lists.metrics import Targets, measure_lists, ndcg_by_chance, score_users
from fitmill.lists.ranking import top_of_all
from fitmill.lists.rules import Rules
from fitmill.lists.sparse import find_entries, terms_at, top_products
from harness import as_log

SEEDS = st.integers(0, 10**6)


def draw(random, *shape, low=1):
    """Small whole numbers, whose sums are exact."""
    return (random.integers(low, 9, shape) * (random.random(shape) < random.random())).astype(np.float32)


def sparse(dense):
    matrix = csr_array(dense)
    return Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data)


def dense(csr, width):
    return csr_array((csr.data, csr.indices, csr.indptr), shape=(csr.height, width)).toarray()


def random_history(seed=0, users=60, items=25):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"user": random.integers(users, size=500), "item": random.integers(items, size=500)})
    return summarize(as_log(frame), Rules())


@given(SEEDS, st.integers(1, 40))
def test_top_products_are_the_largest_of_the_dense_product(seed, n):
    random = np.random.default_rng(seed)
    left, right, banned = draw(random, 7, 9), draw(random, 9, 30, low=-4), draw(random, 7, 30)
    scales = random.integers(0, 3, 30).astype(np.float32)
    columns, values = top_products(sparse(left), sparse(right), sparse(banned), scales, n)
    product = left @ right * scales * (banned == 0)
    for row, exact in enumerate(product):
        expected, listed = np.sort(exact[exact > 0])[::-1][:n], columns[row][columns[row] >= 0]
        assert values[row, : len(expected)].tolist() == exact[listed].tolist() == expected.tolist()
        assert len(set(listed)) == len(listed)


@given(SEEDS)
def test_wanted_entries_have_the_dense_terms(seed):
    random = np.random.default_rng(seed)
    left, right, wanted = draw(random, 7, 9), draw(random, 9, 30), draw(random, 7, 30)
    terms = terms_at(sparse(left), sparse(right), sparse(wanted), 30, sparse(left**2).data)
    rows, columns = np.nonzero(wanted)
    exact = left[rows] * right.T[columns]
    assert terms.totals.tolist() == [exact.sum(axis=1).tolist(), (left**2 @ right)[rows, columns].tolist()]
    assert terms.largest.tolist() == exact.max(axis=1).tolist()
    assert terms.number.tolist() == (exact > 0).sum(axis=1).tolist()
    places = np.cumsum(left > 0, axis=1)[rows, exact.argmax(axis=1)]
    assert terms.lead.tolist() == np.where(exact.any(axis=1), places, 0).tolist()


@given(SEEDS)
def test_sparse_rows_behave_like_dense_ones(seed):
    random = np.random.default_rng(seed)
    matrix, other = draw(random, 8, 12), draw(random, 8, 12)
    csr, rows, columns = sparse(matrix), random.integers(8, size=5), np.unique(random.integers(12, size=5))
    assert (dense(csr.take(rows)[0], 12) == matrix[rows]).all()
    assert (dense(csr.among(columns), len(columns)) == matrix[:, columns]).all()
    assert (dense(csr.transposed((matrix != 0).sum(axis=0)), 8) == matrix.T).all()
    assert (dense(Csr.stack([csr.rows(slice(0, 3)), csr.rows(slice(3, 8))]), 12) == matrix).all()
    assert (dense(csr.head(2), 12) == matrix * ((matrix != 0).cumsum(axis=1) <= 2)).all()
    assert (np.append(csr.data, 0)[find_entries(csr, sparse(other))] == matrix[other != 0]).all()


@pytest.mark.parametrize("n", [1, 10, 400])
def test_the_top_of_all_items_matches_a_full_sort(n):
    random = np.random.default_rng(n)
    scores, banned = random.integers(-9, 9, (70, 150)).astype(np.float32), draw(random, 70, 150)
    allowed = random.random(150) < 0.7
    lists = top_of_all(lambda rows: scores[rows].copy(), sparse(banned), allowed, 150, n)
    for row, own in enumerate(scores):
        order = np.argsort(-own, kind="stable")
        expected = order[(allowed & (banned[row] == 0))[order]][:n]
        assert lists.items[row].tolist() == [*expected, *[-1] * (n - len(expected))]


@given(SEEDS)
def test_events_add_up_by_pair_with_the_latest_first(seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({name: random.integers(1, 7, 80) for name in ("user", "item", "amount")})
    frame["time"] = random.permutation(80)
    history = summarize(as_log(frame), Rules(period=10, end=79, by_time=True, repeats=True, unit=2))
    pairs = frame.assign(age=(79 - frame["time"]) / 10).groupby(["user", "item"])
    expected = pairs.agg(total=("amount", "sum"), age=("age", "min"), events=("age", "size"))
    expected["faded"] = pairs["age"].agg(lambda ages: (0.5 ** (ages / 4)).sum())
    expected = expected.reset_index().sort_values(["user", "age"])
    assert history.item_ids[history.by_user.indices].tolist() == expected["item"].astype(str).tolist()
    assert history.user_ids[history.by_user.row_index()].tolist() == expected["user"].astype(str).tolist()
    assert history.by_user.data == pytest.approx(np.log2(1 + expected["total"] / 2))
    for fact, column in (("age", "age"), ("count", "events"), ("faded_4", "faded")):
        assert history.facts[fact] == pytest.approx(expected[column], rel=1e-5)


def test_als_solves_weighted_least_squares_over_all_items_and_reports_its_objective():
    history, objectives = random_history(), []
    ranker = ImplicitAls(factors=5, regularization=2, confidence=3, iterations=6).fit(history, 0, objectives)
    extra, users, items = 3 * dense(history.by_user, 25), ranker.users, ranker.items
    gram = (items.T * (1 + extra[0])) @ items + 2 * np.eye(5)
    assert users[0] == pytest.approx(
        np.linalg.solve(gram, items.T @ ((1 + extra[0]) * (extra[0] > 0))), abs=1e-4
    )
    errors = ((1 + extra) * ((extra > 0) - users @ items.T) ** 2).sum()
    assert objectives[-1] == pytest.approx(errors + 2 * ((users**2).sum() + (items**2).sum()), rel=1e-4)
    assert (np.diff(objectives) < 0).all()


def test_als_lists_from_the_popular_items_of_a_large_catalogue(monkeypatch):
    monkeypatch.setattr(implicit, "LISTED_ITEMS", 12)
    history = random_history()
    ranker = ImplicitAls(factors=5, regularization=2, confidence=3, iterations=2).fit(history, 0)
    scores = np.where(dense(history.by_user, 25) > 0, -np.inf, ranker.users @ ranker.items.T)
    scores[:, np.argsort(-history.item_counts, kind="stable")[12:]] = -np.inf
    best = ranker.top(history.take(np.arange(20), repeats=False), 1).items[:, 0]
    assert best.tolist() == scores[:20].argmax(axis=1).tolist()


def test_a_shortened_als_lists_the_best_of_the_longest_vectors():
    history = random_history()
    ranker = ImplicitAls(factors=5, regularization=2, confidence=3, iterations=2).fit(history, 0)
    scores = np.where(dense(history.by_user, 25) > 0, -np.inf, ranker.users @ ranker.items.T)
    scores[:, np.argsort(np.linalg.norm(ranker.items, axis=1))[:-15]] = -np.inf
    best = ranker.shortened(15).top(history.take(np.arange(20), repeats=False), 1).items[:, 0]
    assert best.tolist() == scores[:20].argmax(axis=1).tolist()


def test_neighbours_and_ease_equal_their_formulas():
    history = random_history()
    had = (dense(history.by_user, 25) > 0).astype(float)
    counts = had.sum(axis=0)
    cosines = (had.T / np.sqrt(had.sum(axis=1))) @ had / np.sqrt(np.outer(counts, counts))
    inverse = np.linalg.inv(had.T @ had + (50 + 2.5 * counts.mean()) * np.eye(25))
    for kind, exact in (("neighbours", cosines), ("ease", -inverse / inverse.diagonal())):
        np.fill_diagonal(exact, 0)
        assert dense(neighbours.fit_neighbours(history, kind).weights, 25) == pytest.approx(exact, abs=1e-5)


def test_list_metrics():
    targets = Targets(
        pd.Index(["a", "b"]), Csr(np.array([0, 3, 4]), np.array([0, 1, 2, -1]), np.array([5.0, 4, 3, 1]))
    )
    scores = score_users(np.array([[1, 2], [-1, -1]]), targets, 2)
    assert scores.iloc[0].tolist() == pytest.approx([1, 2 / 3, 0.7832, 1], abs=1e-4)
    assert scores.iloc[1].tolist() == [0, 0, 0, 0]
    assert measure_lists(np.array([[1, 2], [1, -1]]), targets, 4)["coverage"] == 0.5
    random = np.random.default_rng(0)
    drawn = [
        score_users(np.array([random.permutation(30)[:10]] * 2), targets)["ndcg_at_10"] for _ in range(400)
    ]
    assert ndcg_by_chance(targets, 30) == pytest.approx(np.mean(drawn, axis=0), abs=0.03)
