"""Logs as people keep them."""

import numpy as np
import pandas as pd
import pytest

from fitmill import events, ratings
from fitmill.events.cleaning import clean
from fitmill.events.columns import KNOWN
from fitmill.events.sample import generate_events
from fitmill.events.settings import EventsData
from fitmill.ratings.scale import refuse_constant
from fitmill.ratings.settings import DataSettings
from fitmill.reading.files import read_raw_table
from harness import as_log, as_ratings, as_raw, message

LOG = generate_events(40, 50, 600).drop(columns="title").assign(amount=lambda log: 1 + log["item"] % 3)


def read(*paths, **settings):
    data = EventsData.parse(settings)
    return clean((read_raw_table(path, data, KNOWN) for path in paths), data)


def read_table(frame, **settings):
    return clean([as_raw(frame)], EventsData.parse(settings))


def rows(cleaned):
    log = cleaned.log
    return sorted(
        zip(log.user_ids[log.user_index], log.item_ids[log.item_index], log.values, log.times, strict=True)
    )


def listeners():
    """Two groups with their own artists, and counts from 1 to hundreds of thousands."""
    random = np.random.default_rng(0)
    pairs = [
        (user, 40 * (user % 2) + artist) for user in range(120) for artist in random.permutation(40)[:14]
    ]
    plays = np.ceil(random.lognormal(4, 2.5, len(pairs))).astype(int)
    return pd.DataFrame(pairs, columns=["userID", "artistID"]).assign(plays=plays)


@pytest.mark.parametrize(
    "save",
    [
        lambda log, path: log.to_csv(path, index=False, header=False),
        lambda log, path: log.iloc[:, ::-1].to_csv(
            path, index=False, sep=";", date_format="%d.%m.%Y %H:%M:%S"
        ),
        lambda log, path: log.set_axis(["Visitor ID", "SKU", "logged", "Action", "QTY"], axis=1).to_csv(
            path, index=False
        ),
        lambda log, path: log.assign(price=log["item"] * 1.5, order=1_700_000_000 + log.index).to_parquet(
            path
        ),
    ],
)
def test_any_layout_gives_the_same_log(tmp_path, save):
    save(LOG, tmp_path / "log")
    assert rows(read(tmp_path / "log")) == rows(read_table(LOG))


def test_several_files_are_one_log(tmp_path):
    LOG[:250].to_csv(tmp_path / "a.csv", index=False)
    LOG[250:].rename(columns={"user": "customer"}).to_parquet(tmp_path / "b.parquet")
    assert rows(read(tmp_path / "a.csv", tmp_path / "b.parquet")) == rows(read_table(LOG))
    LOG.drop(columns="time").to_csv(tmp_path / "c.csv", index=False)
    assert "c.csv has none" in message(read, tmp_path / "a.csv", tmp_path / "c.csv")


def test_returns_and_rows_without_a_user_are_counted_and_dropped():
    log = LOG.astype({"user": "Int64", "event": str, "amount": object})
    log.loc[:9, "user"], log.loc[10:14, "amount"], log.loc[15:16, "event"] = None, -2, "Refund"
    log.loc[17, "amount"], log.loc[18, "amount"], log.loc[19, "amount"] = 0, None, "many"
    dropped = {"no user": 10, "returns": 7, "an amount of 0": 1, "amount is not a number": 1}
    assert read_table(log).audit.rows() == {"read": 600, "kept": 581, "dropped": dropped}
    assert "holds no events" in message(read_table, LOG.assign(amount=-1))


def test_a_purchase_and_a_later_view_add_up_and_large_counts_are_damped():
    log = pd.DataFrame(
        {
            "user": "a",
            "item": [*"xxyz"],
            "event": ["purchase", "View", "view", "view"],
            "count": [1, 1, 1, 10**6],
        }
    )
    history = events.fit(log, weights={"Purchase": 5, "view": 1}).fitted.history
    strengths = dict(zip(history.item_ids[history.by_user.indices], history.by_user.data, strict=True))
    assert strengths == pytest.approx(
        {"x": np.log2(1 + 6 / 3), "y": np.log2(1 + 1 / 3), "z": np.log2(1 + 10**6 / 3)}
    )


def test_weights_must_cover_every_kind_and_0_leaves_one_out():
    assert "'view'" in message(read_table, LOG, weights={"purchase": 3, "veiw": 1})
    assert (
        read_table(LOG, weights={"purchase": 3, "view": 0}).audit.kept == (LOG["event"] == "purchase").sum()
    )
    assert "data.event=COLUMN" in message(read_table, LOG.drop(columns="event"), weights={"view": 1})


def test_a_doubt_is_a_question_whose_answer_settles_it():
    renamed = LOG.rename(columns={"user": "who", "item": "what"})
    assert "--set data.user=who" in message(read_table, renamed)
    assert rows(read_table(renamed, user="who", item=2)) == rows(read_table(LOG))
    twice = LOG.rename(columns={"time": "ordered"}).assign(shipped=LOG["time"])
    assert all(f"--set data.time={name}" in message(read_table, twice) for name in ("ordered", "shipped"))
    assert read_table(twice, time="").log.times is None


def test_play_counts_give_each_listener_their_own_groups_artists():
    lists = events.fit(listeners()).recommend()
    assert (lists["item"].astype(int) // 40 == lists["user"].astype(int) % 2).all()


def test_ratings_points_counts_and_logs_without_ratings_to_events():
    ones = listeners().assign(rating=1).drop(columns="plays")
    assert "fitmill events" in message(ratings.fit, listeners())
    assert "fitmill events" in message(ratings.fit, ones.drop(columns="rating"))
    assert "fitmill events" in message(refuse_constant, as_ratings(ones), DataSettings())
    assert (
        events.fit(ones)
        .recommend()["item"]
        .equals(events.fit(ones.drop(columns="rating")).recommend()["item"])
    )


@pytest.mark.parametrize(
    ("name", "columns", "users", "dropped"),
    [
        (
            "online-retail/online-retail.csv.gz",
            ["CustomerID", "StockCode", "InvoiceDate", "Quantity", "Description"],
            4339,
            {"no user": 135_080, "returns": 8905},
        ),
        ("lastfm/user_artists.dat", ["userID", "artistID", "weight"], 1892, {}),
        ("steam/steam-video-games.zip", ["1", "2", "4", "3"], 12_393, {}),
        ("gowalla/train.parquet", ["user", "item"], 29_858, {}),
    ],
)
def test_real_logs_need_no_settings(real, name, columns, users, dropped):
    cleaned = read(real / "events" / name)
    assert (list(cleaned.columns.values()), len(cleaned.log.user_ids), cleaned.audit.dropped) == (
        columns,
        users,
        dropped,
    )


def test_a_category_without_a_row_is_no_user_and_no_item():
    frame = pd.DataFrame({"user": ["b", "a", "z"], "item": ["y", "x", "q"]}, dtype="category")[:2]
    log = as_log(frame)
    assert list(log.user_ids[log.user_index]) == ["b", "a"] and list(log.item_ids) == ["x", "y"]
