import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitmill.core.dates import parse_dates
from fitmill.core.numbers import parse_numbers
from fitmill.core.text import as_column, factorize_ids, find_positions, to_text
from harness import as_raw, message


def column(*texts):
    return pa.chunked_array([texts], pa.string())


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        (" 10.65%", None, 10.65),
        ("$5,000.50", None, 5000.5),
        ("4,5", None, 4.5),
        ("1.234,5", None, 1234.5),
        ("1 234,5", None, 1234.5),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("0,125", None, 0.125),
        ("\u22123", None, -3),
        ("\uff14", None, 4),
        ("1e3", ",", 1000),
        ("1'000", None, 1000),
    ],
)
def test_numbers_as_people_write_them(text, decimal, number):
    assert parse_numbers(column(text), decimal)[0][0] == pytest.approx(number)


def test_blanks_are_told_from_unreadable_cells():
    values, unreadable = parse_numbers(column("1", None, "n/a", "good", "inf", "1,2,3", "1e999"), None)
    assert np.isnan(values).tolist() == [False] + [True] * 6
    assert unreadable.tolist() == [False, False, False, True, True, True, True]


def test_a_comma_with_two_readings_is_asked_about():
    raw = as_raw(pd.DataFrame({"amount": ["5", "1,234"]}))
    assert "line 1" in (text := message(raw.numbers, "amount")) and "data.decimal" in text


@given(st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1), st.sampled_from([".,", ",.", ", "]))
def test_formatted_numbers_read_back(numbers, marks):
    texts = [f"{number:,.2f}".translate(str.maketrans(".,", marks)) for number in numbers]
    assert parse_numbers(column(*texts), None)[0].tolist() == [float(number) for number in numbers]


@pytest.mark.parametrize(
    ("text", "month"),
    [("Dec-2011", "2011-12"), ("Jan-65", "1965-01"), ("16-Jun", "2016-06"), ("Oct-99", "1999-10"),
     ("5-Feb", "2005-02"), ("2011-12-01", "2011-12"), ("2011-12", "2011-12"), ("December 2011", "2011-12"),
     ("31/12/2011", "2011-12"), ("12/31/2011", "2011-12"), ("01.12.2011", "2011-12"), ("40878", "2011-12"),
     ("201112", "2011-12"), ("20111201", "2011-12"), ("1 Dec 2011", "2011-12"), ("12/2011", "2011-12"),
     ("2011-12-01T10:00:00Z", "2011-12"), ("soon", "NaT")],
)  # fmt: skip
def test_dates_as_people_write_them(text, month):
    assert str(parse_dates(column(text), None)[0].astype("datetime64[M]")[0]) == month


@pytest.mark.parametrize(
    "form",
    ["%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M:%S", "%d.%m.%y %H:%M", "%-m/%-d/%Y %-I:%M %p", "%b %d, %Y %H:%M",
     "%d %B %Y %H:%M", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%SZ"],
)  # fmt: skip
@pytest.mark.parametrize("first", ["2001-01-01 01:01", "2012-12-12 12:12", "2020-05-20 20:20"])
def test_a_column_of_times_reads_back_whatever_its_first_one_is(form, first):
    times = pd.DatetimeIndex([first, *pd.date_range("1999-01-01", periods=300, freq="45007min")])
    read = parse_dates(column(*times.strftime(form), "March 3, 2003"), None)[0]
    assert read.tolist() == [*times, pd.Timestamp("2003-03-03")]


def test_times_with_a_type_or_a_zone_are_read_in_utc():
    noon = pd.Series(pd.to_datetime(["2020-01-05 12:00:00.5", None]))
    zoned = noon.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    for values in (noon, zoned, ["2020-01-05 12:00:00", None], ["2020-01-05T21:00:00+09:00", None]):
        dates, unreadable = parse_dates(as_column(values), None)
        assert list(map(str, dates)) == ["2020-01-05T12:00:00", "NaT"] and not unreadable.any()


def test_plain_numbers_and_decorated_ones_share_a_column():
    values, unreadable = parse_numbers(column("12", "-4,5", "1.234", "€ 7,25", "n/a", "x"), None)
    assert values[:4].tolist() == [12, -4.5, 1234, 7.25] and unreadable.tolist() == [False] * 5 + [True]


def test_day_or_month_first_comes_from_the_column_or_is_asked_about():
    assert str(parse_dates(column("01/02/2024", "13/02/2024"), None)[0][0]).startswith("2024-02-01")
    assert str(parse_dates(column("01/02/2024", "02/13/2024"), None)[0][0]).startswith("2024-01-02")
    assert "data.day_first" in message(as_raw(pd.DataFrame({"day": ["01/02/2024"]})).dates, "day")


def test_an_id_is_the_same_text_however_it_arrives():
    for values in (
        [196],
        [196.0],
        ["196"],
        [" 196 "],
        ["196.0"],
        pd.Categorical(["196"]),
        np.array([196], "u2"),
    ):
        assert to_text(as_column(values)).tolist() == ["196"]
    assert to_text(as_column(["007", 7, "NA", "e\u0301"])).tolist() == ["007", "7", "NA", "\u00e9"]


@given(st.lists(st.integers(-2, 12) | st.integers(0, 2**63 - 1), min_size=1, max_size=30))
def test_ids_get_the_same_positions_as_numbers_and_as_text(numbers):
    texts = list(map(str, numbers))
    (codes, ids), (text_codes, text_ids) = (factorize_ids(as_column(each)) for each in (numbers, texts))
    assert codes.tolist() == text_codes.tolist() and ids.tolist() == text_ids.tolist()
    assert find_positions(pd.Index([*texts, "other"]), ids).tolist() == [*codes, -1]
