"""Charts as SVG."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Arguments = ParamSpec("Arguments")
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
_COLOURS = [BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31"]
_STYLE = {
    "text.parse_math": False,  # A title with two dollar signs is not a formula.
    "svg.fonttype": "none",
    "svg.hashsalt": "fitmill",
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.02,
    "axes.prop_cycle": f"cycler(color={_COLOURS})",
    "legend.frameon": False,
    "legend.fontsize": 8.5,
}
MOST_LINES = len(_COLOURS)
_PLAIN = ticker.FuncFormatter(
    lambda value, _: f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
)


def chart(draw: Callable[Arguments, Axes]) -> Callable[Arguments, str]:
    """Draw in the common style, and give the SVG."""

    @wraps(draw)
    def render(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        with _styled():
            svg, figure = io.StringIO(), draw(*arguments, **options).get_figure(root=True)
            assert figure
            figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return svg.getvalue()

    return render


@contextmanager
def _styled() -> Iterator[None]:
    # The browser draws the text, so a letter that matplotlib's font lacks is no loss.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        yield


def _axes(
    title: str, x: str, y: str, size: tuple[float, float] = (5.4, 3.7), left: float = 0.8, below: float = 0
) -> Axes:
    """Margins are fixed, in inches, because a layout engine draws every chart twice."""
    width, height = size[0], size[1] + below
    axes = Figure((width, height)).add_axes(
        (left / width, (0.5 + below) / height, 1 - (left + 0.2) / width, (size[1] - 0.85) / height)
    )
    axes.set(title=title, xlabel=x, ylabel=y)
    return axes


def _short(text: str, most: int = 28) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


@chart
def draw_curves(curves: dict[str, pd.Series], title: str, x: str, y: str, *, marked: bool = False) -> Axes:
    """Lines over their index. A line that shoots up leaves the chart, and does not flatten the others."""
    finite = {name: curve[np.isfinite(curve)] for name, curve in list(curves.items())[:MOST_LINES]}
    finite = {name: curve for name, curve in finite.items() if len(curve)}
    columns = 2 if max(map(len, finite), default=0) <= 30 else 1
    axes = _axes(title, x, y, below=0.1 + 0.19 * -(-len(finite) // columns))
    for name, curve in finite.items():
        rows = np.unique(np.geomspace(1, len(curve), 300).round().astype(int)) - 1
        axes.plot(
            curve.index[rows],
            curve.iloc[rows],
            label=_short(name, 48),
            marker="o" if marked or len(curve) < 3 else "",
            markersize=4,
        )
    if finite:
        low, high = (
            min(curve.min() for curve in finite.values()),
            max(curve.iloc[0] for curve in finite.values()),
        )
        high = max(
            high, *(curve.iloc[-1] for curve in finite.values() if curve.iloc[-1] < 1.5 * high), low + 1e-9
        )
        if not marked:
            axes.set_ylim(low - 0.05 * (high - low), high + 0.15 * (high - low))
        if max(curve.index[-1] / curve.index[0] for curve in finite.values()) > 30:
            axes.set_xscale("log")
            axes.minorticks_off()
        else:
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
        axes.legend(loc="upper left", bbox_to_anchor=(-0.05, -0.16), ncols=columns)
    axes.xaxis.set_major_formatter(_PLAIN)
    axes.yaxis.set_major_formatter(_PLAIN)
    return axes


@chart
def draw_heat_map(table: pd.DataFrame, title: str) -> Axes:
    """Lower is darker. A missing value is a candidate that diverged."""
    axes = _axes(title, str(table.columns.name), str(table.index.name))
    values = table.to_numpy(float)
    shades = pd.Series(values.ravel()).rank(pct=True).to_numpy().reshape(values.shape)
    axes.pcolormesh(np.ma.masked_invalid(shades), cmap="Blues_r", vmin=-0.2, vmax=1.2, edgecolors="white")
    for (row, column), value in np.ndenumerate(values) if values.size <= 120 else ():
        colour = ORANGE if np.isnan(value) else "white" if shades[row, column] < 0.4 else "black"
        text = "diverged" if np.isnan(value) else f"{value:.4f}" if value < 100 else f"{value:,.1f}"
        axes.text(
            column + 0.5,
            row + 0.5,
            text,
            ha="center",
            va="center",
            color=colour,
            fontsize=min(9.5, 50 / table.shape[1]),
        )
    axes.set_xticks(np.arange(table.shape[1]) + 0.5, [f"{name:,}" for name in table.columns])
    axes.set_yticks(np.arange(len(table)) + 0.5, [f"{name:g}" for name in table.index])
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return axes


@chart
def draw_map(users: pd.DataFrame, items: pd.DataFrame, title: str) -> Axes:
    """Points with `x`, `y` and `label`. Earlier rows are labelled first, where there is room."""
    axes = _axes(title, "factor 1", "factor 2", size=(11, 7))
    everything = pd.concat([users, items])
    span = (everything[["x", "y"]].max() - everything[["x", "y"]].min()).clip(lower=1e-9)
    taken: list[tuple[float, float, float]] = []
    for points, name, colour, marker in ((items, "items", BLUE, "o"), (users, "users", ORANGE, "^")):
        axes.scatter(
            points["x"], points["y"], 14, colour, marker=marker, alpha=0.55, linewidths=0, label=name
        )
        for x, y, text in points.head(150 if name == "items" else 30).itertuples(index=False):
            left, height, width = x / span["x"], y / span["y"], 0.0075 * len(_short(text)) + 0.015
            if all(
                abs(height - other) > 0.028 or left > end or left + width < start
                for start, end, other in taken
            ):
                taken.append((left, left + width, height))
                axes.annotate(
                    _short(text), (x, y), (3, 2), textcoords="offset points", fontsize=7.5, color=colour
                )
    axes.set_xlim(right=axes.get_xlim()[1] + 0.12 * span["x"])
    axes.legend(loc="upper right")
    return axes


@chart
def draw_against_diagonal(
    x: Sequence[float], y: Sequence[float], title: str, names: tuple[str, str], marker: str
) -> Axes:
    axes = _axes(title, *names)
    ends = [min(*x, *y), max(*x, *y)]
    axes.plot(ends, ends, color=GREY, linestyle="--", linewidth=1)
    axes.plot(x, y, marker=marker, color=BLUE)
    return axes


@chart
def draw_bars(values: pd.Series, title: str, x: str, y: str, level: float) -> Axes:
    axes = _axes(title, x, y)
    axes.bar(values.index.astype(str), values, color=BLUE)
    axes.axhline(level, color=GREY, linestyle="--", linewidth=1)
    return axes


@chart
def draw_ranking(values: pd.Series, title: str, x: str, flagged: Sequence[str] = ()) -> Axes:
    axes = _axes(title, x, "", size=(5.4, max(2, 0.9 + 0.21 * len(values))), left=2)
    axes.barh(
        range(len(values)), values, color=[ORANGE if name in flagged else BLUE for name in values.index]
    )
    axes.set_yticks(range(len(values)), [_short(name, 24) for name in values.index])
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1, 0))
    return axes


@chart
def draw_scores(values: pd.Series, title: str, own: str) -> Axes:
    """A bar for each, with its figure. Only that named `own` has a colour."""
    axes = _axes(title, "", "", size=(5.4, 0.95 + 0.3 * len(values)), left=1.6)
    bars = axes.barh(
        range(len(values)), values, color=[BLUE if name == own else "#b8bec6" for name in values.index]
    )
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(range(len(values)), [_short(name, 20) for name in values.index])
    axes.set(ylim=(len(values) - 0.4, -0.6), xlim=(0, 1.15 * values.max() or 1))
    return axes
