"""The figure of a breaking point: the answer, above the probes near it from which it was found."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from netsim.report.drawing import WIDTH, Plate, plain_ticks, spread
from netsim.report.readings import Readings
from netsim.report.sweep_figures import MAX_SERIES, Across
from netsim.study.evidence import Row
from netsim.study.figures.marks import scale, short, spans_decades, stacked
from netsim.study.results import Study
from netsim.study.series import Layout
from netsim.study.statistics import Estimate
from netsim.study.wording import given, in_digits, measure

# How far the figure reaches to each side of an interval, in widths of that interval.
_MARGIN = 1.2
# How far a logarithmic axis reaches to each side of the limit, as a factor.
_MOST_TIMES = 1000


def _stretch(row: Row, probes: list[float]) -> tuple[float, float]:
    """From the probe before a breaking point's interval to that after it, and some more to each side."""
    after = int(np.clip(np.searchsorted(probes, row["value"]), 1, len(probes) - 1))
    low = max(np.fmin(row["low"], probes[after - 1]), probes[0])
    high = min(np.fmax(row["high"], probes[after]), probes[-1])
    return low - _MARGIN * (high - low), high + _MARGIN * (high - low)


def _zoom(ax: Any, probes: list[float], limit: float) -> None:
    """Give the crossing room, though the probes or their values span many decades."""
    if min(probes) > 0 and spans_decades(probes):
        scale(ax, "x", probes)
        plain_ticks(ax, "x")
    else:
        ax.locator_params(axis="x", nbins=6)
    ax.set_xlim(ax.get_xlim())
    if ax.get_yscale() != "linear" and limit > 0:
        bottom, top = ax.get_ylim()
        ends = max(bottom, limit / _MOST_TIMES), min(top, limit * _MOST_TIMES)
        ax.set_yscale("log")
        scale(ax, "y", ends)
        ax.set_ylim(ends)
        plain_ticks(ax, "y")


def _in_words(row: Row) -> str:
    side, _, doubt = row["outcome"].partition(",")
    if math.isnan(row["value"]):
        return side + " the limit" * side.startswith("always") + "?" * bool(doubt)
    value, low, high = in_digits(Estimate(row["value"], row["low"], row["high"]))
    interval = f" ({low} to {high})".replace("-∞", "below the range").replace("∞", "above the range")
    return (
        f"{side} {value} {row['unit']}".strip() + interval * (not math.isnan(row["low"])) + "?" * bool(doubt)
    )


def _draw_answer(top: Any, plot: Across, place: int, row: Row, limit: float) -> None:
    name, line = plot.entries[place]
    colour, ends = line.get_color(), plot.ax.get_xlim()
    text = _in_words(row)
    text = f"{short(name, max(12, 54 - len(text)))}: {text}" if name else text
    top.annotate(text, (0, place - 0.25), xycoords=top.get_yaxis_transform(), size=9)
    if math.isnan(row["value"]):
        return
    top.hlines(place, *np.clip([row["low"], row["high"]], *ends), color=colour, linewidth=2.5)
    top.plot(row["value"], place, "D", color=colour, markersize=6)
    plot.ax.plot([row["value"]] * 2, [limit, plot.ax.get_ylim()[1]], ":", color=colour, scaley=False)


def close_up(study: Study, lines: Layout, limit: float) -> Plate | None:
    shown = spread(list(zip(lines.series.items(), study.answer_rows, strict=False)), MAX_SERIES)
    position = {n: lines.position[cell] for n, cell in lines.at.items()}
    stretches = [
        _stretch(row, [position[n] for n in members])
        for (_, members), row in shown
        if not math.isnan(row["value"])
    ]
    if not stretches:
        return None
    start, end = np.min(stretches), np.max(stretches)
    # A series that never crosses has only its two ends, which would stretch the axis.
    near = {
        values: [n for n in members if start <= position[n] <= end and not math.isnan(row["value"])]
        for (values, members), row in shown
    }
    heights = 0.15 + 0.38 * len(shown), 3.2
    figure = Figure(figsize=(WIDTH, sum(heights)), layout="constrained")
    top, ax = figure.subplots(2, sharex=True, height_ratios=heights)
    ax.grid(True)
    quantity = measure("median", study.metric)
    plot = Across(ax, lines, study.estimates(study.metric, "median"), quantity, near)
    plot.add_limit(limit)
    plot.fit()
    _zoom(ax, [position[n] for members in near.values() for n in members], limit)
    top.set_ylim(len(shown) - 0.7, -0.8)
    top.set_axis_off()
    for place, (_, row) in enumerate(shown):
        _draw_answer(top, plot, place, row, limit)
    caption = (
        f"The breaking point: the {lines.key} at which the {quantity} crosses the limit of {given(limit)}. "
        "At the top, a diamond is that value and its bar the 95% interval, if there are enough runs for one. "
        "Below is a close-up of the search, with a mark at each value that was tried, a level line at the "
        "limit, and a dotted line from under the diamond to the crossing."
    )
    if any("not surely" in row["outcome"] for _, row in shown):
        caption += " A question mark is an outcome that may be chance."
    plate = plot.plate("breaking-point", caption, quantity)
    for place, (_, row) in enumerate(shown):
        answer = stacked([Estimate(row["value"], row["low"], row["high"])])
        name = f"{lines.key}{f' in {lines.unit}' * bool(lines.unit)} at the breaking point"
        series, places = plot.entries[place][0], (answer.value, [place])
        plate.readings.insert(
            place, Readings(series, name, "outcome", [row["outcome"]], answer, top, places, [""])
        )
    return plate
