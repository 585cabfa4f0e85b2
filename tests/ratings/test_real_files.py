"""Counts and accuracy on real files."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fitmill.lists.catalogue import Catalogue
from fitmill.ratings import fit
from fitmill.ratings.evaluation import measure_baselines, pair_up
from fitmill.ratings.training import run_trial
from fitmill.storage.configuration import packaged_files, read_config
from harness import as_ratings, make_trial, message, movielens_fold, read_ratings, rmse


@pytest.mark.parametrize(
    ("name", "settings", "counts"),
    [
        ("ml-100k/u.data", {}, (100_000, 100_000, 943, 1682)),
        ("ml-1m/ratings.dat.gz", {}, (1_000_209, 1_000_209, 6040, 3706)),
        ("ml-1m/ratings-head.dat", {}, (43_746, 43_746, 301, 3012)),
        ("class-sheet/movies.csv", {}, (466, 466, 30, 140)),
        ("book-crossing/BX-Book-Ratings.csv", {"missing": [0]}, (199_999, 79_264, 13_208, 52_050)),
        ("book-crossing/quoted-head.csv", {"missing": [0]}, (99, 39, 21, 39)),
        ("jester/jester-data-1.csv.gz", {"missing": [99]}, (2_498_300, 1_810_455, 24_983, 100)),
        ("movietweetings/ratings.dat", {}, (100_000, 100_000, 16_554, 10_506)),
    ],
)
def test_counts(real, name, settings, counts):
    ratings, audit, *_ = read_ratings(real / "ratings" / name, **settings)
    assert (audit.read, audit.kept, len(ratings.user_ids), len(ratings.item_ids)) == counts
    if settings:
        assert f"data.missing={settings['missing']}" in message(read_ratings, real / "ratings" / name)


@pytest.mark.parametrize(
    ("name", "item", "title"),
    [
        ("ml-100k/u.item", "543", "Misérables, Les (1995)"),
        ("ml-1m/movies.dat", "73", "Misérables, Les (1995)"),
        ("movietweetings/movies.dat", "0004936", "The Bank (1915)"),
    ],
)
def test_titles(real, name, item, title):
    assert Catalogue().updated(real / "ratings" / name, pd.Index([item])).titles[item] == title


def test_the_default_model_on_the_five_folds(real):
    folds = [movielens_fold(real, number) for number in range(1, 6)]
    assert (
        np.mean(
            [
                rmse(fit(base, ranking=False).predict(test["user"], test["item"]), test["rating"])
                for base, test in folds
            ]
        )
        <= 0.880
    )


def test_the_plain_recipe_on_the_five_folds(real):
    settings, errors = read_config(packaged_files()["movielens-plain.toml"])["model"], []
    for base, test in (movielens_fold(real, number) for number in range(1, 6)):
        errors.append(
            np.abs(fit(base, **settings).predict(test["user"], test["item"]) - test["rating"]).mean()
        )
    assert np.mean(errors) == pytest.approx(0.783, abs=0.01)


def test_baselines_match_surprise(real):
    import surprise

    base, test = movielens_fold(real, 1)
    train = as_ratings(base)
    ours, _ = measure_baselines(["knn", "biases", "svd"], train, pair_up(train, as_ratings(test), None), 0)
    theirs = surprise.Dataset.load_from_df(base.iloc[:, :3], surprise.Reader()).build_full_trainset()
    peers = [
        ("knn", surprise.KNNBasic(verbose=False), 0.001),
        ("biases", surprise.BaselineOnly(verbose=False), 0.001),
        ("svd", surprise.SVD(random_state=0), 0.006),
    ]
    for name, peer, tolerance in peers:
        answers = peer.fit(theirs).test(test.iloc[:, :3].itertuples(index=False))
        expected = surprise.accuracy.rmse(answers, False), surprise.accuracy.mae(answers, False)
        assert (ours[name]["rmse"], ours[name]["mae"]) == pytest.approx(expected, abs=tolerance)


def test_default_lists_find_twice_the_favourites_of_popularity(real):
    frame = pd.concat(movielens_fold(real, 1), ignore_index=True).astype({"user": str, "item": str})
    test = frame.sample(frac=0.2, random_state=0)
    model, favourites = fit(frame.drop(test.index)), test[test["rating"] >= 4]
    popular = replace(model, ranked=model.ranked.ranked_by("popular"))
    found, by_popularity = (
        len(each.recommend().merge(favourites, on=["user", "item"])) for each in (model, popular)
    )
    assert found > 2 * by_popularity > 2000


def test_gradient_descent_on_the_class_sheet(real):
    ratings = read_ratings(real / "ratings/class-sheet/movies.csv").ratings.centered()

    def objectives(rate, penalty=0, iterations=(100, 1000, 10_000)):
        numbers = {"learning_rate": rate, "regularization": penalty, "iterations": list(iterations)}
        return run_trial(
            ratings, make_trial("gd", factors=2, biases=False, start_deviation=0.001, **numbers)
        ).candidates

    early, later, last = (candidate.objective for candidate in objectives(0.01))
    assert 115 < early < 180 and 80 < last <= later < 115  # The seed decides which local minimum.
    assert objectives(0.05)[-1].objective > objectives(0.01)[-1].objective
    assert objectives(0.1)[0].diverged and objectives(0.8)[0].diverged
    (automatic,) = objectives("auto", 2, [5000])
    assert automatic.note.startswith("converged") and automatic.iterations < 300
    assert automatic.objective <= 1.02 * objectives(0.005, 2, [40_000])[0].objective
