"""The breaking point: the value of a key at which the median run crosses a limit.

Every probe gets all the replications, and with them an interval for its median. Three bisections share the
probes: for the median, and for each end of its interval. The answer's interval runs from the last probe that
is surely within the limit to the first that is surely beyond it. One crossing is assumed.
"""

from __future__ import annotations

import math
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from netsim.core.settings import SettingError
from netsim.study import statistics
from netsim.study.evidence import Evidence, Row
from netsim.study.outcomes import Outcomes, is_beyond, worst
from netsim.study.plan import Plan
from netsim.study.questions.question import Question
from netsim.study.series import Layout, layout
from netsim.study.settings import BreakingPointSettings
from netsim.study.values import Span
from netsim.study.wording import (
    Table,
    intervals,
    label_columns,
    number,
    opening,
    words,
)


class BreakingPoint(Question):
    key, excludes = "breaking_point", ("baseline", "precision")
    statistic, refines = "median", True

    @property
    def asked(self) -> BreakingPointSettings:
        assert self.settings.breaking_point is not None
        return self.settings.breaking_point

    def begin(self, plan: Plan) -> None:
        key = self.asked.key
        if key in ("seed", "engine"):
            with plan.scenario.errors():
                raise SettingError(("study", "breaking_point", "key"), f"nothing breaks as {key} grows")
        for series, (labels, settings) in enumerate(plan.grid(key)):
            span = plan.span(key, self.asked.between, settings)
            for at in (span.low, span.high):
                probe = {key: span.setting(at)}
                plan.add(labels | probe, settings | probe, series=series, at=at, span=asdict(span))

    def refine(self, plan: Plan, study: Evidence) -> bool:
        before = len(plan.points)
        for search in self._searches(study):
            first = search.probes[0].point
            for at in search.next_probes():
                probe = {self.asked.key: search.span.setting(at)}
                plan.add(first.labels | probe, first.settings | probe, **first.facts | {"at": at})
        plan.points.sort(key=lambda point: (point.facts["series"], point.facts["at"]))
        return len(plan.points) > before

    def _searches(self, study: Evidence) -> list[Search]:
        groups = groupby(study.outcomes, key=lambda each: each.point.facts["series"])
        return [
            Search(list(probes), self.asked, study.metric, worst(self.settings, study.metric))
            for _, probes in groups
        ]

    def layout(self, study: Evidence) -> Layout:
        return layout(study, self.asked.key)

    def answer(self, study: Evidence) -> list[Row]:
        return [search.answer() for search in self._searches(study)]

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        lines = self.layout(study)
        return [_sentence(study, self.asked, lines, row) for row in answer]

    def tables(self, study: Evidence, answer: list[Row]) -> list[Table]:
        heading = f"{self.asked.key}{f' in {unit}' if (unit := answer[0]['unit']) else ''} (95% interval)"
        keys = [key for key in study.label_keys if key != self.asked.key] + ["outcome"]
        return [
            Table(
                "Breaking point",
                label_columns(answer, keys),
                [(heading, intervals(answer, "value", "low", "high"))],
            )
        ]


class Search:
    """The probes of one series, ordered from the end that holds to the end that breaks."""

    def __init__(
        self, probes: list[Outcomes], question: BreakingPointSettings, metric: str, worst: float
    ) -> None:
        self.question, self.span = question, Span(**probes[0].point.facts["span"])
        medians = np.array([statistics.median(probe.values(metric)) for probe in probes])
        self._has_interval = not np.isnan(medians[:, 1:]).any()
        beyond = is_beyond(medians if self._has_interval else medians[:, :1], question.limit, worst)
        order = slice(None, None, -1 if beyond[0, 0] and not beyond[-1, 0] else 1)
        self.probes, self._medians, self._beyond = probes[order], medians[order, 0], beyond[order]
        self._at = [probe.point.facts["at"] for probe in self.probes]
        self.crosses = bool(self._beyond[-1, 0] and not self._beyond[0, 0])

    def _brackets(self) -> list[int]:
        """The first probe at which the median is beyond, may be beyond, and from which it surely is."""
        unsure = np.flatnonzero(~self._beyond.all(axis=1))
        return [int(self._beyond[:, 0].argmax()), int(self._beyond.any(axis=1).argmax()), int(unsure[-1]) + 1]

    def next_probes(self) -> list[float]:
        finest = 1.001 * (self.span.high - self.span.low) / 2**self.question.steps
        wanted = set()
        for after in self._brackets() if self.crosses else ():
            if 0 < after < len(self._at) and abs(self._at[after] - self._at[after - 1]) > finest:
                wanted.add(self.span.number(self.span.setting((self._at[after] + self._at[after - 1]) / 2)))
        return sorted(wanted.difference(self._at))

    def answer(self) -> dict[str, Any]:
        labels = {key: cell for key, cell in self.probes[0].point.labels.items() if key != self.question.key}
        value = low = high = math.nan
        outcome = "always beyond" if self._beyond[0, 0] else "always within"
        if self.crosses:
            crossing, unsure, sure = self._brackets()
            rises = self._at[0] < self._at[-1]
            outcome, open_end = ("breaks above", math.inf) if rises else ("breaks below", -math.inf)
            value = self._interpolated(crossing)
            if self._has_interval:
                holds = self._at[unsure - 1] if unsure else -open_end
                low, high = sorted([holds, self._at[sure] if sure < len(self._at) else open_end])
        elif len(set(self._beyond[[0, -1]].ravel())) > 1:
            outcome += ", but not surely"
        return labels | {"outcome": outcome, "value": value, "low": low, "high": high, "unit": self.span.unit}

    def _interpolated(self, after: int) -> float:
        (start, end), (good, bad) = self._at[after - 1 : after + 1], self._medians[after - 1 : after + 1]
        share = (self.question.limit - good) / (bad - good) if math.isfinite(bad - good) else 0.5
        return float(start + share * (end - start))


def _sentence(study: Evidence, question: BreakingPointSettings, lines: Layout, row: dict[str, Any]) -> str:
    series = lines.title(tuple(row[key] for key in lines.others))
    subject, limit = f"the median {words(study.metric)}", number(question.limit)
    if math.isnan(row["value"]):
        side, _, doubt = row["outcome"].removeprefix("always ").partition(",")
        ends = " and ".join(map(str, question.between))
        caveat = ", though not by a clear margin" if doubt else ""
        return opening(
            series, f"{subject} is {side} the limit of {limit} at both {question.key} = {ends}{caveat}."
        )
    value, low, high = (
        f"{row[name]:.4g} {row['unit']}".strip() if math.isfinite(row[name]) else "outside the range"
        for name in ("value", "low", "high")
    )
    interval = (
        "an interval needs 6 replications" if math.isnan(row["low"]) else f"95% interval {low} to {high}"
    )
    verb = "rises above" if row["outcome"] == "breaks above" else "falls below"
    return opening(
        series, f"{subject} breaks the limit of {limit} when {question.key} {verb} {value} ({interval})."
    )
