"""Charts whose lines and names can be told apart."""

import re

import numpy as np
import pandas as pd

from fitmill.reports import progress
from fitmill.reports.charts import WIDTH, draw_all_curves, draw_map, draw_ranking
from harness import wait_for


def texts(svg):
    return re.findall(r"<text[^>]*>([^<]*)", svg)


def test_every_fit_of_a_grid_has_a_line_and_a_legend_of_its_own():
    names = [
        f"sgd schedule=constant start_deviation=0.1 factors={rank} learning_rate={rate}"
        for rank in (2, 4, 8, 16)
        for rate in (0.01, 0.02, 0.03, 0.04)
    ]
    curves = {name: pd.Series(at + 1 / np.arange(1, 21), np.arange(1, 21)) for at, name in enumerate(names)}
    first, second = draw_all_curves(curves, "Objective", "iteration", "objective").values()
    legends = [text for svg in (first, second) for text in texts(svg) if text.startswith("sgd")]
    assert (
        len(legends) == 16 and len(set(legends[:12])) == 12 and "factors=8 learning_rate=0.04" in legends[11]
    )
    assert len(set(re.findall(r'clip-path="[^"]*" style="(fill: none;[^"]*)"', first))) == 12


def test_the_map_names_only_as_many_points_as_have_room():
    places = np.random.default_rng(0).normal(size=(1500, 2))
    points = pd.DataFrame(
        {"x": places[:, 0], "y": places[:, 1], "label": [f"Film number {at}" for at in range(1500)]}
    )
    wide, narrow = (
        [text for text in texts(draw_map(points[:0], points, width)) if "Film" in text]
        for width in (8.4, WIDTH)
    )
    assert wide[0] == narrow[0] == "Film number 0" and 8 <= len(narrow) < len(wide) <= 30


def test_a_step_that_lasts_says_that_it_has_begun(capsys, monkeypatch):
    with progress.step_bar("quick"):
        pass
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)
    with progress.step_bar("slow"):
        assert wait_for(lambda: capsys.readouterr().err) == "  slow: begun\n"


def test_an_axis_of_shares_does_not_round_its_ticks():
    assert "2.5%" in texts(draw_ranking(pd.Series({"income": 0.11, "term": 0.02}), "Importance", "share"))
