"""Train a model as a tracked run, and open one again. The command line and schedules run the same flows."""

import os
from collections.abc import Mapping
from contextvars import Context
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fitmill.core.environment import quiet_variables, temporary_variables
from fitmill.core.errors import InputError
from fitmill.core.pipelines import Pipeline, find_pipeline
from fitmill.core.settings import PipelineSettings
from fitmill.core.spelling import Spelling, checking_keywords
from fitmill.orchestration.job import make_job
from fitmill.orchestration.session import session
from fitmill.storage.configuration import load_settings
from fitmill.storage.steps import hash_ahead, store_table
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    from fitmill.orchestration.outcome import TrainingRun

Place = str | os.PathLike[str]


@checking_keywords
def train(
    pipeline: str,
    data: Any,
    test: Any = None,
    items: Any = None,
    config: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: Place | None = None,
) -> "TrainingRun":
    """What `fitmill PIPELINE train` does: a Prefect flow that is logged to MLflow and registers its model.

    `data`, `test` and `items` are each a table or a path, and for events and loans `data` may be a list.
    `config` is a conf file or a recipe's name. `settings` override it: `{"model.factors": [8, 32]}`, or
    nested. The `workspace` is by default that of `FITMILL_WORKSPACE`, or else the current folder.
    """
    described = find_pipeline(pipeline)
    spelling = Spelling(described.settings)
    with spelling.in_errors(of_table=False):
        place = Workspace.locate(workspace)
        parsed = load_settings(place, described, Path(config) if config else None, settings or {})
        # A context of its own, so that inside a caller's flow this one does not take the caller's client.
        run = Context().run(run_training, described, place, parsed, data, test, items)
    return replace(run, notes=list(map(spelling.respell, run.notes)))


def run_training(
    pipeline: Pipeline,
    workspace: Workspace,
    settings: PipelineSettings,
    data: Any,
    test: Any = None,
    items: Any = None,
) -> "TrainingRun":
    """`train` for settings that are checked already. Its messages are the command line's."""

    def as_file(given: Any, name: str) -> Path:
        if isinstance(given, str | os.PathLike):
            return Path(given)
        from fitmill.reading.frames import to_arrow

        table = to_arrow(given, pipeline.known_columns.load()(settings), sparse=pipeline.takes_sparse)
        return store_table(workspace, table, f"{name}.parquet")

    sources = list(data) if isinstance(data, list | tuple) else [data]
    if not sources or (len(sources) > 1 and not pipeline.several_files):
        wanted = "at least one" if pipeline.several_files else "one"
        raise InputError(
            f"The {pipeline.name} flow takes {wanted} table or file, and was given {len(sources):,} things."
        )
    if items is not None and not pipeline.takes_items:
        raise InputError(f"The {pipeline.name} flow takes no items.")
    job = make_job(
        workspace,
        [
            as_file(each, f"table-{number}" if len(sources) > 1 else "table")
            for number, each in enumerate(sources, 1)
        ],
        None if test is None else as_file(test, "test"),
        None if items is None else as_file(items, "items"),
        settings=settings.model_dump(mode="json", exclude_unset=True),
    )
    hash_ahead(job.data_paths(workspace))
    with session(workspace, pipeline):
        from fitmill.orchestration.launch import launch

        return launch(workspace, pipeline, job)


@checking_keywords
def load(model: Place, workspace: Place | None = None) -> Any:
    """A model from a folder that `save` or MLflow wrote, or a registered one.

    That is `NAME` for its champion, `NAME@ALIAS`, `NAME/3`, `NAME/latest`, or a run's id. A model of a user's
    own algorithm runs the code that was saved with it, so load only those that you trust.
    """
    from fitmill.storage.models import DESCRIPTION, Model
    from fitmill.tracking import versions

    if not isinstance(model, str | os.PathLike):
        raise InputError(f"load takes a model's name or its folder, and was given a {type(model).__name__}.")
    folder = Path(model).expanduser()
    saved = next(
        (each for each in (folder, folder / "data" / "model") if (each / DESCRIPTION).is_file()), None
    )
    if not isinstance(model, str) or folder.is_absolute() or model.startswith("."):
        if not saved:
            raise InputError(f"{folder} is not the folder of a saved model: it has no {DESCRIPTION}.")
        return Model.read(saved)
    with temporary_variables(quiet_variables()):
        place = Workspace.locate(workspace)
        if not saved:
            return versions.load_version(place, versions.find_named(place, model))
        if any(version.name == model for version in versions.list_versions(place)):
            raise InputError(
                f"{model} is both a folder and a registered model. Write ./{model} or {model}@champion."
            )
    return Model.read(saved)
