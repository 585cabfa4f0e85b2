"""What a log's rows mean to its lists."""

import numpy as np

from fitmill.core.parallel import BATCH_ROWS, batches, map_threads
from fitmill.core.settings import Settings


class Rules(Settings):
    period: float | None = None
    """How far lists look ahead, in the unit of the times. None without times."""
    end: float | None = None
    """The latest time that is not a stray."""
    by_time: bool = False
    """Whether lists are to find the next period's events, and not a random share of all."""
    repeats: bool = False
    """Whether a list may hold what its user has had."""
    unit: float = 1.0
    """The usual weight of an event."""
    scale: tuple[float, float] | None = None
    """Set where the values are ratings."""
    liked: float | None = None
    """The rating from which an item is a favourite. None is 70% up the scale."""

    def strengths(self, totals: np.ndarray) -> np.ndarray:
        """How much each pair says, from its rating or from the sum of its events' weights."""
        strengths = np.empty(len(totals), np.float32)

        def fill(rows: slice) -> None:
            if self.scale:
                low, span = np.float32(self.scale[0]), np.float32(self.scale[1] - self.scale[0] or 1)
                strengths[rows] = 0.05 + 4 * np.square(np.square(np.clip((totals[rows] - low) / span, 0, 1)))
            else:
                strengths[rows] = np.log2(1 + totals[rows].astype(float) / self.unit)

        map_threads(fill, batches(len(totals), BATCH_ROWS))
        return strengths

    def gains(self, values: np.ndarray) -> np.ndarray:
        """What finding each held-out row is worth: 1 for an event, and a favourite's rating."""
        if not self.scale:
            return np.ones(len(values), np.float32)
        low, high = self.scale
        liked = low + 0.7 * (high - low) if self.liked is None else self.liked
        return np.where(values >= liked, values - min(low, 0), 0)
