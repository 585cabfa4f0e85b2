"""One fit of a grid, and the fits that some settings ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitmill.core.errors import InputError
from fitmill.core.grid import expand_grid, name_candidate
from fitmill.core.plugins import Plugin
from fitmill.core.settings import Settings
from fitmill.ratings.algorithms import BUILT_IN
from fitmill.ratings.algorithms.base import Algorithm, IterativeAlgorithm
from fitmill.ratings.data import Ratings
from fitmill.ratings.settings import ModelSettings

BAYES_MOST_RATINGS = 12_000_000
BAYES_MOST_IDS = 300_000
_NUMBERS = ("factors", "learning_rate", "iterations", "regularization")


class Trial(Settings):
    """One value for every setting but the iterations: one fit serves all of their counts."""

    algorithm: str
    settings: dict[str, Any]
    iterations: list[int] = []  # noqa: RUF012 (pydantic copies defaults)
    """Ascending. Empty for an algorithm that is fitted in one go."""
    center: bool = True
    early_stopping: int = 0
    seed: int = 0
    varied: list[str] = []  # noqa: RUF012
    """The settings that tell this trial from the others."""
    plugin: Plugin | None = None
    """The code of a user's own algorithm."""

    @property
    def name(self) -> str:
        return name_candidate(self.algorithm, {key: self.settings[key] for key in self.varied})

    def build(self) -> Algorithm:
        kind = self.plugin.load() if self.plugin else BUILT_IN[self.algorithm]
        return kind.parse(
            self.settings | {"iterations": self.iterations[-1]} if self.iterations else self.settings
        )

    def parameters(self) -> dict[str, Any]:
        """A candidate's, but for its iterations."""
        return {"algorithm": self.algorithm} | {
            key: value for key, value in self.settings.items() if value is not None
        }

    def stopped_at(self, iterations: int) -> Trial:
        return (
            Trial.parse(dict(self) | {"iterations": [iterations], "early_stopping": 0})
            if self.iterations
            else self
        )


@dataclass(frozen=True)
class Plan:
    trials: list[Trial]
    notes: list[str]
    """What a user should know about the choice."""
    unused: list[str]
    """The settings that were given, and that none of the algorithms has."""


def plan_trials(
    train: Ratings, settings: ModelSettings, plugins: Mapping[str, Plugin], seed: int, *, validated: bool
) -> Plan:
    """The fits to run on data of this size."""
    names, notes = list[str](), list[str]()
    for name in settings.algorithm:
        names += _expand_auto(train, settings, validated, notes) if name == "auto" else [name]
    kinds = {name: plugins[name].load() if name in plugins else BUILT_IN[name] for name in names}
    trials = [
        trial
        for name, kind in kinds.items()
        for trial in _plan_algorithm(name, kind, plugins.get(name), train, settings, seed)
    ]
    unused = [key for key in settings.axes if not any(key in kind.model_fields for kind in kinds.values())]
    if settings.early_stopping and not any(trial.iterations for trial in trials):
        unused.append("early_stopping")
    # A conf file from `fitmill init` spells out the defaults, which ask for nothing.
    spelt_out = [key for key in unused if any(_is_default(kind, key, settings) for kind in BUILT_IN.values())]
    notes += [f"{' and '.join(kinds)} has no use for model.{key}." for key in unused if key not in spelt_out]
    return Plan(trials, notes, unused)


def _is_default(kind: type[Algorithm], key: str, settings: ModelSettings) -> bool:
    return key in kind.model_fields and [kind.model_fields[key].default] == settings.axes[key]


def _expand_auto(train: Ratings, settings: ModelSettings, validated: bool, notes: list[str]) -> list[str]:
    if numbers := [key for key in _NUMBERS if key in settings.axes]:
        notes.append(f"bayes is left out because model.{numbers[0]} is set, which asks for sgd.")
        return ["sgd"]
    if cause := _find_bayes_too_slow(train):
        notes.append(
            f"bayes is left out, since it takes minutes {cause}. --set model.algorithm=bayes runs it anyway."
        )
        return ["sgd"]
    return ["sgd", "bayes"] if validated else ["bayes"]


def _find_bayes_too_slow(train: Ratings) -> str | None:
    """A draw costs as much for a user or an item as for fifteen ratings."""
    counts = np.append(train.user_counts, train.item_counts)
    if len(train) > BAYES_MOST_RATINGS or len(counts) > BAYES_MOST_IDS:
        return f"above {BAYES_MOST_RATINGS:,} ratings or {BAYES_MOST_IDS:,} users and items in training"
    if len(counts) > BAYES_MOST_IDS / 3 and np.mean(counts == 1) > 0.9:
        return "for so many users and items with a single rating"
    return None


def _plan_algorithm(
    name: str,
    kind: type[Algorithm],
    plugin: Plugin | None,
    train: Ratings,
    settings: ModelSettings,
    seed: int,
) -> list[Trial]:
    given = settings.axes_for(kind)
    axes = kind.default_grid(train, given) | given
    if missing := [
        key for key, field in kind.model_fields.items() if field.is_required() and key not in axes
    ]:
        raise InputError(f"{name} has no default for {missing[0]}. Add --set model.{missing[0]}=VALUE.")
    iterations = []
    if issubclass(kind, IterativeAlgorithm):
        iterations = sorted(set(axes.pop("iterations", [kind.model_fields["iterations"].default])))
    varied = [key for key, values in axes.items() if len(values) > 1 or key == "learning_rate"]
    trials = []
    for values in expand_grid(axes):
        algorithm = kind.parse(values | {"iterations": iterations[-1]} if iterations else values)
        trials.append(
            Trial(
                algorithm=name,
                settings=algorithm.model_dump(mode="json", exclude={"iterations"} if iterations else None),
                iterations=iterations,
                center=settings.center,
                early_stopping=settings.early_stopping,
                seed=seed,
                varied=varied,
                plugin=plugin,
            )
        )
    return trials
