"""Figures with a cell or a bar for each point: the heat map, and what became of the messages."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colormaps, colors, ticker

from netsim.network.ledger import CAUSES
from netsim.report import drawing
from netsim.report.drawing import COLOURS, Plate, legend, new_axes, some, spread, wrapped
from netsim.report.readings import Readings, exact
from netsim.report.sweep_figures import subject
from netsim.study.evidence import NOTHING
from netsim.study.figures import marks
from netsim.study.figures.marks import short, stacked
from netsim.study.results import Study
from netsim.study.series import Layout
from netsim.study.wording import digits_to_tell, key_words, measure, number

_MAX_BARS, _MAX_ON_A_SIDE = 36, 50
_MAX_WRITTEN = 16, 6
"""The rows and columns whose cells have room for a number."""
_LETTERS_ACROSS = 44
_DROPPED = {
    "failure": "link was down",
    "loss": "lost on the link",
    "queue": "queue was full",
    "cut": "link was cut",
    "crash": "node had crashed",
}


def heat_map(study: Study, lines: Layout) -> Plate | None:
    if len(lines.series) < 2 or len(lines.position) < 2:
        return None
    estimates, quantity = study.estimates(study.metric), measure(study.statistic(study.metric), study.metric)
    values = spread(sorted(lines.position, key=lines.position.__getitem__), _MAX_ON_A_SIDE)
    series = dict(spread(list(lines.series.items()), _MAX_ON_A_SIDE))
    # Numbers are wide, so a long side goes down the page.
    is_turned = len(values) > max(len(series), 5)
    # Cases with sweeps of their own leave holes.
    grid, ax, readings = np.full((len(series), len(values)), np.nan), new_axes(), []
    for row, (cells, members) in enumerate(series.items()):
        shown = [n for n in members if lines.at[n] in values]
        at, estimate = [lines.at[n] for n in shown], stacked([estimates[n] for n in shown])
        grid[row, columns := [values.index(cell) for cell in at]] = estimate.value
        places = (np.add(columns, 0.5), np.full(len(at), row + 0.5))[:: -1 if is_turned else 1]
        where = [study.in_words({lines.across: cell}) for cell in at]
        readings.append(Readings(lines.name(cells), quantity, lines.across, at, estimate, ax, places, where))
    if np.isnan(marks.drawable(grid)).all():
        return None
    sides = [
        (lines.key, [study.setting(lines.across, value) for value in values]),
        (
            ", ".join(map(key_words, lines.others)),
            [", ".join(map(study.setting, lines.others, cells)) for cells in series],
        ),
    ]
    _label_sides(ax, *sides[:: -1 if is_turned else 1])
    caption = f"{subject(study, study.metric)}, at every point of the grid."
    caption += _colour(ax, grid.T if is_turned else grid, quantity)
    caption += some(sum(len(each.x) for each in readings), len(lines.at), "points")
    return Plate("heat-map", caption, ax.figure, readings)


def _label_sides(ax: Any, across: tuple[str, list[str]], down: tuple[str, list[str]]) -> None:
    (key, columns), (other, rows) = across, down
    places = spread(range(len(rows)), 20)
    ax.set_yticks(np.add(places, 0.5), [wrapped(rows[n], 16, 1 + (len(rows) <= 10)) for n in places])
    height = float(np.clip(0.36 * len(rows), 1.4, 4))
    ax.figure.set_size_inches(drawing.WIDTH, height + 1.3)
    drawing.name_ticks(ax, [n + 0.5 for n in range(len(columns))], columns, 53 - min(16, max(map(len, rows))))
    ax.set(xlabel=wrapped(key, 40), ylabel=wrapped(other, round(12 * height)))
    ax.set(xlim=(0, len(columns)), ylim=(len(rows), 0))


def _colour(ax: Any, grid: Any, quantity: str) -> str:
    """Fill the cells, and say what a caption must."""
    finite = marks.drawable(grid)
    norm: Any = colors.Normalize(np.nanmin(finite), np.nanmax(finite))
    remark = " Grey is off the scale, or has no value." * bool(np.isnan(finite).any())
    if marks.spans_decades(finite):
        norm = colors.LogNorm(finite[finite > 0].min(), np.nanmax(finite), clip=True)
        remark += " The colour scale is logarithmic."
        remark += " 0 has the colour of the least value above it." * bool((finite == 0).any())
        finite = np.maximum(finite, norm.vmin)
    ax.grid(False)
    shades = colormaps["viridis"].with_extremes(bad="0.85")
    mesh = ax.pcolormesh(finite, norm=norm, cmap=shades, rasterized=grid.size > 400)
    bar = ax.figure.colorbar(
        mesh, ax=ax, location="top", format=ticker.FuncFormatter(drawing.tick), aspect=30
    )
    bar.minorticks_off()
    if isinstance(norm, colors.LogNorm):
        bar.locator.set_params(
            numticks=5, subs=(1, 3) if np.nanmax(finite) < 500 * np.nanmin(finite) else (1,)
        )
    else:
        bar.ax.locator_params(nbins=4)
    bar.set_label(wrapped(quantity, 40))
    if np.less_equal(grid.shape, _MAX_WRITTEN).all():
        _write_values(ax, grid, np.isfinite(finite) & (norm(np.nan_to_num(finite, nan=norm.vmax)) < 0.55))
    return remark


def _write_values(ax: Any, grid: Any, is_dark: Any) -> None:
    """With the digits that tell the two ends of the colour scale apart, if the cells have room for them."""
    is_tight, finite = grid.shape[1] > 4, marks.drawable(grid)
    digits = digits_to_tell(np.nanmin(finite), np.nanmax(finite), 2 if is_tight else 3)
    if digits > 3 and (digits + 4) * grid.shape[1] > _LETTERS_ACROSS:
        return
    for (row, column), value in np.ndenumerate(grid):
        is_short = is_tight and np.isfinite(value)
        text = drawing.tick(float(f"{value:.{digits}g}")) if is_short else number(value, digits=digits)
        style = {"ha": "center", "va": "center", "color": "w" if is_dark[row, column] else "k"}
        ax.text(column + 0.5, row + 0.5, text, size=8 if is_tight else 9, in_layout=False, **style)


def drops(study: Study, members: list[int]) -> Plate | None:
    # An empty bar would say that nothing was dropped where no run counted.
    shown = [each for member in spread(members, _MAX_BARS) if (each := study.outcomes[member]).counts]
    parts = {f"dropped: {_DROPPED[cause]}": f"dropped_{cause}" for cause in CAUSES}
    # With no agents, a slot means nothing.
    if has_slots := "script" not in study.scenario or "protocol" in study.scenario:
        parts["delivered after its slot"] = "late"
    sent = np.array([np.nansum(each.raw("sent")) or 1 for each in shown])
    shares = {label: [np.nansum(each.raw(name)) for each in shown] / sent for label, name in parts.items()}
    if not any(share.any() for share in shares.values()):
        return None
    keys = sorted(study.label_keys, key=lambda key: key != "case")
    labels = [
        ", ".join(
            study.setting(key, cell) for key in keys if (cell := each.point.labels.get(key)) is not None
        )
        for each in shown
    ]
    labels = ["nothing" if label == NOTHING else short(label, 36) for label in labels]
    ax, entries, readings = new_axes(1.3 + 0.18 * len(shown)), [], []
    rows, left = np.arange(len(shown)), np.zeros(len(shown))
    points, quantity = [each.point.title() for each in shown], "share of the messages sent"
    where = [study.title(each.point) for each in shown]
    for (label, share), colour in zip(shares.items(), (*COLOURS[:5], "0.7"), strict=False):
        if share.any():
            entries.append((label, ax.barh(rows, share, left=left, color=colour, height=0.7)))
            places = left + share / 2, rows
            readings.append(Readings(label, quantity, "point", points, exact(share), ax, places, where))
            left = left + share
    ax.set_yticks(rows, labels, fontsize=9)
    ax.set(xlabel=quantity, ylim=(len(shown) - 0.4, -0.6))
    if keys:
        ax.figure.suptitle(wrapped(", ".join(map(key_words, keys)), 58, 4), x=0.01, ha="left", fontsize=9)
        ax.figure.set_figheight(ax.figure.get_figheight() + 0.2)
    ax.locator_params(axis="x", nbins=4)
    ax.xaxis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{drawing.tick(100 * share)}%"))
    ax.grid(False, axis="y")
    legend(ax, entries)
    late = ", or delivered after the slot in which they were sent" * has_slots
    caption = f"Messages that were dropped, by cause{late}, over all the runs of a point."
    return Plate("drops", caption + some(len(shown), len(study.points), "points"), ax.figure, readings)
