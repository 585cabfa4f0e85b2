"""Folders, patterns, partitions, and the forms that have types."""

import bz2
import json
import pickle
import sqlite3

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fitmill.core.settings import FileSettings
from fitmill.loans.sample import generate_loans
from fitmill.ratings.sample import generate_ratings
from fitmill.reading.files import read_raw_table
from fitmill.reading.sources import list_files
from harness import check, message, read_ratings, triples

RATINGS = generate_ratings(60, 40, 900)
LOANS = generate_loans(900)


def names(*paths):
    return [file.name for file in list_files(paths)]


def touch(folder, *files):
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("user,item,rating\n")


def test_a_folder_or_a_pattern_gives_its_data_files_once_and_in_order(tmp_path):
    folder = tmp_path / "odd [name]"
    touch(folder, "day10.csv", "day9.csv", "old/day1.csv", "README.md", "_SUCCESS", ".a.crc", "~$day9.csv")
    assert names(folder) == ["day9.csv", "day10.csv", "day1.csv"]
    assert names(folder / "*.csv") == names(folder / "day9.csv", folder / "d*") == ["day9.csv", "day10.csv"]
    assert names(folder / "**" / "day1*.csv") == ["day10.csv", "day1.csv"]
    touch(folder, "old/day9.csv")
    assert names(folder / "**" / "day9.csv") == ["day9.csv", "old/day9.csv"]


def test_data_whose_name_begins_like_a_licence_is_read(tmp_path):
    touch(tmp_path, "LICENSE.txt", "licenses-sold.csv", "readmes.csv")
    assert names(tmp_path) == ["licenses-sold.csv", "readmes.csv"]


def test_what_names_no_data_says_why(tmp_path):
    touch(tmp_path, "empty/README", "lake/_delta_log/0.json", "lake/part.parquet")
    for name, cause in [("empty", "no file of data"), ("*.csv", "No file matches"), ("lake", "Delta")]:
        assert cause in message(list_files, [tmp_path / name])
    for text in ("SELECT * FROM loans", "postgresql://ann:secret@db/loans"):
        assert "NAME.sql" in (refusal := message(list_files, [tmp_path / text])) and "secret" not in refusal


@pytest.mark.parametrize(("pipeline", "table"), [("ratings", RATINGS), ("events", RATINGS), ("loans", LOANS)])
def test_daily_files_read_as_one_and_each_is_counted(tmp_path, pipeline, table):
    (days := tmp_path / "days").mkdir()
    table.to_csv(tmp_path / "whole.csv", index=False)
    table[:3].to_csv(days / "1.csv", index=False)
    table[:0].to_csv(days / "2.csv", index=False)
    table[3:500].iloc[:, ::-1].to_csv(days / "3.csv.gz", index=False, sep=";")
    table[500:].to_parquet(days / "4.parquet")
    whole, parts = check(tmp_path, pipeline, "whole.csv"), check(tmp_path, pipeline, "days")
    counts = parts["files"]
    assert [each["kept"] for each in counts.values()] == [3, 0, 497, len(table) - 500]
    assert "No row was kept from 2.csv." in parts["notes"]
    assert parts | {"notes": None, "files": None} == whole | {"notes": None, "files": None}
    assert check(tmp_path, pipeline, "days/*.csv*")["rows"]["kept"] == 500


def test_a_partition_gives_back_its_column(tmp_path):
    LOANS.to_parquet(tmp_path / "book", partition_cols=["loan_status", "term"])
    LOANS.to_parquet(tmp_path / "whole.parquet")
    whole, parts = check(tmp_path, "loans", "whole.parquet"), check(tmp_path, "loans", "book")
    assert len(parts["files"]) == 4
    assert (parts["bad"], parts["rows"]["kept"]) == (whole["bad"], len(LOANS))
    assert sorted(map(str, parts["columns"])) == sorted(map(str, whole["columns"]))


def test_a_loan_column_is_judged_on_all_files(tmp_path):
    book = LOANS[["annual_inc", "dti"]].assign(bad=LOANS["loan_status"] == "Charged Off")
    book[:100].assign(dti=np.nan).to_csv(tmp_path / "1.csv", index=False)
    book[100:].to_csv(tmp_path / "2.csv", index=False)
    columns = check(tmp_path, "loans", "*.csv", "--set", "label.column=bad")["columns"]
    assert [each["column"] for each in columns if each["used"]] == ["annual_inc", "dti"]


def test_a_later_file_replaces_a_rating_and_a_fault_names_its_file(tmp_path):
    for name, table in (("a", RATINGS), ("b", RATINGS[:5].assign(rating=1)), ("c", RATINGS)):
        table.drop(columns="timestamp").to_csv(tmp_path / f"{name}.csv", index=False)
    assert [each["kept"] for each in check(tmp_path, "ratings", "[ab].csv")["files"].values()] == [
        len(RATINGS) - 5,
        5,
    ]
    assert check(tmp_path, "ratings", "*.csv")["rows"]["kept"] == len(RATINGS)
    (tmp_path / "d.csv").write_text("user,item,rating\n1,1,3\n1,2,-999\n")
    assert "line 3 of d.csv" in check(tmp_path, "ratings", "*.csv")
    RATINGS.to_csv(tmp_path / "d.csv", index=False)
    assert "d.csv has times, and c.csv has none" in check(tmp_path, "ratings", "*.csv")


WRITERS = {
    "Feather": lambda table, path: table.to_feather(path),
    "Stata 114": lambda table, path: table.to_stata(path, write_index=False),
    "Stata 118": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "SAS transport": lambda table, path: pyreadstat.write_xport(table, str(path), file_format_version=5),
}


@pytest.mark.parametrize("form", WRITERS)
def test_typed_forms_read_as_their_csv(tmp_path, form):
    table = RATINGS.drop(columns="timestamp").assign(
        user=RATINGS["user"] - 1, item="i" + RATINGS["item"].astype(str)
    )
    table.to_csv(tmp_path / "plain.csv", index=False)
    WRITERS[form](table, path := tmp_path / "table.bin")
    assert triples(read_ratings(path).ratings) == triples(read_ratings(tmp_path / "plain.csv").ratings)
    path.write_bytes(path.read_bytes()[:150])
    assert f"cannot be read as a {form.split()[0]}" in message(read_ratings, path)


def test_another_form_is_named(tmp_path):
    sqlite3.connect(tmp_path / "SQLite").execute("create table loans (id)").connection.close()
    pyreadstat.write_sav(RATINGS, str(tmp_path / "SPSS"))
    (tmp_path / "ARFF").write_text("% A remark\n\n@RELATION loans\n@attribute income numeric\n@data\n1\n")
    (tmp_path / "pickle").write_bytes(pickle.dumps([1]))
    (tmp_path / "bzip2").write_bytes(bz2.compress(b"a,b\n"))
    for path in tmp_path.iterdir():
        assert path.name in message(read_ratings, path).removeprefix(path.name)


@pytest.mark.parametrize("form", ["parquet", "jsonl", "feather"])
def test_the_limit_on_a_cell_holds_in_every_form(tmp_path, form):
    records = [{"user": "a", "item": "x"}, {"user": "b", "item": "y" * 200_000}]
    if form == "jsonl":
        (tmp_path / form).write_text("\n".join(map(json.dumps, records)))
    else:
        getattr(pd.DataFrame(records), f"to_{form}")(tmp_path / form)
    refusal = message(read_raw_table, tmp_path / form, FileSettings(), ())
    assert "line 2, column item" in refusal and "100,000" in refusal
