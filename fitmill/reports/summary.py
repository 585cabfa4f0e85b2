"""What a report says first: what the model is good for, what is doubtful, and what ships."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from fitmill.core.metrics import as_loss
from fitmill.core.results import Evaluation
from fitmill.reports.tables import label

NOT_REFITTED = "It is the tested model itself."


@dataclass(frozen=True)
class Summary:
    uses: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def __add__(self, other: Summary) -> Summary:
        return Summary(self.uses + other.uses, self.doubts + other.doubts)


def doubt_lead(
    what: str, metric: str, own: float, others: dict[str, float], unclear: Sequence[str]
) -> list[str]:
    """Names the baselines that the model is not shown to beat. `unclear` are those within chance."""
    level = [
        label(name)
        for name, other in others.items()
        if name in unclear or as_loss(metric, other) <= as_loss(metric, own)
    ]
    return (
        [f"{what} not shown to be better than those of a plainer model: {', '.join(level)}."] if level else []
    )


def summarize_test(evaluation: Evaluation, *, is_random: bool) -> Summary:
    """The doubts that any model of numbers or classes may have."""
    metric = evaluation.headline_metric
    if metric not in evaluation.metrics:
        return Summary(doubts=["It has had no test, so nothing says how well it predicts."])
    others = {name: scores[metric] for name, scores in evaluation.baselines.items() if metric in scores}
    doubts = doubt_lead(
        "Its predictions are", metric, evaluation.metrics[metric], others, evaluation.within_chance
    )
    if is_random:
        doubts.append(
            "Its predictions were not tested on later rows than it trained on, so they may do worse in use. "
            "The command evaluate measures that."
        )
    return Summary(doubts=doubts)


def describe_refit(evaluation: Evaluation, rows: int | None, unit: str, more: str = "") -> str:
    """`rows` are those of the shipped model, or None where it is the tested one."""
    if rows is None:
        return NOT_REFITTED
    return (
        f"It is not the tested model, which had {evaluation.train_rows:,} {unit}, but a refit with the same "
        f"choices on all {rows:,}. No rows are left to test it on. {more}"
    ).strip()
