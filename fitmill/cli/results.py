"""How the commands that start no service hand over what they found."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fitmill.cli.options import print_json, records
from fitmill.core.audit import RowAudit
from fitmill.reports.progress import say
from fitmill.reports.tables import audit_table
from fitmill.reports.terminal import print_line, print_table
from fitmill.storage.output import write_output, write_rejected
from fitmill.storage.workspace import Workspace
from fitmill.tracking.versions import Version


def show_check(
    workspace: Workspace, source: Path, audit: RowAudit, facts: dict[str, Any], as_json: bool
) -> None:
    """The account of a file's rows. Those that could not be read go to a file."""
    notes, rejected = list(audit.notes), None
    if audit.rejected:
        rejected = workspace.outputs / f"{source.name}.rejected.csv"
        write_rejected(rejected, audit)
        notes.append(f"The rows that could not be read are in {rejected}, with their lines and reasons.")
    if as_json:
        print_json({"rows": audit.rows(), **facts, "notes": notes, "rejected": rejected})
    else:
        print_line("\n".join(notes) + "\n")
        print_table(audit_table(audit))


def deliver(
    pieces: Iterable[pd.DataFrame], notes: Sequence[str], version: Version, out: Path | None, as_json: bool
) -> None:
    """Write the table to `out`, or else print it."""
    for note in notes:
        say(note)
    about = {"model": {"name": version.name, "version": version.number}, "notes": notes}
    if out:
        rows = write_output(out, pieces)
        print_json(about | {"out": out, "rows": rows}) if as_json else print_line(
            f"Wrote {rows:,} rows to {out}, from {version}."
        )
    elif as_json:
        print_json(about | {"results": records(pd.concat(pieces))})
    else:
        for piece in pieces:
            print_table(piece)
