"""Figures of a sweep: each metric against the swept key, convergence, a heat map, and the drops."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.lines import Line2D

from netsim.network.ledger import CAUSES
from netsim.report import drawing
from netsim.report.drawing import COLOURS, Plate, legend, level, new_axes, some, spread
from netsim.study import statistics
from netsim.study.figures import marks
from netsim.study.figures.lines import Drawn, across, along, fit_histories, history, is_long
from netsim.study.figures.marks import MARKERS, band, short, stacked
from netsim.study.grid import Factors
from netsim.study.results import Study
from netsim.study.series import Layout
from netsim.study.statistics import Estimate
from netsim.study.wording import number, words

Entries = list[tuple[str, Any]]
"""A legend. It is no dict, for a user's case may be named as "theory" is."""
MAX_SERIES = 10
_MAX_CURVES = 8
_MAX_BARS = 36
_THEORY = {"theory": "--", "limit by theory": ":"}


def _across(lines: Layout, estimates: list[Estimate]) -> tuple[Any, Entries, list[Drawn]]:
    """Axes with a line for each series, and their legend."""
    ax, shown = new_axes(), dict(spread(list(lines.series.items()), MAX_SERIES))
    styles = [
        {"color": colour, "marker": marker, "markersize": 4 if len(members) < 25 else 2}
        for members, colour, marker in zip(shown.values(), drawing.colours(len(shown)), cycle(MARKERS))
    ]
    drawn = across(ax, lines, list(shown.values()), estimates, styles)
    drawing.plain_ticks(ax, "x" * (lines.unit is not None))
    return ax, [(lines.name(values), each.line) for values, each in zip(shown, drawn, strict=True)], drawn


def against_key(study: Study, lines: Layout, metric: str, limit: float | None = None) -> Plate:
    """With a `limit`, the places where the study found the metric to cross it are marked."""
    estimates, statistic = study.estimates(metric), study.statistic(metric)
    ax, entries, drawn = _across(lines, estimates)
    shown = [estimates[member] for members, _, _ in drawn for member in members]
    companions = study.companions(metric)[:2] if metric == study.metric else []
    for index, name in enumerate(companions, start=len(drawn)):
        others = study.estimates(name, statistic)
        rows = [stacked([others[member] for member in members]) for members, _, _ in drawn]
        # A companion that the series do not share would need a line for each, and has its own figure.
        if index < len(COLOURS) and all(np.array_equal(row, rows[0], equal_nan=True) for row in rows):
            style: dict[str, Any] = {"color": COLOURS[index], "marker": MARKERS[index], "fillstyle": "none"}
            entries.append((words(name), band(ax, drawn[0][1], rows[0], lines.unit is None, **style)))
            shown += [others[member] for member in drawn[0][0]]
    entries += _theory(ax, study, lines, metric, drawn)
    heights = [estimate.value for estimate in shown]
    if lines.reference is not None:
        height, name = estimates[lines.reference].value, study.points[lines.reference].title()
        if abs(height) < marks.OFF_THE_SCALE:
            entries.append((name, level(ax, height)))
            heights.append(height)
        elif not np.isnan(height):
            entries.append((f"{name}: {number(height)}", Line2D([], [], linestyle="none")))
    if limit is not None:
        entries.append(("limit", level(ax, limit)))
        heights.append(limit)
        _mark_breaking_points(ax, study, drawn)
    marks.fit_height(ax, heights, stacked(shown)[1:])
    drawing.plain_ticks(ax, "y")
    ax.set_ylabel(short(f"{statistic} {words(metric)}"))
    if len(entries) > 1 or entries[0][0]:
        legend(ax, [(name or words(metric), line) for name, line in entries])
    caption = f"The {statistic} {words(metric)} against {lines.across}.{drawing.about_intervals(ax, shown)}"
    return Plate(metric, caption + some(len(drawn), len(lines.series), "series"), ax.figure)


def _theory(ax: Any, study: Study, lines: Layout, metric: str, drawn: list[Any]) -> Entries:
    entries = {}
    for (label, dashes), name in zip(
        _THEORY.items(), (f"predicted_{metric}", f"limit_{metric}"), strict=True
    ):
        predicted = marks.drawable(study.predictions(name))
        predicted[predicted == 0] = np.nan
        style = (
            {"marker": "_", "markersize": 14, "linestyle": "none"} if lines.unit is None else {"ls": dashes}
        )
        for members, x, _ in drawn:
            if known := np.isfinite(predicted[members]).sum():
                # Theory is in black, so that it still shows where the runs agree with it.
                lone = {"marker": "_", "markersize": 14} if known == 1 else {}
                entries[label] = ax.plot(
                    x, predicted[members], color="0.1", linewidth=1, zorder=3, **style | lone
                )[0]
    return list(entries.items())


def _mark_breaking_points(ax: Any, study: Study, drawn: list[Any]) -> None:
    for row, (_, x, line) in zip(spread(study.answer_rows, MAX_SERIES), drawn, strict=False):
        colour = line.get_color()
        ax.axvline(row["value"], color=colour, linewidth=0.8)
        if not np.isnan(row["low"]):
            ends = np.clip([row["low"], row["high"]], x.min(), x.max())
            ax.axvspan(*ends, color=colour, alpha=0.12, linewidth=0)


def bad_share(study: Study, lines: Layout) -> Plate | None:
    shares = [statistics.share(len(each) - each.statuses.count("ok"), len(each)) for each in study.outcomes]
    if not any(share.value > 0 for share in shares):
        return None
    ax, entries, drawn = _across(lines, shares)
    if lines.reference is not None:
        entries.append((study.points[lines.reference].title(), level(ax, shares[lines.reference].value)))
    ax.set(ylabel="share of runs that diverged or failed", ylim=(-0.02, 1.02))
    legend(ax, [(name, line) for name, line in entries if name])
    caption = "The share of runs that diverged or failed, with Wilson's 95% intervals."
    return Plate("bad-runs", caption + some(len(drawn), len(lines.series), "series"), ax.figure)


def convergence(
    study: Study, members: list[int], key: str | None, series: str, ordered: bool
) -> Plate | None:
    """The main metric over time, or the first with a history. The label `key` tells the points apart."""
    if not study.recorded:
        return None
    metric = study.metric if study.metric in study.recorded else study.recorded[0]
    statistic = study.statistic(metric)
    total, members = len(members), spread(members, _MAX_CURVES)
    curves = list(study.curves_of(members, [metric]))
    faults = {
        tuple(span) for member in members for span in study.outcomes[member].about["faults"] if any(span)
    }
    logarithmic, x = is_long(curves) and not faults, "time" if faults else "slot"
    factors = Factors(study.settings)
    ax, entries, extras, histories = new_axes(), [], {}, []
    for member, curve, colour in zip(members, curves, drawing.colours(len(members), ordered), strict=True):
        if not curve.times.any():
            continue
        point = study.points[member]
        histories.append(history(curve, metric, statistic, x, logarithmic))
        name = (
            point.title()
            if point.labels.get(key or "") is None
            else str(factors.cell(point.labels, key or ""))
        )
        entries.append((name or words(metric), {"color": "0.5" if point.facts.get("reference") else colour}))
    if not entries:
        return None
    drawn = along(ax, histories, [style for _, style in entries], x, logarithmic)
    for line, each in zip(drawn, histories, strict=True):
        if np.isfinite(each.predicted).any():
            ax.plot(each.x, marks.drawable(each.predicted), "--", color=line.get_color(), linewidth=0.9)
            extras["theory"] = Line2D([], [], color="0.1", linestyle="--", linewidth=0.9)
    for start, end in sorted(faults, key=str)[:20]:
        until = max(curve.times.max(initial=0) for curve in curves) if end is None else end
        extras["fault"] = ax.axvspan(start, until, color="0.5", alpha=0.1, linewidth=0)
    if study.settings.target is not None:
        extras["target"] = level(ax, study.settings.target)
    fit_histories(ax, histories)
    drawing.plain_ticks(ax, "xy")
    ax.set_ylabel(short(f"{statistic} {words(metric)}"))
    ax.set_title(short(series, 70), fontsize="medium")
    legend(
        ax,
        [*zip((name for name, _ in entries), drawn, strict=True), *extras.items()],
        short(key) if key else None,
    )
    caption = f"The {statistic} {words(metric)} over time{f', with {series}' * bool(series)}."
    caption += drawing.about_intervals(ax, [each.estimate for each in histories])
    caption += some(len(entries), total, "points")
    return Plate(f"convergence-{series}" if series else "convergence", caption, ax.figure)


def convergences(study: Study, lines: Layout) -> Iterator[Plate | None]:
    reference = [] if lines.reference is None else [lines.reference]
    for values, members in spread(list(lines.series.items()), 4):
        yield convergence(
            study, members + reference, lines.across, lines.name(values), lines.unit is not None
        )


def heat_map(study: Study, lines: Layout) -> Plate | None:
    if len(lines.series) < 2 or len(lines.position) < 2:
        return None
    estimates = study.estimates(study.metric)
    # Cases with sweeps of their own leave holes.
    values = sorted(lines.position, key=lines.position.__getitem__)
    cells = [{lines.at[n]: estimates[n].value for n in members} for members in lines.series.values()]
    grid = np.array([[row.get(value, np.nan) for value in values] for row in cells])
    finite = marks.drawable(grid)
    if np.isnan(finite).all():
        return None
    norm: Any = colors.Normalize(np.nanmin(finite), np.nanmax(finite))
    remark = " Grey is off the scale, or has no value." * bool(np.isnan(finite).any())
    if marks.spans_decades(finite):
        norm = colors.LogNorm(finite[finite > 0].min(), np.nanmax(finite), clip=True)
        remark += " 0 has the colour of the least value above it." * bool((finite == 0).any())
        finite = np.maximum(finite, norm.vmin)
    rows, columns = grid.shape
    ax = new_axes(float(np.clip(1.3 + 0.4 * rows, 2.4, 5)))
    ax.grid(False)
    mesh = ax.pcolormesh(finite, norm=norm, cmap=colormaps["viridis"].with_extremes(bad="0.85"))
    bar = ax.figure.colorbar(mesh, ax=ax, format=ticker.FuncFormatter(drawing.tick), aspect=14)
    bar.ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    bar.set_label(short(f"{study.statistic(study.metric)} {words(study.metric)}"))
    for (row, column), value in np.ndenumerate(grid) if rows <= 12 and columns <= 9 else ():
        is_dark = np.isfinite(finite[row, column]) and norm(finite[row, column]) < 0.6
        text = (
            number(value) if columns <= 5 or not np.isfinite(value) else drawing.tick(float(f"{value:.2g}"))
        )
        ax.text(
            column + 0.5,
            row + 0.5,
            text,
            ha="center",
            va="center",
            size=7 if columns < 7 else 5.5,
            color="w" if is_dark else "k",
        )
    along_x = [short(value, 14) for value in values]
    down = [short(", ".join(map(str, values)), 24) for values in lines.series]
    for set_ticks, labels, most in ((ax.set_xticks, along_x, 9), (ax.set_yticks, down, 20)):
        places = spread(range(len(labels)), most)
        set_ticks(np.add(places, 0.5), [labels[place] for place in places], fontsize=8)
    ax.set(xlabel=short(lines.across), ylabel=short(", ".join(lines.others), 16 + 4 * rows), ylim=(rows, 0))
    caption = f"The {study.statistic(study.metric)} {words(study.metric)} at every point of the grid."
    return Plate("heat-map", caption + remark, ax.figure)


def _rounded(setting: Any) -> str:
    """A drawn value has twelve digits."""
    return re.sub(r"\d+\.\d+", lambda found: number(float(found[0])).replace(",", ""), str(setting))


def drops(study: Study, members: list[int]) -> Plate | None:
    # An empty bar would say that nothing was dropped where no run counted.
    shown = [each for member in spread(members, _MAX_BARS) if (each := study.outcomes[member]).counts]
    parts = {f"dropped: {cause}": f"dropped_{cause}" for cause in CAUSES}
    # With no agents, a slot means nothing.
    if has_slots := "script" not in study.scenario or "protocol" in study.scenario:
        parts["delivered late"] = "late"
    sent = np.array([np.nansum(each.raw("sent")) or 1 for each in shown])
    shares = {label: [np.nansum(each.raw(name)) for each in shown] / sent for label, name in parts.items()}
    if not any(share.any() for share in shares.values()):
        return None
    ax, entries, left = new_axes(max(2.0, 1.2 + 0.14 * len(shown))), {}, np.zeros(len(shown))
    for (label, share), colour in zip(shares.items(), (*COLOURS[:5], "0.7"), strict=False):
        if share.any():
            entries[label] = ax.barh(range(len(shown)), share, left=left, color=colour, height=0.7)
            left = left + share
    labels = [each.point.labels for each in shown]
    varied = [key for key in study.label_keys if key != "case"]
    written = _rounded if study.settings.sensitivity else str
    cells = [[written(each[key]) for key in ("case", *varied) if key in each] for each in labels]
    ax.set_yticks(range(len(shown)), [short(", ".join(row), 36) for row in cells], fontsize=8)
    ax.set(xlabel="share of the messages sent", ylim=(len(shown) - 0.4, -0.6))
    ax.figure.suptitle(textwrap.fill(short(", ".join(varied), 240), 80), x=0.01, ha="left", fontsize=8)
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(False, axis="y")
    legend(ax, list(entries.items()))
    where = f" at {len(shown)} of the {len(study.points):,} points" * (len(shown) < len(study.points))
    late = ", or delivered after their slot" * has_slots
    return Plate("drops", f"Messages dropped, by cause{late}{where}.", ax.figure)
