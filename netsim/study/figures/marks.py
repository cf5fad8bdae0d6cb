"""Estimates with their intervals, on axes that suit them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib import ticker

from netsim.network.topology import Floats
from netsim.study.statistics import Estimate

# Triangles mark values that are off the scale.
MARKERS = "osDPX*hp"
# Matplotlib cannot place ticks for values near the largest float.
OFF_THE_SCALE = 1e100
_WIDE_RANGE = 20
_TRIANGLE_HEIGHT = 0.04
_FOR_TEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "<": "$<$", ">": "$>$", "…": "..."}
)


def short(text: Any, most: int = 44) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def literal(text: Any, most: int = 44) -> str:
    """A user's name as a label that stays text, whatever matplotlib is set to read as mathematics."""
    if matplotlib.rcParams["text.usetex"]:
        return short(text, most).translate(_FOR_TEX)
    return short(text, most).replace("$", r"\$" if matplotlib.rcParams["text.parse_math"] else "$")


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
            # The stretch at 0 grows with the decades, or its label would run into the next.
            stretch = max(0.5, math.log10(np.nanmax(values) / least) / 10)
            set_scale("symlog", linthresh=10 ** math.floor(math.log10(least)), linscale=stretch)
            axis.get_major_locator().set_params(numticks=8)
        else:
            set_scale("log")
            if np.nanmax(values) < 500 * np.nanmin(values):
                axis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
        axis.set_minor_formatter(ticker.NullFormatter())


def fit_height(ax: Any, centres: Any, ends: Any) -> None:
    """Scale the vertical axis to the estimates, and show the `ends` of their intervals if it can."""
    centres, ends = drawable(centres), drawable(ends)
    ax.autoscale(axis="y")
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


def band(ax: Any, x: Any, estimate: Estimate, bars: bool = False, **line: Any) -> Any:
    """A line with its interval. A value that counts as worst is a triangle at the edge of the axes."""
    x, (centre, low, high) = np.asarray(x, dtype=float), map(drawable, estimate)
    (drawn,) = ax.plot(x, centre, **line | ({"linestyle": "none"} if bars else {}))
    colour = drawn.get_color()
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
