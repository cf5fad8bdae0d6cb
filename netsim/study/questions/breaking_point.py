"""The breaking point: the value of a key at which the median run crosses a limit.

Every probe gets all the replications, and with them an interval for its median. Three bisections share the
probes: for the median, and for each end of its interval. The answer's interval runs from the last probe that
is surely within the limit to the first that is surely beyond it. One crossing is assumed. A probe
at which the metric has no value is on neither side.
"""

from __future__ import annotations

import math
from dataclasses import asdict
from itertools import groupby, pairwise

import numpy as np

from netsim.core.settings import SettingError
from netsim.core.words import listed
from netsim.study.evidence import Evidence, Row
from netsim.study.grid import grid
from netsim.study.outcomes import is_beyond, worst
from netsim.study.plan import Plan
from netsim.study.questions.question import Question
from netsim.study.series import Layout, layout
from netsim.study.settings import BreakingPointSettings
from netsim.study.values import Span
from netsim.study.wording import (
    Table,
    digits_of_interval,
    digits_to_tell,
    given,
    intervals,
    key_words,
    label_columns,
    measure,
    number,
    opening,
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
        for series, (labels, settings, _) in enumerate(grid(plan, key)):
            span = plan.span(key, self.asked.between, settings)
            for at in (span.low, span.high):
                probe = {key: span.setting(at)}
                plan.add(labels | probe, settings | probe, series=series, at=at, span=asdict(span))

    def refine(self, plan: Plan, study: Evidence) -> bool:
        before = len(plan.points)
        for search in self._searches(study):
            first = search.first
            for at in search.next_probes():
                probe = {self.asked.key: search.span.setting(at)}
                plan.add(first.labels | probe, first.settings | probe, **first.facts | {"at": at})
        plan.points.sort(key=lambda point: (point.facts["series"], point.facts["at"]))
        return len(plan.points) > before

    def _searches(self, study: Evidence) -> list[Search]:
        groups = groupby(range(len(study.points)), key=lambda n: study.points[n].facts["series"])
        series = [list(members) for _, members in groups]
        return [Search(study, members, self.asked, len(series)) for members in series]

    def layout(self, study: Evidence) -> Layout:
        return layout(study, self.asked.key)

    def answer(self, study: Evidence) -> list[Row]:
        return [search.answer() for search in self._searches(study)]

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        lines = self.layout(study)
        return [search.sentence(lines) for search in self._searches(study)]

    def tables(self, study: Evidence, answer: list[Row]) -> list[Table]:
        heading = key_words(self.asked.key) + (f" in {unit}" if (unit := answer[0]["unit"]) else "")
        keys = [key for key in study.label_keys if key != self.asked.key] + ["outcome"]
        return [
            Table(
                "Breaking point",
                label_columns(answer, keys),
                [(f"{heading} (95% interval)", intervals(answer, "value", "low", "high"))],
            )
        ]


class Search:
    """One series of `among`: its probes that have a value, from the end that holds to that which breaks."""

    def __init__(self, study: Evidence, members: list[int], asked: BreakingPointSettings, among: int) -> None:
        self._study, self._asked, self._among = study, asked, among
        self._key = key_words(asked.key)
        self._number, self.first = members[0], study.points[members[0]]
        self.span = Span(**self.first.facts["span"])
        self._tried = [study.points[n].facts["at"] for n in members]
        medians = np.array([study.outcomes[n].estimate(study.metric, "median") for n in members])
        kept = np.flatnonzero(~np.isnan(medians[:, 0]))
        self._has_interval = not np.isnan(medians[kept, 1]).all()
        # A probe with too few values for an interval is sure of nothing, unless no probe has enough.
        unbounded = np.where(np.isnan(medians), [np.nan, -np.inf, np.inf], medians)
        judged = unbounded if self._has_interval else medians[:, :1]
        beyond = is_beyond(judged, asked.limit, worst(study.settings, study.metric))
        if len(kept) and beyond[kept[0], 0] and not beyond[kept[-1], 0]:
            kept = kept[::-1]
        self._members, self._at = [members[n] for n in kept], [self._tried[n] for n in kept]
        self._medians, self._beyond = medians[kept, 0], beyond[kept]
        self._crosses = bool(len(kept) and self._beyond[-1, 0] and not self._beyond[0, 0])

    def _brackets(self) -> list[int]:
        """The first probe at which the median is beyond, may be beyond, and from which it surely is."""
        unsure = np.flatnonzero(~self._beyond.all(axis=1))
        return [int(self._beyond[:, 0].argmax()), int(self._beyond.any(axis=1).argmax()), int(unsure[-1]) + 1]

    def next_probes(self) -> list[float]:
        if self._crosses:
            gaps = [(self._at[n - 1], self._at[n]) for n in self._brackets() if 0 < n < len(self._at)]
        else:
            # The crossing may lie before the metric ceases to have a value.
            gaps = [ends for ends in pairwise(self._tried) if (ends[0] in self._at) != (ends[1] in self._at)]
        finest = 1.001 * (self.span.high - self.span.low) / 2**self._asked.steps
        wanted = {self.span.number(self.span.setting((a + b) / 2)) for a, b in gaps if abs(a - b) > finest}
        return sorted(wanted.difference(self._tried))

    def _is_sure(self) -> bool:
        """Whether the two ends are surely on the sides where they were found, or clearly differ."""
        if self._has_interval and all(len(set(self._beyond[end])) == 1 for end in (0, -1)):
            return True
        ends = self._members[-1], self._members[0]
        return self._crosses and bool(self._study.change(*ends, self._among, "mean").direction)

    def answer(self) -> Row:
        labels = {key: self.first.labels.get(key) for key in self._study.keys if key != self._asked.key}
        outcome, value, low, high = "no value", math.nan, math.nan, math.nan
        if self._crosses:
            crossing, unsure, sure = self._brackets()
            rises = self._at[0] < self._at[-1]
            outcome, open_end = ("breaks above", math.inf) if rises else ("breaks below", -math.inf)
            value = self._interpolated(crossing)
            if self._has_interval:
                holds = self._at[unsure - 1] if unsure else -open_end
                low, high = sorted([holds, self._at[sure] if sure < len(self._at) else open_end])
        elif self._at:
            outcome = "always beyond" if self._beyond[0, 0] else "always within"
        if self._at and not self._is_sure():
            outcome += ", but not surely"
        return labels | {"outcome": outcome, "value": value, "low": low, "high": high, "unit": self.span.unit}

    def _interpolated(self, after: int) -> float:
        (start, end), (good, bad) = self._at[after - 1 : after + 1], self._medians[after - 1 : after + 1]
        share = (self._asked.limit - good) / (bad - good) if math.isfinite(bad - good) else 0.5
        return float(start + share * (end - start))

    def sentence(self, lines: Layout) -> str:
        row, key = self.answer(), self._key
        blank = [at for at in self._tried if at not in self._at]
        if not self._at:
            text = f"has no value at either {key} = {' or '.join(map(self._written, blank))}."
        else:
            text = self._crossing(row) if self._crosses else self._one_side()
            if blank:
                text += f" It has no value at {key} = {listed([self._written(at) for at in blank])}."
        series = next(
            lines.phrase(values) for values, members in lines.series.items() if self._number in members
        )
        return opening(series, f"the {measure('median', self._study.metric)} {text}")

    def _written(self, at: float) -> str:
        return self._study.setting(self._asked.key, self.span.setting(at))

    def _one_side(self) -> str:
        side, ends = "beyond" if self._beyond[0, 0] else "within", sorted({self._at[0], self._at[-1]})
        where = f"{'both ' * (len(ends) > 1)}{self._key} = {' and '.join(map(self._written, ends))}"
        doubt = ", though not by a clear margin" * (self._has_interval and not self._is_sure())
        return f"is {side} the limit of {given(self._asked.limit)} at {where}{doubt}."

    def _crossing(self, row: Row) -> str:
        after = self._brackets()[0]
        digits = digits_to_tell(self._at[after - 1], self._at[after], fewest=4)
        if math.isfinite(row["high"] - row["low"]):
            digits = digits_of_interval(row["low"], row["high"])
        value, low, high = (
            f"{number(at, '', digits)} {self.span.unit}".strip()
            if not math.isinf(at)
            else f"{'above' if at > 0 else 'below'} the range"
            for at in (row["value"], row["low"], row["high"])
        )
        interval = f"95% interval {low} to {high}"
        if not self._has_interval:
            probes = " and ".join(map(self._written, sorted(self._at[after - 1 : after + 1])))
            interval = f"between probes at {probes}; an interval needs 6 runs"
        limit, key = given(self._asked.limit), self._key
        if self._is_sure():
            verb = "rises above" if self._at[0] < self._at[-1] else "falls below"
            text = f"breaks the limit of {limit} when the {key} {verb} {value} ({interval})."
        else:
            text = f"of these runs crosses the limit of {limit} near {key} = {value}, which may be chance"
            text += f" ({interval})."
        return text + " Just beyond that it is infinite, as when half the runs count as worst." * math.isinf(
            self._medians[after]
        )
