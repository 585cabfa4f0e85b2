"""Which rows choose and judge lists, what wins, and when lists are promoted."""

import numpy as np
import pandas as pd
import pytest

from fitmill import events, ratings
from fitmill.core.promotion import Comparison, Evidence, judge_challenger
from fitmill.core.settings import PromotionSettings
from fitmill.events.evaluation import compare
from fitmill.events.sample import generate_events
from fitmill.lists.periods import DAY
from fitmill.lists.selection import settle
from fitmill.lists.settings import ListSettings, ListSplit
from fitmill.lists.splitting import identify, split_log
from harness import as_log, message

LOG = generate_events(300, 150, 12_000).drop(columns=["title", "event"])
END = LOG["time"].max()


def split(frame, test=None, **settings):
    return split_log(as_log(frame), ListSplit(**settings), 0, test=None if test is None else as_log(test))


def test_the_latest_fortnight_tests_and_the_one_before_validates():
    found, days = split(LOG), (END - LOG["time"]) / pd.Timedelta(days=1)
    assert found.window.test.tolist() == (days < 14).tolist()
    assert found.window.validation.tolist() == days.between(14, 28, inclusive="left").tolist()
    assert split(LOG, days=7).window.test.tolist() == (days < 7).tolist()


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_a_period_is_as_long_in_any_unit_of_unix_time(unit):
    counted = LOG.assign(time=LOG["time"].dt.as_unit(unit).astype("int64"))
    assert split(counted).window.test.tolist() == split(LOG).window.test.tolist()


def test_dates_as_eight_digits_and_times_as_plain_counts():
    compact = split(LOG.assign(time=LOG["time"].dt.strftime("%Y%m%d").astype(int)))
    assert (
        compact.window.test.tolist() == split(LOG.assign(time=LOG["time"].dt.floor("D"))).window.test.tolist()
    )
    counted = split(LOG.assign(time=np.arange(len(LOG))))
    assert counted.rules.by_time and counted.window.test.mean() == pytest.approx(1 / 8, abs=0.01)


@pytest.mark.parametrize("stray", ["2099-01-01", "2025-08-01", "1970-01-02"])
def test_a_mistyped_date_moves_no_period(stray):
    found = split(pd.concat([LOG, LOG[:1].assign(time=pd.Timestamp(stray))]))
    assert found.window.validation[:-1].tolist() == split(LOG).window.validation.tolist()


def test_a_log_of_months_gets_longer_periods_and_one_of_passers_by_a_random_split():
    monthly = generate_events(300, 150, 12_000, days=720)
    found = split(monthly.assign(time=monthly["time"].dt.to_period("M").dt.start_time))
    assert found.rules.by_time and found.rules.period > 14 * DAY and found.window.validation.any()
    passing = LOG.assign(user=np.arange(len(LOG)) // 4)
    assert not split(passing).rules.by_time and "come back" in split(passing).notes[0]
    assert "no times" in message(split, LOG.drop(columns="time"), kind="time")


def test_without_times_a_pairs_events_stay_on_one_side():
    found = split(LOG.drop(columns="time"))
    assert LOG.assign(test=found.window.test).groupby(["user", "item"])["test"].nunique().max() == 1


def test_a_test_file_never_trains_and_says_whether_lists_go_by_time():
    late, some = LOG[-1000:], LOG.sample(1000, random_state=0)
    assert split(LOG, late).rules.by_time and not split(LOG, late).window.known[-1000:].any()
    assert not split(LOG, some).rules.by_time and not split(LOG, some).window.known[some.index].any()


def test_whether_lists_repeat_is_learned_can_be_set_and_is_said():
    once = LOG.drop_duplicates(["user", "item"])
    for frame, asked, expected in ((LOG, None, True), (once, None, False), (LOG, False, False)):
        model = events.fit(frame, algorithm="als", confidence=4, repeats=asked)
        assert model.repeats == expected == model.recommend()["reason"].eq("repeat").any()
        assert ("may repeat" if expected else "leave out") in " ".join(model.audit.notes)


def test_the_test_rows_change_neither_the_choice_nor_the_booster():
    def choose(frame):
        log = as_log(frame)
        selection, recipe = settle(log, split(frame), ListSettings(confidence=4, rounds=10), 0)
        return selection.leaderboard.candidates, recipe

    scrambled, is_test = LOG.copy(), split(LOG).window.test
    scrambled.loc[is_test, "item"] = np.random.default_rng(0).integers(1, 500, is_test.sum())
    assert choose(scrambled) == choose(LOG) and choose(LOG)[1].booster


def test_the_booster_beats_each_of_its_parts_on_the_next_fortnight():
    log = generate_events(seed=3).astype({"user": str, "item": str})
    is_late = log["time"] > log["time"].max() - pd.Timedelta(days=14)
    later = log[is_late][["user", "item"]].drop_duplicates()

    def hits(**settings):
        return len(events.fit(log[~is_late], confidence=4, **settings).recommend().merge(later))

    assert hits() > 1.1 * max(hits(algorithm=name) for name in ("als", "repeats", "trending", "ease"))


@pytest.mark.parametrize("rows", [1, 2, 5, 60, 600])
@pytest.mark.parametrize("columns", [["user", "item"], ["user", "item", "time"]])
def test_a_small_log_gets_a_simple_model(rows, columns):
    model = events.fit(LOG.sample(rows, random_state=0)[columns])
    assert model.kind != "xgboost" and len(model.recommend(["nobody"], 1)) == 1
    assert np.isfinite(model.recommend()["score"]).all()


def test_a_way_that_the_rows_cannot_serve_is_refused():
    assert "needs times" in message(events.fit, LOG[["user", "item"]], algorithm="trending")
    assert "too few" in message(events.fit, LOG[:1], algorithm="xgboost")


def test_ratings_that_come_and_go_get_lists_of_what_is_current():
    random = np.random.default_rng(0)
    day = np.sort(random.uniform(0, 140, 20_000))
    frame = pd.DataFrame(
        {
            "user": random.integers(1500, size=len(day)),
            "item": (2 * day + random.normal(0, 6, len(day))).astype(int),
            "rating": random.integers(3, 6, len(day)),
            "time": 1_700_000_000 + day * DAY,
        }
    )
    lists = ratings.fit(frame, algorithm="als", ranking=True).recommend()
    assert (lists["item"].astype(int) > 250).mean() > 0.95


def test_events_are_compared_on_what_neither_saw_and_worse_lists_are_held_back():
    def twin(days_ago, algorithm):
        known = LOG[LOG["time"] <= END - pd.Timedelta(days=days_ago)]
        model = events.fit(known, algorithm=algorithm, confidence=4)
        return model, np.sort(identify(as_log(known), model.fitted.rules))

    test = as_log(LOG[LOG["time"] > END - pd.Timedelta(days=14)])
    champion, seen = twin(21, "repeats")
    worse, fresher = (compare(twin(14, name)[0], champion, seen, test) for name in ("popular", "repeats"))
    assert not judge_challenger(Evidence(worse.uses, is_proven=True), PromotionSettings()).promote
    assert judge_challenger(Evidence(fresher.uses, is_proven=True), PromotionSettings()).promote
    assert len(compare(champion, *twin(0, "repeats"), test).uses[0].values) == 0


def test_the_same_recipe_takes_over_unless_any_use_is_shown_to_be_worse():
    random = np.random.default_rng(0)
    usual = random.exponential(1, 300)
    unclear = Comparison("ratings", "squared error", usual + random.normal(0.03, 1, 300), usual)
    worse, alike = (Comparison("lists", "nDCG", share * usual, usual) for share in (0.5, 1))
    assert not judge_challenger(Evidence([unclear, alike]), PromotionSettings()).promote
    assert judge_challenger(Evidence([unclear, alike], is_proven=True), PromotionSettings()).promote
    refusal = judge_challenger(Evidence([unclear, worse], is_proven=True), PromotionSettings())
    assert not refusal.promote and "its lists are worse" in refusal.reason
