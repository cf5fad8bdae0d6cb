"""A metric as lines with intervals: across a swept key, or along the runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import ticker
from matplotlib.lines import Line2D

from netsim.network.topology import Floats
from netsim.study.curves import Curve
from netsim.study.figures.marks import band, drawable, fit_height, literal, scale, stacked
from netsim.study.series import Layout
from netsim.study.statistics import Estimate
from netsim.study.wording import key_words

AXES = {"slot": "slot", "time": "time (s)", "sent": "messages sent", "bytes_sent": "bytes sent"}
"""What a history can be drawn against."""
_LONG_RUN = 300
# Beside the largest value, a negative one that is this small is rounding, as in f(x) − f* near the optimum.
_ROUNDING = 1e-9
_BLOWN_UP = 1e4

Style = dict[str, Any]


class Drawn(NamedTuple):
    members: list[int]
    x: Floats
    line: Line2D


def across(
    ax: Any, lines: Layout, series: Sequence[list[int]], estimates: list[Estimate], styles: Sequence[Style]
) -> list[Drawn]:
    """A line for each series of points or, if the key's values are names, a bar for each point."""
    drawn, named = [], lines.unit is None
    for index, (members, style) in enumerate(zip(series, styles, strict=True)):
        x = np.array([lines.position[lines.at[member]] for member in members])
        x += named * 0.5 * (index - (len(series) - 1) / 2) / len(series)
        estimate = stacked([estimates[member] for member in members])
        drawn.append(Drawn(members, x, band(ax, x, estimate, named or len(x) == 1, **style)))
    positions = list(lines.position.values())
    if named:
        labels = [literal(lines.study.setting(lines.across, value), 28) for value in lines.position]
        slanted = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 55 else {}
        ax.set_xticks(positions, labels, **slanted)
        ax.set_xlim(-0.6, len(positions) - 0.4)
    else:
        # A setting at which nothing has a value is on the axis too.
        ax.update_datalim([(x, 0) for each in drawn for x in each.x], updatey=False)
        scale(ax, "x", positions if lines.is_grid else [])
    ax.set_xlabel(literal(key_words(lines.across, lines.unit), 60))
    return drawn


def is_long(curves: Sequence[Curve]) -> bool:
    """Whether runs are best seen on a logarithmic axis."""
    return max(curve.slots.max(initial=0) for curve in curves) > _LONG_RUN


class History(NamedTuple):
    x: Floats
    estimate: Estimate
    predicted: Floats


def history(curve: Curve, metric: str, statistic: str, x: str, logarithmic: bool) -> History:
    along = ({"slot": curve.slots.astype(float), "time": curve.times} | curve.costs)[x]
    shown = along > 0 if logarithmic else along >= 0
    predicted = curve.predicted.get(metric, np.full(len(along), np.nan))
    estimate = Estimate(*(part[shown] for part in getattr(curve, statistic)[metric]))
    return History(along[shown], estimate, predicted[shown])


def along(
    ax: Any, histories: Sequence[History], styles: Sequence[Style], x: str, logarithmic: bool
) -> list[Line2D]:
    drawn = [band(ax, each.x, each.estimate, **style) for each, style in zip(histories, styles, strict=True)]
    if logarithmic and (moving := [line for line in ax.lines if line.get_clip_on() and _is_data(ax, line)]):
        first, last = (
            min(line.get_xdata()[0] for line in moving),
            max(line.get_xdata()[-1] for line in moving),
        )
        ax.set_xscale("log")
        ax.set_xlim(max(min(map(_first_move, moving)) / 3, 0.8 * first), 1.3 * last)
    if x == "bytes_sent":
        ax.xaxis.set_major_formatter(ticker.EngFormatter("B"))
    ax.set_xlabel(AXES[x])
    return drawn


def fit_histories(ax: Any, histories: Sequence[History], levels: Sequence[float] = ()) -> None:
    """Scale the vertical axis to these, and to what the axes held before."""
    earlier = [np.asarray(line.get_ydata(), float) for line in ax.lines if _is_data(ax, line)]
    heights, *ends = np.hstack([np.empty((3, 0)), *(np.array(each.estimate) for each in histories)])
    heights = np.hstack([heights, levels, *earlier])
    starts = np.abs([each.estimate.value[0] for each in histories if len(each.x)])
    start = starts[np.isfinite(starts)].max(initial=0)
    # One exact zero, as at the start of a run, should not cost the axis its logarithm.
    heights = heights[(heights > 0) | (heights < -_ROUNDING * start)]
    # Nor should a run that blows up flatten those that converge.
    is_cut = bool(start and (drawable(heights) > _BLOWN_UP * start).any() and (heights < start / 100).any())
    fit_height(ax, heights[heights < 100 * start] if is_cut else heights, ends)
    if is_cut:
        ax.set_ylim(top=100 * start)


def _is_data(ax: Any, line: Line2D) -> bool:
    return line.get_transform() == ax.transData and bool(len(np.asarray(line.get_xdata())))


def _first_move(line: Line2D) -> float:
    """Where a curve leaves its first value. The decades before that say nothing."""
    x, y = np.asarray(line.get_data())
    return float(x[np.argmax(~np.isclose(y, y[0], rtol=0.01, atol=0, equal_nan=True))])
