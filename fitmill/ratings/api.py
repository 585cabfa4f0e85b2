"""From a table to a model in one call."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from fitmill.core.errors import InputError
from fitmill.core.plugins import find_plugins
from fitmill.core.settings import flatten
from fitmill.core.spelling import FILE_ONLY, RUN_ONLY, Spelling, checking_keywords, refuse_unused
from fitmill.lists.catalogue import Catalogue
from fitmill.ratings.cleaning import CleanRatings, clean, require_plausible_ratings
from fitmill.ratings.data import Ratings
from fitmill.ratings.long import known_names
from fitmill.ratings.model import RatingsModel
from fitmill.ratings.ranking import choose_ranking
from fitmill.ratings.selection import Recipe, choose
from fitmill.ratings.settings import RatingsSettings
from fitmill.ratings.splitting import split_ratings, take_fold
from fitmill.ratings.training import run_trial
from fitmill.ratings.trial import Plan, plan_trials
from fitmill.reading.frames import read_frame
from fitmill.storage.models import Provenance

_TABLES = {
    "model": """algorithm factors learning_rate iterations regularization center biases schedule
        start_deviation early_stopping""",
    "split": "folds validation_share",
    "data": """user item rating time title missing scale layout rows first_rating_column ignore decimal
        day_first max_rejected""",
}
_SPELLING = Spelling(
    RatingsSettings,
    {name: f"{table}.{name}" for table, names in _TABLES.items() for name in names.split()}
    | {"ranking": "ranking.enabled", "metric": "metric", "seed": "seed"},
)
_OTHER_LAYOUT = {
    "long": ("data.rows", "data.first_rating_column", "data.ignore"),
    "wide": ("data.rating", "data.time"),
}


@checking_keywords
def fit(
    frame: Any,
    *,
    items: Any = None,
    algorithm: str | type | Sequence[str | type] | None = None,
    factors: int | Sequence[int] | None = None,
    learning_rate: float | str | Sequence[float | str] | None = None,
    iterations: int | Sequence[int] | None = None,
    regularization: float | Sequence[float] | None = None,
    center: bool | None = None,
    biases: bool | None = None,
    schedule: Literal["adaptive", "constant"] | None = None,
    start_deviation: float | None = None,
    early_stopping: int | None = None,
    ranking: bool | None = None,
    metric: Literal["rmse", "mae"] | None = None,
    folds: int | None = None,
    validation_share: float | None = None,
    seed: int | None = None,
    user: str | int | None = None,
    item: str | int | None = None,
    rating: str | int | None = None,
    time: str | int | None = None,
    title: str | int | None = None,
    missing: float | Sequence[float] | None = None,
    scale: tuple[float, float] | None = None,
    layout: Literal["auto", "long", "wide"] | None = None,
    rows: Literal["auto", "items", "users"] | None = None,
    first_rating_column: str | int | None = None,
    ignore: Sequence[str | int] | None = None,
    decimal: Literal[".", ","] | None = None,
    day_first: bool | None = None,
    max_rejected: float | None = None,
    settings: Mapping[str, Any] | None = None,
) -> RatingsModel:
    """Fit a model on all rows of a table with the columns user, item and rating, or of a sparse matrix.

    `items` is a catalogue, as a table or a path. From `algorithm` to `early_stopping` the parameters are
    the `model.*` settings, and from `user` on the `data.*` ones; None is a setting's default. A list makes
    a grid, and validation rows choose from it. `ranking` also fits a model for lists; it is on by default
    for the algorithm `auto`. `settings` takes any other by its full name, such as those of your own
    algorithm. One that would have no effect is refused.
    """
    arguments = locals()
    with _SPELLING.in_errors():
        given = _SPELLING.collect(arguments)
        refuse_unused(given, RUN_ONLY, "only fitmill.train holds out a test and registers a model")
        refuse_unused(given, FILE_ONLY, "the table is not read from a file")
        parsed = RatingsSettings.parse(given)
        raw = read_frame(frame, parsed.data, known_names(parsed), sparse=True)
        cleaned = clean([raw], parsed.data)
        require_plausible_ratings(cleaned, parsed.data)
        refuse_unused(given, _OTHER_LAYOUT[cleaned.layout], f"the table's layout is {cleaned.layout}")
        catalogue = Catalogue(cleaned.titles)
        if items is not None:
            catalogue = catalogue.updated(items, cleaned.ratings.item_ids)
        return _fit(cleaned, catalogue, parsed, given)


def _fit(
    cleaned: CleanRatings, catalogue: Catalogue, settings: RatingsSettings, given: Mapping[str, Any]
) -> RatingsModel:
    ratings, keys = cleaned.ratings, set(flatten(given))
    plugins = find_plugins(settings, Path.cwd())
    ranks = settings.ranking.enabled if "ranking.enabled" in keys else "auto" in settings.model.algorithm
    if not ranks:
        refuse_unused(
            given, {key for key in keys if key.startswith("ranking.")} - {"ranking.enabled"}, "ranking is off"
        )
    if settings.split.folds > 1:
        refuse_unused(given, ["split.validation_share"], "the folds validate")

    def plan_for(train: Ratings, *, validated: bool) -> Plan:
        return plan_trials(train, settings.model, plugins, settings.seed, validated=validated)

    def centered(train: Ratings) -> Ratings:
        return train.centered() if settings.model.center else train

    plan = plan_for(ratings, validated=True)
    if plan.unused:
        names = " and ".join(dict.fromkeys(trial.algorithm for trial in plan.trials))
        raise InputError(
            f"model.{plan.unused[0]} would have no effect, because {names} has no use for it. Leave it out."
        )
    has_grid = len(plan.trials) > 1 or len(plan.trials[0].iterations) > 1
    asks_for_scores = "metric" in given or "split" in given
    validates = has_grid or asks_for_scores or settings.model.early_stopping > 0

    parts: list[tuple[Ratings, Ratings | None]] = [(ratings, None)]
    if validates:
        windows = split_ratings(ratings, settings.split.without_test(), settings.seed)
        folds = [take_fold(ratings, window, center=False) for window in windows]
        plan = plan_for(folds[0].train, validated=bool(folds[-1].validation))
        parts = [(fold.train, fold.validation) for fold in folds]
    parts = [(centered(train), validation) for train, validation in parts]
    fits = [
        [
            run_trial(train, trial, held, metric=settings.metric, scale=settings.data.scale)
            for train, held in parts
        ]
        for trial in plan.trials
    ]
    leaderboard = choose(plan, fits, settings.metric).leaderboard
    predictor = fits[leaderboard.winner.trial][-1].predictor
    assert predictor, "A candidate that is ranked first has not diverged."
    recipe = Recipe(
        trials=plan.trials,
        leaderboard=leaderboard,
        scale=settings.data.scale,
        catalogue=catalogue,
    )
    model, winner = (
        recipe.fit_best(ratings) if validates else (recipe.finish(ratings, predictor), leaderboard.winner)
    )
    if ranks:
        ranking = choose_ranking(
            ratings, None, settings.ranking, settings.split.without_test(), settings.data.scale, settings.seed
        )
        model = replace(model, ranked=ranking.recipe.fit(ratings))
    return replace(model, provenance=Provenance(winner.name, leaderboard, cleaned.audit))
