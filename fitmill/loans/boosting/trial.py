"""One boosting run of a grid, and the runs that some settings ask for."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import xgboost

from fitmill.core.device import Gpu, choose_device
from fitmill.core.errors import InputError, suggest
from fitmill.core.grid import expand_grid, name_candidate
from fitmill.core.settings import Settings
from fitmill.core.split import Window
from fitmill.loans.boosting.parameters import (
    BLEND_MEMBERS,
    LINEAR_DEFAULTS,
    SMOOTH,
    SMOOTH_ROUNDS,
    TASKS,
    TREE_DEFAULTS,
    WIDE_BINS,
    Task,
    grid_axes,
)
from fitmill.loans.boosting.teacher import MOST_COLUMNS
from fitmill.loans.data.encoder import Encoder
from fitmill.loans.data.loans import Loans
from fitmill.loans.evaluation.metrics import relative
from fitmill.loans.settings import BoostingSettings

MORE_ROUNDS = 1.5
# These train the same models as their twins, whose outputs XGBoost's metrics can read.
_TWINS = {"binary:logitraw": "binary:logistic", "multi:softmax": "multi:softprob"}


class Trial(Settings):
    """One value for everything but the rounds: one run serves all of their counts."""

    name: str
    parameters: dict[str, Any]
    """For XGBoost, with constraints still by feature name."""
    rounds: list[int]
    early_stopping: int
    is_member: bool = False
    """Of the default blend."""
    device_note: str = ""

    @property
    def is_taught(self) -> bool:
        return self.is_member and self.name == SMOOTH

    @property
    def bad_weight(self) -> float:
        return float(self.parameters.get("scale_pos_weight", 1)) if self.task == "binary" else 1

    def as_recipe(self) -> str:
        """The same text for the same settings, on any data and any device."""
        own = {
            key: value
            for key, value in self.parameters.items()
            if key not in ("device", "monotone_constraints")
        }
        return json.dumps([own, self.rounds, self.early_stopping], sort_keys=True)

    @property
    def is_linear(self) -> bool:
        return self.parameters.get("booster") == "gblinear"

    @property
    def task(self) -> Task:
        return TASKS[self.parameters["objective"]]

    def stopped_at(self, rounds: int) -> Trial:
        """For a fit on more rows. A member of the blend then gets more rounds, up to the limit."""
        if self.is_member:
            rounds = min(int(MORE_ROUNDS * rounds), self.rounds[-1])
        return Trial(
            name=self.name,
            parameters=self.parameters,
            rounds=[rounds],
            early_stopping=0,
            is_member=self.is_member,
        )

    def for_xgboost(self, encoder: Encoder) -> dict[str, Any]:
        """The parameters with constraints by matrix column."""
        parameters: dict[str, Any] = self.parameters | {
            "objective": _TWINS.get(self.parameters["objective"], self.parameters["objective"])
        }
        owners = [encoder.names[slot] for slot in encoder.owners(self.is_linear)]
        directions = parameters.pop("monotone_constraints", {})
        if any(directions.get(name) for name in owners):
            parameters["monotone_constraints"] = (
                f"({','.join(str(directions.get(name, 0)) for name in owners)})"
            )
        if groups := parameters.get("interaction_constraints"):
            columns = [[at for at, name in enumerate(owners) if name in group] for group in groups]
            parameters["interaction_constraints"] = str(columns)
        return parameters


def plan_trials(
    settings: BoostingSettings,
    loans: Loans,
    window: Window,
    encoder: Encoder,
    seed: int,
    gpu: Gpu | None = None,
) -> list[Trial]:
    """The runs of the blend or the grid, each tried on a few rows so that a wrong value stops it at once."""
    axes, target = grid_axes(settings.xgboost), loans.target
    trials = []
    _check_constraints(settings.xgboost, encoder)
    blends = settings.blends and bool(window.validation.any())  # Deep trees must be stopped.
    for name, given in (BLEND_MEMBERS if blends else _name_grid(axes)).items():
        if name == SMOOTH and len(encoder.owners(linear=True)) > MOST_COLUMNS:
            continue
        linear = given.get("booster") == "gblinear"
        parameters: dict[str, Any] = {"objective": "binary:logistic", "seed": seed}
        parameters |= given if blends else (LINEAR_DEFAULTS if linear else TREE_DEFAULTS) | given
        if blends and encoder.is_wide:
            parameters["max_bin"] = WIDE_BINS
        device = choose_device(settings.device, parameters, gpu)
        parameters["device"] = device.name
        if target.is_status and not linear and not loans.leaky:
            names = {feature.name for feature in loans.schema.features}
            usual = {
                column: way for column, way in loans.schema.profile.directions.items() if column in names
            }
            parameters["monotone_constraints"] = usual | given.get("monotone_constraints", {})
        if target.task == "multiclass":
            parameters["num_class"] = len(target.classes)
        trials.append(
            Trial(
                name=name,
                parameters=parameters,
                rounds=[min(SMOOTH_ROUNDS, *settings.rounds)]
                if name == SMOOTH
                else sorted(set(settings.rounds)),
                early_stopping=0 if name == SMOOTH else settings.early_stopping,
                is_member=blends,
                device_note=device.note,
            )
        )
    unused = [_try_out(trial, encoder) & set(axes) for trial in trials]
    if never_used := set.intersection(*unused):
        raise InputError(
            f"XGBoost has no use for xgboost.{min(never_used)} with this booster and objective. Remove it."
        )
    return trials


def _name_grid(axes: dict[str, list[Any]]) -> dict[str, dict[str, Any]]:
    named = {}
    for given in expand_grid(axes):
        varied = {key: value for key, value in given.items() if len(axes[key]) > 1 and key != "booster"}
        named[name_candidate(given.get("booster", "gbtree"), varied)] = given
    return named


def _check_constraints(parameters: dict[str, Any], encoder: Encoder) -> None:
    directions = parameters.get("monotone_constraints", {})
    groups = parameters.get("interaction_constraints", [])
    if not (isinstance(groups, list) and all(isinstance(group, list) for group in groups)):
        raise InputError(
            'Give interaction constraints as lists of columns, such as [["dti", "term"], ["grade"]].'
        )
    for name in (*directions, *(name for group in groups for name in group)):
        if name not in encoder.names:
            raise InputError(
                f"A constraint names {name!r}, which the model does not "
                f"use.{suggest(str(name), encoder.names)}"
            )
    for name, way in directions.items():
        if way not in (-1, 0, 1) or encoder.is_category[encoder.names.index(name)]:
            raise InputError(
                f"xgboost.monotone_constraints.{name}: a constraint is 1, -1 or 0, on a column of numbers."
            )


def _try_out(trial: Trial, encoder: Encoder) -> set[str]:
    """The parameters that XGBoost says it does not use."""
    labels = np.array([0.5, 1, 0.5, 1] if trial.parameters["objective"] == "reg:gamma" else [0, 1, 0, 1])
    rows = xgboost.DMatrix(np.eye(4, len(encoder.owners(trial.is_linear))), labels)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            parameters = trial.for_xgboost(encoder) | {"validate_parameters": True}
            xgboost.train(parameters, rows, 1, evals=[(rows, "rows")], verbose_eval=False)
    except xgboost.core.XGBoostError as error:
        raise refusal(error) from None
    lists = re.findall(
        r"Parameters: \{(.*?)\} are not used", " ".join(str(warning.message) for warning in caught or [])
    )
    return set(re.findall(r"\w+", " ".join(lists)))


def refusal(error: Exception) -> InputError:
    """XGBoost's complaint without its time, its place in the source and its stack."""
    complaint = re.sub(r"^\[[\d:]+\] \S+ ", "", str(error).partition("Stack trace")[0].strip())
    return InputError(f"XGBoost refuses these settings or labels: {' '.join(complaint.split())}")


def weigh(labels: np.ndarray, weights: np.ndarray | None, trial: Trial, *, trains: bool) -> np.ndarray | None:
    """The loans' weights with a mean of 1, so that the penalties mean the same on any scale.

    Bad loans weigh in validation as they do in training, or a weighted model would look worse every round.
    """
    bad_weight = 1 if trains else trial.bad_weight
    if weights is None and bad_weight == 1:
        return None
    return (relative(weights, len(labels)) * np.where(labels == 1, bad_weight, 1)).astype(np.float32)


@contextmanager
def boosting() -> Iterator[None]:
    """Labels that XGBoost refuses are a user's mistake. Its warnings were dealt with in planning."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except xgboost.core.XGBoostError as error:
        raise (
            refusal(error) if "label" in str(error).partition("Stack trace")[0].lower() else error
        ) from None
