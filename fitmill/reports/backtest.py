"""The report on a backtest."""

from collections.abc import Sequence

import pandas as pd

from fitmill.core.audit import RowAudit
from fitmill.core.backtest import PeriodResult, average_periods
from fitmill.core.errors import name_some
from fitmill.core.metrics import as_loss
from fitmill.lists.metrics import METRIC
from fitmill.reports.page import Section, data_section, render_body
from fitmill.reports.summary import Summary
from fitmill.reports.tables import COMPARED_METRICS, label, metrics_table

MODEL, PROMISED = "the model", "in its test"


def list_headline_metrics(results: Sequence[PeriodResult]) -> list[str]:
    """One for each use of the model."""
    own = (result.tried.found.headline_metric for result in results if result.tried)
    return [name for name in dict.fromkeys([*own, METRIC]) if any(name in each.metrics for each in results)]


def _by_period(results: Sequence[PeriodResult], metric: str) -> pd.DataFrame:
    rows = [
        {MODEL: result.metrics.get(metric)}
        | {label(name): scores[metric] for name, scores in result.baselines.items() if metric in scores}
        for result in results
    ]
    return pd.DataFrame(
        rows, pd.Index([result.period.name for result in results], name="period"), dtype=float
    )


def compare_periods(results: Sequence[PeriodResult], metric: str) -> pd.DataFrame:
    """The model beside each baseline, and beside what its own test had promised."""
    table = _by_period(results, metric)
    table[PROMISED] = pd.array(
        [each.tried.promised.get(metric) if each.tried else None for each in results], float
    )
    table.insert(0, "trained on", [each.tried.train_rows if each.tried else 0 for each in results])
    table.insert(1, "judged on", [each.tried.found.audit.kept if each.tried else 0 for each in results])
    return table.reset_index()


def _compare_with_best(results: list[PeriodResult], metric: str) -> tuple[str, bool]:
    """A sentence, and whether the model is ahead on average and in most periods."""
    (means, baselines), table = average_periods(results), _by_period(results, metric).dropna(subset=MODEL)
    periods = f"{len(table)} period{'s' if len(table) > 1 else ''}"
    sentence = f"Over {periods}, the model's mean {label(metric)} is {means[metric]:.4f}"
    if not (others := {name: scores[metric] for name, scores in baselines.items() if metric in scores}):
        return f"{sentence}.", True
    best = min(others, key=lambda name: as_loss(metric, others[name]))
    wins = sum(as_loss(metric, lead) < 0 for lead in table[MODEL] - table[label(best)])
    is_ahead = as_loss(metric, means[metric]) < as_loss(metric, others[best]) and 2 * wins > len(table)
    return (
        f"{sentence}, against {others[best]:.4f} for the best baseline, {label(best)}, which it beats in "
        f"{wins or 'none'}.",
        is_ahead,
    )


def headline(results: list[PeriodResult]) -> str:
    sentences = [_compare_with_best(results, metric)[0] for metric in list_headline_metrics(results)]
    return " ".join(sentences) or "No period has both good and bad loans, so the ranking is not measured."


def summarize(results: list[PeriodResult]) -> Summary:
    summary = Summary()
    for metric in list_headline_metrics(results):
        if _compare_with_best(results, metric)[1]:
            summary.uses.append(
                f"By {label(metric)}, the recipe beat any baseline on average, and the best in most periods."
            )
        else:
            summary.doubts.append(f"By {label(metric)}, the recipe did not clearly beat the best baseline.")
    broken: dict[str, list[str]] = {}
    for result in results:
        for promise in result.tried.found.promises if result.tried else ():
            if promise.standing == "broken":
                what = f"The {label(promise.metric)} missed the figure from {label(promise.source)}"
                broken.setdefault(what, []).append(result.period.name)
    summary.doubts.extend(f"{what} in {name_some(names, 8)}." for what, names in broken.items())
    if not broken and any(result.tried and result.tried.found.standing == "kept" for result in results):
        summary.uses.append("No period's model broke the promise of its own test.")
    if missing := [result.period.name for result in results if not result.metrics]:
        summary.doubts.append(f"There are no figures for {name_some(missing, 8)}.")
    return summary


def render(results: list[PeriodResult], audit: RowAudit) -> str:
    from fitmill.reports.charts import draw_by_period  # matplotlib is slow to import.

    sections: list[Section] = []
    for metric in list_headline_metrics(results):
        text = (
            "At the start of each period the whole recipe ran on the rows known by then: cleaning, the "
            "grid, the test and the refit. The baselines were fitted on the same rows."
        )
        charts = {
            label(metric): draw_by_period(_by_period(results, metric), f"{label(metric)} by period", "")
        }
        sections.append(
            Section(
                f"{label(metric)} by period",
                [] if sections else [text],
                compare_periods(results, metric),
                charts,
            )
        )
    figures = metrics_table(
        {result.period.name: result.metrics for result in results}, "period", COMPARED_METRICS
    )
    charts = {}
    if "bad rate" in figures:
        rates = figures.set_index("period")[["bad rate", "mean probability"]]
        charts["Rates"] = draw_by_period(rates, "Real rate and mean probability", "")
    winners = {each.period.name: each.tried.winner for each in results if each.tried}
    sections.append(
        Section("The model in each period", (), figures.assign(winner=figures["period"].map(winners)), charts)
    )
    return render_body([*sections, data_section(audit) if audit.read else Section("")])
