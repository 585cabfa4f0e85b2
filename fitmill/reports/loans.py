"""The sections of a loan model's validation report."""

from collections.abc import Mapping

import pandas as pd

from fitmill.core.results import Evaluation, Selection, split_curves
from fitmill.reports.charts import draw_against_diagonal, draw_bars, draw_curves, draw_ranking
from fitmill.reports.page import Section, grid_section, test_section
from fitmill.reports.tables import label

LIMITS = (
    "Only accepted loans have an outcome, so the model has seen no applicant who was refused. Its figures "
    "hold for people like those accepted; for others the risk is unknown, and probably higher.",
    "A reason says which columns moved a score, not what causes default. Protected columns are found by "
    "name alone. Whether others may lawfully be "
    "used, and whether the model treats groups of people fairly, is not checked here.",
)


def build_sections(
    selection: Selection,
    evaluation: Evaluation,
    tables: Mapping[str, pd.DataFrame],
    loss_given_default: float,
) -> list[Section]:
    binary = "bad_rate" in evaluation.metrics
    text = ""
    if binary:
        text = (
            "AUC low and high are its 95% interval. The mean probability is "
            f"{evaluation.metrics['mean_probability']:.1%} "
            f"and the real rate {evaluation.metrics['bad_rate']:.1%}, which is also the error of always "
            'answering "good".'
        )
    texts = {
        "confusion": ("Classes, actual and predicted", ""),
        "vintages": ("By vintage", ""),
        "terms": ("By term", ""),
        "cutoffs": (
            "By cut-off",
            "What approving every test loan with a probability up to the cut-off would have given. The "
            "loss rate is a share of the amount lent. It assumes that a bad loan loses "
            f"{loss_given_default:.0%} of its amount (loss_given_default), and counts no interest and no "
            "costs. Without amounts, all loans weigh alike.",
        ),
    }
    return [
        test_section(evaluation, text),
        _ranking_section(tables),
        *(
            Section(title, [note] if note else [], tables[name].rename(columns=label))
            for name, (title, note) in texts.items()
            if name in tables
        ),
        _importance_section(tables["importance"]),
        grid_section(selection.leaderboard, _grid_charts(selection)),
        Section("Limits", LIMITS),
    ]


def columns_section(columns: pd.DataFrame) -> Section:
    text = f"{columns['used'].sum()} of {len(columns)} are used."
    return Section(
        "Columns used and excluded",
        [text],
        columns.sort_values("used", ascending=False, kind="stable"),
        folded=True,
    )


def _ranking_section(tables: Mapping[str, pd.DataFrame]) -> Section:
    if "deciles" not in tables:
        return Section("")
    deciles, charts = tables["deciles"], {}
    if "roc" in tables:
        shares = "share of good loans refused", "share of bad loans refused"
        charts["ROC"] = draw_against_diagonal(
            tables["roc"]["good_refused"], tables["roc"]["bad_refused"], "ROC", shares, ""
        )
    charts["Calibration"] = draw_against_diagonal(
        deciles["predicted"], deciles["actual"], "Calibration, by decile", ("predicted", "actual"), "o"
    )
    if "lift" in deciles:
        charts["Lift"] = draw_bars(
            deciles.set_index("decile")["lift"], "Lift", "decile", "bad rate over the average", 1
        )
    text = "Decile 1 is the tenth of the test rows with the highest predictions."
    return Section("Ranking and calibration", [text], deciles.rename(columns=label), charts)


def _importance_section(importance: pd.DataFrame) -> Section:
    if not len(importance):
        return Section("What the model uses", ["It uses no column: every loan gets the same score."])
    text = "Each column's share of the mean absolute SHAP contribution."
    if later := list(importance["column"][importance["after_issue"]]):
        text += " Orange columns are known only after a loan is issued."
    chart = draw_ranking(importance.set_index("column")["importance"].head(20), "Importance", "share", later)
    return Section(
        "What the model uses",
        [text],
        importance.drop(columns="after_issue"),
        {"Importance": chart},
        folded=True,
    )


def _grid_charts(selection: Selection) -> dict[str, str]:
    leaderboard, names, curves = selection.leaderboard, selection.trial_names, split_curves(selection)
    order = [at for at in dict.fromkeys(each.trial for each in leaderboard.candidates) if len(curves[at])]
    metric = [name for name in curves[order[0]] if name.startswith("train_")][-1].removeprefix("train_")
    sets = [rows for rows in ("train", "validation") if f"{rows}_{metric}" in curves[order[0]]]
    lines = {
        f"{rows}: {names[at]}": curves[at].set_index("iteration")[f"{rows}_{metric}"]
        for at in order
        for rows in (sets if len(order) <= 4 else sets[-1:])
        if f"{rows}_{metric}" in curves[at]
    }
    return {"Curves": draw_curves(lines, "By round", "round", metric)}
