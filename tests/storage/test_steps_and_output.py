import hashlib
import io
import itertools
import threading
import zipfile
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fitmill.core.audit import Rejection, RowAudit
from fitmill.core.raw import RawTable
from fitmill.core.split import Window
from fitmill.orchestration.keys import Dependencies
from fitmill.storage import datasets, steps, tables
from fitmill.storage.output import check_destination, write_output
from fitmill.storage.results import Batches
from fitmill.storage.steps import StepKey, run_step
from fitmill.storage.workspace import Workspace
from harness import message


@dataclass(frozen=True)
class Rows:
    rows: bytes


@pytest.fixture
def run(tmp_path):
    def run(inputs=("a",), rank=1, code="one", produce=lambda out: Rows(b"rows"), **options):
        key = StepKey("fit", list(inputs), {"model.rank": rank}, code)
        return run_step(Workspace(tmp_path), "fit", key, Rows, produce, **options)

    return run


def test_a_step_says_why_it_ran(run):
    assert (run().why, run().state) == ("it has no result yet", "reused")
    assert run(inputs=["b"]).why == "its input changed"
    assert run(inputs=["b"], rank=2).why == "model.rank changed"
    assert run(inputs=["b"], rank=2, code="other").why == "the code changed"
    assert run(inputs=["b"], rank=2, force=True).state == "ran"


@pytest.mark.parametrize("name", ["rows.bin", "step.json"])
@pytest.mark.parametrize(
    "damage",
    [lambda path: path.unlink(), lambda path: path.write_text("ro"), lambda path: path.write_text("ROWS")],
)
def test_a_damaged_step_runs_again(run, name, damage):
    damage(run().folder / name)
    again = run()
    assert again.why == "its output was damaged" and again.result.rows == b"rows"


def test_a_failed_step_leaves_the_earlier_result_and_nothing_else(run):
    def fail(out):
        (out / "rows.bin").write_text("half")
        raise OSError

    folder = run().folder
    with pytest.raises(OSError):
        run(produce=fail, force=True)
    assert run().state == "reused" and list(folder.parent.iterdir()) == [folder]


def test_only_folders_that_fitmill_made_count_as_steps(run, tmp_path):
    (tmp_path / "data/steps/fit/mine").mkdir(parents=True)
    folder = run().folder
    assert list(steps.list_step_folders(Workspace(tmp_path))) == [folder]


@dataclass(frozen=True)
class Everything:
    windows: Batches[Window]
    tables: dict[str, pd.DataFrame]
    titles: pd.Series | None
    times: np.ndarray | None
    audit: RowAudit


def test_a_result_reads_back_with_its_types_and_its_tables_are_parquet(tmp_path):
    masks, audit = (
        np.eye(3, dtype=bool),
        RowAudit(3, {"bad": 1}, ["a note"], [Rejection("a.csv", 2, "bad", "x")]),
    )
    table, titles = pd.DataFrame({"a": [1.5]}), pd.Series(["Up"], ["007"])
    windows = (Window(*np.roll(masks, shift, 0), as_of) for shift, as_of in ((0, None), (1, 7.0)))
    made = Everything(Batches(windows), {"one": table}, titles, None, audit)
    step = run_step(Workspace(tmp_path), "all", StepKey("all", [], {}, ""), Everything, lambda out: made)
    read = step.read()
    assert [(window.train.tolist(), window.as_of) for window in read.windows] == [
        ([1, 0, 0], None),
        ([0, 0, 1], 7),
    ]
    assert read.tables["one"].equals(table) and read.titles.to_dict() == {"007": "Up"}
    assert read.times is None and read.audit == audit
    assert {path.suffix for path in step.folder.rglob("*.*")} == {".parquet", ".json"}


def test_a_setting_beside_a_step_is_part_of_the_key(run):
    def key(**arguments):
        return Dependencies.of(arguments).key("fit", "code")

    one, other = run(), run(produce=lambda out: Rows(b"other"), rank=2)
    keys = [key(pair=(one, 1)), key(pair=(one, 2)), key(pair=(other, 1)), key(pair=[{"deep": (one, 1)}])]
    assert all(first != second for first, second in itertools.combinations(keys, 2))
    assert key(a=one, b=1) == key(b=1, a=run())


def test_stored_cells_keep_every_letter_and_only_plain_whole_numbers_become_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "GROUP_ROWS", 100)
    plain = [str(number) for number in range(-5, 295)]
    ends = {"whole": "7", "blank": None, "zeros": "007", "hex": "0x1F", "zero": "-0", "long": "9" * 12}
    table = pa.table({name: [*plain, end] for name, end in ends.items()} | {"empty": pa.nulls(301, "string")})
    tables.write_raw_table(tmp_path, RawTable(table, np.arange(301, dtype=np.int32), "a.csv"))
    stored = tables.load_raw_table(tmp_path).table
    assert stored.cast(table.schema) == table
    assert list(map(str, stored.schema.types)) == ["int32"] * 2 + ["string"] * 4 + ["null"]


def test_a_digest_that_was_taken_ahead_does_not_outlive_an_edit(tmp_path):
    (path := tmp_path / "a.csv").write_text("one")
    steps.hash_ahead([path, tmp_path / "absent.csv"])
    assert steps.Source.of(steps.DataFile.of(path)).digest == hashlib.sha256(b"one").hexdigest()
    path.write_text("other")
    assert steps.Source.of(steps.DataFile.of(path)).digest == hashlib.sha256(b"other").hexdigest()


def test_a_long_csv_keeps_its_order_under_one_header(tmp_path):
    table = pd.DataFrame({"row": np.arange(1_200_000)})
    write_output(tmp_path / "out.csv", [table[:0], table[:1_100_000], table[1_100_000:]])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), table)


def test_csv_is_safe_in_a_spreadsheet_and_parquet_is_exact(tmp_path):
    table = pd.DataFrame({"item": ["=1+1", "@a", "-5", "+x", "007", "O'Brien", 'a,"b"'], "score": -1.5})
    for name in ("out.csv", "out.parquet"):
        assert write_output(tmp_path / name, [table[:3], table[3:]]) == 7
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), table)
    shown = table.assign(item=["'=1+1", "'@a", "-5", "'+x", "007", "O'Brien", 'a,"b"'])
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv", dtype={"item": str}), shown)


def test_output_never_replaces_an_input_or_is_left_half_written(tmp_path):
    def pieces():
        yield pd.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    (path := tmp_path / "pairs.csv").write_text("earlier")
    assert "input" in message(check_destination, path, tmp_path / "raw", [path])
    assert "data/raw" in message(check_destination, tmp_path / "raw" / "a.csv", tmp_path / "raw", [])
    assert ".parquet" in message(check_destination, tmp_path / "a.txt", tmp_path / "raw", [])
    with pytest.raises(KeyboardInterrupt):
        write_output(path, pieces())
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_fetch_keeps_only_an_archive_with_the_right_checksum(tmp_path, monkeypatch):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("ml-100k/u.data", "1\t2\t3\n")
        archive.writestr("../../README", "terms")
    (tmp_path / "ml-100k.zip").write_bytes(content.getvalue())
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror, raw = f"http://127.0.0.1:{server.server_port}", tmp_path / "raw"
        assert "checksum" in message(datasets.fetch, "ml-100k", raw, mirror) and not raw.exists()
        assert "404" in message(datasets.fetch, "ml-1m", raw, mirror)
        right = datasets.DATASETS["ml-100k"]._replace(md5=hashlib.md5(content.getvalue()).hexdigest())
        monkeypatch.setitem(datasets.DATASETS, "ml-100k", right)
        assert sorted(path.name for path in datasets.fetch("ml-100k", raw, mirror).iterdir()) == [
            "README",
            "u.data",
        ]
        server.shutdown()
