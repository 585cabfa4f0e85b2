"""The sections of a report that are about lists."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fitmill.core.grid import Candidate
from fitmill.core.results import Evaluation, Leaderboard, Selection, split_curves
from fitmill.lists.metrics import LIST_LENGTH, METRIC
from fitmill.lists.periods import describe_period
from fitmill.lists.rules import Rules
from fitmill.reports.charts import draw_all_curves, draw_curves, draw_scores
from fitmill.reports.page import Section
from fitmill.reports.summary import Summary, doubt_lead
from fitmill.reports.tables import label, leaderboard_table, lists_table

_MEANINGS = {
    "xgboost": "xgboost orders the candidates of all the others",
    "als": "als learns each user's tastes",
    "neighbours": "neighbours offers what other users of the same items had",
    "ease": "ease does that by regression, among the popular items",
    "repeats": "repeats offers the user's own items again",
    "trending": "trending offers everyone what most users had lately",
    "popular": "popular offers everyone what most users ever had",
}
SAME_BOOSTER = "The lists' booster is the tested one, and only its retrievers are refitted."
NARROW = 0.05
_WHY = {"repeat": "had it before", "trending": "trending", "popular": "popular"}


def summarize(evaluation: Evaluation, *, by_time: bool) -> Summary:
    if not evaluation.lists:
        return Summary(doubts=["Its lists have had no test, so nothing says how good they are."])
    (_, own), *others = evaluation.lists.items()
    hits, hit_rate = own[f"precision_at_{LIST_LENGTH}"] * LIST_LENGTH, own[f"hit_rate_at_{LIST_LENGTH}"]
    use = (
        f"Lists for users whom it knows: of {LIST_LENGTH} items, a user took up {hits:.2f} on average, and "
        f"{hit_rate:.0%} of users took up at least one."
    )
    theirs = {name: scores[METRIC] for name, scores in others}
    doubts = doubt_lead("Its lists are", METRIC, own[METRIC], theirs, evaluation.within_chance)
    if not by_time:
        doubts.append("Its lists were tested on a random share of the past, and not on what users did next.")
    if own["coverage"] < NARROW:
        doubts.append(f"The tested lists show only {own['coverage']:.1%} of the items.")
    doubts.append("Users did not see the tested lists. Only an experiment shows what the lists change.")
    return Summary([use], doubts)


def test_sections(evaluation: Evaluation, tables: Mapping[str, pd.DataFrame]) -> list[Section]:
    if not evaluation.lists:
        return []
    return [
        _scores_section(evaluation),
        activity_section(tables["activity"]),
        *_example_sections(tables["examples"]),
    ]


def _scores_section(evaluation: Evaluation) -> Section:
    (winner, own), *others = evaluation.lists.items()
    precision, hit_rate = f"precision_at_{LIST_LENGTH}", f"hit_rate_at_{LIST_LENGTH}"
    found = (
        f"Each of {evaluation.list_users:,} users got a list of {LIST_LENGTH}, made without their test "
        f"rows. On average {own[precision] * LIST_LENGTH:.2f} of its items were hits, which the user then "
        f"took up, and {own[hit_rate]:.0%} of the lists had a hit."
    )
    if others:
        name, best = max(others, key=lambda other: other[1][precision])
        found += (
            f" For the baseline with the most hits, {label(name)}, that is "
            f"{best[precision] * LIST_LENGTH:.2f} and {best[hit_rate]:.0%}."
        )
    terms = (
        f"Together the lists show {own['coverage']:.0%} of the items, which is their coverage. Precision is "
        "the share of a list that was hits, and recall the share of the user's test items that it held. nDCG "
        "counts hits near the top for more, and is 1 for a perfect list."
    )
    hits = pd.Series(
        {label(name): scores[precision] * LIST_LENGTH for name, scores in evaluation.lists.items()}
    )
    chart = draw_scores(hits, f"Hits in a list of {LIST_LENGTH}", label(winner))
    return Section("The lists beside the baselines", [found, terms], lists_table(evaluation), {"Hits": chart})


def activity_section(activity: pd.DataFrame) -> Section:
    text = (
        f"nDCG at {LIST_LENGTH}, by how many items a user had before. New users all get one list, and are "
        "not in the figures above."
    )
    return Section("By users' activity", [text], activity.rename(columns=label))


def _example_sections(examples: pd.DataFrame) -> list[Section]:
    sections = []
    for _, rows in examples.groupby("example"):
        why = rows["reason"].map(_WHY).fillna("goes with " + rows["because"])
        table = pd.DataFrame(
            {"item": rows["item"], "why": why, "hit": rows["is_hit"].map({True: "yes", False: ""})}
        )
        count = rows["items_before"].iloc[0]
        sections.append(
            Section(f"An example: a user with {count:,} item{'s' if count > 1 else ''}", table=table)
        )
    return sections


def list_choices(winner: Candidate, rules: Rules) -> dict[str, Any]:
    period = describe_period(rules.period, rules.end or 0) if rules.period and rules.by_time else None
    return winner.parameters | {"period": period, "repeats": rules.repeats}


def choice_section(leaderboard: Leaderboard, charts: Mapping[str, str]) -> Section:
    tried = {candidate.parameters["algorithm"] for candidate in leaderboard.candidates}
    meanings = "; ".join(text for method, text in _MEANINGS.items() if method in tried)
    text = f"The first of these makes the lists, as validation rows chose it. In short: {meanings}."
    return Section("How the lists were chosen", [text], leaderboard_table(leaderboard), charts)


def draw_objectives(selection: Selection) -> dict[str, str]:
    curves = {
        name: curve.set_index("iteration")["objective"]
        for name, curve in zip(selection.trial_names, split_curves(selection), strict=True)
        if len(curve)
    }
    charts: dict[str, str] = {}
    if als := {name: curve for name, curve in curves.items() if name != "xgboost"}:
        shares = {name: curve / curve.iloc[0] for name, curve in als.items()}
        charts |= draw_all_curves(shares, "The objective of ALS", "sweep", "share of the first sweep's")
    if "xgboost" in curves:
        charts["Booster"] = draw_curves(
            {"xgboost": curves["xgboost"]}, "The booster's loss", "round", "log loss"
        )
    return charts
