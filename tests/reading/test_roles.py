"""A layout and a role need evidence. Without it there is a question, whose answer gives the right reading."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fitmill import events, loans, ratings
from fitmill.core.errors import InputError
from fitmill.events import cleaning as event_cleaning
from fitmill.events.settings import EventsData
from fitmill.ratings import cleaning
from fitmill.ratings.settings import DataSettings
from fitmill.storage.output import write_output
from harness import as_raw, check, message, read_ratings, triples


def make_table(users=40, items=25, each=10, top=5, seed=0):
    random = np.random.default_rng(seed)
    pairs = [(user + 1, item + 1) for user in range(users) for item in random.choice(items, each, False)]
    return pd.DataFrame(pairs, columns=["user", "item"]).assign(
        rating=random.integers(1, top + 1, len(pairs))
    )


TABLE = make_table()
QUICK = {"algorithm": "als", "factors": 2, "iterations": 2}
NAMES = {
    "user": ["userID", "Customer", "who", "author_id", "a", "col1", "account"],
    "item": ["movie_id", "ISBN", "what", "dish_id", "b", "col2", "thing"],
    "rating": ["rating", "Stars", "liking", "weight", "c", "col3", "event"],
    "extra": ["helpful", "year", "d", "col4", "price"],
}


def first_advice(refusal):
    return shlex.split(re.search(r"With (--set .*) it is read as", refusal)[1])


@settings(max_examples=300)
@given(
    st.fixed_dictionaries({role: st.sampled_from(names) for role, names in NAMES.items()}),
    st.permutations(list(NAMES)),
    st.tuples(
        st.integers(3, 150),
        st.sampled_from([4, 9, 30, 400]),
        st.integers(2, 4),
        st.sampled_from([5, 10, 100]),
    ),
    st.sets(st.sampled_from(["user", "item"])),
    st.booleans(),
)
def test_no_column_takes_anothers_role_in_silence(names, order, shape, as_text, has_extra):
    table = make_table(*shape)
    table = table.assign(
        extra=np.arange(len(table)) % 4, **{role: role[0] + table[role].astype(str) for role in as_text}
    )
    given = table[[role for role in order if has_extra or role != "extra"]].rename(columns=names)
    expected = sorted(zip(table["user"].astype(str), table["item"].astype(str), table["rating"], strict=True))
    try:
        cleaned = cleaning.clean([as_raw(given)], DataSettings())
    except InputError as refusal:
        assert "--set data." in str(refusal) and "is a wide sheet" not in str(refusal)
        cleaned = cleaning.clean(
            [as_raw(given)], DataSettings(**{role: names[role] for role in table.columns[:3]})
        )
    assert cleaned.layout == "long" and triples(cleaned.ratings) == expected
    try:
        columns = event_cleaning.clean([as_raw(given)], EventsData()).columns
    except InputError as refusal:
        assert "--set data." in str(refusal)
    else:
        assert (columns["user"], columns["item"]) == (names["user"], names["item"])


@given(
    st.integers(2, 60), st.integers(2, 30), st.sampled_from([5, 10, 100]), st.floats(0, 0.7), st.booleans()
)
def test_a_sheet_is_read_as_one_or_asked_about(rows, columns, top, blanks, is_named):
    random = np.random.default_rng(rows)
    cells = np.where(
        random.random((rows, columns)) < blanks, np.nan, random.integers(1, top + 1, (rows, columns))
    )
    cells[0, 0] = top
    sheet = pd.DataFrame(cells).add_prefix("film " if is_named else "x").assign(user=np.arange(rows) + 1)
    try:
        cleaned = cleaning.clean([as_raw(sheet)], DataSettings(missing=[]))
    except InputError as refusal:
        assert re.search("data.(rows|ignore|layout)", str(refusal))
        assert top > 10 or rows < 5 or columns < 5
    else:
        assert cleaned.layout == "wide" and len(cleaned.ratings) == np.isfinite(cells).sum()


def test_a_question_shows_the_rows_under_each_answer(tmp_path):
    TABLE[["item", "user", "rating"]].set_axis(["dish id", "cook", "rating"], axis=1).to_csv(
        tmp_path / "a.csv", index=False
    )
    refusal = check(tmp_path, "ratings", "a.csv")
    user, item, rating = TABLE.iloc[0]
    assert re.search(
        rf"With --set data.user=cook it is read as:\s+user item rating\s+{user}\s+{item}\s+{rating}\n",
        refusal,
    )
    assert check(tmp_path, "ratings", "a.csv", "--set", "data.user=cook")["users"] == 40
    assert check(tmp_path, "ratings", "a.csv", *first_advice(refusal))["users"] == 25


def test_without_a_header_a_scale_is_not_taken_for_ids(tmp_path):
    TABLE[["user", "rating", "item"]].to_csv(tmp_path / "a.csv", index=False, header=False)
    read = check(tmp_path, "ratings", "a.csv", *first_advice(check(tmp_path, "ratings", "a.csv")))
    assert (read["users"], read["items"], read["scale"]) == (40, 25, [1, 5])


def test_five_columns_without_a_header_lead_to_their_reading(tmp_path):
    log = TABLE.assign(
        item="Game " + TABLE["item"].astype(str), rating="play", hours=TABLE["rating"] / 3, zero=0
    )
    log.to_csv(tmp_path / "a.csv", index=False, header=False)
    refusal = check(tmp_path, "ratings", "a.csv")
    assert (
        first_advice(refusal) == ["--set", "data.rating=4"] and "events" in refusal and "sheet" not in refusal
    )
    assert check(tmp_path, "events", "a.csv")["columns"] == {
        "user": "1",
        "item": "2",
        "amount": "4",
        "event": "3",
    }


@pytest.mark.parametrize("name", ["weight", "event", "Quantity", "UnitPrice"])
def test_another_measure_is_not_a_rating_unless_it_is_named_so(name):
    table = TABLE.rename(columns={"rating": name})
    assert "fitmill events" in message(ratings.fit, table)
    assert ratings.fit(table, rating=name, **QUICK).scale == (1, 5)


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame(
            {"id": range(90), "name": [f"Vase {n}" for n in range(90)], "cost": range(500, 9500, 100)}
        ),
        pd.DataFrame(
            {"Book Id": range(50), "My Rating": np.arange(50) % 5, "Shelf": np.arange(50) % 9, "Read": 1}
        ),
        pd.DataFrame(np.random.default_rng(0).lognormal(np.arange(12), 1, (90, 12))).add_prefix("x"),
    ],
    ids=["a catalogue", "one reader's export", "measurements"],
)
@pytest.mark.parametrize("fit", [ratings.fit, events.fit])
def test_another_kind_of_table_gets_no_reading(table, fit):
    assert "no column clearly holds the user" in message(fit, table)


@pytest.mark.parametrize(
    ("table", "flaw"),
    [
        (TABLE.assign(item=TABLE["item"] % 3, user=np.arange(400) // 2), "only 3 items"),
        (TABLE.assign(user=np.arange(400)), "a user of its own"),
        (pd.concat([TABLE] * 3), "only 400 of 1,200 rows kept"),
    ],
)
def test_an_unlikely_outcome_stops_until_it_is_confirmed(table, flaw):
    assert flaw in (refusal := message(ratings.fit, table)) and '"data.confirmed": True' in refusal
    assert ratings.fit(table, settings={"data.confirmed": True}, **QUICK).audit.read == len(table)


def test_a_log_that_mostly_lacks_users_stops():
    log = TABLE.assign(user=TABLE["user"].where(np.arange(400) % 3 == 0))
    assert "266 no user" in message(events.fit, log)


@pytest.mark.parametrize(
    "users",
    [
        (7.65e16 + TABLE["user"] * 1e11).map("{:.5E}".format),
        7.65e16 + TABLE["user"],
        (TABLE["user"] + 2**25).astype(np.float32),
    ],
)
@pytest.mark.parametrize("fit", [ratings.fit, events.fit])
def test_ids_that_have_lost_digits_are_refused(users, fit):
    assert "lost digits" in message(fit, TABLE.assign(user=users))


def test_long_whole_ids_and_short_exponents_are_exact():
    for users in (TABLE["user"] + 76561197960265728, TABLE["user"].astype(str).replace("1", "1e+05")):
        assert len(cleaning.clean([as_raw(TABLE.assign(user=users))], DataSettings()).ratings.user_ids) == 40


def test_a_zero_that_is_commoner_than_one_is_asked_about():
    def read(counts):
        table = make_table(100).assign(rating=np.repeat(np.arange(6), counts))
        return cleaning.clean([as_raw(table)], DataSettings())

    assert "data.missing=[0]" in message(read, [160, 60, 120, 300, 260, 100])
    assert read([175, 160, 165, 170, 165, 165]).ratings.scale == (0, 5)


def test_an_id_does_not_depend_on_its_neighbours():
    model = ratings.fit(TABLE.assign(item=(TABLE["item"] / 2).astype(str)), **QUICK)
    for items in (["1.0"], ["1.0", "1.5"], [1.0]):
        assert model.predict_table([1] * len(items), items)["source"].eq("model").all()
    assert set(model.recommend([999], only=["2.0"])["item"]) == {"2.0"}
    assert ratings.fit(TABLE, **QUICK).predict_table(["1.0", "x"], ["2.0", "x"])["source"][0] == "model"


def test_ids_that_were_defused_in_a_written_file_are_known_again(tmp_path):
    table = TABLE.assign(user="@" + TABLE["user"].astype(str), item="-g" + TABLE["item"].astype(str))
    model = ratings.fit(table, **QUICK)
    write_output(tmp_path / "lists.csv", [lists := model.recommend(n=2)])
    written = pd.read_csv(tmp_path / "lists.csv")
    assert written["user"][0] == "'@1"
    again = model.predict_table(written["user"], written["item"])
    assert again["source"].eq("model").all() and again["item"].tolist() == lists["item"].tolist()
    assert not set(model.recommend(["@1"], exclude=written["item"][:2])["item"]) & set(lists["item"][:2])


def test_a_spreadsheets_serial_dates_are_dates_and_a_counter_is_not():
    def read(**times):
        return event_cleaning.clean(
            [as_raw(TABLE.assign(**times))], EventsData(time=next(iter(times)))
        ).log.times

    assert read(date=45_658 + np.arange(400))[1] == pd.Timestamp("2025-01-02").timestamp()
    assert read(step=45_658 + np.arange(400))[1] == 45_659


def test_a_surveys_second_header_is_no_respondent(tmp_path):
    text = "userid,q1,q2,q3\nYour name,Heat (1995),Up (2009),Ran (1985)\nann,5,,1\nbob,2,3,4\ncy,1,1,\n"
    (tmp_path / "survey.csv").write_text(text)
    read = read_ratings(tmp_path / "survey.csv")
    assert (
        list(read.ratings.user_ids) == ["cy", "ann", "bob"]
        and "Not part of the table: line 2." in read.audit.notes
    )


class TestLoans:
    random = np.random.default_rng(0)
    bad = random.random(400) < 0.2
    book = pd.DataFrame(
        {"income": random.lognormal(10, 1, 400).round(), "debt": random.random(400), "default": bad * 1}
    )

    def check(self, folder, book, *more):
        book.to_csv(folder / "book.csv", index=False)
        return check(folder, "loans", "book.csv", "--set", "label.column=default", *more)

    @pytest.mark.parametrize(("good", "bad"), [(".00", "1.00"), ("0,0", "1,0")])
    def test_a_label_is_its_number(self, tmp_path, good, bad):
        assert (
            self.check(tmp_path, self.book.assign(default=np.where(self.bad, bad, good)))["bad"]
            == self.bad.sum()
        )

    def test_a_minus_is_a_label_beside_a_plus_and_else_a_blank(self, tmp_path):
        signs = self.book.assign(default=np.where(self.bad, "-", "+"))
        assert "holds +, -" in self.check(tmp_path, signs)
        read = self.check(tmp_path, signs, "--set", "label.bad=-")
        assert (read["bad"], read["rows"]["kept"]) == (self.bad.sum(), 400)
        dashed = self.book.assign(default=["-"] * 10 + list(self.book["default"][10:]))
        assert self.check(tmp_path, dashed)["rows"]["dropped"] == {"no label": 10}

    def test_an_infinite_ratio_is_a_blank(self):
        book = self.book.assign(
            cover=np.where(self.bad, np.inf, self.book["debt"]) * np.sign(self.book["debt"] - 0.1)
        )
        options = {"label": {"column": "default"}, "rounds": 5, "columns": {"include": ["cover"]}}
        models = [
            loans.fit(each, **options) for each in (book.astype(str), book.replace([np.inf, -np.inf], np.nan))
        ]
        np.testing.assert_array_equal(*(loans.score(model, book)["probability"] for model in models))
        assert models[0].audit.kept == 400

    def test_distinct_numbers_under_an_ids_name_are_an_id(self, tmp_path):
        numbers = self.random.choice(10**6, 400, False)
        columns = self.check(tmp_path, self.book.assign(systemloanid=numbers, amountpaid=numbers))["columns"]
        assert {each["column"] for each in columns if each["used"]} == {"income", "debt", "amountpaid"}


READ = {
    "ratings": r"ml-100k/u(\.data|1\.)|(1m|ings)/ratings[.-]|class-sheet|book-crossing/.*csv|jester",
    "events": r"ml-100k/u(\.data|1\.)|ml-1m/ratings|movietweetings/ratings|book-crossing/.*csv|events/",
    "loans": r"LoanStats|late-2011|oct-2016|2016q2|dec-2018|credit-risk",
}


@pytest.mark.parametrize("pipeline", READ)
def test_each_real_table_is_read_only_by_its_own_pipelines(real, tmp_path, pipeline):
    """The first advice is followed, as a user would."""
    for path in real.glob("*/**/*.*"):
        if re.match(r"u[2-5]\.|README|TERMS", path.name) or path.is_dir():
            continue
        result = check(tmp_path, pipeline, path)
        if isinstance(result, str) and (advice := re.search(r"--set '?(data\.\w+=(?!COLUMN)[^' ]+)", result)):
            result = (
                check(tmp_path, pipeline, path, "--set", advice[1])
                if "confirmed" not in advice[1]
                else result
            )
        assert isinstance(result, dict) == bool(re.search(READ[pipeline], str(path))), (path, result)
