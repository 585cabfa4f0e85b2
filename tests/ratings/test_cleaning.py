import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import message, read_ratings, triples


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("cleaning") / "ratings.csv"

    def read(text, **settings):
        path.write_text(text, encoding="utf-8")
        return read_ratings(path, **settings)

    return read


def long(values):
    return "user,item,rating\n" + "".join(f"u{at % 7},i{at},{value}\n" for at, value in enumerate(values))


def test_the_later_of_two_ratings_stands(read):
    for text in ("a,x,2,1\na,x,5,2", "a,x,5,2\na,x,2,1", "a,x,5,13/01/2021\na,x,2,02/03/2020"):
        ratings, audit, *_ = read(f"user,item,rating,time\n{text}\n")
        assert triples(ratings) == [("a", "x", 5)]
        assert audit.rows() == {"read": 2, "kept": 1, "dropped": {"replaced by a later rating": 1}}
    assert triples(read("a,x,2\na,x,5\n").ratings) == [("a", "x", 5)]


def test_zeros_in_a_sheet_are_ratings_and_a_blank_is_not(read):
    ratings, audit, *_ = read("user,x,y,z\na,0,0,\nb,0,5,3\n")
    assert triples(ratings)[:2] == [("a", "x", 0), ("a", "y", 0)] and audit.read == 5


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([0] * 30 + list(range(1, 11)), 0),
        ([*range(-10, 11), 99, 99], 99),
        ([1, 2, 3, 4, 5, -1], -1),
        ([1, 2, 3, -999], -999),
    ],
)
def test_a_likely_code_for_not_rated_stops_and_asks(read, values, code):
    assert f"data.missing=[{code}]" in message(read, long(values))
    assert read(long(values), missing=[]).audit.kept == len(values)
    assert read(long(values), missing=[code]).audit.dropped == {"marked as not rated": values.count(code)}


@pytest.mark.parametrize(
    "values", [range(11), [0, 0, 0, 1], [-1, 0, 1], [-2, -1, 0, 1, 2], [1, 2, 10], [20, 40, 60, 100]]
)
def test_ordinary_scales_raise_no_question(read, values):
    assert read(long(values)).audit.kept == len(values)


def test_ratings_off_the_scale_are_refused_with_their_lines(read):
    text = message(read, long([3, -10, 4, 9]), scale=[1, 5])
    assert "line 3 (-10)" in text and "line 5 (9)" in text


def test_columns_that_describe_a_film_are_not_users(read):
    ratings, *_ = read("Film,Year,IMDB_Rating,ann,bob\nHeat,1995,8.3,5,\nUp,2009,8.2,3,4\n")
    assert triples(ratings) == [("ann", "Heat", 5), ("ann", "Up", 3), ("bob", "Up", 4)]


@pytest.mark.parametrize("values", [(120, 95), (4.3, 3.9)])
def test_an_unknown_column_unlike_the_ratings_is_asked_about(read, values):
    text = f"Film,Mystery,ann,bob,cy\nHeat,{values[0]},5,,2\nUp,{values[1]},3,4,1\n"
    assert 'data.ignore=["Mystery"]' in message(read, text)
    assert read(text, ignore=["Mystery"]).audit.kept == read(text, first_rating_column="ann").audit.kept == 5


def test_a_header_twice_gives_two_users_and_says_so(read):
    ratings, audit, *_ = read("Film,ann,ann\nHeat,5,1\n")
    assert triples(ratings) == [("ann", "Heat", 5), ("ann (2)", "Heat", 1)] and "kept apart" in " ".join(
        audit.notes
    )


def test_two_films_with_one_title_are_two_items(read):
    ratings, _, titles, _ = read("index,Film,ann\n0,Heat,5\n1,Heat,2\n", layout="wide")
    assert triples(ratings) == [("ann", "0", 5), ("ann", "1", 2)] and titles.to_dict() == {
        "0": "Heat",
        "1": "Heat",
    }


@pytest.mark.parametrize(
    "text",
    ["movie,1,2\n7,5,\n8,3,4", "UserID,7,8\n1,5,3\n2,,4", "Rating,Movie ID,user_id\n5,7,1\n3,8,1\n4,8,2",
     "1 7  5\n1 8  3\n2 8  "
     "4", "1,7,881250949,5\n1,8,881250949,3\n2,8,881250949,4", "who,item,rating\n1,7,5\n1,8,3\n2,8,4",
     ",user,item,rating\n0,1,7,5\n1,1,8,3\n2,2,8,4", "movie,1,2\n7,5\n8,3,4"],
)  # fmt: skip
def test_the_layout_is_worked_out_where_it_is_clear(read, text):
    assert triples(read(text).ratings) == [("1", "7", 5), ("1", "8", 3), ("2", "8", 4)]


@pytest.mark.parametrize(
    ("text", "setting"),
    [
        (",a,b,c,d\nw,1,2,3,4\nx,5,,3,2", "data.rows"),
        ("who,what,liking\n1,7,5\n1,8,3\n2,8,4", "data.user"),
        ("a,1,2\nb,3,4\nc,5,1", "data.layout"),
        ("user,item,taste,looks\na,x,1,2", "data.rating"),
        ("who,11,12,13,14\na,1,2,2,4\nb,3,3,,1", "data.header"),
    ],
)
def test_an_unclear_layout_stops_and_names_the_setting(read, text, setting):
    assert f"--set {setting}=" in message(read, text)


def test_a_row_that_ends_early_is_mentioned(read):
    assert "Line 2 ends early" in " ".join(read("movie,ann,bob\nHeat,5\nUp,3,4").audit.notes)


def test_ids_that_look_alike_stay_apart_and_are_named(read):
    ratings, audit, *_ = read("user,item,rating\neve,x,1\nEVE,x,2\n")
    assert len(ratings.user_ids) == 2 and "'EVE'" in audit.notes[-1]


def test_rejected_rows_keep_their_line_and_too_many_stop_the_run(read):
    text = (
        long([3] * 50)
        + "\nu1,bad,good\nu2,,4\nu3,i,4,5,6\n"
        + long([4] * 50).partition("\n")[2].replace("i", "j")
    )
    rejected = sorted(read(text).audit.rejected)
    assert [(row.line, row.text) for row in rejected] == [
        (53, "u1, bad, good"),
        (54, "u2, , 4"),
        (55, "u3,i,4,5,6"),
    ]
    assert "line 3" in (refusal := message(read, long([3, "good", 4]))) and "5%" in refusal


@given(
    st.lists(
        st.tuples(
            *[st.sampled_from(["a", "b", "007", "7", ""])] * 2, st.sampled_from(["1", "2.5", "0", "", "x"])
        )
    )
)
def test_rows_read_equal_rows_kept_plus_rows_dropped(read, rows):
    rows = [("z", "z", "1"), *(row for row in rows if any(row))]
    ratings, audit, *_ = read(
        "user,item,rating\n" + "\n".join(map(",".join, rows)), missing=[0], max_rejected=1
    )
    latest = {
        (user, item): float(value) for user, item, value in rows if user and item and value in ("1", "2.5")
    }
    assert triples(ratings) == sorted((*pair, value) for pair, value in latest.items())
    assert audit.read == len(rows) == len(ratings) + sum(audit.dropped.values())
    assert np.all(ratings.user_counts > 0) and np.all(ratings.item_counts > 0)
