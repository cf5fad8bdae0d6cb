"""`Study.plot`: a figure in the user's own style."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

from netsim.core.errors import InputError, suggest
from netsim.study.curves import Curve
from netsim.study.evidence import Evidence
from netsim.study.figures import lines
from netsim.study.figures.lines import AXES, Style
from netsim.study.figures.marks import MARKERS, fit_height, literal, stacked
from netsim.study.grid import Factors
from netsim.study.series import layout, name_of
from netsim.study.values import label
from netsim.study.wording import measure

_MAX_LINES, _MAX_PANELS, _PANELS_IN_A_ROW = 40, 12, 3
_DASHES = ("-", "--", ":", "-.")

CurvesOf = Callable[[Iterable[int], list[str]], Iterable[Curve]]


class StudyFigure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> None:
        """A notebook is showing this as a cell's value, and would show it again as an open figure."""
        if "inline" in matplotlib.get_backend():
            pyplot.close(self)


class Plot:
    def __init__(
        self, study: Evidence, metric: str, x: str, where: Mapping[str, Any], statistic: str | None
    ) -> None:
        self._study, self._metric, self._x = study, metric, x
        self._factors = Factors(study.settings)
        self._check(statistic)
        self._statistic = statistic or study.statistic(metric)
        self._numbers = self._selected(where)

    def _check(self, statistic: str | None) -> None:
        study, metric, x = self._study, self._metric, self._x
        searched = [study.settings.breaking_point.key] if study.settings.breaking_point else []
        keys = [*self._factors.values, *searched]
        if (
            "bytes_sent" not in study.counts
            and study.counts
            and "bytes_sent" in (x, *({metric} - {*study.metrics}))
        ):
            raise InputError("an earlier release made these runs, and counted no bytes. Use a new folder")
        if metric not in (known := [*study.metrics, *study.counts]):
            hint = suggest(str(metric), known) if known else "No run has measured any"
            raise InputError(f"no metric is named {metric!r}. {hint}")
        if x not in (*AXES, *keys):
            is_partial = x in study.label_keys and self._factors.values
            hint = 'Only some cases sweep it; use x="case"' if is_partial else suggest(str(x), [*AXES, *keys])
            raise InputError(f"x cannot be {x!r}. {hint}")
        if x in AXES and metric not in study.recorded:
            raise InputError(f"{metric} has no history, so x must be a swept key. {suggest('', keys)}")
        if statistic not in (None, "mean", "median"):
            raise InputError(f'statistic must be "mean" or "median", not {statistic!r}')

    def _selected(self, where: Mapping[str, Any]) -> list[int]:
        points, numbers = self._study.points, list(range(len(self._study.points)))
        for key, given in where.items():
            if key not in self._study.keys:
                raise InputError(f"where: the study does not vary {key!r}. {suggest(key, self._study.keys)}")
            cells = [point.labels.get(key) for point in points]
            wanted = list(
                map(label, given if isinstance(given, list | tuple | range | np.ndarray) else [given])
            )
            for value in wanted:
                if not any(_is_same(value, cell) for cell in cells):
                    hint = suggest(str(value), list(dict.fromkeys(str(x) for x in cells if x is not None)))
                    raise InputError(f"where: {key} is never {value!r}. {hint}")
            # A point that has no such key, as when only some cases sweep it, stays.
            is_free = key not in self._study.settings.implied_keys | {"case"}
            numbers = [
                n
                for n in numbers
                if (cells[n] is None and is_free) or any(_is_same(value, cells[n]) for value in wanted)
            ]
        if not numbers:
            raise InputError("where: no point has all these values")
        return numbers

    def draw(self, ax: Any, curves_of: CurvesOf) -> Figure:
        if self._x in AXES:
            return self._histories(ax, curves_of)
        return self._across(ax or _new_figure(1)[0])

    def _across(self, ax: Any) -> Figure:
        study = self._study
        shape = layout(study, self._x, self._numbers)
        _check_count(len(shape.series), _MAX_LINES, "lines")
        estimates = study.estimates(self._metric, self._statistic)
        styles = [{"marker": marker} for marker, _ in zip(itertools.cycle(MARKERS), shape.series)]
        styles = [marker | style for marker, style in zip(styles, _styles(len(styles), True), strict=True)]
        drawn = lines.across(ax, shape, list(shape.series.values()), estimates, styles)
        varies = [len(set(column)) > 1 for column in zip(*shape.series, strict=True)]
        for values, each in zip(shape.series, drawn, strict=True):
            cells = dict(itertools.compress(zip(shape.others, values, strict=True), varies))
            each.line.set_label(
                literal(name_of(study, cells or dict(zip(shape.others, values, strict=True))), 70)
            )
        if shape.reference is not None and math.isfinite(level := estimates[shape.reference].value):
            name = literal(study.title(study.points[shape.reference]))
            ax.axhline(level, color=matplotlib.rcParams["axes.edgecolor"], linestyle="-.", label=name)
        shown = stacked([estimates[number] for number in self._numbers])
        fit_height(ax, shown.value, shown[1:])
        return self._finish([ax])

    def _cells(self, number: int) -> dict[str, Any]:
        """What tells a point apart."""
        point, factors = self._study.points[number], self._factors
        if point.facts.get("reference"):
            return {}
        keys = [*factors.values, *(key for key in self._study.label_keys if not factors.is_of_a_case(key))]
        return {key: factors.cell(point.labels, key) for key in keys if key in point.labels}

    def _histories(self, ax: Any, curves_of: CurvesOf) -> Figure:
        """The cases, or else the values of the main key, share a panel. Other keys make more panels."""
        study = self._study
        cells = {number: self._cells(number) for number in self._numbers}
        keys = list(dict.fromkeys(key for row in cells.values() for key in row))
        varying = [key for key in keys if len({row[key] for row in cells.values() if row}) > 1]
        main = [self._factors.main] if self._factors.values else []
        lead = next((key for key in ("case", *main, *keys[::-1]) if key in varying), next(iter(keys), ""))
        names = {
            n: name_of(study, {lead: row[lead]}) if row else study.title(study.points[n])
            for n, row in cells.items()
        }
        panels: dict[str, list[int]] = {}
        for number, row in cells.items():
            if row or not keys:
                panels.setdefault(
                    name_of(study, {key: row[key] for key in varying if key != lead}), []
                ).append(number)
        for members in panels.values():
            # A baseline outside the grid is in each.
            members += [n for n, row in cells.items() if keys and not row]
        _check_count(len(panels), _MAX_PANELS, "panels")
        _check_count(len(set(names.values())) * (len(panels) if ax else 1), _MAX_LINES, "lines")
        curves = dict(zip(cells, curves_of(cells, [self._metric]), strict=True))
        logarithmic = lines.is_long(list(curves.values())) and not any(
            any(span) for number in cells for span in study.outcomes[number].about["faults"]
        )
        histories = {
            number: lines.history(curve, self._metric, self._statistic, self._x, logarithmic)
            for number, curve in curves.items()
        }
        distinct = list(dict.fromkeys(names.values()))
        styles = dict(zip(distinct, _styles(len(distinct), bool(ax)), strict=True))
        axes = [ax] * len(panels) if ax else _new_figure(len(panels))
        is_shared = bool(ax) and len(panels) > 1
        for each, (title, members), dashes in zip(axes, panels.items(), itertools.cycle(_DASHES)):
            own = [styles[names[n]] | ({"linestyle": dashes} if is_shared else {}) for n in members]
            drawn = lines.along(each, [histories[n] for n in members], own, self._x, logarithmic)
            for number, line in zip(members, drawn, strict=True):
                styles[names[number]].setdefault("color", line.get_color())
                # Every run failed, or none sent anything.
                remark = " (nothing to draw)" * (not len(histories[number].x))
                line.set_label(literal(names[number] + f", {title}" * is_shared + remark, 70))
            if not ax:
                each.set_title(literal(title, 70))
        lines.fit_histories(axes[0], list(histories.values()))
        return self._finish(list(dict.fromkeys(axes)))

    def _finish(self, axes: list[Any]) -> Figure:
        for ax in axes[::_PANELS_IN_A_ROW] if len(axes) != 4 else axes[::2]:
            ax.set_ylabel(literal(measure(self._statistic, self._metric), 70))
        labelled = {x.get_label(): x for ax in axes for x in ax.lines}
        # matplotlib names a line that has no label `_child0`, and so on.
        if entries := {name: x for name, x in labelled.items() if not re.fullmatch(r"(_child\d+)?", name)}:
            axes[0].legend(list(entries.values()), list(entries))
        return axes[0].figure.figure


def _is_same(value: Any, cell: Any) -> bool:
    """A swept 0.30000000000000004, as from `linspace`, is selected by 0.3."""
    are_floats = isinstance(value, float) and isinstance(cell, float)
    return math.isclose(value, cell, rel_tol=1e-12) if are_floats else bool(value == cell)


def _check_count(count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(
            f"this would draw {count:,} {things}, and the most is {most}. Select points with where="
        )


def _styles(count: int, leaves_it_to_axes: bool) -> list[Style]:
    """The user's cycle or, if that would repeat itself, the user's colour map."""
    cycle = list(matplotlib.rcParams["axes.prop_cycle"])
    if count > len(cycle):
        return [{"color": colour} for colour in pyplot.get_cmap()(np.linspace(0, 0.9, count))]
    return [{} if leaves_it_to_axes else dict(style) for style in cycle[:count]]


def _new_figure(panels: int) -> list[Any]:
    columns = 2 if panels == 4 else min(panels, _PANELS_IN_A_ROW)
    rows, (width, height) = math.ceil(panels / columns), matplotlib.rcParams["figure.figsize"]
    size = width * (1 + (columns - 1) / 2), height * (1 + (rows - 1) * 2 / 3)
    layout = None if matplotlib.rcParams["figure.autolayout"] else "constrained"
    figure = pyplot.figure(FigureClass=StudyFigure, figsize=size, layout=layout)
    axes = list(figure.subplots(rows, columns, sharey=True, squeeze=False).flat)
    for spare in axes[panels:]:
        spare.remove()
    return axes[:panels]
