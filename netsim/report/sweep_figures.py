"""Figures of a sweep: each metric against the swept key, convergence, a heat map, and the drops."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, colors, ticker
from matplotlib.lines import Line2D

from netsim.network.ledger import CAUSES
from netsim.report import drawing
from netsim.report.drawing import COLOURS, MARKERS, Plate, band, legend, new_axes, short, stacked
from netsim.study import statistics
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


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most `most` of the items, the first and the last among them."""
    return [
        items[n] for n in np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))
    ]


def _key_label(lines: Layout) -> str:
    return short(lines.across) + (f" ({lines.unit})" if lines.unit else "")


def _across(study: Study, lines: Layout, estimates: list[Estimate]) -> tuple[Any, Entries, list[Any]]:
    """Axes with a line for each series; their legend; and each one's points, positions and colour."""
    ax, entries, drawn = new_axes(), [], []
    shown, named = _spread(list(lines.series.items()), MAX_SERIES), lines.unit is None
    for index, ((values, members), colour) in enumerate(zip(shown, drawing.colours(len(shown)), strict=True)):
        x = np.array([lines.position[study.points[member].labels[lines.across]] for member in members])
        x += named * 0.5 * (index - (len(shown) - 1) / 2) / len(shown)
        marker = {"marker": MARKERS[index % len(MARKERS)], "markersize": 4 if len(x) < 25 else 2}
        estimate = stacked([estimates[member] for member in members])
        entries.append((lines.name(values), band(ax, x, estimate, colour, named or len(x) == 1, **marker)))
        drawn.append((members, x, colour))
    positions = list(lines.position.values())
    if named:
        labels = [short(value, 28) for value in lines.position]
        slanted = {"rotation": 30, "ha": "right"} if sum(map(len, labels)) > 55 else {}
        ax.set_xticks(positions, labels, **slanted)
        ax.set_xlim(-0.6, len(positions) - 0.4)
    else:
        drawing.scale(ax, "x", positions if lines.is_grid else [])
    ax.set_xlabel(_key_label(lines))
    return ax, entries, drawn


def _level(ax: Any, value: float, **style: Any) -> Any:
    return ax.axhline(value, **{"color": "0.35", "linewidth": 1, "linestyle": "-."} | style)


def against_key(study: Study, lines: Layout, metric: str, limit: float | None = None) -> Plate:
    """With a `limit`, the places where the study found the metric to cross it are marked."""
    estimates, statistic = study.estimates(metric), study.statistic(metric)
    ax, entries, drawn = _across(study, lines, estimates)
    shown = [estimates[member] for members, _, _ in drawn for member in members]
    companions = study.companions(metric)[:2] if metric == study.metric else []
    for index, name in enumerate(companions, start=len(drawn)):
        others = study.estimates(name, statistic)
        rows = [stacked([others[member] for member in members]) for members, _, _ in drawn]
        # A companion that the series do not share would need a line for each, and has its own figure.
        if index < len(COLOURS) and all(np.array_equal(row, rows[0], equal_nan=True) for row in rows):
            style: dict[str, Any] = {"marker": MARKERS[index], "fillstyle": "none"}
            entries.append(
                (words(name), band(ax, drawn[0][1], rows[0], COLOURS[index], lines.unit is None, **style))
            )
            shown += [others[member] for member in drawn[0][0]]
    entries += _theory(ax, study, lines, metric, drawn)
    heights = [estimate.value for estimate in shown]
    if lines.reference is not None:
        level, name = estimates[lines.reference].value, study.points[lines.reference].title()
        if abs(level) < drawing.OFF_THE_SCALE:
            entries.append((name, _level(ax, level)))
            heights.append(level)
        elif not np.isnan(level):
            entries.append((f"{name}: {number(level)}", Line2D([], [], linestyle="none")))
    if limit is not None:
        entries.append(("limit", _level(ax, limit)))
        heights.append(limit)
        _mark_breaking_points(ax, study, drawn)
    drawing.fit_height(ax, heights, stacked(shown)[1:])
    ax.set_ylabel(short(f"{statistic} {words(metric)}"))
    if len(entries) > 1 or entries[0][0]:
        legend(ax, [(name or words(metric), line) for name, line in entries])
    caption = f"The {statistic} {words(metric)} against {lines.across}.{drawing.about_intervals(ax, shown)}"
    return Plate(metric, caption + _some(len(drawn), len(lines.series), "series"), ax.figure)


def _some(drawn: int, total: int, things: str) -> str:
    return f" {drawn} of the {total:,} {things} are drawn." * (drawn < total)


def _theory(ax: Any, study: Study, lines: Layout, metric: str, drawn: list[Any]) -> Entries:
    entries = {}
    for (label, dashes), name in zip(
        _THEORY.items(), (f"predicted_{metric}", f"limit_{metric}"), strict=True
    ):
        predicted = drawing.drawable(study.predictions(name))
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
    for row, (_, x, colour) in zip(_spread(study.answer_rows, MAX_SERIES), drawn, strict=False):
        ax.axvline(row["value"], color=colour, linewidth=0.8)
        if not np.isnan(row["low"]):
            ends = np.clip([row["low"], row["high"]], x.min(), x.max())
            ax.axvspan(*ends, color=colour, alpha=0.12, linewidth=0)


def bad_share(study: Study, lines: Layout) -> Plate | None:
    shares = [statistics.share(len(each) - each.statuses.count("ok"), len(each)) for each in study.outcomes]
    if not any(share.value > 0 for share in shares):
        return None
    ax, entries, drawn = _across(study, lines, shares)
    if lines.reference is not None:
        entries.append((study.points[lines.reference].title(), _level(ax, shares[lines.reference].value)))
    ax.set(ylabel="share of runs that diverged or failed", ylim=(-0.02, 1.02))
    legend(ax, [(name, line) for name, line in entries if name])
    caption = "The share of runs that diverged or failed, with Wilson's 95% intervals."
    return Plate("bad-runs", caption + _some(len(drawn), len(lines.series), "series"), ax.figure)


def convergence(
    study: Study, members: list[int], key: str | None, series: str, ordered: bool
) -> Plate | None:
    """The main metric over time, or the first with a history. The label `key` tells the points apart."""
    if not study.recorded:
        return None
    metric = study.metric if study.metric in study.recorded else study.recorded[0]
    statistic = study.statistic(metric)
    total, members = len(members), _spread(members, _MAX_CURVES)
    curves = list(study.curves_of(members, [metric]))
    faults = {
        tuple(span) for member in members for span in study.outcomes[member].about["faults"] if any(span)
    }
    longest = max(curve.slots.max(initial=0) for curve in curves)
    logarithmic = longest > 300 and not faults
    ax, entries, extras, estimates = new_axes(), [], {}, []
    for member, curve, colour in zip(members, curves, drawing.colours(len(members), ordered), strict=True):
        if not curve.times.any():
            continue
        shown = curve.slots >= logarithmic
        x, point = (curve.times if faults else curve.slots)[shown], study.points[member]
        estimates.append(Estimate(*(part[shown] for part in getattr(curve, statistic)[metric])))
        name = point.title() if point.labels.get(key or "") is None else str(point.labels[key or ""])
        line = band(ax, x, estimates[-1], "0.5" if point.facts.get("reference") else colour)
        entries.append((name or words(metric), line))
        if np.isfinite(curve.predicted.get(metric, np.nan)).any():
            ax.plot(
                x,
                drawing.drawable(curve.predicted[metric][shown]),
                "--",
                color=line.get_color(),
                linewidth=0.9,
            )
            extras["theory"] = Line2D([], [], color="0.1", linestyle="--", linewidth=0.9)
    if not entries:
        return None
    for start, end in sorted(faults, key=str)[:20]:
        until = max(curve.times.max(initial=0) for curve in curves) if end is None else end
        extras["fault"] = ax.axvspan(start, until, color="0.5", alpha=0.1, linewidth=0)
    if study.settings.target is not None:
        extras["target"] = _level(ax, study.settings.target)
    drawing.scale(ax, "x", [1, longest] if logarithmic else [])
    if logarithmic:
        ax.set_xlim(left=max(min(_first_move(line) for _, line in entries) / 3, 0.8), right=1.3 * longest)
    # One exact zero, as at the start of a run, should not cost the axis its logarithm.
    heights, *ends = np.hstack(estimates)
    drawing.fit_height(ax, heights[heights != 0], ends)
    ax.set(xlabel="time (s)" if faults else "slot", ylabel=short(f"{statistic} {words(metric)}"))
    ax.set_title(short(series, 70), fontsize="medium")
    legend(ax, [*entries, *extras.items()], short(key) if key else None)
    caption = f"The {statistic} {words(metric)} over time{f', with {series}' * bool(series)}."
    caption += drawing.about_intervals(ax, estimates) + _some(len(entries), total, "points")
    return Plate(f"convergence-{series}" if series else "convergence", caption, ax.figure)


def _first_move(line: Line2D) -> float:
    """Where a curve leaves its first value. The decades before that say nothing."""
    x, y = np.asarray(line.get_data())
    return float(x[np.argmax(~np.isclose(y, y[0], rtol=0.01, atol=0, equal_nan=True))]) if len(x) else 1.0


def convergences(study: Study, lines: Layout) -> Iterator[Plate | None]:
    reference = [] if lines.reference is None else [lines.reference]
    for values, members in _spread(list(lines.series.items()), 4):
        yield convergence(
            study, members + reference, lines.across, lines.name(values), lines.unit is not None
        )


def heat_map(study: Study, lines: Layout) -> Plate | None:
    if len(lines.series) < 2 or len(lines.position) < 2:
        return None
    estimates = study.estimates(study.metric)
    grid = np.array([[estimates[member].value for member in members] for members in lines.series.values()])
    finite = drawing.drawable(grid)
    if np.isnan(finite).all():
        return None
    norm: Any = colors.Normalize(np.nanmin(finite), np.nanmax(finite))
    remark = " Grey is off the scale, or has no value." * bool(np.isnan(finite).any())
    if drawing.spans_decades(finite):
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
    across = [short(study.points[n].labels[lines.across], 14) for n in next(iter(lines.series.values()))]
    down = [short(", ".join(map(str, values)), 24) for values in lines.series]
    for set_ticks, labels, most in ((ax.set_xticks, across, 9), (ax.set_yticks, down, 20)):
        places = _spread(range(len(labels)), most)
        set_ticks(np.add(places, 0.5), [labels[place] for place in places], fontsize=8)
    ax.set(xlabel=short(lines.across), ylabel=short(", ".join(lines.others), 16 + 4 * rows), ylim=(rows, 0))
    caption = f"The {study.statistic(study.metric)} {words(study.metric)} at every point of the grid."
    return Plate("heat-map", caption + remark, ax.figure)


def _rounded(setting: Any) -> str:
    """A drawn value has twelve digits."""
    return re.sub(r"\d+\.\d+", lambda found: number(float(found[0])).replace(",", ""), str(setting))


def drops(study: Study, members: list[int]) -> Plate | None:
    # An empty bar would say that nothing was dropped where no run counted.
    shown = [each for member in _spread(members, _MAX_BARS) if (each := study.outcomes[member]).counts]
    parts = {f"dropped: {cause}": f"dropped_{cause}" for cause in CAUSES} | {"delivered late": "late"}
    sent = np.array([np.nansum(each.raw("sent")) or 1 for each in shown])
    shares = {label: [np.nansum(each.raw(name)) for each in shown] / sent for label, name in parts.items()}
    if not any(share.any() for share in shares.values()):
        return None
    ax, entries, left = new_axes(max(2.0, 1.2 + 0.14 * len(shown))), {}, np.zeros(len(shown))
    for (label, share), colour in zip(shares.items(), (*COLOURS[:5], "0.7"), strict=True):
        if share.any():
            entries[label] = ax.barh(range(len(shown)), share, left=left, color=colour, height=0.7)
            left = left + share
    labels = [each.point.labels for each in shown]
    cells = [[each["case"]] if "case" in each else [] for each in labels]
    varied = [
        *study.settings.sweep,
        *(key for key in study.keys if not study.settings.cases and key != "case"),
    ]
    varied = list(dict.fromkeys(varied))
    for row, each in zip(cells, labels, strict=True):
        row += [
            _rounded(each[key]) if study.settings.sensitivity else each[key] for key in varied if key in each
        ]
    ax.set_yticks(range(len(shown)), [short(", ".join(map(str, row)), 36) for row in cells], fontsize=8)
    ax.set(xlabel="share of the messages sent", ylim=(len(shown) - 0.4, -0.6))
    ax.figure.suptitle(textwrap.fill(short(", ".join(varied), 240), 80), x=0.01, ha="left", fontsize=8)
    ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    ax.grid(False, axis="y")
    legend(ax, list(entries.items()))
    some = f" at {len(shown)} of the {len(study.points):,} points" * (len(shown) < len(study.points))
    return Plate("drops", f"Messages dropped, by cause, or delivered after their slot{some}.", ax.figure)
