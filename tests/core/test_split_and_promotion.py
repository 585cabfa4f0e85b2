import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitmill.core.parallel import map_threads
from fitmill.core.promotion import Comparison, Evidence, judge_challenger, judge_first, judge_size
from fitmill.core.settings import PromotionSettings, SplitSettings
from fitmill.core.split import hash_texts, split_rows

IDS = hash_texts(pd.Index(np.arange(20_000).astype(str)))


def split(identities, times=None, seed=0):
    (window,) = split_rows(identities, times, SplitSettings(), seed)
    assert (window.train.astype(int) + window.validation + window.test == 1).all()
    return window


@given(st.integers(0, 2**31 - 1), st.integers(100, 20_000))
def test_a_row_keeps_its_side_as_the_file_grows_and_is_reordered(seed, rows):
    some = np.random.default_rng(seed).permutation(len(IDS))[:rows]
    whole, part = split(IDS, seed=seed), split(IDS[some], seed=seed)
    assert (part.test == whole.test[some]).all() and (part.validation == whole.validation[some]).all()
    assert whole.test.mean() == pytest.approx(0.2, abs=0.015) and whole.as_of is None
    assert whole.validation.mean() == pytest.approx(0.08, abs=0.015)


def test_the_hash_is_fixed_because_stored_champions_rely_on_it():
    assert np.flatnonzero(split(IDS[:40]).test).tolist() == [0, 4, 10, 12, 20, 21, 24, 26, 31, 32, 34]


def test_a_time_split_keeps_each_time_on_one_side_and_says_when_it_stands():
    times = np.append(np.repeat(np.arange(20.0), 999), np.full(20, np.nan))
    window = split(IDS, times)
    assert np.nanmax(times[window.train]) < times[window.validation].min()
    assert times[window.validation].max() < times[window.test].min() == window.as_of == 16
    assert window.train[-20:].all()


@pytest.mark.parametrize(
    ("shift", "noise", "rows", "promote", "words"),
    [
        (-0.1, 0.1, 5000, True, "is better"),
        (0, 0.1, 5000, True, "no worse"),
        (0.01, 0.1, 5000, False, "is worse"),
        (0, 1, 100, False, "may be worse"),
        (-0.5, 0, 5, False, "too few"),
    ],
)
def test_a_challenger_is_judged_with_an_interval(shift, noise, rows, promote, words):
    jitter = np.random.default_rng(0).normal(0, noise, rows)
    verdict = judge_challenger(
        Evidence([Comparison("ratings", "loss", 1 + shift + jitter - jitter.mean(), np.ones(rows))]),
        PromotionSettings(),
    )
    assert verdict.promote == promote and words in verdict.reason


@pytest.mark.parametrize(
    ("shift", "noise", "users", "promote"),
    [
        (-0.3, 0.1, 500, False),
        (0.3, 0.1, 500, True),
        (-0.01, 0.01, 500, True),
        (-0.1, 2, 500, True),
        (-0.5, 0, 5, True),
    ],
)
def test_another_use_holds_a_model_back_only_if_it_is_shown_to_be_worse(shift, noise, users, promote):
    jitter = np.random.default_rng(0).normal(0, noise, users)
    better = Comparison("ratings", "squared error", np.full(100, 0.9), np.ones(100))
    lists = Comparison("lists", "nDCG", 1 + shift + jitter - jitter.mean(), np.ones(users))
    verdict = judge_challenger(Evidence([better, lists]), PromotionSettings())
    assert verdict.promote == promote and ("its lists are worse" in verdict.reason) != promote


def test_a_first_champion_must_beat_its_baseline_and_data_must_not_shrink():
    assert judge_first(np.array([1.0]), np.array([2.0]), "the mean").promote
    assert not judge_first(np.array([2.0]), np.array([2.0]), "the mean").promote
    assert not judge_first(np.empty(0), np.empty(0), "the mean").promote
    assert "shrunk" in judge_size(500, 1000, PromotionSettings()).reason
    assert judge_size(900, 1000, PromotionSettings()) is None


def test_threads_keep_order_nest_and_pass_errors_on():
    assert map_threads(lambda n: sum(map_threads(abs, range(n))), range(50)) == [
        sum(range(n)) for n in range(50)
    ]
    with pytest.raises(ZeroDivisionError):
        map_threads(lambda n: 1 / (n - 30), range(50))
