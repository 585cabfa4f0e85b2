"""A generated shop's log, for the demo, the tests and the benchmarks."""

import numpy as np
import pandas as pd

CATEGORIES = ("Garden", "Kitchen", "Toys", "Office", "Sports", "Music", "Pets", "Crafts")
START = np.datetime64("2025-01-06T00:00:00")
ITEMS_PER_TASTE = 25
REPEAT_SHARE = 0.25


def generate_events(
    users: int = 800, items: int = 400, events: int = 30_000, days: int = 168, seed: int = 0
) -> pd.DataFrame:
    """In time order. Each user has two tastes and a few staples, and most items have a season."""
    random = np.random.default_rng(seed)
    tastes = max(1, items // ITEMS_PER_TASTE)
    appeal = random.lognormal(0, 1, items)
    peaks, widths = random.uniform(0, 1.1 * days, items), random.choice([5, 15, 10 * days], items)
    activity = random.lognormal(0, 0.9, users)
    user_tastes = random.integers(tastes, size=(users, 2))
    staples = np.minimum(
        user_tastes[:, [0, 0, 1]] + tastes * random.integers(items // tastes, size=(users, 3)), items - 1
    )

    seconds = np.sort(random.integers(days * 86_400, size=events))
    user = random.choice(users, events, p=activity / activity.sum())
    taste = user_tastes[user, random.integers(2, size=events)]
    by_taste = np.argsort(np.arange(items) % tastes, kind="stable")
    edges = np.searchsorted(by_taste % tastes, np.arange(tastes + 1))
    item = np.empty(events, np.int64)
    for day, rows in enumerate(
        np.split(np.arange(events), np.searchsorted(seconds, 86_400 * np.arange(1, days)))
    ):
        demand = appeal * (
            0.05 + np.exp(-0.5 * ((day - peaks) / widths) ** 2) * np.sqrt(days / np.minimum(widths, days))
        )
        totals = np.append(0, np.cumsum(demand[by_taste]))
        browses = random.random(len(rows)) < 0.25
        low = np.where(browses, 0, totals[edges[taste[rows]]])
        high = np.where(browses, totals[-1], totals[edges[taste[rows] + 1]])
        item[rows] = by_taste[np.clip(np.searchsorted(totals, random.uniform(low, high)) - 1, 0, items - 1)]
    is_repeat = random.random(events) < REPEAT_SHARE
    item[is_repeat] = staples[user, random.integers(3, size=events)][is_repeat]

    titles = [f"{CATEGORIES[number % tastes % len(CATEGORIES)]} item {number + 1}" for number in range(items)]
    columns = {
        "user": user + 1,
        "item": item + 1,
        "time": START + seconds,
        "event": pd.Categorical.from_codes(
            (is_repeat | (random.random(events) < 0.2)).astype(np.int8), ["view", "purchase"]
        ),
        "title": pd.Categorical.from_codes(item, titles),
    }
    return pd.DataFrame(columns, copy=False)
