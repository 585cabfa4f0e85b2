"""A query on the database of FITMILL_DATABASE_URL, which must be PostgreSQL. It makes its rows itself."""

import sys

from benchmarks.timing import FITMILL, heading, row, run, seconds, workspace

QUERY = """
SELECT n / 140 AS user_id, 'item ' || (n::bigint * 7919 % 10007) AS item_id,
    (1 + n % 9 / 2.0)::float8 AS rating, timestamp '2026-01-01' + n * interval '1 second' AS rated_at
FROM generate_series(1, {rows}) AS n
"""
PEER = """
import os, pandas, sqlalchemy
engine = sqlalchemy.create_engine(os.environ["FITMILL_DATABASE_URL"])
pandas.read_sql(sqlalchemy.text(open("rows.sql").read()), engine).to_parquet("rows.parquet")
"""


def time_query() -> None:
    heading("A query's rows: time and peak memory", "Rows", "`pandas.read_sql` to Parquet", "`ratings check`")
    with workspace() as folder:
        for rows in (10**4, 10**7):
            (folder / "rows.sql").write_text(QUERY.format(rows=rows))
            sides = [sys.executable, "-c", PEER], [*FITMILL, "ratings", "check", "rows.sql"]
            done = (run(command, folder) for command in sides)
            row(f"{rows:,}", *(f"{seconds(each.seconds)}, {each.gigabytes:.2f} GB" for each in done))
