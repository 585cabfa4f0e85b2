"""How the commands that start no service hand over what they found."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from fitmill.cli.options import Configured, print_json
from fitmill.core.audit import RowAudit
from fitmill.core.display import records
from fitmill.core.pipelines import Pipeline
from fitmill.reading.sources import DataFile
from fitmill.reports.progress import say
from fitmill.reports.terminal import print_line, print_table
from fitmill.storage.access import find_readers
from fitmill.storage.batch import Output
from fitmill.storage.output import check_destination, write_output, write_rejected
from fitmill.storage.workspace import Workspace
from fitmill.tracking.versions import Version, load_version, resolve


def show_check(
    workspace: Workspace, files: Sequence[DataFile], audit: RowAudit, facts: dict[str, Any], as_json: bool
) -> None:
    """The audit of a file's rows. Those that could not be read go to a file."""
    audit.count_files([file.name for file in files])
    notes, rejected = list(audit.notes), None
    if audit.rejected:
        rejected = workspace.outputs / f"{files[0].path.name}.rejected.csv"
        write_rejected(rejected, audit, find_readers(workspace, (file.path for file in files)))
        notes.append(f"The rows that could not be read are in {rejected}, with their lines and reasons.")
    if as_json:
        print_json(
            {"rows": audit.rows(), "files": audit.files, **facts, "notes": notes, "rejected": rejected}
        )
    else:
        print_line("\n".join(notes) + "\n")
        print_table(audit.to_frame())


def open_model(
    pipeline: Pipeline, options: Configured, reference: str | None, out: Path | None, *inputs: Path | None
) -> tuple[Any, Version, Any]:
    """The model, its version and the settings, once `out` is known to be a safe place to write."""
    workspace, settings = options.open(), options.settings(pipeline)
    if out:
        check_destination(out, workspace.raw, inputs)
    version = resolve(workspace, pipeline.name, settings.name, reference)
    return load_version(workspace, version), version, settings


def deliver(output: Output, version: Version, out: Path | None, as_json: bool) -> None:
    """Write the table to `out`, or else print it."""
    for note in output.notes:
        say(note)
    about = {"model": {"name": version.name, "version": version.number}, "notes": output.notes}
    if out:
        rows = write_output(out, output.tables)
        if as_json:
            print_json(about | {"out": out, "rows": rows})
        else:
            print_line(f"Wrote {rows:,} rows to {out}, from {version}.")
    elif as_json:
        print_json(about | {"results": records(pd.concat(output.tables))})
    else:
        for table in output.tables:
            print_table(table)
