"""The settings of the events pipeline."""

from typing import Annotated, get_args

from pydantic import Field

from fitmill.core.settings import Column, FileSettings, Many, ModelName, PipelineSettings
from fitmill.lists.settings import ListBaseline, ListSettings, ListSplit


class EventsData(FileSettings):
    user: Column | None = None
    """The column of user ids, by name or by number from 1."""
    item: Column | None = None
    """The column of item ids."""
    time: Column | None = None
    """The column of times. `""` is none."""
    amount: Column | None = None
    """The column of quantities, plays or hours. A row below 0 is a return. `""` is none."""
    event: Column | None = None
    """The column of kinds of event, such as view and purchase. `""` is none."""
    title: Column | None = None
    """The column of item titles. `""` is none."""
    weights: dict[str, Annotated[float, Field(ge=0)]] = Field(default_factory=dict)
    """The weight of each kind of event, such as `{view = 1, purchase = 5}`. 0 leaves a kind out. Unset: 1 for
    each, but for returns, refunds and the like."""
    confirmed: bool = False
    """Train even where most rows are dropped, or only a handful of users or items is left."""


class EventsModelSettings(ListSettings):
    repeats: bool | None = None
    """Whether a list may hold what its user has had. Unset: learned from the log's latest period."""


class EventsSettings(PipelineSettings):
    name: ModelName = "events"
    baselines: Many[ListBaseline] = Field(default_factory=lambda: list(get_args(ListBaseline)))
    """Lists that are scored on the same test rows, where they apply."""
    data: EventsData = Field(default_factory=EventsData)
    split: ListSplit = Field(default_factory=ListSplit)
    model: EventsModelSettings = Field(default_factory=EventsModelSettings)
