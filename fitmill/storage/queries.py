"""A query's rows as a file among the steps, which is the same file while they are the same."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from fitmill.reading.sources import DataFile
from fitmill.storage.access import restrict, usual_readers
from fitmill.storage.files import digest_file
from fitmill.storage.workspace import Workspace

_ROWS = "rows.parquet"


class Fetched(NamedTuple):
    file: DataFile
    is_new: bool
    why: str


def fetch_rows(workspace: Workspace, query: DataFile, flow_run: str | None = None) -> Fetched:
    """A flow run that has had this query's rows gets them again, so that a rerun sees what it saw."""
    from fitmill.reading.query import save_query  # SQLAlchemy is slow to import.

    shelf = workspace.steps / "queries"
    shelf.mkdir(parents=True, exist_ok=True)
    mark = f"{flow_run}-{digest_file(query.path)[:24]}"
    for marked in shelf.glob(f"*/{mark}") if flow_run else ():
        if (rows := marked.with_name(_ROWS)).exists():
            return Fetched(query._replace(path=rows), False, "a rerun takes the rows of its first attempt")
    with tempfile.TemporaryDirectory(dir=shelf) as scratch:
        draft = Path(scratch) / _ROWS
        rows = shelf / save_query(query.path, draft)[:24] / _ROWS
        restrict(draft, usual_readers(workspace))
        with workspace.lock(f"step-{rows.parent.name}"):
            if is_new := not rows.exists():
                rows.parent.mkdir(exist_ok=True)
                draft.replace(rows)
    if flow_run:
        rows.with_name(mark).touch()
    return Fetched(
        query._replace(path=rows), is_new, "its rows are new" if is_new else "its rows are as before"
    )
