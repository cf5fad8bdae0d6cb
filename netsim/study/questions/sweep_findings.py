"""What a sweep found, in sentences. "Rises", "falls" and "clearly" are said only of a clear change."""

from __future__ import annotations

import math

import numpy as np

from netsim.core.words import counted, listed
from netsim.network.topology import Floats
from netsim.study.evidence import Change, Evidence, is_flat, rounding
from netsim.study.outcomes import worst
from netsim.study.series import Layout
from netsim.study.wording import apart, in_digits, measure, number, opening, with_interval, words

_MAX_SERIES = 6


def of_one_point(study: Evidence) -> list[str]:
    """There may be a baseline beside it."""
    found = [
        opening("", f"{_subject(study)} {_level(study, 0)} over {counted(len(study.outcomes[0]), 'run')}.")
    ]
    if len(study.points) > 1:
        found.append(
            opening(study.where(study.points[1]), f"it {_level(study, 1)}{_difference(study.change(1, 0))}.")
        )
    return found


def of_series(study: Evidence, lines: Layout) -> list[str]:
    shown = list(lines.series.items())[:_MAX_SERIES]
    values = np.array([each.value for each in study.estimates(study.metric)])
    # With a baseline outside the grid, the series have half of the risk, and the comparison with it half.
    among = len(shown) * (1 if lines.reference is None else 2)
    found = [
        opening(lines.phrase(labels), _Series(study, lines, members, values, among).sentences())
        for labels, members in shown
    ]
    if rest := len(lines.series) - len(shown):
        found.append(f"summary.csv has {rest:,} more series.")
    if lines.reference is not None:
        found.append(_against_reference(study, lines.reference))
    return found + _yardsticks(study, values) + _floors(study)


def _subject(study: Evidence) -> str:
    return f"the {measure(study.statistic(study.metric), study.metric)}"


def _level(study: Evidence, point: int) -> str:
    estimate = study.outcomes[point].estimate(study.metric, study.statistic(study.metric))
    return "has no value" if math.isnan(estimate.value) else f"is {with_interval(estimate)}"


def _difference(change: Change) -> str:
    """A remark in brackets, if any runs make a pair."""
    estimate = change.estimate
    if not len(change.differences):
        return ""
    if math.isnan(estimate.low):
        is_spoilt = change.statistic == "mean" and not change.is_finite
        return (
            " (no interval, for some runs are infinite)" if is_spoilt else " (too few runs for an interval)"
        )
    if not change.differences.any() and not change.is_finite:
        return ""
    if not change.differences.any():
        return " (no paired difference" + " beyond rounding" * any(estimate) + ")"
    _, low, high = in_digits(estimate, "+")
    interval = f", 95% interval {low} to {high}" * (low != high)
    is_picked = change.among > 1 and bool(estimate.low > 0 or estimate.high < 0)
    doubt = "" if change.direction else "not clear" + " among several comparisons" * is_picked + ": "
    return f" ({doubt}paired difference {number(estimate.value, '+')}{interval})"


class _Series:
    """The points of one series that have a value. It has one of `among` shares of the risk."""

    def __init__(
        self, study: Evidence, lines: Layout, members: list[int], values: Floats, among: int
    ) -> None:
        self._study, self._lines, self._among = study, lines, among
        self._members = [n for n in members if not math.isnan(values[n])]
        self._values = values[self._members]
        self._at = [lines.setting(n) for n in self._members]
        self._blank = [lines.setting(n) for n in members if math.isnan(values[n])]

    def _change(self, after: int, before: int, choices: int = 1) -> Change:
        return self._study.change(self._members[after], self._members[before], choices * self._among)

    def sentences(self) -> str:
        subject, key = _subject(self._study), self._lines.key
        if not self._members:
            return f"{subject} has no value at any {key}."
        if len(self._members) == 1:
            text = f"{_level(self._study, self._members[0])} at {key} = {self._at[0]}."
        else:
            text = self._flat() or (self._comparison() if self._lines.unit is None else self._trend())
        return f"{subject} {text}" + f" It has no value at {key} = {listed(self._blank)}." * bool(self._blank)

    def _flat(self) -> str:
        metric, values = self._study.metric, self._values
        if self._lines.unit is None:
            where = f"for every {self._lines.key}"
        else:
            where = f"from {self._lines.key} = {self._at[0]} to {self._at[-1]}"
        where += ", where it has a value" * bool(self._blank)
        if 0 < np.abs(values).max() < rounding(metric):
            return f"stays below {rounding(metric):g} {where}."
        if not is_flat(values, metric):
            return ""
        changes = (self._change(n, 0) for n in range(1, len(values)))
        are_alike = all(
            len(each.differences) and each.is_finite and not each.differences.any() for each in changes
        )
        return f"stays at {number(values[0])} {where}{' (no paired difference)' * are_alike}."

    def _comparison(self) -> str:
        sign = math.copysign(1, worst(self._study.settings, self._study.metric))
        best, *_, last = np.argsort(sign * self._values, kind="stable")
        ends = [
            f"{value} {self._lines.where(self._members[n])}"
            for value, n in zip(apart(*self._values[[best, last]]), (best, last), strict=True)
        ]
        # The two ends were picked from all the pairs.
        change = self._change(last, best, math.comb(len(self._values), 2))
        return f"ranges from {ends[0]} to {ends[1]}{_difference(change)}."

    def _trend(self) -> str:
        values, at, change = self._values, self._at, self._change(-1, 0)
        verb, (first, last) = ("goes", "rises", "falls")[change.direction], apart(values[0], values[-1])
        text = f"{verb} from {first} at {self._lines.key} = {at[0]} to {last} at {at[-1]}"
        text += f"{_difference(change)}."
        if (step := self._cliff(change.direction)) is not None:
            before, after = apart(*values[step : step + 2])
            text += f" There is a cliff between {at[step]} and {at[step + 1]}, from {before} to {after}."
        for word, direction in (("highest", 1), ("lowest", -1)):
            inner = int((direction * values).argmax())
            if not np.isclose(values[[0, -1]], values[inner], rtol=0.2, atol=0).any() and all(
                self._change(inner, end, len(values) - 2).direction == direction for end in (0, -1)
            ):
                text += f" It is {word} in between: {number(values[inner])} at {at[inner]}."
        return text

    def _cliff(self, direction: int) -> int | None:
        """A short, clear step that is far the steepest, and makes most of a tenfold change or more."""
        values = np.minimum(self._values, 1e200)
        widths = np.diff([self._lines.position[self._lines.at[n]] for n in self._members])
        if not direction or len(values) < 3 or values.min() < 0 or not widths.all():
            return None
        largest = self._values[np.isfinite(self._values)].max(initial=0)
        floor = max(rounding(self._study.metric), 1e-10 * largest, 1e-200)
        decades, rises = direction * np.diff(np.log10(np.maximum(values, floor))), direction * np.diff(values)
        step, slopes = int(decades.argmax()), np.abs(rises) / widths
        is_cliff = (
            values.max() > 1e4 * floor
            and decades[step] >= max(1, 0.8 * np.abs(decades).sum())
            # Any step up from 0 is many decades, so it must be large and steep on a linear axis too.
            and rises[step] >= np.abs(rises).sum() / 3
            and slopes[step] >= 3 * np.delete(slopes, step).max()
            and widths[step] <= 0.501 * widths.sum()
            and self._change(step + 1, step).direction == direction
        )
        return step if is_cliff else None


def _against_reference(study: Evidence, reference: int) -> str:
    others = [n for n in range(len(study.points)) if n != reference]
    changes = [study.change(n, reference, 2 * len(others)) for n in others]
    name = study.title(study.points[reference])
    text = "For the baseline" + f", “{name}”" * (name != "baseline")
    text += f", {_subject(study)} {_level(study, reference)}."
    if max(len(each.differences) for each in changes) < 2:
        return text
    lower, higher = (sum(each.direction == direction for each in changes) for direction in (-1, 1))
    return (
        f"{text} Of the {counted(len(others), 'other point')}, {lower:,} {'is' if lower == 1 else 'are'} "
        f"clearly lower and {higher:,} clearly higher."
    )


def _yardsticks(study: Evidence, values: Floats) -> list[str]:
    """A companion that no swept key moves is a yardstick, as centralised learning is for the network."""
    found, statistic = [], study.statistic(study.metric)
    for name in study.companions(study.metric) if len(values) > 1 and not np.isnan(values).any() else ():
        levels = np.array([each.value for each in study.estimates(name, statistic)])
        if rounding(name) < levels[0] < math.inf and is_flat(levels, name):
            low, high = (number(end / levels[0]) for end in (values.min(), values.max()))
            found.append(
                f"The {statistic} {words(name)} is {number(levels[0])} at every point; {_subject(study)} is "
                f"{low if low == high else f'{low} to {high}'} times that."
            )
    return found


def _floors(study: Evidence) -> list[str]:
    floors = study.predictions("limit_error")
    if study.metric != "error" or not (floors > 0).any():
        return []
    point = int(np.nanargmax(floors))
    return [
        f"By theory, {(floors > 0).sum():,} of the {counted(len(floors), 'point')} cannot reach the truth. "
        f"It puts the limit of the error at {number(floors[point])} {study.where(study.points[point])}; "
        f"at the end of the runs {_subject(study)} {_level(study, point)}."
    ]
