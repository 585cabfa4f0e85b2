import datetime
import decimal

import pyarrow.parquet
import pytest
import sqlalchemy

from fitmill.loans.sample import generate_loans
from fitmill.reading import query
from harness import check, message, postgres

pytestmark = pytest.mark.xdist_group("query")


@pytest.fixture(scope="module")
def address():
    with postgres("warehouse") as where:
        yield f"postgresql://{where}/warehouse"


@pytest.fixture
def run(address, tmp_path, monkeypatch):
    monkeypatch.setenv(query.VARIABLE, address)
    monkeypatch.setattr(query, "BATCH_CELLS", 50)

    def run(text):
        (tmp_path / "rows.sql").write_text(text)
        digest = query.save_query(tmp_path / "rows.sql", tmp_path / "rows.parquet")
        return pyarrow.parquet.read_table(tmp_path / "rows.parquet"), digest

    return run


def execute(address, statement):
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql(statement)


def test_types_that_appear_late_and_text_that_looks_like_a_parameter(run):
    table, _ = run("""
        /* 100% of them */ -- Select :all
        SELECT n, CASE WHEN n > 90 THEN n * 1.125 END AS late, '50% :off' AS text, md5(n::text)::uuid AS key,
            timestamp '2026-01-02 03:04:05' AS at, ARRAY[n] AS list, NULL AS nothing, n
        FROM generate_series(1, 100) AS n;
    """)
    last = table.to_pylist()[-1]
    assert len(table) == 100 and table["late"].null_count == 90 and last["late"] == decimal.Decimal("112.5")
    assert (last["text"], last["at"]) == ("50% :off", datetime.datetime(2026, 1, 2, 3, 4, 5))
    assert (len(last["key"]), last["list"], last["n (2)"]) == (36, "[100]", 100)


def test_the_digest_follows_the_rows_and_not_their_order(run, address):
    def digest(rows):
        execute(
            address, f"DROP TABLE IF EXISTS t; CREATE TABLE t (a text, b text); INSERT INTO t VALUES {rows}"
        )
        return run("SELECT * FROM t")[1]

    first = digest("('1', '2'), ('3', NULL)")
    assert digest("('3', NULL), ('1', '2')") == first
    others = ["('2', '1'), ('3', NULL)", "('1', NULL), ('3', '2')", "('1', '2'), ('3', '')", "('1', '2')"]
    assert len({first, *map(digest, others), digest("('1', '2'), ('1', '2'), ('1', '2'), ('3', NULL)")}) == 6


def test_a_query_changes_nothing(run, address):
    execute(address, "CREATE TABLE kept AS SELECT 1 AS n")
    assert "SELECT" in message(run, "DELETE FROM kept RETURNING n")
    assert "failed" in message(run, "WITH gone AS (DELETE FROM kept RETURNING n) SELECT * FROM gone")
    assert len(run("TABLE kept")[0]) == 1


def test_a_query_changes_nothing_in_sqlite(run, tmp_path, monkeypatch):
    monkeypatch.setenv(query.VARIABLE, address := f"sqlite:///{tmp_path}/book.db")
    execute(address, "CREATE TABLE kept AS SELECT 1 AS n")
    run("WITH one AS (SELECT 1) DELETE FROM kept RETURNING n")
    assert len(run("SELECT * FROM kept")[0]) == 1


def test_a_fault_is_named_without_the_address(run, address, monkeypatch):
    assert '"absent" does not exist' in message(run, "SELECT * FROM absent")
    wrong = {
        address.replace("planted", "wrong"): "authentication failed",
        address.replace("-secret", "@secret"): "%40",
        address.replace("postgresql", "postgres"): "postgres",
        address.replace("postgresql", "postgresql+pg8000"): "needs the driver pg8000",
        address.replace("://", " "): "does not hold an address",
        "": "is not set",
    }
    for value, cause in wrong.items():
        monkeypatch.setenv(query.VARIABLE, value)
        assert cause in (refusal := message(run, "SELECT 1"))
        assert not any(part in refusal for part in ("secret", "127.0.0.1", "team", "warehouse"))
    assert "secret" not in message(run, f"-- database: {address}\nSELECT 1")


@pytest.mark.parametrize("driver", ["postgresql", "postgresql+psycopg2", "sqlite"])
def test_loans_from_a_query_read_as_their_file(address, tmp_path, monkeypatch, driver):
    url = f"sqlite:///{tmp_path}/book.db" if driver == "sqlite" else address.replace("postgresql", driver)
    book = generate_loans(300)
    book.to_sql(
        "book", sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool), index=False, if_exists="replace"
    )
    book.to_csv(tmp_path / "book.csv", index=False)
    monkeypatch.setenv("BOOK", url)
    (tmp_path / "book.sql").write_text(
        "-- database: BOOK\nSELECT * FROM book WHERE int_rate LIKE '%.%'", "utf-16"
    )
    queried, saved = (check(tmp_path, "loans", name) for name in ("book.sql", "book.csv"))
    assert all(queried[key] == saved[key] for key in ("rows", "bad", "columns"))
    (tmp_path / "book.sql").write_text("-- database: BOOK\nSELECT * FROM book WHERE id < 0")
    assert "book.sql has no rows" in check(tmp_path, "loans", "book.sql")
