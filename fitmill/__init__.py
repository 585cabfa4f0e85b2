"""From ratings, an event log or loans to a model that you can trust and retrain every week."""

from typing import TYPE_CHECKING

from fitmill.core.errors import InputError, TrainingError
from fitmill.core.lazy import lazy_exports

if TYPE_CHECKING:
    from fitmill.api import backtest, evaluate, load, train

__version__ = "0.2.0"
__all__ = ["InputError", "TrainingError", "backtest", "evaluate", "load", "train"]
__getattr__, __dir__ = lazy_exports(__name__, backtest="api", evaluate="api", load="api", train="api")
