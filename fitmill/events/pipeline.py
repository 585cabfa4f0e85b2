"""The events pipeline, as the rest of fitmill knows it."""

from fitmill.core.lazy import Lazy
from fitmill.core.pipelines import Action, Pipeline
from fitmill.events.settings import EventsSettings

PIPELINE = Pipeline(
    name="events",
    settings=EventsSettings,
    flow=Lazy("fitmill.flows.events:train_events"),
    steps=Lazy("fitmill.tasks.events"),
    backtest=Lazy("fitmill.flows.events:backtest_events"),
    follow_up=Lazy("fitmill.events.followup:follow_files"),
    model=Lazy("fitmill.events.model:EventsModel"),
    sample=Lazy("fitmill.events.sample:generate_events"),
    actions={"recommend": Action(Lazy("fitmill.lists.batch:recommend"), takes_file=False, makes_lists=True)},
    known_columns=Lazy("fitmill.events.columns:known_names"),
    libraries=("xgboost", "numba", "scipy"),
    takes_items=True,
)
