"""The sections of a ratings report."""

import numpy as np
import pandas as pd

from fitmill.core.results import Evaluation, Selection, split_curves
from fitmill.ratings.factors import Factors
from fitmill.ratings.model import RatingsModel
from fitmill.reports.charts import WIDTH, draw_all_curves, draw_curves, draw_heat_map, draw_map
from fitmill.reports.page import Section, grid_section, test_section
from fitmill.reports.summary import Summary, summarize_test
from fitmill.reports.tables import label

MAP_POINTS = 1500


def summarize(evaluation: Evaluation, scale: tuple[float, float], *, is_random: bool) -> Summary:
    metrics, own = evaluation.metrics, Summary()
    if metrics:
        own.uses.append(
            f"Predicting ratings: on a scale from {scale[0]:g} to {scale[1]:g}, it missed by "
            f"{metrics['mae']:.2f} on average."
        )
    if metrics.get("mae_cold", 0) > 1.1 * metrics.get("mae_warm", np.inf):
        own.doubts.append(f"For a new user or a new item it missed by more: {metrics['mae_cold']:.2f}.")
    return own + summarize_test(evaluation, is_random=is_random)


def build_sections(
    selection: Selection, evaluation: Evaluation, model: RatingsModel, list_sections: list[Section]
) -> list[Section]:
    has_cold = "rmse_cold" in evaluation.metrics
    cold = "A cold row has a user or an item without a training rating." if has_cold else ""
    sections = [test_section(evaluation, cold)]
    sections += list_sections
    sections.append(grid_section(selection.leaderboard, _grid_charts(selection)))
    if isinstance(model.predictor, Factors) and model.predictor.items.vectors.shape[1] == 2:
        sections.append(_map_section(model, model.predictor))
    return sections


def _grid_charts(selection: Selection) -> dict[str, str]:
    leaderboard, names, curves = selection.leaderboard, selection.trial_names, split_curves(selection)
    order = list(dict.fromkeys(candidate.trial for candidate in leaderboard.candidates))
    charts: dict[str, str] = {}
    validated = leaderboard.metric in leaderboard.candidates[0].validation
    measure = f"validation {label(leaderboard.metric)}" if validated else "objective"
    for column, title, y in (
        ("objective", "Training objective", "objective"),
        (f"validation_{leaderboard.metric}", "Error on validation rows", measure),
    ):
        if lines := {
            names[at]: curves[at].set_index("iteration")[column] for at in order if column in curves[at]
        }:
            charts |= draw_all_curves(lines, title, "iteration", y)
    candidates = pd.DataFrame([each.parameters for each in leaderboard.candidates])
    candidates["score"] = [
        np.nan if each.diverged else each.validation.get(leaderboard.metric, each.objective)
        for each in leaderboard.candidates
    ]
    if {"learning_rate", "iterations"} <= set(candidates):
        rates = pd.to_numeric(candidates["learning_rate"], errors="coerce")
        rated = candidates.assign(rate=rates).dropna(subset="rate")
        if len(rated) > 1:
            grid = rated.groupby(["rate", "iterations"])["score"].min().unstack()
            grid = grid.rename(columns=int).rename_axis("learning rate")
            charts["Rate by iterations"] = draw_heat_map(
                grid, f"{measure[0].upper()}{measure[1:]} by rate and iterations"
            )
    by_algorithm = candidates.groupby("algorithm") if "factors" in candidates else ()
    by_rank = {name: group.groupby("factors")["score"].min() for name, group in by_algorithm}
    if lines := {name: errors for name, errors in by_rank.items() if len(errors) > 1}:
        charts["Error by rank"] = draw_curves(
            lines, "The best candidate at each rank", "rank", measure, marked=True
        )
    return charts


def _map_section(model: RatingsModel, factors: Factors) -> Section:
    history = model.list_model.history
    user_ids, item_ids = model.ids.user_ids, model.ids.item_ids
    item_labels = pd.Series(item_ids, item_ids)
    if model.titles is not None:
        item_labels = model.titles.reindex(item_ids).fillna(item_labels)

    def points(vectors: np.ndarray, labels: np.ndarray, counts: np.ndarray) -> pd.DataFrame:
        busiest = np.argsort(-counts, kind="stable")[:MAP_POINTS]
        return pd.DataFrame({"x": vectors[busiest, 0], "y": vectors[busiest, 1], "label": labels[busiest]})

    user_counts = pd.Series(history.by_user.lengths(), history.user_ids).reindex(user_ids, fill_value=0)
    item_counts = pd.Series(history.item_counts, history.item_ids).reindex(item_ids, fill_value=0)
    users = points(factors.users.vectors, user_ids.to_numpy(), user_counts.to_numpy())
    items = points(factors.items.vectors, item_labels.to_numpy(), item_counts.to_numpy())
    text = (
        "A user is predicted to like the items that lie in the same direction from the origin, "
        "where the lines cross. The axes have no meaning of their own. The most "
        "rated items and the busiest users are named."
    )
    table = pd.concat([items.head(50).assign(kind="item"), users.head(50).assign(kind="user")])[
        ["kind", "label", "x", "y"]
    ]
    return Section(
        "The map of users and items",
        [text],
        table,
        {"Map": draw_map(users, items, 8.4)},
        folded=True,
        narrow_charts={"Map": draw_map(users, items, WIDTH)},
    )
