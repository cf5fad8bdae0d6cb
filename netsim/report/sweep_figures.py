"""Figures with a swept key across: a metric, or the share of runs that went wrong."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from netsim.core.words import listed
from netsim.network.topology import Floats
from netsim.report import drawing
from netsim.report.drawing import COLOURS, Plate, legend, level, new_axes, some, spread
from netsim.report.readings import Readings
from netsim.study import statistics
from netsim.study.evidence import rounding
from netsim.study.figures import marks
from netsim.study.figures.lines import Drawn, across
from netsim.study.figures.marks import MARKERS, band, stacked
from netsim.study.outcomes import Outcomes
from netsim.study.results import Study
from netsim.study.series import Layout
from netsim.study.statistics import Estimate
from netsim.study.wording import given, measure, number, words

Series = Mapping[tuple[Any, ...], list[int]]
MAX_SERIES = 10
_MAX_MARKED = 200
# For each kind of theory: how its values' names begin, its style, its shapes (as a line, alone) and meaning.
_THEORY = {
    "theory": ("predicted", "--", ("dashes", "dashes"), "what theory predicts"),
    "limit_by_theory": (
        "limit",
        ":",
        ("dots", "crosses"),
        "where theory says that a run with no end would settle",
    ),
}


class Across:
    """Axes with a line for each series, and what is known of all that is on them."""

    def __init__(
        self, ax: Any, lines: Layout, estimates: list[Estimate], quantity: str, series: Series | None = None
    ) -> None:
        self.ax, self._lines, self._estimates, self._quantity = ax, lines, estimates, quantity
        shown = series or dict(spread(list(lines.series.items()), MAX_SERIES))
        styles = [
            {"color": colour, "marker": marker if len(members) <= _MAX_MARKED else "none"}
            | {"markersize": 4 if len(members) < 25 else 2}
            for members, colour, marker in zip(shown.values(), drawing.colours(len(shown)), cycle(MARKERS))
        ]
        self.drawn = across(ax, lines, list(shown.values()), estimates, styles)
        if lines.unit is None:
            names = [lines.study.setting(lines.across, value) for value in lines.position]
            drawing.name_ticks(ax, list(lines.position.values()), names, 48)
        else:
            drawing.plain_ticks(ax, "x")
        drawing.label_height(ax, quantity)
        named = list(zip(map(lines.name, shown), self.drawn, strict=True))
        self.entries: list[tuple[str, Any]] = [(name, each.line) for name, each in named]
        """The legend. It is no dict, for a user's case may be named as "theory" is."""
        self.readings = [self._read(name, quantity, each, estimates) for name, each in named]
        self.remarks, self._levels = "", list[float]()

    def _read(self, name: str, quantity: str, drawn: Drawn, estimates: list[Estimate]) -> Readings:
        lines, estimate = self._lines, stacked([estimates[n] for n in drawn.members])
        at = [lines.at[n] for n in drawn.members]
        where = [lines.study.in_words({lines.across: cell}) for cell in at]
        return Readings(name, quantity, lines.across, at, estimate, self.ax, (drawn.x, estimate.value), where)

    def add_companions(self, study: Study, metric: str) -> None:
        statistic, first = study.statistic(metric), self.drawn[0]
        for index, name in enumerate(study.companions(metric)[:2], start=len(self.drawn)):
            others = study.estimates(name, statistic)
            rows = [stacked([others[member] for member in each.members]) for each in self.drawn]
            # A companion that the series do not share would need a line for each, and has its own figure.
            if index < len(COLOURS) and all(np.array_equal(row, rows[0], equal_nan=True) for row in rows):
                style: Any = {"color": COLOURS[index], "marker": MARKERS[index], "fillstyle": "none"}
                line = band(self.ax, first.x, rows[0], self._lines.unit is None, **style)
                self.entries.append((words(name), line))
                self.readings.append(self._read("", measure(statistic, name), first, others))

    def add_theory(self, study: Study, metric: str) -> None:
        is_named = self._lines.unit is None
        for kind, (start, dashes, shapes, meaning) in _THEORY.items():
            predicted, covered = marks.drawable(study.predictions(f"{start}_{metric}")), {}
            predicted[predicted == 0] = np.nan
            for (members, x, _), readings in zip(self.drawn, self.readings, strict=False):
                if known := np.isfinite(values := predicted[members]).sum():
                    # Theory is in black, so that it still shows where the runs agree with it.
                    style: Any = {"color": "0.1", "linewidth": 1, "zorder": 3, "ls": dashes}
                    if is_named or known == 1:
                        style |= {"marker": "_" if dashes == "--" else "x", "ls": "none", "markersize": 10}
                    (covered[f"“{readings.series}”"],) = self.ax.plot(x, values, **style)
                    readings.others[kind] = values
            if covered:
                self.entries.append((words(kind), [*covered.values()][-1]))
                whose = f", for {listed([*covered])} only" * (len(covered) < len(self.drawn))
                self.remarks += f" The {shapes[is_named]} show {meaning}{whose}."

    def add_baseline(self) -> None:
        if (reference := self._lines.reference) is None:
            return
        study, estimate = self._lines.study, self._estimates[reference]
        name, height = study.title(study.points[reference]), estimate.value
        if abs(height) < marks.OFF_THE_SCALE:
            self.entries.append((name, level(self.ax, height)))
            self._levels.append(height)
            self.remarks += " The level line is the baseline."
        elif not np.isnan(height):
            self.entries.append((f"{name}: {number(height)}", Line2D([], [], linestyle="none")))
        place = [self.ax.get_xlim()[1]], [height]
        self.readings.append(
            Readings(name, self._quantity, "", [None], stacked([estimate]), self.ax, place, [""])
        )

    def add_limit(self, limit: float) -> None:
        self.entries.append((f"limit, {given(limit)}", level(self.ax, limit)))
        self._levels.append(limit)
        for each in self.readings:
            each.others["limit"] = np.full(len(each.x), limit)

    def add_lateness(self, lateness: Floats) -> None:
        """By how much each point's time may be too long."""
        if (lateness > 0).any():
            self.remarks += (
                " Times are read from records, and so may be late. No interval here allows for that."
            )
            for drawn, readings in zip(self.drawn, self.readings, strict=False):
                readings.others["may_be_late_by"] = lateness[drawn.members]

    def fit(self) -> None:
        centres, *ends = np.hstack([np.array(each.estimate) for each in self.readings if each.x_name])
        marks.fit_height(self.ax, [*centres, *self._levels], ends)
        drawing.plain_ticks(self.ax, "y")

    def plate(self, name: str, caption: str, unnamed: str) -> Plate:
        """`unnamed` is what the legend calls a lone series."""
        if len(self.entries) > 1 or self.entries[0][0]:
            legend(self.ax, [(label or unnamed, line) for label, line in self.entries])
        are_bars = self._lines.unit is None or all(len(each.members) == 1 for each in self.drawn)
        caption += drawing.about_marks(self.ax, [each for each in self.readings if each.x_name], are_bars)
        caption += self.remarks + some(len(self.drawn), len(self._lines.series), "series")
        return Plate(name, caption, self.ax.figure, self.readings)


def subject(study: Study, metric: str) -> str:
    """What is drawn of a metric, as a caption begins."""
    when = " at the end of a run" * (metric in study.recorded)
    return f"The {measure(study.statistic(metric), metric)}{when}"


def _by(lines: Layout) -> str:
    return f"for each {lines.key}" if lines.unit is None else f"against {lines.key}"


def against_key(study: Study, lines: Layout, metric: str, limit: float | None = None) -> Plate:
    """The points of a search for a breaking point come with the `limit` that it is about."""
    plot = Across(new_axes(), lines, study.estimates(metric), measure(study.statistic(metric), metric))
    if metric == study.metric:
        plot.add_companions(study, metric)
    plot.add_theory(study, metric)
    plot.add_baseline()
    caption = f"{subject(study, metric)}, {_by(lines)}."
    if limit is not None:
        plot.add_limit(limit)
        caption += " This is the whole range that was searched, with a mark at each value that was tried."
    if metric in study.to_target:
        caption += f" The target for the {words(study.metric)} is {given(study.settings.target or 0)}."
    if metric in (*study.to_target, "recovery_time"):
        plot.add_lateness(
            np.array([_lateness(each, metric, study.statistic(metric)) for each in study.outcomes])
        )
    if 0 < np.nanmax(np.abs([each.value for each in study.estimates(metric)]), initial=0) < rounding(metric):
        plot.remarks += " Values this small are the computer's rounding, and not the network's doing."
    plot.fit()
    return plot.plate(metric, caption, words(metric))


def _lateness(runs: Outcomes, metric: str, statistic: str) -> float:
    """How much less a statistic of times would be if each run got there just after its record before."""
    times = runs.by_run(metric)
    earliest = runs.earliest.get(metric, times - runs.raw("recovery_resolution"))
    of = statistics.median if statistic == "median" else statistics.mean
    value, least = (float(of(x[~np.isnan(times)]).value) for x in (times, np.fmin(times, earliest)))
    return value - least


def bad_share(study: Study, lines: Layout) -> Plate | None:
    shares = [statistics.share(len(each) - each.statuses.count("ok"), len(each)) for each in study.outcomes]
    if not any(share.value > 0 for share in shares):
        return None
    plot = Across(new_axes(), lines, shares, "share of runs that diverged or failed")
    plot.add_baseline()
    plot.ax.set_ylim(-0.02, 1.02)
    plot.remarks += " The intervals are Wilson's."
    return plot.plate("bad-runs", f"The share of runs that diverged or failed, {_by(lines)}.", "share")
