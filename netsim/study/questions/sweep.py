"""A sweep: each case at each combination of the swept values, compared with a baseline."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from netsim.core.errors import suggest
from netsim.core.settings import SettingError
from netsim.network.topology import Floats
from netsim.study import statistics
from netsim.study.evidence import ROUNDING, Evidence, Row
from netsim.study.outcomes import worst
from netsim.study.plan import Plan, factors_of, is_within, main_factor, title
from netsim.study.questions.question import Question
from netsim.study.series import Layout, layout
from netsim.study.statistics import Estimate
from netsim.study.values import label, toml
from netsim.study.wording import (
    counted,
    number,
    opening,
    with_interval,
    words,
)

_MAX_SERIES = 4


class Sweep(Question):
    key = "sweep"

    def begin(self, plan: Plan) -> None:
        for labels, settings in plan.grid():
            plan.add(labels, settings)
        if factors := factors_of(self.settings):
            self._pair(plan, factors)
        elif self.settings.baseline:
            self._add_reference(plan)

    def _pair(self, plan: Plan, factors: dict[str, list[Any]]) -> None:
        """Compare each point with the one that has the baseline's values, and its own for other keys."""
        across = main_factor(factors)
        baseline = {key: label(value) for key, value in self.settings.baseline.items()}
        if baseline.keys() - factors.keys():
            return self._add_reference(plan)
        for key, value in baseline.items():
            if value not in factors[key]:
                hint = suggest(str(value), map(str, factors[key]))
                with plan.scenario.errors():
                    raise SettingError(("study", "baseline"), f"{key} is never {toml(value)}. {hint}")
        baseline = baseline or {across: factors[across][0]}
        numbers = {tuple(point.labels[key] for key in factors): n for n, point in enumerate(plan.points)}
        for place, point in enumerate(plan.points):
            other = numbers[tuple((point.labels | baseline)[key] for key in factors)]
            point.baseline = None if other == place else other

    def _add_reference(self, plan: Plan) -> None:
        """A baseline that sets other keys than the swept ones is one more point, common to all."""
        settings = dict(self.settings.baseline)
        name = settings.pop("name", "baseline")
        plan.check_varied(key for key in settings if is_within(key, "study"))
        for point in plan.points:
            point.baseline = len(plan.points)
        plan.add({"case": name}, settings, reference=True)

    def layout(self, study: Evidence) -> Layout | None:
        factors = factors_of(self.settings)
        return layout(study, main_factor(factors)) if factors else None

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        lines = self.layout(study)
        return _sweep(study, lines) if lines else _single(study)


def _subject(study: Evidence) -> str:
    return f"the {study.statistic(study.metric)} {words(study.metric)}"


def _difference(estimate: Estimate) -> str:
    if math.isnan(estimate.low):
        return "too few runs for an interval"
    if estimate.low == estimate.high == 0:
        return "no paired difference"
    interval = f"95% interval {number(estimate.low, '+')} to {number(estimate.high, '+')}"
    if number(estimate.low) == number(estimate.high):
        return f"paired difference {number(estimate.value, '+')}"
    doubt = "" if statistics.is_clear(estimate) else "not clear: "
    return f"{doubt}paired difference {number(estimate.value, '+')}, {interval}"


def _single(study: Evidence) -> list[str]:
    estimates = study.estimates(study.metric)
    found = [
        opening(
            "",
            f"{_subject(study)} is {with_interval(estimates[0])} over {counted(study.outcomes[0], 'run')}.",
        )
    ]
    if len(estimates) > 1:
        name, change = study.points[1].title(), _difference(study.paired(0, 1, study.metric))
        found.append(f"With {name} it is {with_interval(estimates[1])} ({change}).")
    return found


def _sweep(study: Evidence, lines: Layout) -> list[str]:
    describe = _trend if lines.unit is not None else _comparison
    estimates = study.estimates(study.metric)
    found = [
        opening(lines.title(values), describe(study, lines.across, members, estimates))
        for values, members in list(lines.series.items())[:_MAX_SERIES]
    ]
    if len(lines.series) > _MAX_SERIES:
        found.append(f"The other {len(lines.series) - _MAX_SERIES:,} series are in summary.csv.")
    if lines.reference is not None:
        found.append(_against_reference(study, lines.reference, estimates))
    return found + _yardsticks(study, estimates)


def _trend(study: Evidence, key: str, members: list[int], estimates: list[Estimate]) -> str:
    values = np.array([estimates[member].value for member in members])
    at = [study.points[member].labels[key] for member in members]
    if len(members) == 1:
        return f"{_subject(study)} is {with_interval(estimates[members[0]])} at {key} = {at[0]}."
    if np.isinf(values).all():
        return f"the median run counts as worst at every {key}."
    if np.abs(values).max() < ROUNDING and study.metric in ("error", "disagreement"):
        return f"{_subject(study)} stays below {ROUNDING:g} from {key} = {at[0]} to {at[-1]}."
    change = study.paired(members[-1], members[0], study.metric)
    verb = ("rises" if change.value > 0 else "falls") if statistics.is_clear(change) else "goes"
    ends = f"from {number(values[0])} at {key} = {at[0]} to {number(values[-1])} at {at[-1]}"
    text = f"{_subject(study)} {verb} {ends} ({_difference(change)})."
    if len(members) > 2 and statistics.is_clear(change) and (step := _cliff(values)) is not None:
        text += f" There is a cliff between {at[step]} and {at[step + 1]}."
    for word, inner in (("highest", int(values.argmax())), ("lowest", int(values.argmin()))):
        stands_out = not np.isclose(values[[0, -1]], values[inner], rtol=0.2, atol=ROUNDING).any()
        if stands_out and all(
            statistics.is_clear(study.paired(members[inner], members[end], study.metric)) for end in (0, -1)
        ):
            text += f" It is {word} in between: {number(values[inner])} at {at[inner]}."
    return text


def _cliff(values: Floats) -> int | None:
    """The step of a sweep that multiplies the metric by ten or more, and makes most of its rise."""
    if not (values >= 0).all() or values[-1] < 1e4 * ROUNDING:
        return None
    decades = np.diff(np.log10(np.clip(values, ROUNDING, 1e300)))
    return int(decades.argmax()) if decades.max() >= max(1, 0.8 * np.abs(decades).sum()) else None


def _comparison(study: Evidence, key: str, members: list[int], estimates: list[Estimate]) -> str:
    sign = math.copysign(1, worst(study.settings, study.metric))
    ordered = sorted(members, key=lambda member: sign * estimates[member].value)
    best, last = (
        f"{number(estimates[n].value)} for {title({key: study.points[n].labels[key]})}"
        for n in (ordered[0], ordered[-1])
    )
    if len(members) == 1:
        return f"{_subject(study)} is {best}."
    change = study.paired(ordered[-1], ordered[0], study.metric)
    return f"{_subject(study)} ranges from {best} to {last} ({_difference(change)})."


def _against_reference(study: Evidence, reference: int, estimates: list[Estimate]) -> str:
    others = [n for n in range(len(study.points)) if n != reference]
    changes = [study.paired(n, reference, study.metric) for n in others]
    lower, higher = sum(bool(each.high < 0) for each in changes), sum(bool(each.low > 0) for each in changes)
    is_worst = math.isinf(estimates[reference].value)
    level = "the median run counts as worst" if is_worst else f"it is {with_interval(estimates[reference])}"
    return (
        f"For the baseline, {study.points[reference].title()}, {level}. "
        f"Of the {len(others)} other points, {lower} are clearly lower and {higher} clearly higher."
    )


def _yardsticks(study: Evidence, estimates: list[Estimate]) -> list[str]:
    found = []
    for name in study.companions(study.metric):
        # A companion that no swept key moves is a yardstick, as centralised learning is for the network.
        levels = {float(each.value) for each in study.estimates(name)}
        if len(levels) == 1 < len(estimates) and 0 < (level := levels.pop()) < math.inf:
            low, high = (number(end([each.value for each in estimates]) / level) for end in (min, max))
            found.append(
                f"The {words(name)} is {number(level)} at every point; the {words(study.metric)} is "
                f"{low if low == high else f'{low} to {high}'} times that."
            )
    floors = np.nan_to_num(study.predictions("limit_error"))
    if floors.max() > ROUNDING and study.metric == "error":
        point = int(floors.argmax())
        found.append(
            f"By theory, {(floors > ROUNDING).sum()} of the {len(floors)} points never reach the truth. "
            f"At {study.points[point].title()} it puts the limit of the error at "
            f"{number(floors[point])}; the runs end at {number(estimates[point].value)}."
        )
    return found
