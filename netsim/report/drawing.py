"""The look that a study's figures share: sized for a paper's column, and readable without colour."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from netsim.report.readings import Readings
from netsim.study.figures.marks import drawable, short
from netsim.study.statistics import Estimate

STYLE: Any = {
    # Users' names stay text, dollar signs and all.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    # The page finds each mark by the figure's own size and layout.
    "savefig.bbox": "standard",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": "DejaVu Sans",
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


@dataclass
class Plate:
    name: str
    caption: str
    figure: Figure
    readings: list[Readings] = field(default_factory=list)
    for_a_phone: Callable[[], Plate] | None = None
    """Draws a figure of several panels again, with one below another."""


def new_axes(height: float = 3.5) -> Any:
    ax = Figure(figsize=(5.4, height), layout="constrained").subplots()
    ax.grid(True)
    return ax


def tick(value: float, _: Any = None) -> str:
    if 1e4 <= abs(value) < 1e7 and value == round(value):
        return f"{value / 1e6:.6g}M" if abs(value) >= 1e6 else f"{value / 1e3:.6g}k"
    return f"{value:.6g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def colours(count: int, ordered: bool = False) -> list[Any]:
    if count <= len(COLOURS) and not ordered:
        return list(COLOURS[:count])
    return list(colormaps["viridis"](np.linspace(0, 0.88, count)))


def plain_ticks(ax: Any, which: str) -> None:
    """Call this once the axes in `which` have their scales."""
    for name in which:
        getattr(ax, f"{name}axis").set_major_formatter(ticker.FuncFormatter(tick))


def level(ax: Any, value: float) -> Any:
    return ax.axhline(value, color="0.35", linewidth=1, linestyle="-.")


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most `most` of the items, the first and the last among them."""
    return [
        items[n] for n in np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))
    ]


def some(drawn: int, total: int, things: str) -> str:
    return f" {drawn} of the {total:,} {things} are drawn." * (drawn < total)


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


def legend(ax: Any, entries: Sequence[tuple[str, Any]], title: str | None = None) -> None:
    """Below the axes, where it hides nothing."""
    labels = [short(label, 70) for label, _ in entries]
    if labels:
        width, height = ax.figure.get_size_inches()
        columns = max(1, min(len(labels), round(16 * width) // (max(map(len, labels)) + 8)))
        ax.figure.legend(
            [drawn for _, drawn in entries],
            labels,
            loc="outside lower center",
            ncols=columns,
            title=title,
            title_fontsize=8,
        )
        ax.figure.set_size_inches(width, height + 0.17 * (math.ceil(len(labels) / columns) - 1 + bool(title)))
