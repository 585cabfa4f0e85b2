"""Each kernel against a naive NumPy version."""

import numpy as np
import pytest

from fitmill.core.ridge import Regressors, solve, squared_errors
from fitmill.ratings.algorithms import sgd
from fitmill.ratings.algorithms.average import ProductAverage
from fitmill.ratings.sample import generate_ratings
from harness import as_ratings, make_trial

RATINGS = as_ratings(generate_ratings(37, 150, 1500)).centered()
USERS, ITEMS, VALUES = RATINGS.user_index, RATINGS.item_index + len(RATINGS.user_ids), RATINGS.values


def trainer(algorithm, **numbers):
    defaults = {"factors": 3, "learning_rate": 0.002, "regularization": 0.3, "start_deviation": 0.3}
    return make_trial(algorithm, [1], **defaults | numbers).build().start(RATINGS, 0)


def naive_gradient(weights, rows, biases=True):
    """Of the squared errors of some ratings."""
    p, q = weights[USERS[rows]], weights[ITEMS[rows]]
    errors = (p[:, :-1] * q[:, :-1]).sum(axis=1) + p[:, -1] + q[:, -1] - VALUES[rows]
    gradient = np.zeros_like(weights)
    for index, other in ((USERS[rows], q), (ITEMS[rows], p)):
        np.add.at(
            gradient,
            index,
            2 * errors[:, None] * np.column_stack([other[:, :-1], np.full(len(other), biases)]),
        )
    return (errors**2).sum(), gradient


def test_the_gradient_matches_finite_differences():
    descent = trainer("gd")
    weights = np.random.default_rng(0).normal(0, 0.5, descent.weights.shape)
    gradient = descent.evaluate(weights)[1]
    for place in list(np.ndindex(weights.shape))[::7]:
        step = np.zeros_like(weights)
        step[place] = 1e-5
        slope = (descent.evaluate(weights + step)[0] - descent.evaluate(weights - step)[0]) / 2e-5
        assert gradient[place] == pytest.approx(slope, rel=1e-4, abs=1e-5)


@pytest.mark.parametrize("biases", [True, False])
def test_gd_steps_both_matrices_at_once(biases):
    descent = trainer("gd", biases=biases)
    weights = descent.weights.copy()
    for _ in range(20):
        weights -= 0.002 * (naive_gradient(weights, slice(None), biases)[1] + 0.6 * weights)
    steps, objectives = descent.advance(20, np.inf)
    np.testing.assert_allclose(descent.weights, weights, atol=1e-10)
    assert steps == 20
    assert objectives[-1] == pytest.approx(naive_gradient(weights, slice(None))[0] + 0.3 * (weights**2).sum())


def test_user_sgd_draws_every_user_and_steps_only_their_rows():
    descent, users = trainer("user_sgd"), len(RATINGS.user_ids)
    weights, random = descent.weights.copy(), np.random.default_rng(0)
    random.standard_normal((len(weights), 3), np.float32)  # The start.
    drawn = (random.random(400) * users).astype(int)
    shares = 0.3 / np.append(np.ones(users), RATINGS.item_counts)[:, None]
    for user in drawn:
        rows = np.append(user, ITEMS[user == USERS])
        weights[rows] -= 0.002 * (naive_gradient(weights, user == USERS)[1] + 2 * shares * weights)[rows]
    descent.advance(400, np.inf)
    np.testing.assert_allclose(descent.weights, weights, atol=1e-10)
    assert set(drawn) == set(range(users))


@pytest.mark.parametrize(("factors", "biases"), [(2, False), (16, True), (37, True)])
def test_sgd_follows_the_formula_rating_by_rating(factors, biases):
    descent = trainer("sgd", factors=factors, biases=biases, schedule="constant", learning_rate=0.02)
    p, q = (side.vectors.astype(float) for side in (descent.users, descent.items))
    bu, bi = np.zeros(len(p)), np.zeros(len(q))
    (records,) = descent.blocks
    for (u, i, _), y in zip(records, records.view(np.float32)[:, 2], strict=True):
        e = y - bu[u] - bi[i] - p[u] @ q[i]
        p[u], q[i] = p[u] + 0.02 * (e * q[i] - 0.3 * p[u]), q[i] + 0.02 * (e * p[u] - 0.3 * q[i])
        bu[u], bi[i] = bu[u] + biases * 0.02 * (e - 0.3 * bu[u]), bi[i] + biases * 0.02 * (e - 0.3 * bi[i])
    descent.advance(1, np.inf)
    for side, vectors, bias in ((descent.users, p, bu), (descent.items, q, bi)):
        np.testing.assert_allclose(side.vectors, vectors, atol=1e-4)
        np.testing.assert_allclose(side.state[:, 0], bias, atol=1e-4)


def test_sgd_blocks_hold_each_rating_once_and_a_diagonal_shares_no_row(monkeypatch):
    monkeypatch.setattr(sgd, "BLOCK_RATINGS", 90)
    descent = trainer("sgd")
    strata = round(len(descent.blocks) ** 0.5)
    partitioned = np.column_stack(
        [descent.users.row[USERS], descent.items.row[RATINGS.item_index], VALUES.view(np.int32)]
    )
    assert strata > 1 and sorted(np.concatenate(descent.blocks).tolist()) == sorted(partitioned.tolist())
    for shift in range(strata):
        for side in (0, 1):
            rows = [
                set(descent.blocks[stratum * strata + (stratum + shift) % strata][:, side])
                for stratum in range(strata)
            ]
            assert len(set().union(*rows)) == sum(map(len, rows))


@pytest.mark.parametrize("size", [1, 2, 9, 16, 17, 40])
def test_the_row_solver_matches_numpy(size):
    random, (starts, others, values) = np.random.default_rng(size), RATINGS.by_user
    rows, items = len(starts) - 1, random.normal(0, 0.5, (len(RATINGS.item_ids), size))
    root = random.normal(size=(size, size))
    prior, terms, z = (
        root @ root.T / size + np.eye(size),
        random.normal(size=(rows, size)),
        random.normal(size=(rows, size)),
    )
    item_weights, weights, scales = (random.uniform(0.5, 2, count) for count in (len(items), rows, rows))
    fixed, noise = Regressors.of(items, True, item_weights), z.astype(np.float32)
    solved = solve(
        RATINGS.by_user,
        fixed,
        prior,
        prior_scales=scales,
        prior_terms=terms.astype(np.float32),
        weights=weights,
        noise=noise,
    )
    squares = squared_errors(RATINGS.by_user, fixed, solved)
    for row in range(rows):
        rated = others[starts[row] : starts[row + 1]]
        x, y = (
            np.column_stack([items[rated, :-1], np.ones(len(rated))]),
            values[starts[row] : starts[row + 1]] - items[rated, -1],
        )
        weighted = x.T * item_weights[rated] * weights[row]
        matrix = scales[row] * prior + weighted @ x
        np.testing.assert_allclose(solved[row], np.linalg.solve(matrix, terms[row] + weighted @ y), atol=1e-4)
        np.testing.assert_allclose(
            noise[row], np.linalg.solve(np.linalg.cholesky(matrix).T, z[row]), atol=1e-4
        )
        assert squares[row] == pytest.approx(((y - x @ solved[row]) ** 2).sum(), rel=1e-3)


def test_als_never_raises_its_objective():
    descent = trainer("als")
    objectives = [descent.advance(1, np.inf)[1][0] for _ in range(8)]
    assert (np.diff(objectives) < 1e-3).all() and objectives[-1] < objectives[0]


def test_the_running_sum_of_products_is_exact_within_its_rank():
    random, average, exact = np.random.default_rng(0), ProductAverage(6), np.zeros((30, 20))
    basis = random.normal(size=(20, 6))
    for weight in (0.1, 0.5, 1, 1, 1, 1, 1):
        left, right = random.normal(size=(30, 3)), basis @ random.normal(size=(6, 3))
        average.add(left.astype(np.float32), right.astype(np.float32), weight)
        exact += weight * left @ right.T
    left, right = average.sides()
    assert left.shape[1] == 6
    np.testing.assert_allclose(left @ right.T, exact, atol=0.02)
