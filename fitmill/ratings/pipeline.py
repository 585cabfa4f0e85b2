"""The ratings pipeline, as the rest of fitmill knows it."""

from fitmill.core.lazy import Lazy
from fitmill.core.pipelines import Action, Pipeline
from fitmill.ratings.settings import RatingsSettings

PIPELINE = Pipeline(
    name="ratings",
    settings=RatingsSettings,
    flow=Lazy("fitmill.flows.ratings:train_ratings"),
    steps=Lazy("fitmill.tasks.ratings"),
    backtest=Lazy("fitmill.flows.ratings:backtest_ratings"),
    follow_up=Lazy("fitmill.ratings.followup:follow_files"),
    model=Lazy("fitmill.ratings.model:RatingsModel"),
    sample=Lazy("fitmill.ratings.sample:generate_ratings"),
    actions={
        "predict": Action(Lazy("fitmill.ratings.batch:predict")),
        "recommend": Action(Lazy("fitmill.lists.batch:recommend"), takes_file=False, makes_lists=True),
    },
    known_columns=Lazy("fitmill.ratings.long:known_names"),
    libraries=("xgboost", "numba", "scipy"),
    takes_items=True,
    takes_sparse=True,
)
