"""Which of several settings matters most, by SALib's Morris or Sobol method."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.topology import Floats
from netsim.study import chance
from netsim.study.evidence import Evidence, Row, beyond_rounding, is_flat, rounding
from netsim.study.plan import Plan, Point
from netsim.study.questions.question import Question
from netsim.study.settings import SensitivitySettings
from netsim.study.statistics import Estimate
from netsim.study.wording import Table, intervals, key_words, number, with_interval, words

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
                at = span.low + share * (span.high - span.low + span.whole)
                settings[key] = span.setting(min(math.floor(at), span.high) if span.whole else at)
            plan.add(settings, settings, shares=shares)

    def points(self, planned: list[Point]) -> list[Point]:
        """SALib's samples may meet at a point. It is reported once, and knows which samples it stands for."""
        points: dict[str, Point] = {}
        for place, point in enumerate(planned):
            merged = points.setdefault(point.key, replace(point, facts={"samples": {}}))
            merged.facts["samples"][place] = point.facts["shares"]
        return list(points.values())

    def answer(self, study: Evidence) -> list[Row]:
        """A row for each key, the most influential first."""
        means = _means(study)
        on_ranks = bool(np.isinf(means).any())
        found = self._analysed(study, _ranks(means) if on_ranks else means)
        rows, indices = [], INDICES[self.asked.method]
        for place, key in enumerate(self.asked.ranges):
            row: Row = {"key": key}
            stretch = self._stretch(study, key, place)
            for name, salib in indices.items():
                value, half = (float(found[each][place]) / stretch for each in (salib, f"{salib}_conf"))
                # No true index is negative, though an estimate of the first order may be.
                row |= {
                    name: value,
                    f"{name}_low": max(value - half, min(value, 0.0)),
                    f"{name}_high": value + half,
                }
            if self.asked.method == "morris":
                row |= {name: float(found[name][place]) / stretch for name in ("mu", "sigma")}
            rows.append(row | {"of": "ranks" if on_ranks else "means"})
        return sorted(rows, key=lambda row: -row[next(iter(indices))])

    def _stretch(self, study: Evidence, key: str, place: int) -> float:
        """How much longer a whole-number key's steps were than the 2/3 of its range that Morris assumes."""
        values = [point.labels[key] for point in study.points]
        if self.asked.method != "morris" or not all(isinstance(value, int) for value in values):
            return 1.0
        low, high = self.asked.ranges[key]
        return float(self._analysed(study, np.array(values) / (high - low))["mu_star"][place]) or 1.0

    def _analysed(self, study: Evidence, outputs: Floats) -> Mapping[str, Any]:
        # SALib divides by the variance, and so would find causes for rounding alone.
        if (is_blank := np.isnan(outputs).any()) or is_flat(outputs, study.metric):
            return defaultdict(lambda: [math.nan if is_blank else 0.0] * len(self.asked.ranges))
        samples = sorted(
            (place, shares, output)
            for point, output in zip(study.points, outputs, strict=True)
            for place, shares in point.facts["samples"].items()
        )
        _, inputs, outputs = map(np.array, zip(*samples, strict=True))
        analyze, problem, options = _salib("analyze", self.asked)
        with warnings.catch_warnings():
            # It gives 0 for a resample whose outputs are all the same, which is right.
            warnings.filterwarnings("ignore", "Constant values")
            return analyze(problem, *[inputs] * (self.asked.method == "morris"), outputs, **options)

    def findings(self, study: Evidence, answer: list[Row]) -> list[str]:
        means, name = _means(study), words(study.metric)
        if blank := np.isnan(means).sum():
            return [
                f"The mean {name} has no value at {blank:,} of {len(means):,} points, so it has no indices."
            ]
        if np.isinf(means).all() and is_flat(means, study.metric):
            return [
                f"The mean {name} is {number(means[0])} at every point, which hides what any setting does."
            ]
        if is_flat(means, study.metric):
            floor = rounding(study.metric)
            level = f"below {floor:g}" if 0 < np.abs(means).max() < floor else number(means[0])
            return [f"None of the settings changes the mean {name}: it is {level} at every point."]
        index = next(iter(INDICES[self.asked.method]))
        first, *others = (Estimate(*(row[index + end] for end in ("", "_low", "_high"))) for row in answer)
        kind = "Morris μ*" if self.asked.method == "morris" else "total Sobol index"
        key, second = (f"the {key_words(row['key'])}" for row in answer[:2])
        sizes = f"{with_interval(first)}. Next is {second}, with {with_interval(others[0])}."
        if _chance_of_effect(study, answer[0]["key"]) * len(answer) > chance.RISK:
            text = (
                f"The largest {kind} of the {name} is that of {key}, {sizes} More replications are needed "
                "to tell this from their own noise."
            )
        elif any(first.low <= other.high for other in others):
            text = (
                f"The {name} depends on {key}, with a {kind} of {sizes} Intervals overlap, so more "
                "samples are needed to say which setting matters most."
            )
        else:
            text = f"The {name} depends most on {key}, with a {kind} of {sizes}"
        return [
            text
            + " Some means are infinite, so the indices are those of ranks." * (answer[0]["of"] == "ranks")
        ]

    def tables(self, study: Evidence, answer: list[Row]) -> list[Table]:
        numbers = [
            (
                f"{words(name).replace('mu star', 'μ*')} (95% interval)",
                intervals(answer, name, f"{name}_low", f"{name}_high"),
            )
            for name in INDICES[self.asked.method]
        ]
        return [Table("Sensitivity", [("setting", [key_words(row["key"]) for row in answer])], numbers)]


def _means(study: Evidence) -> Floats:
    return np.array([each.value for each in study.estimates(study.metric, "mean")])


def _ranks(values: Floats) -> Floats:
    """Each value's place among them all, from 0 to 1."""
    from scipy.stats import rankdata

    return rankdata(values).reshape(values.shape) / values.size


def _chance_of_effect(study: Evidence, key: str) -> float:
    """SALib sees only the means. This asks whether the replications agree on what the key does."""
    runs = np.array([each.by_run(study.metric) for each in study.outcomes]).T
    runs = runs[~np.isnan(runs).any(axis=1)]
    runs = _ranks(runs) if np.isinf(runs).any() else runs
    alike: dict[tuple[Any, ...], list[int]] = {}
    for n, point in enumerate(study.points):
        alike.setdefault(tuple(cell for other, cell in point.labels.items() if other != key), []).append(n)
    steps = [pair for members in alike.values() for pair in pairwise(members)]
    before, after = np.array(steps, dtype=int).reshape(-1, 2).T
    return chance.of_pattern(beyond_rounding(runs[:, after], runs[:, before], study.metric))
