"""A run's report, in the workspace and in MLflow."""

from pathlib import Path

from fitmill.core.audit import RowAudit
from fitmill.reports.page import Cover, render_page
from fitmill.storage.access import Readers
from fitmill.storage.files import replacing
from fitmill.storage.output import write_rejected
from fitmill.tracking.runs import TrackedRun


def publish_report(
    run: TrackedRun, name: str, cover: Cover, body: str, audit: RowAudit, readers: Readers
) -> tuple[Path, list[str]]:
    """Gives its path, and a note if rows were rejected. Users' rows stay in the workspace."""
    page, path = render_page(cover, body), run.workspace.outputs / f"{name}-{run.run_id[:8]}.html"
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
    run.client.log_text(run.run_id, page, "report.html")
    if not audit.rejected:
        return path, []
    write_rejected(rejected := path.with_suffix(".rejected.csv"), audit, readers)
    return path, [f"{len(audit.rejected):,} rows could not be read; they are in {rejected}."]
