"""The report on a finished model's later outcomes."""

import pandas as pd

from fitmill.core.followup import FollowUp, Promise
from fitmill.core.metrics import Metrics
from fitmill.reports import validation
from fitmill.reports.page import Section, data_section, render_body
from fitmill.reports.summary import Summary
from fitmill.reports.tables import COMPARED_METRICS, label, metrics_table

_OPENINGS = {
    "kept": "has kept its promise",
    "broken": "has broken its promise",
    "too few to judge": "has too few outcomes to be judged",
    "not comparable": "cannot be held to its promise",
}


def _compare(promise: Promise) -> str:
    style = ".1%" if promise.metric == "bad_rate" else ".4f"
    return (
        f"{label(promise.metric)} {promise.happened:{style}}, against {promise.promised:{style}} from "
        f"{label(promise.source)}"
    )


def headline(model: str, found: FollowUp) -> str:
    span = f" from {found.span[0]} to {found.span[1]}" if found.span else ""
    opening = f"{model} {_OPENINGS[found.standing]} on {found.audit.kept:,} rows{span}"
    deciding = [_compare(promise) for promise in found.promises if promise.standing == found.standing]
    return f"{opening}: {'; '.join(deciding)}." if deciding else f"{opening}."


def summarize(found: FollowUp) -> Summary:
    sentences = [
        (each.standing == "kept", f"{each.standing.capitalize()}: {_compare(each)}.")
        for each in found.promises
    ]
    return Summary(
        [text for is_kept, text in sentences if is_kept],
        [text for is_kept, text in sentences if not is_kept] + validation.list_doubts(found.tables),
    )


def promises_table(found: FollowUp) -> pd.DataFrame:
    rows = [
        (label(each.metric), each.promised, each.happened, each.standing, label(each.source))
        for each in found.promises
    ]
    return pd.DataFrame(rows, columns=["measure", "promised", "happened", "promise", "promised by"])


def figures_table(found: FollowUp, promised: Metrics) -> pd.DataFrame:
    rows = {"in its test": promised, "since": found.metrics}
    rows |= {f"{label(name)}, since": scores for name, scores in found.baselines.items()}
    return metrics_table(
        {name: scores for name, scores in rows.items() if scores}, "figures", COMPARED_METRICS
    )


def render(found: FollowUp, promised: Metrics, trend: pd.DataFrame) -> str:
    rule = (
        "A promise is broken by a result that is worse beyond chance and by more than 5%, or for a bad rate "
        "off by more than a tenth in either direction."
    )
    sections = [
        Section("Promised and happened", [rule], promises_table(found)),
        Section("All figures", table=figures_table(found, promised)),
        _trend_section(trend),
        *validation.build_sections(found.tables),
    ]
    if "activity" in found.tables:
        from fitmill.reports.lists import activity_section

        sections.append(activity_section(found.tables["activity"]))
    return render_body([*sections, data_section(found.audit)])


def _trend_section(trend: pd.DataFrame) -> Section:
    if len(trend) < 2:
        return Section("")
    from fitmill.reports.charts import draw_by_period

    metric = label(trend["metric"].iloc[-1])
    lines = trend[["happened", "promised"]].set_axis(trend["through"].fillna(trend["evaluated"]))
    shown = trend.assign(run=trend["run_id"].str[:8], metric=metric).drop(columns="run_id")
    chart = draw_by_period(lines, f"{metric} at each evaluation", "rows up to")
    return Section("The trend of this version", table=shown, charts={"Trend": chart})
