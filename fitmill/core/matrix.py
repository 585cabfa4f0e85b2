"""XGBoost's binned matrix, a batch at a time, so that only the bins of all rows are in memory."""

from collections.abc import Callable, Iterator
from typing import Any

import xgboost


class _Batches(xgboost.DataIter):
    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        super().__init__(release_data=True)
        self._start = start
        self.reset()

    def reset(self) -> None:
        self._remaining = self._start()

    def next(self, input_data: Callable[..., Any]) -> bool:
        if (batch := next(self._remaining, None)) is not None:
            input_data(data=batch)
        return batch is not None


def bin_batches(start: Callable[[], Iterator[Any]], max_bin: int = 256) -> xgboost.QuantileDMatrix:
    """XGBoost passes over the batches several times, and `start` begins each pass."""
    return xgboost.QuantileDMatrix(_Batches(start), max_bin=max_bin)
