"""A study's tables for people to read, the same in the terminal and on the page."""

from __future__ import annotations

import math

import numpy as np

from netsim.study import statistics
from netsim.study.outcomes import leading_time
from netsim.study.results import Study
from netsim.study.wording import Table, label_columns, number, with_interval, words


def in_order(study: Study) -> list[int]:
    """The numbers of the points, series by series."""
    if (lines := study.layout) is None:
        return list(range(len(study.points)))
    reference = [] if lines.reference is None else [lines.reference]
    return [member for members in lines.series.values() for member in members] + reference


def summary(study: Study, most: int, brief: bool = False) -> Table:
    numbers, metric = in_order(study)[:most], study.metric
    shown = [study.outcomes[n] for n in numbers]
    columns = dict(label_columns([each.point.labels for each in shown], study.label_keys))
    if not study.settings.cases and "case" in columns and len(columns) > 1:
        # A baseline outside the sweep needs no column of its own.
        names, first = columns.pop("case"), next(iter(columns))
        columns[first] = [name or cell for name, cell in zip(names, columns[first], strict=True)]
    labels, columns = list(columns.items()), {"runs": [f"{len(each):,}" for each in shown]}
    for status in ("diverged", "failed"):
        if any(status in each.statuses for each in study.outcomes):
            columns[status] = [f"{each.statuses.count(status):,}" for each in shown]
    estimates = study.estimates(metric)
    columns[f"{study.statistic(metric)} {words(metric)} (95% interval)"] = [
        with_interval(estimates[n]) for n in numbers
    ]
    if not brief and any(point.baseline is not None for point in study.points):
        baselines = [study.points[n].baseline for n in numbers]
        columns["paired difference from the baseline"] = [
            "baseline" if other is None else with_interval(study.paired(n, other, metric), "+")
            for n, other in zip(numbers, baselines, strict=True)
        ]
    for heading, name in (("theory", f"predicted_{metric}"), ("limit by theory", f"limit_{metric}")):
        if np.nan_to_num(predicted := study.predictions(name)).any() and not (brief and "theory" in columns):
            columns[heading] = [number(predicted[n]) for n in numbers]
    if study.settings.target is not None:
        slots = [each.values("slots_to_target") for each in shown]
        time = leading_time(study.settings)
        medians = [statistics.median(each.values(time)).value for each in shown]
        if not brief and any(math.inf in each for each in slots):
            columns["reached target"] = [f"{(each < math.inf).sum():,}" for each in slots]
        columns[f"median {words(time)}"] = ["never" if x == math.inf else number(x) for x in medians]
    return Table("Every point", labels, list(columns.items()), "summary.csv", len(study.points) - len(shown))


def answers(study: Study, most: int) -> list[Table]:
    """The tables of the study's question, if it has an answer."""
    rows = study.answer_rows
    return [table.head(most) for table in study.question.tables(study, rows)] if rows else []
