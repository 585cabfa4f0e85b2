import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fitmill.core import limits
from fitmill.core.settings import FileSettings
from fitmill.loans.data import cleaning, columns
from fitmill.loans.sample import generate_loans
from fitmill.loans.settings import LoansSettings
from fitmill.ratings import names
from fitmill.reading.delimited import Request
from fitmill.reading.files import read_partitions, read_raw_table
from fitmill.reading.sources import DataFile
from harness import message, read_ratings, triples

LONG = pd.DataFrame(
    [(user, item, 1 + (u * 3 + i) % 8 / 2) for u, user in enumerate(["007", "7", "NA", "Zoë"])
     for i, item in enumerate(["Léon", "Up, Up", "O'Brien", 'The "Thing"']) if u != i],
    columns=["user", "item", "rating"],
)  # fmt: skip
WIDE = LONG.pivot(index="item", columns="user", values="rating").rename_axis("Film").reset_index()
LOANS = generate_loans(60)


def text(frame, **options):
    return frame.to_csv(index=False, **options)


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("folder/table.csv", content)
        archive.writestr("__MACOSX/._table.csv", "junk")
    return buffer.getvalue()


def workbook(frame, **options):
    frame.to_excel(buffer := io.BytesIO(), index=False, **options)
    return buffer.getvalue()


FORMS = {
    "semicolons and decimal commas": lambda frame: text(frame, sep=";", decimal=","),
    "quoted decimal commas": lambda frame: text(frame, decimal=","),
    "tabs": lambda frame: text(frame, sep="\t"),
    "pipes": lambda frame: text(frame, sep="|"),
    "spaces": lambda frame: text(frame, sep=" ", quoting=csv.QUOTE_ALL),
    "double colons": lambda frame: text(frame, sep="\t").replace("\t", "::"),
    "a space after each separator": lambda frame: text(frame, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "Windows line ends": lambda frame: text(frame, lineterminator="\r\n"),
    "old Mac line ends": lambda frame: text(frame, lineterminator="\r"),
    "byte-order mark": lambda frame: text(frame, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "UTF-16": lambda frame: text(frame, sep="\t").encode("utf-16"),
    "Windows-1252": lambda frame: text(frame).encode("cp1252"),
    "title and footer": lambda frame: f"Our export, 2024\n\n{text(frame)}\nEnd of the export\n",
    "padded title": lambda frame: f"Our export{',' * (frame.shape[1] - 1)}\n{text(frame)}",
    "empty rows": lambda frame: text(frame).replace("\n", f"\n\n{',' * (frame.shape[1] - 1)}\n"),
    "totals": lambda frame: f"{text(frame)}Total{',9' * (frame.shape[1] - 1)}\n",
    "header again": lambda frame: text(frame[:2]) + text(frame[2:]),
    "units": lambda frame: text(frame).replace("\n", f"\n{',(unit)' * (frame.shape[1] - 1)}\n", 1),
    "Excel's hint": lambda frame: "sep=;\n" + text(frame, sep=";"),
    "reversed columns": lambda frame: text(frame.iloc[:, ::-1]),
    "a trailing separator": lambda frame: text(frame).replace("\n", ",\n"),
    "gzip": lambda frame: gzip.compress(text(frame).encode()),
    "zip": lambda frame: zipped(text(frame)),
    "Parquet": lambda frame: frame.to_parquet(),
    "Excel": workbook,
    "Excel away from the corner": lambda frame: workbook(frame, startrow=3, startcol=2),
    "JSON Lines": lambda frame: frame.to_json(orient="records", lines=True),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "table.dat"

    def save(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("frame", [LONG, WIDE], ids=["long", "wide"])
def test_ratings_in_any_form_read_the_same(saved, frame, form):
    ratings, audit, *_ = read_ratings(saved(FORMS[form](frame)))
    assert triples(ratings) == sorted(LONG.itertuples(index=False, name=None))
    assert audit.rows() == {"read": 12, "kept": 12, "dropped": {}}


@pytest.mark.parametrize("form", [*FORMS, "capitals"])
def test_loans_in_any_form_read_the_same(saved, form):
    def read(content):
        settings = LoansSettings()
        raw = read_raw_table(saved(content), settings.data, columns.header_names(settings.label))
        loans = cleaning.clean_tables([raw], settings.cleaning()).loans
        return loans.features().join(loans.metadata.add_prefix("fact "))

    pd.testing.assert_frame_equal(
        read(FORMS.get(form, lambda frame: text(frame).upper())(LOANS)), read(text(LOANS))
    )


WORDS = st.text("abcXYZ019 ,;|'\"-é", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(
    st.dictionaries(st.tuples(WORDS, WORDS), st.integers(2, 10), min_size=1, max_size=25),
    st.sampled_from(sorted(FORMS)),
)
def test_any_table_in_any_form_reads_back(saved, ratings, form):
    rows = [(f"u{user}", f"i{item}", value / 2) for (user, item), value in ratings.items()]
    frame = pd.DataFrame(rows, columns=["User ID", "ITEM", "Rating"])
    if form == "a space after each separator" and any(
        '","' in user + item or '",' in user + item for user, item, _ in rows
    ):
        return  # That form's own writer would change the text.
    assert triples(read_ratings(saved(FORMS[form](frame)), missing=[]).ratings) == sorted(rows)


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        ("霸王别姬", "gb18030"),
        ("张伟", "gb18030"),
        ("Léon", "cp1252"),
        ("Peña", "cp1252"),
        ("Meë Dârî-Fuçlöfô", "utf-8"),
        ("Сази", "utf-16"),
    ],
)
@pytest.mark.parametrize("rows", [1, 120_000])
def test_the_encoding_is_found_however_late_the_first_accent_comes(saved, word, encoding, rows):
    content = "user,item,rating\n" + "ann,Heat,4\n" * rows + f"bob,{word},5\n"
    assert read_ratings(saved(content.encode(encoding))).ratings.item_ids.tolist() == ["Heat", word]


def test_json_lines_may_mix_numbers_and_text(saved):
    records = [{"user": 7, "item": "x", "rating": 4}, {"rating": "4.5", "user": "007", "item": 1}]
    assert triples(read_ratings(saved("\n".join(map(json.dumps, records)))).ratings) == [
        ("007", "1", 4.5),
        ("7", "x", 4),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (b"user,item,rating\n", "no rows"),
        (b"just some words\nand some more\n", "table.dat"),
        (bytes(range(256)) * 9, "table.dat"),
        (b"<html><body>404</body></html>", "not a table"),
        (b'user,item,rating\na,"x,1\nb,y,2\nc,z,3\n', "line 2"),
        (b'user,item,rating\na,"x,1\nb,y,2\nc,z",3\n', "line 2"),
        (gzip.compress(text(LOANS).encode())[:200], "cannot be unpacked"),
        (LONG.to_parquet()[:300], "Parquet"),
        (workbook(LONG)[:900], "cannot be unpacked"),
        (b"user,item,rating\na," + b"x" * (limits.CELL_BYTES + 1) + b",3\n", "100,000"),
        (b"1," * limits.COLUMNS + b"1\n", "20,000"),
        (b"x" * (limits.LINE_BYTES + 1), "longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_that_names_the_cause(saved, content, words):
    assert words in message(read_ratings, saved(content))


@pytest.mark.parametrize("form", ["empty rows", "title and footer", "Parquet", "JSON Lines"])
def test_pieces_add_up_to_the_whole(saved, form, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 4096)
    content = FORMS[form](pd.concat([LONG] * 2000))
    path = saved(content if form == "Parquet" else content.replace("3.5\n", "3.5,1,2\n"))
    whole, pieces = (
        read_raw_table(path, FileSettings(), names.KNOWN),
        list(read_partitions(DataFile.of(path), FileSettings(), Request(names.KNOWN, list, 20_000))),
    )
    assert len(pieces) > 1 and pa.concat_tables(piece.table for piece in pieces) == whole.table
    assert [line for piece in pieces for line in piece.lines] == list(whole.lines)
    assert [row for piece in pieces for row in piece.malformed] == whole.malformed


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("seed", range(5))
def test_blocks_are_never_cut_inside_a_quoted_cell(saved, monkeypatch, ending, seed):
    """Inch marks outside quotes mislead the count of quotes that chooses the cuts."""
    raw = ['5" disk', "plain", f'"two{ending}lines"', f'"a ""b""{ending}{ending}c{ending}"', '""']
    rows = np.random.default_rng(seed).choice(raw, (1500, 2), p=[0.02, 0.5, 0.2, 0.2, 0.08])
    content = "".join(f"{n},{a},1,{b}{ending}" for n, (a, b) in enumerate(rows))
    monkeypatch.setattr(limits, "LINE_BYTES", 512)
    path = saved(f"user,item,rating,note{ending}{content}".encode())
    read = read_raw_table(path, FileSettings(), names.KNOWN)
    assert [[cell or "" for cell in row.values()] for row in read.table.to_pylist()] == list(
        csv.reader(io.StringIO(content, newline=""))
    )
    assert list(read.lines) == list(range(2, 1502)) and not read.malformed


@pytest.mark.parametrize("ending, inner", [("\r", "\n"), ("\n", "\r"), ("\r\n", "\n"), ("\r", "\r\n")])
def test_cells_may_break_their_lines_otherwise_than_the_rows(saved, monkeypatch, ending, inner):
    monkeypatch.setattr(limits, "LINE_BYTES", 512)
    rows = [f'{n},a,1,"two{inner}lines"' for n in range(1500)]
    path = saved(ending.join(["user,item,rating,note", *rows]).encode())
    read = read_raw_table(path, FileSettings(), names.KNOWN)
    assert read.table["note"].to_pylist() == [f"two{inner}lines"] * 1500
    assert list(read.lines) == list(range(2, 1502))


def test_a_quote_that_never_closes_stops_a_long_file(saved, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 512)
    rows = "".join(f"{n},b,4\n" for n in range(3000))
    assert "quote" in message(read_ratings, saved(f'user,item,rating\n{rows}a,"b,3\n{rows}'))


def test_several_sheets_need_a_choice(saved):
    with pd.ExcelWriter(buffer := io.BytesIO()) as writer:
        LONG.to_excel(writer, sheet_name="new", index=False)
        LONG[:3].to_excel(writer, sheet_name="old", index=False)
    assert "data.sheet" in message(read_ratings, saved(buffer.getvalue()))
    assert len(read_raw_table(saved(buffer.getvalue()), FileSettings(sheet="old"), names.KNOWN)) == 3


def far_corner():
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "user", 1
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on memory and time")
@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"1,1,1\n" * 2**22) * 100,
        lambda: zipped(b"1,1,1\n" * 2**24),
        far_corner,
        lambda: b"a," * 2**24,
    ],
    ids=["gzip", "zip", "workbook", "line"],
)
def test_a_file_past_a_limit_is_refused_under_a_cap_on_memory_and_time(saved, make):
    capped = ["prlimit", f"--data={2**30}", "--cpu=15", sys.executable, "-m", "fitmill"]
    result = subprocess.run([*capped, "ratings", "check", saved(make())], capture_output=True, text=True)
    assert result.returncode == 2 and "limit" in result.stderr, result.stderr
