"""The look that a study's figures share: sized for a paper's column, and readable without colour."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from netsim.network.topology import Floats
from netsim.study.statistics import Estimate

STYLE: Any = {
    # Users' names stay text, dollar signs and all.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "font.size": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
}
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
MARKERS = "osD^vPX*"
# Matplotlib cannot place ticks for values near the largest float.
OFF_THE_SCALE = 1e100
_WIDE_RANGE = 20
_TRIANGLE_HEIGHT = 0.04


@dataclass
class Plate:
    name: str
    caption: str
    figure: Figure


def new_axes(height: float = 3.5) -> Any:
    ax = Figure(figsize=(5.4, height), layout="constrained").subplots()
    ax.grid(True)
    return ax


def short(text: Any, most: int = 44) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def tick(value: float, _: Any = None) -> str:
    if 1e4 <= abs(value) < 1e7 and value == round(value):
        return f"{value / 1e6:.6g}M" if abs(value) >= 1e6 else f"{value / 1e3:.6g}k"
    return f"{value:.6g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def colours(count: int, ordered: bool = False) -> list[Any]:
    if count <= len(COLOURS) and not ordered:
        return list(COLOURS[:count])
    return list(colormaps["viridis"](np.linspace(0, 0.88, count)))


def drawable(values: Any) -> Floats:
    values = np.asarray(values, dtype=float)
    return np.where(np.abs(values) < OFF_THE_SCALE, values, np.nan)


def spans_decades(values: Any) -> bool:
    values = drawable(values)
    positive = values[values > 0]
    return not (values < 0).any() and len(positive) > 1 and positive.max() / _WIDE_RANGE > positive.min()


def scale(ax: Any, which: str, values: Any) -> None:
    """A logarithmic axis for values that span decades, with a linear stretch at 0 if they include it."""
    values, axis = drawable(values), getattr(ax, f"{which}axis")
    if spans_decades(values):
        set_scale = getattr(ax, f"set_{which}scale")
        if (values == 0).any():
            least = max(values[values > 0].min(), np.nanmax(values) * 1e-20)
            set_scale("symlog", linthresh=10 ** math.floor(math.log10(least)), linscale=0.5)
            axis.get_major_locator().set_params(numticks=8)
        else:
            set_scale("log")
            if np.nanmax(values) < 500 * np.nanmin(values):
                axis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axis.set_minor_formatter(ticker.NullFormatter())
    axis.set_major_formatter(ticker.FuncFormatter(tick))


def fit_height(ax: Any, centres: Any, ends: Any) -> None:
    """Scale the vertical axis to the estimates, and show the `ends` of their intervals if it can."""
    centres, ends = drawable(centres), drawable(ends)
    scale(ax, "y", centres)
    if not np.isfinite(centres).any():
        ax.set_yticks([])
        return
    least, highest = np.nanmin(centres), np.nanmax(centres)
    # An interval can end just above 0, which must not stretch the axis by decades.
    near = ends[(ends > least / 50) & (ends < 50 * highest)]
    if ax.get_yscale() == "log":
        least = near.min(initial=least)
        ax.set_ylim(bottom=least / (highest / least) ** 0.05)
    elif ax.get_yscale() == "symlog":
        ax.set_ylim(-0.4 * ax.yaxis.get_transform().linthresh, 3 * near.max(initial=highest))
    elif least >= 0 and not (ends < 0).any():
        top = max(ax.get_ylim()[1], 1.05 * highest)
        ax.set_ylim(-0.02 * top, top)


def about_intervals(ax: Any, estimates: Sequence[Estimate]) -> str:
    """What a caption must say of the estimates that are drawn."""
    centres, lows, highs = (np.hstack([[], *(each[part] for each in estimates)]) for part in range(3))
    bottom, top = ax.get_ylim()
    remarks = {
        " Intervals are at 95%.": (np.isfinite(lows) | np.isfinite(highs)).any(),
        " Some go on beyond the axis.": ((drawable(lows) < bottom) | (drawable(highs) > top)).any(),
        " A triangle at the edge is a value off the scale, as when it counts as worst; a hollow one, an "
        "interval that goes off it.": any(not line.get_clip_on() for line in ax.lines),
        " Where there is no value, nothing is drawn.": np.isnan(centres).any(),
    }
    return "".join(remark for remark, applies in remarks.items() if applies)


def band(ax: Any, x: Any, estimate: Estimate, colour: Any, bars: bool = False, **line: Any) -> Any:
    """A line with its interval. A value that counts as worst is a triangle at the edge of the axes."""
    x, (centre, low, high) = np.asarray(x, dtype=float), map(drawable, estimate)
    (drawn,) = ax.plot(x, centre, color=colour, **({"linestyle": "none"} if bars else {}) | line)
    if bars:
        ax.vlines(x, low, high, color=colour)
    else:
        ax.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    edge = {"transform": ax.get_xaxis_transform(), "clip_on": False, "color": colour, "markersize": 6}
    for sign, height, marker in ((1, 1, "^"), (-1, 0, "v")):
        lost = sign * np.asarray(estimate.value) >= OFF_THE_SCALE
        unbounded = (sign * np.asarray(estimate.high if sign > 0 else estimate.low) >= OFF_THE_SCALE) & ~lost
        if "marker" not in line:
            lost, unbounded = lost & (np.cumsum(lost) == 1), np.zeros_like(lost)
        for places, fill in ((x[lost], "full"), (x[unbounded], "none")):
            # Those at one place are stacked, or the last series would hide that the others are lost too.
            taken = [
                each.get_xdata()
                for each in ax.lines
                if not each.get_clip_on() and each.get_marker() == marker
            ]
            below = (places[:, None] == np.hstack([[], *taken])).sum(axis=1)
            if len(places):
                ax.plot(places, height + sign * _TRIANGLE_HEIGHT * below, marker, fillstyle=fill, **edge)
    return drawn


def stacked(estimates: Sequence[Estimate]) -> Estimate:
    return Estimate(*np.array(estimates, dtype=float).reshape(-1, 3).T)


def legend(ax: Any, entries: Sequence[tuple[str, Any]], title: str | None = None) -> None:
    """Below the axes, where it hides nothing."""
    labels = [short(label, 70) for label, _ in entries]
    if labels:
        columns = max(1, min(len(labels), 86 // (max(map(len, labels)) + 8)))
        ax.figure.legend(
            [drawn for _, drawn in entries],
            labels,
            loc="outside lower center",
            ncols=columns,
            title=title,
            title_fontsize=8,
        )
        width, height = ax.figure.get_size_inches()
        ax.figure.set_size_inches(width, height + 0.17 * (math.ceil(len(labels) / columns) - 1 + bool(title)))
