"""A sweep: each case at each combination of the swept values, compared with a baseline."""

from __future__ import annotations

from typing import Any

from netsim.core.errors import suggest
from netsim.core.settings import SettingError
from netsim.scenario.plain import toml
from netsim.study import tuning
from netsim.study.evidence import Evidence, Row
from netsim.study.grid import Factors, Place, grid
from netsim.study.plan import Plan, is_within
from netsim.study.questions.comparison import of_algorithms
from netsim.study.questions.question import Question
from netsim.study.questions.sweep_findings import of_one_point, of_series
from netsim.study.series import Layout, layout
from netsim.study.values import label


class Sweep(Question):
    key = "sweep"

    def begin(self, plan: Plan) -> None:
        for place in grid(plan):
            tuning.add(plan, place)
        if (factors := Factors(self.settings)).values:
            self._pair(plan, factors)
        elif self.settings.baseline:
            self._add_reference(plan)

    def _pair(self, plan: Plan, factors: Factors) -> None:
        """Compare each point with the first that has the baseline's values, and its own for other keys."""
        known = factors.values | {"case": [label(case["name"]) for case in self.settings.cases]}
        known = {key: values for key, values in known.items() if values}
        baseline = {key: label(value) for key, value in self.settings.baseline.items()}
        for noun, tables in (("case", self.settings.cases), ("condition", self.settings.conditions)):
            for table in tables:
                if label(table["name"]) == baseline.get("name"):
                    baseline = _named(plan, noun, table, baseline, known)
        if baseline.keys() - known.keys():
            return self._add_reference(plan)
        for key, value in baseline.items():
            if value not in known[key]:
                hint = suggest(str(value), map(str, known[key]))
                with plan.scenario.errors():
                    raise SettingError(("study", "baseline"), f"{key} is never {toml(value)}. {hint}")
        others = [key for key in known if key not in (baseline or [factors.main])]
        series = [tuple(factors.cell(point.labels, key) for key in others) for point in plan.points]
        baselines: dict[tuple[Any, ...], int] = {}
        for number, point in enumerate(plan.points):
            if all(point.labels[key] == value for key, value in baseline.items()):
                baselines.setdefault(series[number], number)
        for number, point in enumerate(plan.points):
            other = baselines.get(series[number])
            point.baseline = None if other == number else other

    def _add_reference(self, plan: Plan) -> None:
        """A baseline that sets other keys than the swept ones is one more point, common to all."""
        settings = dict(self.settings.baseline)
        name = settings.pop("name", "baseline")
        plan.check_varied(key for key in settings if is_within(key, "study"))
        for point in plan.points:
            point.baseline = len(plan.points)
        tuning.add(plan, Place({"case": name}, settings, self.settings.tune_of(settings)), reference=True)

    def layout(self, study: Evidence) -> Layout | None:
        factors = Factors(self.settings)
        return layout(study, factors.main) if factors.values else None

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        if (lines := self.layout(study)) is None:
            return of_one_point(study)
        if not self.settings.compares_algorithms:
            return of_series(study, lines)
        says_more = lines.across != "case" or lines.reference is not None
        return of_algorithms(study, layout(study, "case")) + (of_series(study, lines) if says_more else [])


def _named(
    plan: Plan, noun: str, table: dict[str, Any], baseline: dict[str, Any], factors: dict[str, list[Any]]
) -> dict[str, Any]:
    """A baseline with the name of a case or a condition is that one. One more point would pass for it."""
    others = {key: value for key, value in baseline.items() if key not in factors}
    if any(key not in table or label(table[key]) != value for key, value in others.items()):
        with plan.scenario.errors():
            text = f"{table['name']} is the name of a {noun} with other settings. Give it another"
            raise SettingError(("study", "baseline"), text)
    return {noun: baseline["name"]} | {key: baseline[key] for key in factors if key in baseline}
