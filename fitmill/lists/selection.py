"""From a log to the way of making lists that does best on validation rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast, get_args

import numpy as np
import pandas as pd

from fitmill.core.errors import InputError
from fitmill.core.grid import Candidate, expand_grid, name_candidate
from fitmill.core.metrics import Metrics
from fitmill.core.parallel import map_threads, serial_blas
from fitmill.core.results import Fit, Selection, select
from fitmill.core.settings import Settings
from fitmill.core.split import Window
from fitmill.core.text import find_positions
from fitmill.lists.boosting import FEWEST_HITS, collect_examples, count_hits, label_candidates, train_booster
from fitmill.lists.graph import Graph
from fitmill.lists.history import find_now, summarize
from fitmill.lists.implicit import ImplicitAls
from fitmill.lists.log import Log
from fitmill.lists.metrics import LIST_LENGTH, METRIC, Targets, find_targets, measure_lists
from fitmill.lists.model import ListModel
from fitmill.lists.neighbours import fit_neighbours
from fitmill.lists.reranking import Retrievers
from fitmill.lists.rules import Rules
from fitmill.lists.settings import ListSettings, Method
from fitmill.lists.splitting import FEWEST_USERS, Split

LARGE_ROWS = 20_000_000
"""Above this, `auto` leaves out the neighbours and the booster."""
WIDE_ITEMS, WIDE_ROWS = 10_000, 2_000_000
"""The booster's ALS gains from a higher rank with more items than this, and can afford it in so many rows."""
VALIDATION_USERS = 10_000
DRAFT_HASTE = 3
_NEEDS = {"trending": "times", "repeats": "lists that repeat"}


class Trial(Settings):
    method: Method
    als: ImplicitAls
    """For `als`, and for the retriever of `xgboost`."""
    name: str
    seed: int = 0

    def add_to(self, model: ListModel, objectives: list[float] | None = None) -> ListModel:
        """The model with this trial's ranker, unless that is the booster."""
        if self.method == "als":
            return model.ranked_by("als", self.als.fit(model.history, self.seed, objectives))
        if self.method in ("neighbours", "ease"):
            return model.ranked_by(self.method, fit_neighbours(model.history, self.method))
        return model.ranked_by(self.method)

    def add_retrievers(self, model: ListModel) -> tuple[ListModel, Retrievers]:
        """They are fitted side by side, because each has long stretches on one core."""
        history = model.history
        fits: list[Callable[[], Any]] = [
            lambda: self.als.fit(history, self.seed),
            lambda: Graph.of(history),
            lambda: fit_neighbours(history, "ease"),
            lambda: fit_neighbours(history, "neighbours"),
        ]
        with serial_blas():
            als, graph, ease, neighbours = map_threads(lambda fit: fit(), fits)
        model = model.ranked_by("als", als).ranked_by("neighbours", neighbours).ranked_by("ease", ease)
        return model, model.retrievers(graph)


class Plan(Settings):
    methods: list[Method]
    """Those that may win. Without validation rows, the first does."""
    trials: list[Trial]
    """All but the booster's, which waits for the best of ALS."""
    booster_factors: int | None
    """In the place of that one's rank."""
    notes: list[str]


def start_model(log: Log, rules: Rules) -> ListModel:
    return ListModel.plain(summarize(log, rules), rules, find_now(log, rules))


@dataclass(frozen=True)
class Fold:
    """The training rows, added up, and the validation rows."""

    model: ListModel
    validation: Log

    @classmethod
    def of(cls, log: Log, window: Window, rules: Rules) -> Self:
        return cls(start_model(log.select(window.train), rules), log.select(window.validation))

    @cached_property
    def targets(self) -> Targets:
        return find_targets(self.validation, self.model.history, self.model.rules, VALIDATION_USERS)

    def validate(self, model: ListModel) -> Metrics:
        if len(self.targets) < FEWEST_USERS:
            return {}
        lists = model.top_items(find_positions(self.targets.user_ids, model.history.user_ids), LIST_LENGTH)
        return measure_lists(lists, self.targets, len(model.history.item_ids))


def _find_methods(settings: ListSettings, rules: Rules, log: Log) -> list[Method]:
    lacking = {"trending": rules.period is None, "repeats": not rules.repeats}
    if wrong := [method for method in settings.algorithm if lacking.get(method)]:
        raise InputError(f"The algorithm {wrong[0]} needs {_NEEDS[wrong[0]]}, and these rows give none.")
    usual = ("als", "repeats", "trending", "popular") if len(log) > LARGE_ROWS else get_args(Method)
    usual = tuple(method for method in usual if method != "xgboost" or not log.is_thin)
    asked = [each for method in settings.algorithm for each in (usual if method == "auto" else [method])]
    return [cast(Method, method) for method in dict.fromkeys(asked) if not lacking.get(method)]


def plan_trials(settings: ListSettings, rules: Rules, log: Log, seed: int) -> Plan:
    methods, rows, items = _find_methods(settings, rules, log), len(log), len(log.item_ids)
    axes = {name: getattr(settings, name) for name in ("factors", "regularization", "confidence")}
    axes["factors"] = settings.factors or [8 if log.is_thin else settings.usual_rank]
    is_wide = not settings.factors and items > WIDE_ITEMS and rows <= WIDE_ROWS
    grid = [ImplicitAls(**values, iterations=settings.iterations) for values in expand_grid(axes)]
    trials = []
    for method in dict.fromkeys("als" if method == "xgboost" else method for method in methods):
        for als in grid if method == "als" else [grid[len(grid) // 2]]:
            varied = {name: f"{getattr(als, name):g}" for name, values in axes.items() if len(values) > 1}
            name = name_candidate(method, varied if method == "als" else {})
            trials.append(Trial(method=cast(Method, method), als=als, name=name, seed=seed))
    notes = []
    if rows > LARGE_ROWS and "auto" in settings.algorithm:
        notes.append(
            f"Above {LARGE_ROWS:,} rows, auto leaves out neighbours, ease and xgboost. Name one to run it "
            "anyway."
        )
    elif log.is_thin and "auto" in settings.algorithm:
        notes.append(
            "With so few rows for each user and item, auto leaves out xgboost. Name it to run it anyway."
        )
    return Plan(
        methods=methods, trials=trials, booster_factors=settings.wide_rank if is_wide else None, notes=notes
    )


def run_trial(fold: Fold, trial: Trial) -> Fit:
    objectives: list[float] = []
    validation = fold.validate(trial.add_to(fold.model, objectives))
    return _as_fit(trial, objectives, validation)


def _as_fit(trial: Trial, objectives: list[float], validation: Metrics) -> Fit:
    parameters = {"algorithm": trial.method} | (trial.als.model_dump() if trial.method == "als" else {})
    candidate = Candidate(
        trial.name,
        parameters,
        max(len(objectives), 1),
        objectives[-1] if objectives else None,
        validation,
        has_objective=bool(objectives),
    )
    return Fit(_curve(pd.Series(objectives, np.arange(len(objectives)) + 1, float)), [candidate])


def _curve(objectives: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"iteration": objectives.index, "objective": objectives.array})


def plan_booster(plan: Plan, fits: Sequence[Fit]) -> Trial:
    """With the best ALS. Without scores to go by, it is the middle of the grid."""
    tried = [
        (trial, fit.candidates[0].validation)
        for trial, fit in zip(plan.trials, fits, strict=True)
        if trial.method == "als"
    ]
    best = plan.trials[0]
    if tried:
        best, _ = max([tried[len(tried) // 2], *tried], key=lambda pair: pair[1].get(METRIC, 0))
    als = ImplicitAls.parse(dict(best.als) | {"factors": plan.booster_factors or best.als.factors})
    return Trial(method="xgboost", als=als, name="xgboost", seed=best.seed)


@dataclass(frozen=True)
class BoosterFit(Fit):
    """Without candidates where there was too little to learn from."""

    booster: bytes | None = None
    device: str = "cpu"


def run_booster(train: Log, fold: Fold, trial: Trial, settings: ListSettings) -> BoosterFit:
    """A quick draft learns from the training rows for the validation score, and the booster from both."""
    rules, is_asked = fold.model.rules, "xgboost" in settings.algorithm
    examples = []
    if is_asked or len(fold.targets) >= FEWEST_USERS:
        examples = collect_examples(
            train, rules, lambda log: trial.add_retrievers(start_model(log, rules))[1], trial.seed
        )
    if is_asked and not count_hits(examples):
        raise InputError("These rows are too few for the algorithm xgboost to learn from. Use auto.")
    if not is_asked and count_hits(examples) < FEWEST_HITS:
        return BoosterFit(_curve(pd.Series([], np.arange(0), float)), [])
    model, retrievers = trial.add_retrievers(fold.model)
    draft = train_booster(examples, settings.rounds, settings.device, trial.seed, DRAFT_HASTE)
    validation = fold.validate(model.boosted(retrievers, draft.booster))
    examples += label_candidates(retrievers, fold.validation, trial.seed)
    del model, retrievers
    boosted = train_booster(examples, settings.rounds, settings.device, trial.seed)
    parameters = {"algorithm": "xgboost", "rounds": settings.rounds} | trial.als.model_dump()
    candidate = Candidate(trial.name, parameters, settings.rounds, float(boosted.losses.iloc[-1]), validation)
    return BoosterFit(_curve(boosted.losses), [candidate], boosted.booster, boosted.device)


@dataclass(frozen=True)
class Recipe:
    """All that validation rows have settled, ready to be fitted on any rows."""

    rules: Rules
    winner: Trial
    als: ImplicitAls
    """The best of its grid."""
    booster: bytes | None
    """It stays as it is. Only its retrievers are fitted again on more rows."""
    device: str

    def fit(self, log: Log) -> ListModel:
        model = start_model(log, self.rules)
        if self.booster:
            model, retrievers = self.winner.add_retrievers(model)
            model = model.boosted(retrievers, self.booster)
        else:
            model = self.winner.add_to(model)
        if not {"als", "neighbours"} & set(model.rankers):  # For similar items.
            model = model.ranked_by("neighbours", fit_neighbours(model.history, "neighbours")).ranked_by(
                model.method
            )
        return replace(model, history=model.history.without_caches())


def choose(
    plan: Plan, fits: Sequence[Fit], boosted: BoosterFit | None, rules: Rules
) -> tuple[Selection, Recipe]:
    booster_trial, notes = plan_booster(plan, fits), list(plan.notes)
    ran = [(trial, fit) for trial, fit in zip(plan.trials, fits, strict=True) if trial.method in plan.methods]
    if boosted and boosted.candidates:
        ran.append((booster_trial, boosted))
    elif boosted:
        notes.append(
            "There are too few rows for a booster to learn from, so the lists come from a simpler model."
        )
    selection = select([fit for _, fit in ran], [trial.name for trial, _ in ran], METRIC, "")
    candidates = selection.leaderboard.candidates
    if not candidates[0].validation and len(candidates) > 1:
        candidates = sorted(candidates, key=lambda candidate: candidate.trial)
        notes.append(
            f"Fewer than {FEWEST_USERS} users have validation rows, so {candidates[0].name} is taken untried."
        )
    winner = ran[candidates[0].trial][0]
    booster = boosted.booster if boosted and winner.method == "xgboost" else None
    recipe = Recipe(rules, winner, booster_trial.als, booster, boosted.device if boosted else "cpu")
    return replace(
        selection, leaderboard=replace(selection.leaderboard, candidates=candidates, notes=notes)
    ), recipe


def settle(
    log: Log, split: Split, settings: ListSettings, seed: int, *, always_scores: bool = True
) -> tuple[Selection, Recipe]:
    """Every trial in turn, and the choice between them. A lone one runs only if it `always_scores`."""
    plan = plan_trials(settings, split.rules, log, seed)
    if len(plan.trials) == 1 and "xgboost" not in plan.methods and not always_scores:
        return choose(plan, [_as_fit(plan.trials[0], [], {})], None, split.rules)
    fold = Fold.of(log, split.window, split.rules)
    fits, boosted = [run_trial(fold, trial) for trial in plan.trials], None
    if "xgboost" in plan.methods:
        boosted = run_booster(log.select(split.window.train), fold, plan_booster(plan, fits), settings)
    return choose(plan, fits, boosted, split.rules)
