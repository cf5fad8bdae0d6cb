"""Figures of the main metric along the runs: its convergence, and the races between algorithms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from netsim.report import drawing
from netsim.report.drawing import WIDTH, Plate, legend, level, new_axes, some, spread, wrapped
from netsim.report.readings import Readings
from netsim.study.curves import Curve
from netsim.study.evidence import NOTHING
from netsim.study.figures.lines import AXES, History, along, fit_histories, history, is_long
from netsim.study.figures.marks import drawable
from netsim.study.grid import Factors
from netsim.study.plan import title
from netsim.study.results import Study
from netsim.study.series import Layout, layout, speaks_for_itself
from netsim.study.statistics import Estimate
from netsim.study.wording import given, key_words, measure, number, words

_MAX_CURVES, _MAX_RACES, _MAX_CASES = 8, 8, 16


def _metric(study: Study) -> str:
    """The main metric, or the first with a history."""
    return study.metric if study.metric in study.recorded else study.recorded[0]


def _read(ax: Any, name: str, quantity: str, x: str, each: History, has_theory: bool) -> Readings:
    """Of the records within the axis, which may leave out a start at which nothing moves."""
    kept = each.x >= ax.get_xlim()[0]
    at, estimate = each.x[kept], Estimate(*(part[kept] for part in each.estimate))
    where = [f"{AXES[x]} = {number(value, digits=6)}" for value in at]
    others = {"theory": each.predicted[kept]} if has_theory else {}
    return Readings(name, quantity, x, at.tolist(), estimate, ax, (at, estimate.value), where, others)


def _target(study: Study, axes: Sequence[Any]) -> list[tuple[str, Any]]:
    if (target := study.settings.target) is None:
        return []
    return [(f"target, {given(target)}", level(ax, target)) for ax in axes][:1]


def _name(study: Study, member: int, key: str | None) -> str:
    point = study.points[member]
    if key is None or point.labels.get(key) is None:
        return study.title(point)
    name = study.setting(key, Factors(study.settings).cell(point.labels, key))
    if key == "removed":
        return "whole network" if name == NOTHING else f"without {name}"
    return name


def convergence(
    study: Study, members: list[int], key: str | None = None, lines: Layout | None = None, values: Any = ()
) -> Plate | None:
    """The label `key` tells the points apart. They may be the series of `lines` that has these `values`."""
    if not study.recorded:
        return None
    metric, total, members = _metric(study), len(members), spread(members, _MAX_CURVES)
    statistic, curves = study.statistic(metric), list(study.curves_of(members, [metric]))
    faults = {tuple(span) for n in members for span in study.outcomes[n].about["faults"] if any(span)}
    logarithmic, x = is_long(curves) and not faults, "time" if faults else "slot"
    colours = drawing.colours(len(members), lines is not None and lines.unit is not None)
    names, styles, histories = [], [], []
    for member, curve, colour in zip(members, curves, colours, strict=True):
        if curve.times.any():
            names.append(_name(study, member, key))
            styles.append({"color": "0.5" if study.points[member].facts.get("reference") else colour})
            histories.append(history(curve, metric, statistic, x, logarithmic))
    if not names:
        return None
    ax, quantity, remarks = new_axes(), measure(statistic, metric), ""
    drawn = along(ax, histories, styles, x, logarithmic)
    entries = [(name or words(metric), line) for name, line in zip(names, drawn, strict=True)]
    # Theory may know only where the runs start, which makes no line.
    has_theory = [np.isfinite(each.predicted).sum() > 1 for each in histories]
    for line, each in compress(zip(drawn, histories, strict=True), has_theory):
        ax.plot(each.x, drawable(each.predicted), "--", color=line.get_color(), linewidth=0.9)
    if any(has_theory):
        entries.append(("theory", Line2D([], [], color="0.1", linestyle="--", linewidth=0.9)))
        remarks += " A dashed line is what theory predicts for the line of its colour, which may hide it."
    last = max(curve.times.max(initial=0) for curve in curves)
    spans = [
        ax.axvspan(start, last if end is None else end, color="0.5", alpha=0.1, linewidth=0)
        for start, end in sorted(faults, key=str)[:20]
    ]
    if spans:
        entries.append(("fault", spans[0]))
        remarks += " Grey is while a fault is in force" + ", and adds up for several" * (len(spans) > 1) + "."
    entries += _target(study, [ax] * (metric == study.metric))
    fit_histories(ax, histories)
    drawing.plain_ticks(ax, "xy")
    drawing.label_height(ax, quantity)
    series, phrase = (lines.name(values), lines.phrase(values)) if lines else ("", "")
    ax.set_title(wrapped(series, 48))
    heading = key_words(key) if key and key not in ("removed", "case", "condition") else None
    legend(ax, entries, heading)
    readings = [_read(ax, name, quantity, x, each, True) for name, each in zip(names, histories, strict=True)]
    caption = f"The {quantity} over time{f', {phrase}' * bool(phrase)}."
    caption += drawing.about_marks(ax, readings) + remarks + some(len(names), total, "points")
    for read in readings:
        # Away from the legend's title, a number needs its key.
        if heading and read.series and not speaks_for_itself(read.series):
            read.series = f"{heading} = {read.series}"
    return Plate(_file_name("convergence", lines, values), caption, ax.figure, readings)


def _file_name(kind: str, lines: Layout | None, values: tuple[Any, ...]) -> str:
    """With the keys as the scenario writes them, so that a better wording moves no file."""
    cells = zip(lines.others, values, strict=True) if lines else ()
    return "-".join([kind, *(str(x) if speaks_for_itself(x) else title({key: x}) for key, x in cells)])


def convergences(study: Study, lines: Layout) -> Iterator[Plate | None]:
    reference = [] if lines.reference is None else [lines.reference]
    for values, members in spread(list(lines.series.items()), 4):
        yield convergence(study, members + reference, lines.across, lines, values)


def races(study: Study) -> Iterator[Plate]:
    """Wherever the cases meet the same network: their main metric against slots, seconds and bytes."""
    cases = layout(study, "case")
    for values, members in spread(list(cases.series.items()), _MAX_RACES) if study.recorded else ():
        shown = spread(members, _MAX_CASES)
        curves = dict(zip(shown, study.curves_of(shown, [_metric(study)]), strict=True))
        plate = _race(study, cases, values, curves, is_stacked=False)
        plate.for_a_phone = partial(_race, study, cases, values, curves, is_stacked=True)
        yield plate


def _race(
    study: Study, cases: Layout, values: tuple[Any, ...], curves: dict[int, Curve], is_stacked: bool
) -> Plate:
    metric, logarithmic = _metric(study), is_long(list(curves.values()))
    statistic, names = study.statistic(metric), [str(cases.at[member]) for member in curves]
    colours = dict(zip(cases.position, drawing.colours(len(cases.position)), strict=True))
    styles = [{"color": colours[cases.at[member]]} for member in curves]
    costs = ["slot", "time", *["bytes_sent"] * ("bytes_sent" in study.counts)]
    size, shape = (
        ((WIDTH, 0.5 + 2.1 * len(costs)), (len(costs), 1)) if is_stacked else ((10.8, 3.4), (1, len(costs)))
    )
    figure, quantity, panels = Figure(figsize=size, layout="constrained"), measure(statistic, metric), []
    axes = figure.subplots(*shape, sharey=True)
    for ax, x in zip(axes, costs, strict=True):
        histories = [history(curve, metric, statistic, x, logarithmic) for curve in curves.values()]
        drawn = along(ax, histories, styles, x, logarithmic)
        ax.grid(True)
        drawing.plain_ticks(ax, "x" * (x != "bytes_sent"))
        if is_stacked or x == costs[0]:
            drawing.label_height(ax, quantity)
        panels.append(
            [_read(ax, name, quantity, x, each, False) for name, each in zip(names, histories, strict=True)]
        )
    target = _target(study, axes if metric == study.metric else [])
    fit_histories(axes[0], histories, [study.settings.target or 0] * len(target))
    drawing.plain_ticks(axes[0], "y")
    figure.suptitle(wrapped(cases.name(values), 50 if is_stacked else 120))
    legend(axes[0], [*zip(names, drawn, strict=True), *target])
    phrase, against = (
        cases.phrase(values),
        "slots, seconds and bytes sent" if len(costs) > 2 else "slots and seconds",
    )
    caption = f"The {quantity} of each case against {against}{f', {phrase}' * bool(phrase)}."
    caption += drawing.about_marks(axes[0], panels[0]) + some(len(curves), len(cases.series[values]), "cases")
    readings = [each for panel in panels for each in panel]
    return Plate(_file_name("comparison", cases, values), caption, figure, readings)
