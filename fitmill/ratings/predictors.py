"""What a fitted rating algorithm is to the rest of fitmill."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from fitmill.core.csr import Csr

FACTORS = "factors"


class Predictor(ABC):
    """Speaks in dense indices, with -1 for an unknown id. Its predictions are not clipped."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """`factors`, or the import path of a user's algorithm."""

    @abstractmethod
    def score(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray:
        """A prediction for each pair."""

    @abstractmethod
    def score_items(self, user_index: np.ndarray) -> np.ndarray:
        """A new float32 array, (users, items)."""

    @abstractmethod
    def item_vectors(self) -> np.ndarray:
        """A row per item, such that items which are rated alike point the same way."""

    @abstractmethod
    def fold_in(self, rated: Csr, scale: tuple[float, float]) -> tuple[Predictor, int]:
        """A predictor, and the index in it that stands for a new user with this one row of ratings."""

    @abstractmethod
    def write(self, folder: Path) -> None: ...

    def deviations(self, user_index: np.ndarray, item_index: np.ndarray) -> np.ndarray | None:
        """The standard deviation of each real rating around its prediction, where the algorithm knows it."""
        return None

    def is_finite(self) -> bool:
        """False where it is known without scoring that some predictions are not."""
        return True

    def requirements(self) -> dict[str, str]:
        return {}

    @staticmethod
    def read(folder: Path) -> Predictor:
        from fitmill.ratings.custom import CustomPredictor
        from fitmill.ratings.factors import Factors

        return (Factors if (folder / f"{FACTORS}.json").exists() else CustomPredictor).read(folder)
