"""What holds for every way of making lists, of events and of ratings."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitmill
from fitmill import events, ratings
from fitmill.events.sample import generate_events
from fitmill.lists.filters import read_item_ids
from fitmill.lists.ids import locate
from fitmill.ratings.sample import generate_ratings
from harness import message

pytestmark = pytest.mark.xdist_group("lists")
LOG = generate_events(200, 150, 7000).drop(columns="title")
RATINGS = generate_ratings(200, 150, 7000)
ITEMS = pd.DataFrame({"Item-ID": range(1, 151)}).assign(
    name=lambda table: "Thing " + table["Item-ID"].astype(str),
    category=lambda table: np.array(["Toys", "Garden|Outdoor", "Office", "Music", "Pets"])[
        table["Item-ID"] % 5
    ],
    in_stock=lambda table: table["Item-ID"] % 2 == 0,
)
METHODS = ["xgboost", "als", "neighbours", "ease", "repeats", "trending", "popular"]
QUICK = {"confidence": 4, "factors": 8, "rounds": 20, "items": ITEMS}
MODELS = {name: lambda name=name: events.fit(LOG, algorithm=name, **QUICK) for name in METHODS} | {
    "untimed": lambda: events.fit(LOG[["user", "item"]], algorithm="xgboost", **QUICK),
    "untimed repeats": lambda: events.fit(LOG[["user", "item"]], algorithm="xgboost", repeats=True, **QUICK),
    "ratings": lambda: ratings.fit(
        RATINGS, algorithm="als", items=ITEMS, ranking=True, settings={"ranking.algorithm": "xgboost"}
    ),
    "predicted": lambda: ratings.fit(RATINGS, algorithm="als", items=ITEMS),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.fixture(scope="module")
def boosted():
    return MODELS["xgboost"]()


def had(model):
    log = LOG if model.pipeline == "events" else RATINGS
    return log[["user", "item"]].astype(str).drop_duplicates()


def eligible(model, items):
    """How many of these items each user's list can hold."""
    known = had(model)[had(model)["item"].isin(items.astype(str))]
    own = known.groupby("user").size().reindex(had(model)["user"].unique(), fill_value=0)
    return known["item"].nunique() - own * (not model.list_model.rules.repeats)


@pytest.mark.parametrize("n", [10, 1000])
def test_lists_are_full_distinct_and_in_order(model, n):
    lists = model.recommend(n=n)
    assert lists.groupby("user").size().to_dict() == eligible(model, ITEMS["Item-ID"]).clip(upper=n).to_dict()
    assert not lists.duplicated(["user", "item"]).any() and np.isfinite(lists["score"]).all()
    assert (lists.groupby("user")["score"].diff().dropna() <= 0).all()
    assert lists.merge(had(model)).empty != model.list_model.rules.repeats


def test_one_users_list_is_the_same_alone_shorter_served_and_saved(model, tmp_path):
    lists, users = model.recommend(n=10), ["5", "150", "17"]
    expected = pd.concat([lists[lists["user"] == user].head(4) for user in users], ignore_index=True)
    saved = fitmill.load(model.save(tmp_path))
    for table in (
        pd.concat([model.recommend([user], 4) for user in users], ignore_index=True),
        saved.recommend(pl.Series([5, 150, 17]), 4),
        saved.answer(pd.DataFrame({"user": users}), {"n": 4}).to_pandas(),
    ):
        pd.testing.assert_frame_equal(table, expected, rtol=1e-4)
    assert list(model.recommend([])) == list(lists) and saved.similar(3).equals(model.similar(3))
    assert {path.suffix for path in tmp_path.rglob("*.*")} <= {".json", ".npy", ".parquet", ".ubj"}
    assert saved.recommend(users, where={"category": "pets"}).equals(
        model.recommend(users, where={"category": "pets"})
    )


@pytest.mark.parametrize("lone", [7, "7", "007", " 7", "7.0", "x", True, "True", "unknown"])
def test_a_lone_id_is_found_as_it_is_in_a_column(lone):
    known = pd.Index(["x", "007", "7", "True"], dtype="str")
    alone, in_column = locate([lone], known), locate(pd.Series([lone]), known)
    assert alone.positions.tolist() == in_column.positions.tolist()
    assert alone.texts().tolist() == in_column.texts().tolist()


def test_a_user_who_has_had_every_item_gets_no_list_and_changes_no_other():
    everything = pd.DataFrame({"user": 0, "item": LOG["item"].unique()})
    log = pd.concat([everything, LOG[["user", "item"]]])
    model = events.fit(log, algorithm="xgboost", repeats=False, **QUICK)
    assert model.recommend([0]).empty
    pd.testing.assert_frame_equal(model.recommend([0, 5, 0]), model.recommend([5]), rtol=1e-4)


def test_each_item_says_why_it_is_there(model):
    lists = model.recommend(n=30)
    personal = lists[lists["reason"].isin(["similar", "repeat"])]
    assert len(
        personal[["user", "because"]].merge(
            had(model), left_on=["user", "because"], right_on=["user", "item"]
        )
    ) == len(personal)
    assert (personal["because_title"] == "Thing " + personal["because"]).all()
    assert ((personal["because"] == personal["item"]) == (personal["reason"] == "repeat")).all()
    assert (lists["reason"] == "repeat").sum() == len(lists.merge(had(model)))
    shared = lists.drop(personal.index)
    assert shared["because"].isna().all() and shared["reason"].isin(["trending", "popular"]).all()


@pytest.mark.parametrize(
    ("filters", "passes"),
    [
        ({"where": {"Category": "outdoor", "in stock": "yes"}}, "category == 'Garden|Outdoor' and in_stock"),
        (
            {"where": ["category=Toys", "category=pets", "in_stock=0"]},
            "category in ['Toys', 'Pets'] and not in_stock",
        ),
        (
            {"only": [*range(120, 151), "unknown"], "exclude": {"130", "131"}},
            "`Item-ID` >= 120 and `Item-ID` not in [130, 131]",
        ),
        ({"only": [7, 8]}, "`Item-ID` in [7, 8]"),
    ],
)
def test_a_filtered_list_is_still_full(model, filters, passes):
    allowed = ITEMS.query(passes)["Item-ID"]
    lists, expected = model.recommend(**filters), eligible(model, allowed).clip(upper=10)
    assert lists["item"].isin(allowed.astype(str)).all()
    assert lists.groupby("user").size().to_dict() == expected[expected > 0].to_dict()
    stranger = model.recommend(["nobody"], **filters)["item"]
    assert len(stranger) == min(10, len(allowed)) and stranger.isin(allowed.astype(str)).all()
    assert model.similar(3, **filters)["item"].isin(allowed.astype(str)).all()


def test_excluding_the_first_item_moves_the_others_up_with_their_scores(model):
    whole = model.recommend([5], 6)
    rest = model.recommend([5], 5, exclude=whole["item"][:1])
    assert rest["item"].tolist() == whole["item"][1:].tolist()
    assert rest["score"].tolist() == pytest.approx(whole["score"][1:].tolist())


def test_a_known_users_history_gives_that_users_list_without_retraining(model):
    if model.pipeline == "events":
        again, unknown = model.recommend_new(LOG[LOG["user"] == 5])
    else:
        again, unknown = model.recommend_new(RATINGS[RATINGS["user"] == 5].set_index("item")["rating"])
    shared = set(again["item"]) & set(model.recommend([5])["item"])
    assert not unknown and len(shared) >= (10 if model.pipeline == "events" else 5)


def test_a_new_user_whose_items_are_all_unknown_gets_the_trending_list_marked_so(boosted):
    table, unknown = boosted.recommend_new(["zz", "yy"])
    assert sorted(unknown) == ["yy", "zz"] and table.equals(boosted.recommend(["new"]))
    assert set(zip(table["source"], table["reason"], strict=True)) == {("popular", "trending")}
    late = LOG[LOG["time"] > LOG["time"].max() - pd.Timedelta(days=7)].groupby("item")["user"].nunique()
    assert int(table["item"][0]) in late.nlargest(3).index


def test_histories_of_several_users_in_one_table(boosted):
    history = pd.DataFrame({"user": ["b", "a", "c", "b"], "item": [1, 2, "zz", 3]})
    table, _ = boosted.recommend_new(history, 3)
    assert table[["user", "source"]].drop_duplicates().to_numpy().tolist() == [
        ["b", "history"],
        ["a", "history"],
        ["c", "popular"],
    ]
    assert table["item"][:3].tolist() == boosted.recommend_new([1, 3], 3)[0]["item"].tolist()
    assert boosted.answer(history, {"n": 3}).to_pandas().equals(table)


def test_filters_that_cannot_be_met_say_why(boosted):
    assert "Did you mean 'category'" in message(boosted.recommend, where={"categry": "toys"})
    assert "Toys" in message(boosted.recommend, where={"category": "boats"})
    assert "COLUMN=VALUE" in message(boosted.recommend, where="toys")
    assert "none of the allowed" in message(boosted.recommend, only=["zz"])
    assert "No item passes" in message(boosted.recommend, only=[1], exclude=[1])
    assert "catalogue" in message(events.fit(LOG[:200]).recommend, where={"category": "toys"})
    assert "whole length" in message(boosted.recommend, n=2.5)


def test_a_request_with_what_nothing_reads_is_refused_by_name(model):
    assert "'item_id'" in message(model.answer, pd.DataFrame({"user": [1], "item_id": [2]}), {})
    assert "'category'" in message(model.answer, pd.DataFrame({"user": [1]}), {"category": "toys"})
    similar = model.answer(pd.DataFrame({"item": [3, 4]}), {"n": 2}).to_pandas()
    assert similar["similar_to"].tolist() == ["3", "3", "4", "4"]


def test_a_catalogue_is_joined_by_id_and_one_that_matches_nothing_is_an_error(boosted):
    assert "No id in the table" in message(
        boosted.with_items, ITEMS.assign(**{"Item-ID": "x" + ITEMS["name"]})
    )
    today = boosted.with_items(
        pd.DataFrame({"id": range(150), "sku": range(1, 151), "in_stock": [1] * 20 + [0] * 130})
    )
    lists = today.recommend([5], where={"in_stock": True})
    assert lists["item"].astype(int).le(20).all() and (lists["title"] == "Thing " + lists["item"]).all()


@pytest.mark.parametrize(
    "text",
    [
        "Fallout 4\nA, B\n007\n",
        '\ufeffitem\r\nFallout 4\r\n\r\n"A, B"\r\n007',
        "note;Item\nx;Fallout 4\ny;A, B\nz;007\n",
    ],
)
def test_a_file_of_ids_as_people_save_it(tmp_path, text):
    ids = pd.Index(["Fallout 4", "A, B", "007", "7"])
    (tmp_path / "ids.csv").write_text(text)
    assert read_item_ids(tmp_path / "ids.csv", ids).tolist() == ids[:3].tolist()


@pytest.mark.parametrize("text", ["", "\n", "item\n"])
def test_a_file_of_no_ids_excludes_nothing(tmp_path, text):
    (tmp_path / "ids.csv").write_text(text)
    assert read_item_ids(tmp_path / "ids.csv", pd.Index(["a"])).empty
