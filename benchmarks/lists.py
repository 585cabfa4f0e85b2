"""Lists beside peers that are tuned in hindsight, scored here and not by fitmill."""

import itertools
import json
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import linalg, sparse

import fitmill
from benchmarks import peers
from benchmarks.inputs import real
from benchmarks.timing import FITMILL, clock, heading, row, run, seconds, workspace
from fitmill import events
from fitmill.events.sample import generate_events

DAY = 86_400
ALS_GRID = list(itertools.product((32, 128), (1, 4, 16, 64), (0.1, 10, 30, 100)))
"""Rank, extra weight and penalty."""
EASE_PENALTIES = (10, 30, 100, 200, 400, 800, 1600)


def read_log(name: str) -> pd.DataFrame:
    if name == "Online Retail":
        lines = pd.read_csv(real("events/online-retail/online-retail.csv.gz"), parse_dates=["InvoiceDate"])
        log = lines.query("CustomerID.notna() and Quantity > 0").astype({"CustomerID": int})
        log = log.assign(time=log["InvoiceDate"].dt.as_unit("s").astype(int))
        return log[["CustomerID", "StockCode", "time", "Quantity"]].set_axis(
            ["user", "item", "time", "amount"], axis=1
        )
    if name == "Steam":
        return pd.read_csv(
            real("events/steam/steam-video-games.zip"), names=["user", "item", "event", "amount", "_"]
        ).drop(columns="_")
    if name == "Last.fm":
        return pd.read_csv(real("events/lastfm/user_artists.dat"), sep="\t").set_axis(
            ["user", "item", "amount"], axis=1
        )
    if name == "MovieLens 1M":
        return pd.read_csv(
            real("ratings/ml-1m/ratings.dat.gz"), sep=":", usecols=[0, 2], header=None
        ).set_axis(["user", "item"], axis=1)
    columns = pd.read_csv(
        real("ratings/movietweetings/ratings.dat"), sep=":", usecols=[0, 2, 4, 6], header=None
    )
    return columns.set_axis(["user", "item", "rating", "time"], axis=1)


def score(lists: pd.DataFrame, test: pd.DataFrame, n: int) -> tuple[float, float]:
    """Recall and nDCG over the test's users, for a table of user, rank and item."""
    wanted = test[["user", "item"]].astype(str).drop_duplicates()
    hits = lists.astype({"user": str, "item": str}).merge(wanted).query("rank <= @n")
    counts = wanted.groupby("user").size()
    ideal = np.cumsum(1 / np.log2(np.arange(n) + 2))[counts.clip(upper=n) - 1]
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user"]).sum().reindex(counts.index, fill_value=0)
    found = hits.groupby("user").size().reindex(counts.index, fill_value=0)
    return float((found / counts).mean()), float((gains / ideal).mean())


class Peers:
    """Each gives the scores of all items for the test's users."""

    def __init__(self, train: pd.DataFrame, test: pd.DataFrame, n: int, *, repeats: bool) -> None:
        self.train, self.test, self.n, self.repeats = train, test, n, repeats
        (users, self.user_ids), (self.items, self.item_ids) = (
            pd.factorize(train["user"]),
            pd.factorize(train["item"]),
        )
        self.counts = sparse.csr_matrix((np.ones(len(train), np.float32), (users, self.items)))
        self.had = self.counts.sign()
        self.asked = self.user_ids.get_indexer(test["user"].unique())

    def ndcg(self, scores: np.ndarray) -> float:
        scores = np.array(np.broadcast_to(scores, (len(self.asked), len(self.item_ids))), np.float32)
        if not self.repeats:
            scores[self.had[self.asked].nonzero()] = -np.inf
        top = np.argpartition(-scores, self.n, axis=1)[:, : self.n]
        top = np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)
        lists = {
            "user": self.user_ids[self.asked.repeat(self.n)],
            "rank": np.tile(np.arange(self.n) + 1, len(top)),
            "item": self.item_ids[top.ravel()],
        }
        return score(pd.DataFrame(lists), self.test, self.n)[1]

    def implicit(self) -> Iterator[np.ndarray]:
        damped = self.counts.log1p() / np.log(2)
        for factors, weight, penalty in ALS_GRID:
            users, items = peers.implicit_vectors(self.had + weight * damped, factors, penalty)
            yield users[self.asked] @ items.T

    def ease(self) -> Iterator[np.ndarray]:
        """By the smaller of the two Gram matrices, which Woodbury's identity makes the same."""
        had = self.had.toarray()
        is_wide = had.shape[1] > had.shape[0]
        gram = (had @ had.T if is_wide else had.T @ had).astype(float)
        for penalty in EASE_PENALTIES:
            solved = linalg.inv(gram + penalty * np.eye(len(gram))).astype(np.float32)
            if is_wide:
                product = solved @ had
                yield had[self.asked] - product[self.asked] * penalty / (1 - (had * product).sum(axis=0))
            else:
                yield had[self.asked] - had[self.asked] @ solved / solved.diagonal()

    def recent(self) -> Iterator[np.ndarray]:
        for days in (1, 3, 7, 14, 28):
            is_late = self.train["time"] > self.train["time"].max() - days * DAY
            yield np.bincount(self.items[is_late], minlength=len(self.item_ids))

    def frequent(self) -> Iterator[np.ndarray]:
        popularity = np.asarray(self.had.sum(axis=0))
        yield self.counts[self.asked].toarray() + popularity / (1 + popularity.max())

    def best(self, scores: Iterator[np.ndarray]) -> float:
        return max(map(self.ndcg, scores))


def _timed_lists(train: pd.DataFrame, n: int) -> tuple[pd.DataFrame, str]:
    began = time.perf_counter()
    lists = events.fit(train).recommend(n=n)
    return lists, seconds(time.perf_counter() - began)


def compare_accuracy() -> None:
    events.fit(generate_events()).recommend()  # Compiles the kernels.
    heading("Gowalla, at 20", "Recall", "nDCG", "The fit and all lists")
    train, test = (pd.read_parquet(real(f"events/gowalla/{part}.parquet")) for part in ("train", "test"))
    lists, elapsed = _timed_lists(train, 20)
    row(*(f"{value:.4f}" for value in score(lists, test, 20)), elapsed)

    heading(
        "The last 14 days, nDCG at 10",
        "Log",
        "Recent popularity",
        "Most frequent",
        "implicit",
        "fitmill",
        "Ratio",
        "Time",
    )
    for name in ("Online Retail", "MovieTweetings"):
        log, repeats = read_log(name).drop(columns="rating", errors="ignore"), name == "Online Retail"
        is_late = log["time"] > log["time"].max() - 14 * DAY
        train, test = log[~is_late], log[is_late & log["user"].isin(log["user"][~is_late])]
        others = Peers(train, test, 10, repeats=repeats)
        theirs = [others.best(scores) for scores in (others.recent(), others.frequent(), others.implicit())]
        lists, elapsed = _timed_lists(train, 10)
        own = score(lists, test, 10)[1]
        row(name, *(f"{value:.4f}" for value in (*theirs, own)), f"{own / max(theirs):.3f}", elapsed)

    heading(
        "A random fifth of the pairs, nDCG at 20", "Log", "EASE", "implicit", "fitmill", "Their grids", "Time"
    )
    for name in ("MovieLens 1M", "Steam", "Last.fm"):
        log = read_log(name)
        pairs = log.groupby(["user", "item"]).ngroup()
        is_test = (np.random.default_rng(0).random(pairs.max() + 1) < 0.2)[pairs]
        train, test = log[~is_test], log[is_test & log["user"].isin(log["user"][~is_test])]
        others, began = Peers(train, test, 20, repeats=False), time.perf_counter()
        theirs = [others.best(others.ease()), others.best(others.implicit())]
        tuning, (lists, elapsed) = time.perf_counter() - began, _timed_lists(train, 20)
        row(
            name,
            *(f"{value:.4f}" for value in (*theirs, score(lists, test, 20)[1])),
            seconds(tuning),
            elapsed,
        )


def retrain_weekly() -> None:
    heading(
        "MovieTweetings through `ratings train`: hits in the next week",
        "Week",
        "Promoted",
        "Lists by",
        "fitmill",
        "Last week's most popular",
    )
    log = read_log("MovieTweetings")
    with workspace() as folder:
        for week in range(8):
            now = log["time"].max() - (8 - week) * 7 * DAY
            known = log[log["time"] <= now]
            known.to_csv(folder / "ratings.csv", index=False)
            result = json.loads(run([*FITMILL, "ratings", "train", "ratings.csv", "--json"], folder).output)
            later = log[log["time"].between(now + 1, now + 7 * DAY) & log["user"].isin(known["user"])]
            users = later["user"].unique()
            own = fitmill.load("ratings", folder).recommend(users)[["user", "item"]].astype(int)
            popular = known["item"][known["time"] > now - 7 * DAY].value_counts().index[:200]
            offered = pd.MultiIndex.from_product([users, popular], names=["user", "item"])
            theirs = offered[~offered.isin(pd.MultiIndex.from_frame(known[["user", "item"]]))].to_frame(
                index=False
            )
            hits = (len(table.merge(later)) for table in (own, theirs.groupby("user").head(10)))
            row(week + 1, result["model"]["champion"], next(iter(result["lists"])), *hits)


def time_growth() -> None:
    heading(
        "Generated events through the whole flow",
        "Events",
        "Users",
        "Items",
        "Time",
        "Peak memory",
        "Lists by",
        "One list",
    )
    with workspace() as folder:
        for count in (10**5, 10**6, 10**7):
            generate_events(count // 25, count // 100, count).drop(columns="title").to_csv(
                folder / "log.csv", index=False
            )
            name = f"events-{count}"
            done = run([*FITMILL, "events", "train", "log.csv", "--json", "--set", f"name={name}"], folder)
            result, model = json.loads(done.output), fitmill.load(name, folder)
            model.recommend([1])
            one = clock(lambda model=model: [model.recommend([user]) for user in range(1, 201)], 3)[0] / 200
            sizes = (f"{size:,}" for size in (count, result["users"], result["items"]))
            row(*sizes, seconds(done.seconds), f"{done.gigabytes:.2f} GB", result["winner"], seconds(one))
