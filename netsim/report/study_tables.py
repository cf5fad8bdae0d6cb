"""A study's tables for people to read, the same in the terminal and on the page."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from netsim.study import sensitivity, statistics
from netsim.study.findings import ROUNDING, number, with_interval, words
from netsim.study.results import Row, Study
from netsim.study.series import layout
from netsim.study.statistics import Estimate


@dataclass
class Table:
    title: str
    columns: dict[str, list[str]]
    labels: int
    """How many of the columns say what a row is about; the rest hold numbers."""
    more: int
    """How many rows were left out."""
    file: str

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


def _text(cell: Any) -> str:
    return "" if cell is None else str(cell)


def in_order(study: Study) -> list[int]:
    """The numbers of the points, series by series."""
    if (lines := layout(study)) is None:
        return list(range(len(study.points)))
    reference = [] if lines.reference is None else [lines.reference]
    return [member for members in lines.series.values() for member in members] + reference


def _label_keys(study: Study) -> list[str]:
    """A case's name stands for its settings."""
    in_cases = {key for case in study.settings.cases for key in case}
    return [key for key in study.keys if key not in in_cases]


def summary(study: Study, most: int, brief: bool = False) -> Table:
    numbers, metric = in_order(study)[:most], study.metric
    shown = [study.outcomes[n] for n in numbers]
    columns = {key: [_text(each.point.labels.get(key)) for each in shown] for key in _label_keys(study)}
    if not study.settings.cases and "case" in columns and len(columns) > 1:
        # A baseline outside the sweep needs no column of its own.
        names, first = columns.pop("case"), next(iter(columns))
        columns[first] = [name or cell for name, cell in zip(names, columns[first], strict=True)]
    labels = len(columns)
    columns["runs"] = [f"{len(each):,}" for each in shown]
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
        if ((predicted := study.predictions(name)) > ROUNDING).any() and not (brief and "theory" in columns):
            columns[heading] = [number(0 if predicted[n] <= ROUNDING else predicted[n]) for n in numbers]
    if study.settings.target is not None:
        slots = [each.values("slots_to_target") for each in shown]
        medians = [statistics.median(each).value for each in slots]
        if not brief and any(math.inf in each for each in slots):
            columns["reached target"] = [f"{(each < math.inf).sum():,}" for each in slots]
        columns["median slots to target"] = ["never" if x == math.inf else number(x) for x in medians]
    return Table("Every point", columns, labels, len(study.points) - len(shown), "summary.csv")


def _intervals(rows: list[Row], value: str, low: str, high: str, sign: str = "") -> list[str]:
    return [with_interval(Estimate(row[value], row[low], row[high]), sign) for row in rows]


def answers(study: Study, most: int) -> list[Table]:
    """The tables of the study's question, if it has one."""
    settings, rows = study.settings, study.answer_rows

    def table(title: str, all_rows: list[Row], labels: list[str], numbers: dict[str, list[str]]) -> Table:
        columns = {key: [_text(row[key]) for row in all_rows[:most]] for key in labels}
        columns |= {heading: cells[:most] for heading, cells in numbers.items()}
        return Table(title, columns, len(labels), max(len(all_rows) - most, 0), "answer.csv")

    if not rows:
        return []
    if question := settings.breaking_point:
        heading = f"{question.key}{f' in {unit}' if (unit := rows[0]['unit']) else ''} (95% interval)"
        labels = [key for key in _label_keys(study) if key != question.key] + ["outcome"]
        return [table("Breaking point", rows, labels, {heading: _intervals(rows, "value", "low", "high")})]
    if settings.sensitivity:
        numbers = {
            f"{words(name).replace('mu star', 'μ*')} (95% interval)": _intervals(
                rows, name, f"{name}_low", f"{name}_high"
            )
            for name in sensitivity.INDICES[settings.sensitivity.method]
        }
        return [table("Sensitivity", rows, ["key"], numbers)]
    tables, heading = [], f"change in the mean {words(study.metric)} (95% interval)"
    for splits, title in enumerate(["Critical {}", "The {} that split the network"]):
        if part := [row for row in rows if row["splits"] == splits]:
            numbers = {heading: _intervals(part, "effect_mean", "effect_low", "effect_high", "+")}
            if any(row["bad_runs"] for row in part):
                numbers["diverged or failed"] = [str(row["bad_runs"]) for row in part]
            tables.append(table(title.format(settings.critical), part, ["rank", "removed"], numbers))
    return tables
