"""Charts as SVG."""

import io
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox

from fitmill.core.parallel import batches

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
WIDTH = 4.7
"""In inches. A phone shows it at four fifths of its size, and A4 has two in a row."""
MOST_LINES = 12
_DASHES = ("-", "--", ":")
_PLAIN = ticker.FuncFormatter(
    lambda value, _: f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"
)


def chart[**Arguments](draw: Callable[Arguments, Axes]) -> Callable[Arguments, str]:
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
    title: str, x: str, y: str, size: tuple[float, float] = (WIDTH, 3.4), left: float = 0.8, below: float = 0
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


def _fit(text: str, inches: float) -> str:
    """A name for an axis, less as much of its middle as it takes."""
    whole = text = _short(text, 200)
    for kept in range(min(len(whole), 40) // 2, 2, -1):
        if text_to_path.get_text_width_height_descent(text, FontProperties(), False)[0] <= 72 * inches:
            break
        text = f"{whole[:kept]}\u2026{whole[1 - kept :]}"
    return text


def draw_all_curves(curves: dict[str, pd.Series], title: str, x: str, y: str) -> dict[str, str]:
    """As many charts as it takes to tell every line apart."""
    parts = batches(len(curves), MOST_LINES)
    titles = [title if len(parts) == 1 else f"{title}, {at + 1} of {len(parts)}" for at in range(len(parts))]
    named = list(curves.items())
    return {
        each: draw_curves(dict(named[rows]), each, x, y) for each, rows in zip(titles, parts, strict=True)
    }


def _tell_apart(names: Sequence[str]) -> list[str]:
    """Whole names, on as many lines as they need, less the settings that all of them share."""
    shared = set.intersection(*(set(name.split()) for name in names)) if len(names) > 1 else set()
    own = (" ".join(word for word in name.split() if "=" not in word or word not in shared) for name in names)
    return [textwrap.fill(_short(name, 300), 56) for name in own]


@chart
def draw_curves(curves: dict[str, pd.Series], title: str, x: str, y: str, *, marked: bool = False) -> Axes:
    """Lines over their index. A line that shoots up leaves the chart, and does not flatten the others."""
    finite = {name: curve[np.isfinite(curve)] for name, curve in curves.items() if np.isfinite(curve).any()}
    labels = _tell_apart(list(finite))
    columns = 2 if max(map(len, labels), default=0) <= 22 else 1
    lines = sum(text.count("\n") + 1 for text in labels)
    axes = _axes(title, x, y, below=0.15 + 0.185 * -(-lines // columns))
    colours = len(_COLOURS) if len(finite) <= len(_COLOURS) else MOST_LINES // len(_DASHES)
    for at, curve in enumerate(finite.values()):
        rows = np.unique(np.geomspace(1, len(curve), 300).round().astype(int)) - 1
        axes.plot(
            curve.index[rows],
            curve.iloc[rows],
            label=labels[at],
            color=_COLOURS[at % colours],
            linestyle=_DASHES[at // colours % len(_DASHES)],
            marker="o" if marked or len(curve) < 3 else "",
            markersize=4,
        )
    if finite:
        low = min(curve.min() for curve in finite.values())
        high = max(curve.iloc[0] for curve in finite.values())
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
        axes.legend(loc="upper left", bbox_to_anchor=(-0.18, -0.18), ncols=columns)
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
        if np.isnan(value):
            colour, text = ORANGE, "diverged"
        else:
            colour = "white" if shades[row, column] < 0.4 else "black"
            text = f"{value:.4f}" if value < 100 else f"{value:,.1f}"
        axes.text(
            column + 0.5,
            row + 0.5,
            text,
            ha="center",
            va="center",
            color=colour,
            fontsize=min(9.5, 44 / table.shape[1]),
        )
    axes.set_xticks(np.arange(table.shape[1]) + 0.5, [f"{name:,}" for name in table.columns])
    axes.set_yticks(np.arange(len(table)) + 0.5, [f"{name:g}" for name in table.index])
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return axes


@chart
def draw_map(users: pd.DataFrame, items: pd.DataFrame, width: float) -> Axes:
    """Points with `x`, `y` and `label`. Earlier rows are named first, where there is room."""
    size = (width, 6.0)
    axes = _axes("", "factor 1", "factor 2", size=size)
    everything = pd.concat([users, items])[["x", "y"]]
    low, high = everything.min().clip(upper=0), everything.max().clip(lower=0)
    margin = 0.06 * (high - low).clip(lower=1e-9)
    low, high = low - margin, high + margin
    axes.set(xlim=(low["x"], high["x"]), ylim=(low["y"], high["y"]))
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axvline(0, color=GREY, linewidth=0.8)
    inches = np.multiply(axes.get_position().size, size)
    taken: list[Bbox] = []
    for points, name, colour, marker in ((items, "items", BLUE, "o"), (users, "users", ORANGE, "^")):
        axes.scatter(
            points["x"],
            points["y"],
            10,
            colour,
            marker=marker,
            alpha=0.6 if len(points) < 200 else 0.18,
            linewidths=0,
        )
        places, named = ((points[["x", "y"]] - low) / (high - low) * inches).to_numpy(), list[int]()
        for row, (left, level) in enumerate(places):
            text = _short(
                f"user {points['label'].iloc[row]}" if name == "users" else points["label"].iloc[row], 24
            )
            reach = (0.075 * len(text) + 0.12) * (1 if left < inches[0] / 2 else -1)
            box = Bbox.from_extents(
                min(left, left + reach) - 0.08, level - 0.13, max(left, left + reach) + 0.08, level + 0.13
            )
            if len(named) < (3 * width if name == "items" else width * 0.7) and not box.count_overlaps(taken):
                taken.append(box)
                named.append(row)
                _name_point(axes, text, tuple(points.iloc[row][["x", "y"]]), colour, on_right=reach > 0)
        axes.scatter(
            points["x"].iloc[named],
            points["y"].iloc[named],
            26,
            colour,
            marker=marker,
            edgecolors="black",
            linewidths=0.6,
            label=name,
            zorder=4,
        )
    axes.legend(loc="lower left", bbox_to_anchor=(0, 0.99), ncols=2)
    return axes


def _name_point(axes: Axes, text: str, place: Any, colour: str, *, on_right: bool) -> None:
    backing = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1}
    axes.annotate(
        text,
        place,
        (5 if on_right else -5, 0),
        textcoords="offset points",
        ha="left" if on_right else "right",
        va="center",
        fontsize=9,
        color=colour,
        bbox=backing,
    )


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
    axes = _axes(title, x, "", size=(WIDTH, max(2, 0.9 + 0.21 * len(values))), left=2.25)
    axes.barh(
        range(len(values)), values, color=[ORANGE if name in flagged else BLUE for name in values.index]
    )
    axes.set_yticks(range(len(values)), [_fit(name, 2.1) for name in values.index])
    axes.set_ylim(len(values) - 0.4, -0.6)
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    return axes


@chart
def draw_scores(values: pd.Series, title: str, own: str) -> Axes:
    """A bar for each, with its figure. Only that named `own` has a colour."""
    axes = _axes(title, "", "", size=(WIDTH, 0.95 + 0.3 * len(values)), left=1.6)
    bars = axes.barh(
        range(len(values)), values, color=[BLUE if name == own else "#b8bec6" for name in values.index]
    )
    axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.set_yticks(range(len(values)), [_short(name, 20) for name in values.index])
    axes.set(ylim=(len(values) - 0.4, -0.6), xlim=(0, 1.15 * values.max() or 1))
    return axes


@chart
def draw_paired_bars(rates: pd.DataFrame, title: str) -> Axes:
    """A row of bars for each row, with one for each of two columns of shares."""
    axes = _axes(title, "", "", size=(WIDTH, 1.2 + 0.36 * len(rates)), left=1.1, below=0.1)
    for shift, colour, (name, values) in zip((-0.2, 0.2), ("#b8bec6", BLUE), rates.items(), strict=True):
        bars = axes.barh(np.arange(len(rates)) + shift, values, 0.4, color=colour, label=name)
        axes.bar_label(bars, fmt="{:.1%}", padding=3, fontsize=8.5)
    axes.set_yticks(range(len(rates)), [_fit(name, 0.95) for name in rates.index])
    axes.set(ylim=(len(rates) - 0.4, -0.6), xlim=(0, 1.2 * rates.max(axis=None) or 1), xticks=[])
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), ncols=2)
    return axes


@chart
def draw_effect(effects: pd.Series, title: str, x: str, reach: float) -> Axes:
    """A bar for each value, to either side of 0. Charts with one `reach` have one scale."""
    axes = _axes("", x, "", size=(WIDTH, 1.05 + 0.22 * len(effects)), left=1.95)
    axes.figure.suptitle(
        _short(title, 52), x=0.03, y=1 - 0.1 / (1.05 + 0.22 * len(effects)), ha="left", fontsize=10.5
    )
    axes.barh(range(len(effects)), effects, color=np.where(effects > 0, ORANGE, BLUE))
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(range(len(effects)), [_fit(name, 1.8) for name in effects.index])
    axes.set(ylim=(len(effects) - 0.4, -0.6), xlim=(-1.05 * reach, 1.05 * reach))
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, symmetric=True))
    return axes


@chart
def draw_by_period(lines: pd.DataFrame, title: str, x: str) -> Axes:
    """A line for each column, over rows that are named by date. The first stands out."""
    axes = _axes(title, "", "", left=0.7, below=0.6 + 0.185 * -(-lines.shape[1] // 2))
    for at, (name, values) in enumerate(lines.items()):
        style = (
            {"linewidth": 1.2, "linestyle": "--", "markersize": 3} if at else {"linewidth": 2.2, "zorder": 3}
        )
        axes.plot(range(len(lines)), values, marker="o", label=_short(str(name), 24), **style)
    named = np.arange(len(lines))[:: -(-len(lines) // 8)]
    axes.set_xticks(named, lines.index[named], rotation=30, ha="right", rotation_mode="anchor")
    axes.set_xlabel(x)
    axes.yaxis.set_major_formatter(_PLAIN)
    axes.legend(loc="upper left", bbox_to_anchor=(-0.12, -0.31), ncols=2)
    return axes
