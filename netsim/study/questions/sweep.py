"""A sweep: each case at each combination of the swept values, compared with a baseline."""

from __future__ import annotations

from typing import Any

from netsim.core.errors import suggest
from netsim.core.settings import SettingError
from netsim.study.evidence import Evidence, Row
from netsim.study.plan import Plan, factors_of, is_within, main_factor
from netsim.study.questions.question import Question
from netsim.study.questions.sweep_findings import of_one_point, of_series
from netsim.study.series import Layout, layout
from netsim.study.values import label, toml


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
        if baseline.get("name") in factors.get("case", ()):
            baseline = self._named_case(plan, baseline, factors)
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

    def _named_case(
        self, plan: Plan, baseline: dict[str, Any], factors: dict[str, list[Any]]
    ) -> dict[str, Any]:
        """A baseline with the name of a case is that case. One more point of that name would pass for it."""
        case = next(case for case in self.settings.cases if label(case["name"]) == baseline["name"])
        others = {key: value for key, value in baseline.items() if key not in factors}
        if any(key not in case or label(case[key]) != value for key, value in others.items()):
            with plan.scenario.errors():
                text = f"{case['name']} is the name of a case with other settings. Give it another"
                raise SettingError(("study", "baseline"), text)
        return {"case": baseline["name"]} | {key: baseline[key] for key in factors if key in baseline}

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
        return of_series(study, lines) if lines else of_one_point(study)
