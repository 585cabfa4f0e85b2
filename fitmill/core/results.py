"""What a training run found, in the same shape for both pipelines."""

from fitmill.core.grid import Candidate
from fitmill.core.settings import Settings

Metrics = dict[str, float]


class Leaderboard(Settings):
    candidates: list[Candidate]
    """Best first."""
    metric: str
    notes: list[str]


class Evaluation(Settings):
    winner: Candidate
    metrics: Metrics
    """The winner's, on the test rows."""
    baselines: dict[str, Metrics]
    headline_metric: str
    train_rows: int
    test_rows: int
    notes: list[str]
    device: str = "cpu"
    leaky: bool = False
    lists: dict[str, Metrics] = {}  # noqa: RUF012 (pydantic copies defaults)
    """Of the chosen ranker, and of popularity."""
