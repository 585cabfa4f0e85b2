"""The task of scheduled batch scoring."""

from pathlib import Path

from fitmill.core.pipelines import Pipeline
from fitmill.orchestration.job import Filters, Job
from fitmill.orchestration.retries import retrying
from fitmill.storage.batch import Batch, Output
from fitmill.storage.output import check_destination, write_output
from fitmill.storage.workspace import Workspace
from fitmill.tracking.versions import load_version, resolve


def write_answers(
    *,
    workspace: Workspace,
    pipeline: Pipeline,
    action: str,
    job: Job,
    target: Path,
    reference: str | None,
    n: int,
    filters: Filters,
) -> list[str]:
    """Gives the lines for the run's log."""

    def work() -> list[str]:
        settings, paths = job.load_settings(workspace, pipeline), job.data_paths(workspace)
        items, only, exclude = (
            workspace.root / name if name else None for name in (job.items, filters.only, filters.exclude)
        )
        files = job.data_files(workspace) if paths else []
        check_destination(
            target, workspace.raw, [*paths, *(file.path for file in files), items, only, exclude]
        )
        version = resolve(workspace, pipeline.name, settings.name, reference)
        output: Output = pipeline.actions[action].function.load()(
            load_version(workspace, version),
            Batch(
                settings,
                job.new_files(workspace) if paths else [],
                n,
                items,
                filters.where,
                only,
                exclude,
                workspace.root,
            ),
        )
        return [*output.notes, f"{version} wrote {write_output(target, output.tables):,} rows to {target}."]

    return list(retrying(work, action)())
