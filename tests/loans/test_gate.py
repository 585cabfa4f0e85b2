"""Which of next month's loan models take over."""

import numpy as np
import pandas as pd
import pytest

from books import make_book, train

BOOK = make_book(6000)
EARLIER = BOOK[BOOK["issue_date"] < "2021-12"]
NAMELESS = BOOK.drop(columns=["loan_id", "issue_date"])


@pytest.fixture(scope="module")
def champion():
    return train(EARLIER)


def recent_defaults(book):
    return book.index[(book["default"] == 1) & (book["issue_date"] >= "2021-02")]


def test_a_sound_month_takes_over(champion):
    verdict = train(BOOK).challenge(champion)
    assert verdict.promote and "rows that neither saw" in verdict.reason and "served" in verdict.reason


@pytest.mark.parametrize("ids", [True, False])
def test_forgotten_defaults_are_held_back(champion, ids):
    feed = BOOK.assign(default=BOOK["default"].where(~BOOK.index.isin(recent_defaults(BOOK)), 0))
    champion = champion if ids else train(EARLIER.drop(columns="loan_id"))
    verdict = train(feed if ids else feed.drop(columns="loan_id")).challenge(champion)
    assert not verdict.promote
    assert "bad loans are now good" in verdict.reason and "for the same 6,000 loans" in verdict.reason


def test_defaults_that_leave_the_feed_are_held_back(champion):
    verdict = train(BOOK.drop(recent_defaults(BOOK))).challenge(champion)
    assert not verdict.promote and "known bad loans have left" in verdict.reason


def test_good_loans_relabelled_in_bulk_are_held_back_and_a_few_new_defaults_are_not(champion):
    def sour(every):
        return train(BOOK.assign(default=BOOK["default"] | (BOOK.index % every == 0))).challenge(champion)

    assert not sour(10).promote and sour(150).promote


def test_a_crisis_in_new_loans_and_a_rolling_window_are_not_stuck(champion):
    crisis = make_book(2000, seed=1, shift=1.2).assign(issue_date="2022-01")
    assert train(pd.concat([EARLIER, crisis], ignore_index=True)).challenge(champion).promote
    bad_old_days = make_book(1000, seed=2, shift=1.5).assign(issue_date="2019-12")
    assert train(BOOK).challenge(train(pd.concat([bad_old_days, EARLIER], ignore_index=True))).promote


@pytest.mark.parametrize("book", [BOOK, NAMELESS], ids=["ids", "no ids"])
def test_a_weak_column_may_leave_the_feed_and_a_strong_one_may_not(book):
    champion = train(book[:5500])
    weak = train(book.drop(columns="phones")).challenge(champion)
    assert weak.promote and "neither saw" in weak.reason and "no longer has phones" in weak.reason
    for feed in (book.drop(columns="debt"), book.assign(debt=np.nan)):
        strong = train(feed).challenge(champion)
        assert not strong.promote and "no longer has debt" in strong.reason


def test_without_ids_the_champion_is_never_judged_on_its_own_training_rows():
    champion, challenger = train(NAMELESS), train(NAMELESS.drop(columns="phones"))
    new_to_both = int((challenger.window.test & champion.window.test).sum())
    compared = int(challenger.challenge(champion).reason.partition(" on ")[2].split()[0].replace(",", ""))
    assert 0.95 * new_to_both <= compared <= new_to_both


def test_identical_twins_leave_the_verdict_to_the_served_models(champion):
    challenger = train(BOOK[: len(EARLIER) + 20])
    assert challenger.window.as_of == champion.window.as_of
    verdict = challenger.challenge(champion)
    assert verdict.promote and "0.0%" not in verdict.reason and "served model" in verdict.reason


def test_a_scrambled_column_and_a_poor_recipe_are_worse(champion):
    poor = train(BOOK, rounds=1, xgboost={"max_depth": 1}).challenge(champion)
    scrambled = BOOK.copy()
    old = scrambled["issue_date"] < "2021-08"
    scrambled.loc[old, ["debt", "income"]] = scrambled.loc[old, ["debt", "income"]].to_numpy()[::-1]
    for verdict in (poor, train(scrambled).challenge(champion)):
        assert not verdict.promote and "is worse than the champion" in verdict.reason
