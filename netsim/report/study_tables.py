"""A study's tables for people to read, the same in the terminal and on the page."""

from __future__ import annotations

import math

import numpy as np

from netsim.study import tuning
from netsim.study.outcomes import Outcomes
from netsim.study.plan import Point
from netsim.study.results import Study
from netsim.study.series import layout
from netsim.study.wording import Table, label_columns, number, with_interval, words

Column = tuple[str, list[str]]


def in_order(study: Study) -> list[int]:
    """The numbers of the points, series by series."""
    if (lines := layout(study, "case") if study.compares_algorithms else study.layout) is None:
        return list(range(len(study.points)))
    reference = [] if lines.reference is None else [lines.reference]
    return [member for members in lines.series.values() for member in members] + reference


def times_to_show(study: Study) -> list[str]:
    others = ["slots_to_target", "seconds_to_target", "bytes_to_target"] * study.compares_algorithms
    return [name for name in dict.fromkeys([study.leading_time, *others]) if name in study.metrics]


def _choices(points: list[Point]) -> list[Column]:
    """A column for each tuned key, headed by its last part if that is enough."""
    chosen = list(map(tuning.choices, points))
    names = {key: key.rpartition(".")[2] for row in chosen for key in row}
    is_short = len(set(names.values())) == len(names)
    return [
        (f"tuned {words(name) if is_short else key}", [row.get(key, "") for row in chosen])
        for key, name in names.items()
    ]


def _bad_runs(shown: list[Outcomes], among: list[Outcomes]) -> list[Column]:
    return [
        (status, [f"{each.statuses.count(status):,}" for each in shown])
        for status in ("diverged", "failed")
        if any(status in each.statuses for each in among)
    ]


def _times(study: Study, numbers: list[int], brief: bool) -> list[Column]:
    columns = {time: [study.time_to_target(n, time) for n in numbers] for time in times_to_show(study)}
    if brief:
        # A terminal has no room for the intervals.
        columns = {
            time: [cell.partition(" (")[0].replace("about ", "~") for cell in cells]
            for time, cells in columns.items()
        }
    return [(f"median {words(time)}", cells) for time, cells in columns.items()]


def summary(study: Study, most: int, brief: bool = False) -> Table:
    numbers, metric = in_order(study)[:most], study.metric
    shown = [study.outcomes[n] for n in numbers]
    columns = dict(label_columns([each.point.labels for each in shown], study.label_keys))
    if not study.settings.cases and "case" in columns and len(columns) > 1:
        # A baseline outside the sweep needs no column of its own.
        names, first = columns.pop("case"), next(iter(columns))
        columns[first] = [name or cell for name, cell in zip(names, columns[first], strict=True)]
    labels = [*columns.items(), *_choices([each.point for each in shown])]
    columns = {"runs": [f"{len(each):,}" for each in shown]} | dict(_bad_runs(shown, study.outcomes))
    if not brief and study.counts and len(columns) == 1 and len(set(map(len, study.outcomes))) == 1:
        # The page opens with this number, and a phone has no room for it in every row.
        columns = {}
    more = len(study.points) - len(shown)
    if not study.counts:
        # No run got as far as to measure anything.
        return Table("Every point", labels, list(columns.items()), "summary.csv", more)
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
        if not brief and any(math.inf in each for each in slots):
            columns["reached target"] = [f"{(each < math.inf).sum():,} of {len(each):,}" for each in slots]
        columns |= _times(study, numbers, brief)
    return Table("Every point", labels, list(columns.items()), "summary.csv", more)


def comparisons(study: Study, most: int) -> list[Table]:
    """For a terminal: a narrow table of the cases for each network that they meet."""
    cases, metric, tables = layout(study, "case"), study.metric, []
    estimates, has_times = study.estimates(metric), study.settings.target is not None
    for values, members in cases.series.items():
        if numbers := members[:most]:
            shown, most = [study.outcomes[n] for n in numbers], most - len(numbers)
            labels = [("case", [str(cases.at[n]) for n in numbers]), *_choices([x.point for x in shown])]
            heading = f"{study.statistic(metric)} {words(metric)}{' (95% interval)' * (not has_times)}"
            ends = [number(estimates[n].value) if has_times else with_interval(estimates[n]) for n in numbers]
            columns = [
                *_bad_runs(shown, shown),
                (heading, ends),
                *(_times(study, numbers, brief=True) if has_times else ()),
            ]
            tables.append(Table(cases.title(values), labels, columns, "summary.csv"))
    tables[-1].more = len(study.points) - sum(len(table.rows) for table in tables)
    return tables


def answers(study: Study, most: int) -> list[Table]:
    """The tables of the study's question, if it has an answer."""
    rows = study.answer_rows
    return [table.head(most) for table in study.question.tables(study, rows)] if rows else []
