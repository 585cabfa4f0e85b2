"""Finished models of ratings and of events on later rows, beside independent counts."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, ndcg_score, root_mean_squared_error

from fitmill import events, ratings
from fitmill.core.errors import InputError, NoOutcomes
from fitmill.core.followup import judge_mean
from fitmill.core.settings import BacktestOptions
from fitmill.events.followup import follow_up as follow_events
from fitmill.events.sample import generate_events
from fitmill.events.settings import EventsData
from fitmill.lists.backtest import plan_periods
from fitmill.ratings.followup import follow_up, select_later
from fitmill.ratings.sample import generate_ratings
from fitmill.ratings.settings import DataSettings
from harness import as_raw

LOG = generate_events(300, 120, 10_000).astype({"user": str, "item": str})
CUT = LOG["time"].max() - pd.Timedelta(days=14)
PAST, LATER = LOG[LOG["time"] <= CUT], LOG[LOG["time"] > CUT]


@pytest.fixture(scope="module")
def model():
    return events.fit(PAST, algorithm="repeats")


def follow(model, frame, promised=0.0):
    return follow_events(model, [as_raw(frame)], EventsData(), {"ndcg_at_10": promised})


def test_events_figures_equal_scikit_learns_on_the_events_that_came_later(model):
    found = follow(model, LOG)
    assert found.audit.dropped == {"the model trained on it": len(PAST)}
    assert found.metrics == follow(model, LATER).metrics
    known = LATER[LATER["user"].isin(PAST["user"])]
    truth = (
        pd.crosstab(known["user"], known["item"])
        .clip(upper=1)
        .reindex(columns=LOG["item"].unique(), fill_value=0)
    )
    ranks = model.recommend(truth.index).pivot(index="user", columns="item", values="rank")
    assert found.metrics["ndcg_at_10"] == pytest.approx(
        ndcg_score(truth, -ranks.reindex_like(truth).fillna(99), k=10)
    )
    assert {"popularity", "recent_popularity", "most_frequent"} == set(found.baselines)


def test_lists_break_a_promise_only_over_a_like_period_or_by_falling_behind_a_baseline(model):
    def standings(*arguments):
        return [promise.standing for promise in follow(*arguments).promises]

    own = follow(model, LATER).metrics["ndcg_at_10"]
    assert standings(model, LATER, 1.04 * own) == ["kept", "kept"]
    assert standings(model, LATER, 1.5 * own) == ["broken", "kept"]
    assert (
        standings(model, LATER[LATER["time"] < CUT + pd.Timedelta(days=5)], 1.5 * own)[0] == "not comparable"
    )
    assert standings(events.fit(PAST, algorithm="popular"), LATER)[1] == "broken"


def test_a_trained_event_with_a_mistyped_year_is_not_a_later_one():
    past = PAST.copy()
    past.loc[past.index[-1], "time"] += pd.Timedelta(days=365)
    found = follow(events.fit(past, algorithm="repeats"), pd.concat([past, LATER]))
    assert found.audit.kept == len(LATER)


def test_events_of_strangers_alone_judge_nothing(model):
    with pytest.raises(InputError, match="No user") as caught:
        follow(model, LATER.assign(user="stranger")).require_rows("log.csv")
    assert not isinstance(caught.value, NoOutcomes), "A schedule would pass over it without an alert."


def test_ratings_figures_equal_scikit_learns_on_the_pairs_that_it_lacks():
    frame = generate_ratings(200, 120, 9000)
    past, later = frame[:8000], frame[8000:]
    model = ratings.fit(past, algorithm="als")
    files = [as_raw(frame), as_raw(later[:10])]
    rows, audit = select_later(model, np.zeros(1, np.uint64), files, DataSettings())
    found, predictions = (
        follow_up(model, rows, audit, {"rmse": 0.5}),
        model.predict(later["user"], later["item"]),
    )
    assert audit.dropped == {"the model trained on it": 8000, "replaced by a later rating": 10}
    assert found.metrics["rmse"] == pytest.approx(root_mean_squared_error(later["rating"], predictions))
    assert found.metrics["mae"] == pytest.approx(mean_absolute_error(later["rating"], predictions))
    assert found.standing == "broken" and found.metrics["ndcg_at_10"] > 0


def test_chance_alone_seldom_breaks_a_promise():
    random = np.random.default_rng(0)

    def standing(scale):
        test, later = (np.square(random.normal(0, each, 200)) for each in (1, scale))
        return judge_mean("rmse", {"rmse": test.mean() ** 0.5}, later, 200).standing

    assert np.mean([standing(1) == "broken" for _ in range(400)]) < 0.05
    assert np.mean([standing(1.3) == "broken" for _ in range(400)]) > 0.9


def test_periods_are_whole_days_that_end_with_the_log():
    times = (
        pd.date_range("2024-01-01 09:00", "2024-06-30 15:00", 5000).as_unit("s").astype(int).to_numpy(float)
    )
    periods, _ = plan_periods([times, times[:1] + 10**8], BacktestOptions(periods=2), None)
    assert [period.dates for period in periods] == [
        ("2024-06-03", "2024-06-17"),
        ("2024-06-17", "2024-07-01"),
    ]
    weeks, _ = plan_periods([np.arange(1.0, 53).repeat(9)], BacktestOptions(periods=2, length=4), None)
    assert [period.dates for period in weeks] == [("45", "49"), ("49", "53")]
