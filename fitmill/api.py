"""Train, evaluate and backtest as tracked runs, and open a model. The command line calls the same code."""

import os
from collections.abc import Callable, Mapping
from contextvars import Context
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fitmill.core.environment import quiet_variables, temporary_variables
from fitmill.core.errors import InputError
from fitmill.core.pipelines import Pipeline, find_pipeline
from fitmill.core.settings import BacktestOptions
from fitmill.core.spelling import Spelling, checking_keywords
from fitmill.orchestration.job import make_job
from fitmill.orchestration.session import session, without_open_files
from fitmill.reading.sources import list_files
from fitmill.storage.configuration import Configuration, find_config
from fitmill.storage.leases import using_steps
from fitmill.storage.steps import hash_ahead, store_table
from fitmill.storage.workspace import Workspace

if TYPE_CHECKING:
    from fitmill.orchestration.backtest import BacktestRun
    from fitmill.orchestration.followup import FollowUpRun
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

    `data`, `test` and `items` are each a table or a path. `data` may be a folder, a pattern or a list too.
    `config` is a conf file or a recipe's name. `settings` override it: `{"model.factors": [8, 32]}`, or
    nested. The `workspace` is by default that of `FITMILL_WORKSPACE`, or else the current folder.
    """
    return _call(run_training, pipeline, config, settings, workspace, data, test, items)


@checking_keywords
def evaluate(
    pipeline: str,
    data: Any,
    model: str | None = None,
    config: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: Place | None = None,
) -> "FollowUpRun":
    """What `fitmill PIPELINE evaluate` does: a registered model on later outcomes, beside what it promised.

    `data` is a table, a path or a list of them. `model` is as for `--model`, and by default the champion.
    """
    return _call(run_evaluation, pipeline, config, settings, workspace, data, model)


@checking_keywords
def backtest(
    pipeline: str,
    data: Any,
    periods: int = 4,
    *,
    days: float | None = None,
    months: int | None = None,
    hindsight: bool = False,
    config: Place | None = None,
    settings: Mapping[str, Any] | None = None,
    workspace: Place | None = None,
) -> "BacktestRun":
    """What `fitmill PIPELINE backtest` does: the recipe, trained at past dates and judged on what came next.

    A period has `days` for ratings and events, and `months` for loans. `hindsight` is for loans.
    """
    if days if pipeline == "loans" else months or hindsight:
        raise InputError("days is for ratings and events, and months and hindsight are for loans.")
    options = {"periods": periods, "length": months if days is None else days, "hindsight": hindsight}
    return _call(run_backtest, pipeline, config, settings, workspace, data, options)


def _call[Outcome: ("TrainingRun", "FollowUpRun", "BacktestRun")](
    run: Callable[..., Outcome],
    pipeline: str,
    config: Place | None,
    settings: Mapping[str, Any] | None,
    workspace: Place | None,
    *arguments: Any,
) -> Outcome:
    """With errors and notes in a Python caller's spelling."""
    described = find_pipeline(pipeline)
    spelling = Spelling(described.settings)
    with spelling.in_errors(of_table=False):
        place = Workspace.locate(workspace)
        configuration = Configuration(
            find_config(place, pipeline, Path(config) if config else None), settings or {}
        )
        # A context of its own, so that inside a caller's flow this one does not take the caller's client.
        outcome = Context().run(run, described, place, configuration, *arguments)
    return replace(outcome, notes=list(map(spelling.respell, outcome.notes)))


def run_training(
    pipeline: Pipeline,
    workspace: Workspace,
    configuration: Configuration,
    data: Any,
    test: Any = None,
    items: Any = None,
) -> "TrainingRun":
    """`train` with the command line's messages."""
    if items is not None and not pipeline.takes_items:
        raise InputError(f"The {pipeline.name} flow takes no items.")
    files = _Files(pipeline, workspace, configuration)
    test_file, items_file = (
        None if given is None else files.keep(given, name)
        for name, given in (("test", test), ("items", items))
    )
    return _launch(files, files.keep_each(data), test_file, items_file)


def run_backtest(
    pipeline: Pipeline,
    workspace: Workspace,
    configuration: Configuration,
    data: Any,
    options: Mapping[str, Any],
) -> "BacktestRun":
    files, checked = _Files(pipeline, workspace, configuration), BacktestOptions.parse(options)
    return _launch(files, files.keep_each(data), None, None, backtest=checked)


def run_evaluation(
    pipeline: Pipeline, workspace: Workspace, configuration: Configuration, data: Any, model: str | None
) -> "FollowUpRun":
    settings = configuration.parse(pipeline)
    with temporary_variables(quiet_variables() | without_open_files(workspace)):
        from fitmill.orchestration import alerts, findings
        from fitmill.orchestration.followup import evaluate_version
        from fitmill.tracking.versions import resolve

        version = resolve(workspace, pipeline.name, settings.name, model)
        with using_steps(workspace):
            paths = _Files(pipeline, workspace, configuration).keep_each(data)
            run = evaluate_version(workspace, pipeline, version, settings, list_files(paths))
        alerts.send(workspace, findings.of_broken_promise(run))
        return run


class _Files(NamedTuple):
    """A caller's tables as files in the workspace. A path stays as it is."""

    pipeline: Pipeline
    workspace: Workspace
    configuration: Configuration

    def keep(self, given: Any, name: str) -> Path:
        if isinstance(given, str | os.PathLike):
            return Path(given)
        from fitmill.reading.frames import to_arrow

        known = self.pipeline.known_columns.load()(self.configuration.parse(self.pipeline))
        return store_table(
            self.workspace, to_arrow(given, known, sparse=self.pipeline.takes_sparse), f"{name}.parquet"
        )

    def keep_each(self, data: Any) -> list[Path]:
        sources = list(data) if isinstance(data, list | tuple) else [data]
        if not sources:
            raise InputError("Name at least one table or file.")
        return [
            self.keep(each, f"table-{number}" if len(sources) > 1 else "table")
            for number, each in enumerate(sources, 1)
        ]


def _launch(files: _Files, data: list[Path], test: Path | None, items: Path | None, **more: Any) -> Any:
    pipeline, workspace, configuration = files
    configuration.parse(pipeline)  # A wrong setting needs no server to be refused.
    job = make_job(workspace, configuration, data, test, items, **more)
    hash_ahead(job.data_files(workspace))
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
