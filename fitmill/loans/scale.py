"""From a probability of default to a band, points and a decision."""

from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field

from fitmill.core.settings import Settings

BANDS = ("very low", "low", "medium", "high", "very high")
POINTS, ODDS, DOUBLING = 600, 50, 20


def _check_bands(bands: dict[str, float]) -> dict[str, float]:
    ordered = dict(sorted(bands.items(), key=lambda band: band[1]))
    tops = [0, *ordered.values()]
    if tops[-1] != 1 or any(low >= high for low, high in pairwise(tops)):
        raise ValueError(
            "score.bands gives each band its own highest probability, above 0 and for the last 1, as in "
            "{A = 0.05, B = 0.15, C = 1}."
        )
    return ordered


def _check_cutoff(cutoff: float) -> float:
    if not 0 <= cutoff <= 1:
        raise ValueError(f"The cut-off is a probability of default, such as 0.15, and cannot be {cutoff:g}.")
    return cutoff


class Scale(Settings):
    cutoff: Annotated[float, AfterValidator(_check_cutoff)] | None = None
    """The highest probability that is approved. Unset: no decision is given."""
    bands: Annotated[dict[str, float], AfterValidator(_check_bands)] | None = None
    """Each band's name and highest probability, such as `{A = 0.05, B = 0.15, C = 1}`. Unset: the fifths of
    the training loans."""
    points: float | None = None
    """The points at `score.odds`. Unset: 600."""
    odds: Annotated[float, Field(gt=0)] | None = None
    """Good loans to one bad loan. Unset: 50."""
    doubling: Annotated[float, Field(gt=0)] | None = None
    """The points that each doubling of the odds adds. Unset: 20."""

    def updated(self, other: Scale) -> Self:
        """With what the other sets."""
        return self.parse(dict(self) | other.model_dump(include=set(Scale.model_fields), exclude_none=True))

    def band_tops(self, fifths: list[float]) -> dict[str, float]:
        """The highest probability of each band, rising."""
        return self.bands or dict(zip(BANDS, [*fifths, 1], strict=True))

    def to_points(self, probabilities: np.ndarray) -> np.ndarray:
        """Whole numbers. More is better."""
        bounded = probabilities.clip(1e-12, 1 - 1e-12)
        doublings = np.log2((1 - bounded) / bounded / (self.odds or ODDS))
        return np.round(
            (POINTS if self.points is None else self.points) + (self.doubling or DOUBLING) * doublings
        )


def find_bands(tops: dict[str, float], probabilities: np.ndarray) -> np.ndarray:
    """Each one's position among the bands."""
    return np.searchsorted(list(tops.values()), probabilities)
