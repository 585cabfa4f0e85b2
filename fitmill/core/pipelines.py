"""What the rest of fitmill needs to know about a pipeline. Each has its description in `pipeline.py`."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from fitmill.core import PIPELINES
from fitmill.core.errors import InputError, suggest
from fitmill.core.lazy import Lazy
from fitmill.core.settings import PipelineSettings


class Action(NamedTuple):
    """Something that a model can do on a schedule."""

    function: Lazy
    """From a model and a `Batch` to an `Output`."""
    takes_file: bool = True
    makes_lists: bool = False
    """Whether it takes filters."""


@dataclass(frozen=True, kw_only=True)
class Pipeline[AnySettings: PipelineSettings]:
    name: str
    settings: type[AnySettings]
    flow: Lazy
    steps: Lazy
    """The module of the flow's steps."""
    backtest: Lazy
    """The flow that trains at past dates."""
    follow_up: Lazy
    """From a model, its tested twin, later files, the settings and the test's metrics to a `FollowUp`."""
    model: Lazy
    sample: Lazy
    """Generates a table for the demo."""
    actions: Mapping[str, Action]
    known_columns: Lazy
    """From the settings to the normalized names that give a column a role."""
    libraries: tuple[str, ...]
    """What a served model needs besides those that every model does."""
    checks: tuple[str, ...] = ("evaluate",)
    """The flows of `flows/upkeep.py` that can watch its models."""
    model_table: str = "model"
    """The table of the settings that has a candidate's parameters."""
    takes_items: bool = False
    takes_sparse: bool = False


def find_pipeline(name: str) -> Pipeline:
    if name not in PIPELINES:
        raise InputError(
            f"There is no pipeline {name!r}; there are {', '.join(PIPELINES)}.{suggest(str(name), PIPELINES)}"
        )
    return import_module(f"fitmill.{name}.pipeline").PIPELINE


def find_by_action(action: str) -> Pipeline:
    for pipeline in map(find_pipeline, PIPELINES):
        if action in pipeline.actions:
            return pipeline
    raise InputError(f"No pipeline has the action {action!r}.")
