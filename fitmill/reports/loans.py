"""The sections of a loan model's validation report."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fitmill.core.results import Evaluation, Selection, split_curves
from fitmill.loans.boosting.trial import Trial
from fitmill.loans.model import Card
from fitmill.reports import validation
from fitmill.reports.charts import (
    draw_against_diagonal,
    draw_all_curves,
    draw_bars,
    draw_effect,
    draw_ranking,
)
from fitmill.reports.page import Section, grid_section, test_section
from fitmill.reports.summary import Summary, summarize_test
from fitmill.reports.tables import label

FEW_BAD_LOANS = 100
LIMITS = (
    "Only accepted loans have an outcome, so the model has seen no applicant who was refused. Its figures "
    "hold for people like those accepted; for others the risk is unknown, and probably higher.",
    "A reason says which columns moved a score, not what causes default. Protected columns are found by "
    "name alone. Whether others may lawfully be used is not checked here.",
)


def summarize(evaluation: Evaluation, tables: Mapping[str, pd.DataFrame], *, is_random: bool) -> Summary:
    metrics, uses, doubts = evaluation.metrics, [], []
    if evaluation.leaky:
        return Summary(doubts=["It is good for nothing: it reads what is known only after a loan is issued."])
    if "auc" in metrics and metrics["auc_low"] > 0.5:
        uses.append(
            "Ranking applicants by risk: of a bad and a good test loan, the bad one got the higher "
            f"probability {metrics['auc']:.0%} of the time."
        )
        if len(some := tables["cutoffs"].query("approval_rate < 0.85")):
            row = some.iloc[-1]
            uses.append(
                f"Approving only the safest {row['approval_rate']:.0%} would have cut the bad rate from "
                f"{metrics['bad_rate']:.1%} to {row['bad_rate']:.1%}."
            )
    elif "auc" in metrics:
        doubts.append("It is not shown to rank applicants better than chance.")
    elif "mae" in metrics:
        uses.append(f"Predicting its label: it missed by {metrics['mae']:,.4g} on average.")
    elif "error" in metrics and "bad_rate" not in metrics:
        uses.append(
            f"Predicting its label: it named the right class for {1 - metrics['error']:.0%} of the loans."
        )
    if "bands" in tables:
        findings = set(tables["bands"]["probabilities"])
        if findings == {"in line"}:
            uses.append(
                "Estimating a probability of default: in every band it was in line with the real rate."
            )
        if (bad := round(metrics["bad_rate"] * evaluation.test_rows)) < FEW_BAD_LOANS:
            doubts.append(f"Only about {bad} test loans are bad, so every figure is rough.")
    doubts += validation.list_doubts(tables)
    unknown = ["It has seen only accepted loans, so its figures do not hold for people like those refused."]
    if "bands" in tables and "fairness" not in tables:
        unknown.append("The data has no protected column, so its fairness is not measured.")
    return Summary(uses, doubts) + summarize_test(evaluation, is_random=is_random) + Summary(doubts=unknown)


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
        *validation.build_sections(tables),
        *(
            Section(title, [note] if note else [], tables[name].rename(columns=label))
            for name, (title, note) in texts.items()
            if name in tables
        ),
        _importance_section(tables["importance"]),
        _effects_section(tables["effects"], binary),
        grid_section(selection.leaderboard, _grid_charts(selection)),
        Section("Limits", LIMITS),
    ]


def list_choices(members: Sequence[Trial], card: Card) -> dict[str, dict[str, Any]]:
    """Of the shipped model."""
    choices: dict[str, dict[str, Any]] = {"roles": dict[Any, Any](card.columns.roles)}
    for member in members:
        if not card.shares or member.name in card.shares:
            own = {key: value for key, value in member.parameters.items() if not key.endswith("_constraints")}
            share = f"{card.shares[member.name]:.0%}" if card.shares else None
            choices[member.name] = {"share": share, "rounds": member.rounds[-1]} | own
    if card.target.task == "binary":
        choices["calibration"] = {key: f"{value:.4f}" for key, value in card.calibration._asdict().items()}
        choices["bands"] = {name: f"up to {top:.4f}" for name, top in card.band_tops.items()}
    return choices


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


def _effects_section(effects: pd.DataFrame, binary: bool) -> Section:
    if not len(effects):
        return Section("")
    unit = "the log-odds of default" if binary else "the score"
    text = (
        f"How far each of the strongest features moves {unit} from the average, at each of its values: the "
        "mean SHAP contribution of training loans. It is the model's use of a feature, and not a cause."
    )
    reach = float(effects["effect"].abs().max()) or 1
    axis = "safer \u2190 log-odds \u2192 riskier" if binary else "effect"
    charts = {
        f"The effect of {name}": draw_effect(rows.set_index("value")["effect"], str(name), axis, reach)
        for name, rows in effects.groupby("feature", sort=False)
    }
    return Section("Each important feature's effect", [text], effects, charts, folded=True)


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
    return draw_all_curves(lines, "By round", "round", metric)
