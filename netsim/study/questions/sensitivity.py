"""Which of several settings matters most, by SALib's Morris or Sobol method."""

from __future__ import annotations

import math
from importlib import import_module
from typing import Any

import numpy as np

from netsim.core.errors import InputError
from netsim.study import statistics
from netsim.study.evidence import Evidence, Row
from netsim.study.plan import Plan
from netsim.study.questions.question import Question
from netsim.study.settings import SensitivitySettings
from netsim.study.statistics import Estimate
from netsim.study.wording import (
    Table,
    intervals,
    label_columns,
    with_interval,
    words,
)

_SEED = 1
# Each index of the tables, by its name in SALib. The first is the one to rank by.
INDICES = {"morris": {"mu_star": "mu_star"}, "sobol": {"total": "ST", "first_order": "S1"}}


def _salib(stage: str, question: SensitivitySettings) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """SALib's function for a stage, its problem on the unit cube, and the options that both stages share."""
    try:
        module = import_module(f"SALib.{stage}.{question.method}")
    except ImportError:
        raise InputError("this study needs SALib: install netsim with its `sensitivity` extra") from None
    keys = list(question.ranges)
    options = {"calc_second_order": False} if question.method == "sobol" else {}
    problem = {"num_vars": len(keys), "names": keys, "bounds": [[0.0, 1.0]] * len(keys)}
    return getattr(module, stage), problem, options | {"seed": _SEED}


class Sensitivity(Question):
    key, excludes = "sensitivity", ("sweep", "cases", "baseline", "breaking_point", "precision")

    @property
    def asked(self) -> SensitivitySettings:
        assert self.settings.sensitivity is not None
        return self.settings.sensitivity

    def begin(self, plan: Plan) -> None:
        question = self.asked
        plan.check_varied(question.ranges)
        plan.check_size(question.samples * (len(question.ranges) + 2))
        spans = {key: plan.span(key, ends, {}) for key, ends in question.ranges.items()}
        sample, problem, options = _salib("sample", question)
        for shares in sample(problem, question.samples, **options).tolist():
            settings = {}
            for (key, span), share in zip(spans.items(), shares, strict=True):
                # Each whole number gets an equal part of the cube, the two ends included.
                number = span.low + share * (span.high - span.low + span.whole)
                settings[key] = span.setting(min(math.floor(number), span.high) if span.whole else number)
            plan.add(settings, settings, shares=shares)

    def answer(self, study: Evidence) -> list[Row]:
        """A row for each key, the most influential first. With an infinite mean, ranks stand in for all."""
        from scipy.stats import rankdata

        question, outcomes, metric = self.asked, study.outcomes, study.metric
        means = np.array([statistics.mean(each.values(metric)).value for each in outcomes])
        on_ranks = not np.isfinite(means).all()
        if on_ranks:
            means = rankdata(np.where(np.isnan(means), np.inf, means)) / len(means)
        analyze, problem, options = _salib("analyze", question)
        inputs = [np.array([each.point.facts["shares"] for each in outcomes])] * (question.method == "morris")
        # SALib divides by the variance, so a metric that never moves gets its zeros here.
        found = analyze(problem, *inputs, means, **options) if np.ptp(means) else None
        rows = []
        for place, key in enumerate(question.ranges):
            row: dict[str, Any] = {"key": key}
            for name, salib in INDICES[question.method].items():
                value, half = (
                    float(found[each][place]) if found else 0.0 for each in (salib, f"{salib}_conf")
                )
                row |= {name: value, f"{name}_low": value - half, f"{name}_high": value + half}
            if question.method == "morris":
                row |= {name: float(found[name][place]) if found else 0.0 for name in ("mu", "sigma")}
            rows.append(row | {"of": "ranks" if on_ranks else "means"})
        return sorted(rows, key=lambda row: -row[next(iter(INDICES[question.method]))])

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        method = self.asked.method
        index = next(iter(INDICES[method]))
        rows = answer
        first, second = (Estimate(*(row[index + end] for end in ("", "_low", "_high"))) for row in rows[:2])
        if first.value == 0:
            return [f"None of the settings changes the {words(study.metric)}."]
        name = "Morris μ*" if method == "morris" else "total Sobol index"
        return [
            f"The {words(study.metric)} depends most on {rows[0]['key']}, with a {name} of "
            f"{with_interval(first)}. Next is {rows[1]['key']}, with {with_interval(second)}."
            + (
                " The intervals overlap, so more samples are needed to be sure."
                if first.low <= second.high
                else ""
            )
            + (
                " Some runs count as worst, so the indices are those of ranks."
                if rows[0]["of"] == "ranks"
                else ""
            )
        ]

    def tables(self, study: Evidence, answer: list[Row]) -> list[Table]:
        numbers = [
            (
                f"{words(name).replace('mu star', 'μ*')} (95% interval)",
                intervals(answer, name, f"{name}_low", f"{name}_high"),
            )
            for name in INDICES[self.asked.method]
        ]
        return [Table("Sensitivity", label_columns(answer, ["key"]), numbers)]
