"""A model that a user wrote, with all that a model needs built around its `score`."""

import json
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitmill.core.csr import Csr
from fitmill.core.errors import InputError
from fitmill.core.parallel import batches
from fitmill.core.plugins import Plugin
from fitmill.ratings.predictors import Predictor
from fitmill.storage.files import load_array, read_json, write_json

if TYPE_CHECKING:
    from fitmill.ratings.data import Ratings

PAIRS_AT_ONCE = 2**14
"""A user's `score` may well make a row of numbers for each pair."""
PANEL_USERS = 200
"""Items are alike if this many users' predictions for them are."""
FOLD_IN_PAIRS = 2**20


@dataclass(frozen=True)
class CustomPredictor(Predictor):
    """The user's `score` sees only known users and items. Any other pair gets the training mean."""

    fitted: Any
    plugin: Plugin
    users: int
    items: int
    offset: float
    mean: float

    @classmethod
    def around(cls, fitted: Any, plugin: Plugin, ratings: Ratings) -> Self:
        if not is_dataclass(fitted) or not callable(getattr(fitted, "score", None)):
            raise InputError(
                f"{plugin.path} must give a dataclass with score(user_index, item_index), and gave a "
                f"{type(fitted).__name__}."
            )
        for name, value in _values(fitted).items():
            if not _can_be_saved(value):
                raise InputError(
                    f"{plugin.path}: the field {name} holds a {type(value).__name__}. A model is saved "
                    "without pickle, so a field is a NumPy array of numbers, or something that JSON holds."
                )
        return cls(fitted, plugin, len(ratings.user_ids), len(ratings.item_ids), ratings.offset, ratings.mean)

    @property
    def kind(self) -> str:
        return self.plugin.path

    def score(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray:
        scores = np.full(len(user_index), self.mean)
        known = np.flatnonzero((user_index >= 0) & (item_index >= 0))
        for rows in (known[some] for some in batches(len(known), PAIRS_AT_ONCE)):
            found = np.asarray(self.fitted.score(user_index[rows], item_index[rows]), float)
            if found.shape != rows.shape:
                raise InputError(
                    f"{self.kind}: score must give a number for each of {len(rows):,} pairs, and gave the "
                    f"shape {found.shape}."
                )
            scores[rows] = self.offset + found
        return scores

    def _score_grid(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray:
        scores = self.score(np.repeat(user_index, len(item_index)), np.tile(item_index, len(user_index)))
        return scores.reshape(len(user_index), len(item_index))

    def _some_users(self, most: int) -> np.ndarray:
        return np.arange(0, self.users, -(-self.users // max(1, most)))

    def score_items(self, user_index: np.ndarray) -> np.ndarray:
        return self._score_grid(user_index, np.arange(self.items)).astype(np.float32)

    def item_vectors(self) -> np.ndarray:
        scores = self.score_items(self._some_users(PANEL_USERS))
        return (scores - scores.mean(axis=1, keepdims=True)).T

    def fold_in(self, rated: Csr, scale: tuple[float, float]) -> tuple[Predictor, int]:
        """The known user whose predictions come nearest to the new user's ratings."""
        users = self._some_users(FOLD_IN_PAIRS // len(rated.indices))
        errors = np.square(self._score_grid(users, rated.indices) - rated.data).sum(axis=1)
        return self, int(users[errors.argmin()])

    def requirements(self) -> dict[str, str]:
        return self.plugin.requirements

    def write(self, folder: Path) -> None:
        for file, text in self.plugin.sources.items():
            (folder / "code" / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / "code" / file).write_text(text, encoding="utf-8")
        arrays = {
            name: value for name, value in _values(self.fitted).items() if isinstance(value, np.ndarray)
        }
        about = {
            "plugin": self.plugin.model_dump() | {"sources": list(self.plugin.sources)},
            "class": f"{type(self.fitted).__module__}:{type(self.fitted).__qualname__}",
            "arrays": list(arrays),
            "values": {name: value for name, value in _values(self.fitted).items() if name not in arrays},
            "training": {"users": self.users, "items": self.items, "offset": self.offset, "mean": self.mean},
        }
        write_json(folder / "custom.json", about)
        for name, array in arrays.items():
            np.save(folder / f"field_{name}.npy", array)

    @staticmethod
    def read(folder: Path) -> CustomPredictor:
        about = read_json(folder / "custom.json")
        sources = {
            file: (folder / "code" / file).read_text(encoding="utf-8") for file in about["plugin"]["sources"]
        }
        plugin = Plugin.parse(about["plugin"] | {"sources": sources})
        arrays = {name: load_array(folder, f"field_{name}") for name in about["arrays"]}
        return CustomPredictor(
            plugin.load(about["class"])(**arrays, **about["values"]), plugin, **about["training"]
        )


def _values(fitted: Any) -> dict[str, Any]:
    values = {field.name: getattr(fitted, field.name) for field in fields(fitted) if field.init}
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()}


def _can_be_saved(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    try:
        # A dictionary by numbers would come back as one by text.
        return bool(json.loads(json.dumps(value)) == value) or isinstance(value, float)
    except TypeError, ValueError:
        return False
