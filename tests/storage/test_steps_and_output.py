import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fitmill.core.raw import RawTable
from fitmill.storage import datasets, steps, tables
from fitmill.storage.output import check_destination, write_output
from fitmill.storage.steps import run_step
from fitmill.storage.workspace import Workspace
from harness import message


@pytest.fixture
def run(tmp_path):
    def run(inputs=("a",), rank=1, produce=lambda out: (out / "rows.parquet").write_text("rows"), **options):
        return run_step(
            Workspace(tmp_path), "fit", "fit", list(inputs), {"model": {"rank": rank}}, produce, **options
        )

    return run


def test_a_step_says_why_it_ran(run, monkeypatch):
    assert (run().why, run().state) == ("it has no result yet", "reused")
    assert run(inputs=["b"]).why == "its input changed"
    assert run(inputs=["b"], rank=2).why == "model.rank changed"
    monkeypatch.setattr(steps, "digest_code", lambda: "other")
    assert run(inputs=["b"], rank=2).why == "the code changed"
    assert run(inputs=["b"], rank=2, force=True).state == "ran"


@pytest.mark.parametrize("name", ["rows.parquet", "step.json"])
@pytest.mark.parametrize(
    "damage",
    [lambda path: path.unlink(), lambda path: path.write_text("ro"), lambda path: path.write_text("ROWS")],
)
def test_a_damaged_step_runs_again(run, name, damage):
    damage(run().folder / name)
    again = run()
    assert again.why == "its output was damaged" and (again.folder / "rows.parquet").read_text() == "rows"


def test_a_failed_step_leaves_the_earlier_result_and_nothing_else(run):
    def fail(out):
        (out / "rows.parquet").write_text("half")
        raise OSError

    folder = run().folder
    with pytest.raises(OSError):
        run(produce=fail, force=True)
    assert run().state == "reused" and list(folder.parent.iterdir()) == [folder]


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
    assert steps.Source.of(path).digest == hashlib.sha256(b"one").hexdigest()
    path.write_text("other")
    assert steps.Source.of(path).digest == hashlib.sha256(b"other").hexdigest()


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
