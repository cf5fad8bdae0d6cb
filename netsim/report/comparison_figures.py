"""Figures that hold all the algorithms of a study at once."""

from __future__ import annotations

from collections.abc import Iterator

from matplotlib.figure import Figure

from netsim.report import drawing
from netsim.report.drawing import Plate
from netsim.study.figures import lines, marks
from netsim.study.results import Study
from netsim.study.series import layout
from netsim.study.wording import words

_MAX_FIGURES, _MAX_CURVES = 8, 16


def races(study: Study) -> Iterator[Plate]:
    """Wherever the cases meet the same network: their main metric against slots, seconds and bytes."""
    if not study.recorded:
        return
    metric = study.metric if study.metric in study.recorded else study.recorded[0]
    statistic, cases = study.statistic(metric), layout(study, "case")
    colours = dict(zip(cases.position, drawing.colours(len(cases.position)), strict=True))
    costs = ["slot", "time", *["bytes_sent"] * ("bytes_sent" in study.counts)]
    for values, every in drawing.spread(list(cases.series.items()), _MAX_FIGURES):
        members, series = drawing.spread(every, _MAX_CURVES), cases.name(values)
        curves = list(study.curves_of(members, [metric]))
        logarithmic = lines.is_long(curves)
        figure = Figure(figsize=(10.8, 3.3), layout="constrained")
        for ax, x in zip(figure.subplots(1, len(costs), sharey=True), costs, strict=True):
            histories = [lines.history(curve, metric, statistic, x, logarithmic) for curve in curves]
            styles = [{"color": colours[cases.at[member]]} for member in members]
            drawn = lines.along(ax, histories, styles, x, logarithmic)
            entries = [(str(cases.at[member]), line) for member, line in zip(members, drawn, strict=True)]
            if study.settings.target is not None:
                entries.append(("target", drawing.level(ax, study.settings.target)))
            ax.grid(True)
            drawing.plain_ticks(ax, "x" * (x != "bytes_sent"))
        ax = figure.axes[0]
        lines.fit_histories(ax, histories, [] if study.settings.target is None else [study.settings.target])
        drawing.plain_ticks(ax, "y")
        ax.set_ylabel(marks.short(f"{statistic} {words(metric)}"))
        figure.suptitle(marks.short(series, 120), fontsize="medium")
        drawing.legend(ax, entries)
        caption = f"The {statistic} {words(metric)} of each case{f', with {series}' * bool(series)}."
        caption += drawing.about_intervals(ax, [each.estimate for each in histories])
        caption += drawing.some(len(members), len(every), "cases")
        yield Plate(f"comparison-{series}", caption, figure)
