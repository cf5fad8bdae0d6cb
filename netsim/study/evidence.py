"""The runs of all the points of a study, and what may be claimed from them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from netsim.network.topology import Floats
from netsim.study import chance, statistics
from netsim.study.outcomes import Outcomes, main_metric, to_target
from netsim.study.plan import Point
from netsim.study.settings import StudySettings
from netsim.study.statistics import Estimate
from netsim.study.wording import amount, given, key_words, roughly, setting_words

Row = dict[str, Any]
NOTHING = "(nothing)"
"""What is `removed` from the whole network."""
# The labels whose values are names, and how a sentence holds each.
_NAMES = {"case": "for “{}”", "condition": "under the condition “{}”", "removed": "without {}"}
_ERROR_OF_ROUNDING, _SHARE_OF_ROUNDING = 1e-10, 1e-12


def rounding(metric: str) -> float:
    """Below this, a relative error is the arithmetic's and not the network's. Other metrics have no scale."""
    return _ERROR_OF_ROUNDING if metric.endswith(("error", "disagreement")) else 0.0


def beyond_rounding(values: Floats, baseline: Any, metric: str) -> Floats:
    """The differences, with 0 for those that the arithmetic alone could make."""
    differences = statistics.differences(values, baseline)
    noise = np.maximum(rounding(metric), _SHARE_OF_ROUNDING * np.minimum(np.abs(values), np.abs(baseline)))
    return np.where(np.isfinite(differences) & (np.abs(differences) <= noise), 0.0, differences)


def is_flat(values: Floats, metric: str) -> bool:
    return not beyond_rounding(values, values.min(), metric).any()


@dataclass
class Change:
    """From one point to another, run by run."""

    statistic: str
    estimate: Estimate
    differences: Floats
    """Of each pair, beyond rounding."""
    is_finite: bool
    """Whether all the runs are."""
    direction: int
    """1 for a clear rise, -1 for a clear fall, else 0."""
    among: int
    """How many comparisons had the same chance to be reported."""


class Evidence:
    """`leading` is the statistic to lead with, if the question has chosen one."""

    def __init__(self, settings: StudySettings, outcomes: list[Outcomes], leading: str | None = None) -> None:
        self.settings, self.outcomes = settings, outcomes
        self.points = [each.point for each in outcomes]
        self.metric = main_metric(settings, outcomes)
        self.keys = list(dict.fromkeys(key for point in self.points for key in point.labels))
        self.metrics = list(dict.fromkeys(name for each in outcomes for name in each.metrics))
        self.counts = list(dict.fromkeys(name for each in outcomes for name in each.counts))
        self.distinct = list({each.point.key: each for each in outcomes}.values())
        """Points with the same settings share their runs, which a total must count once."""
        self.to_target = to_target(settings, self.counts)
        self.leading_time = next(iter(self.to_target))
        self._leading: str | None = settings.statistic or leading
        self._statistics: dict[str, str] = {}
        self._settings_in_words: dict[str, dict[Any, str]] = {}
        for each in outcomes:
            each.know(self.counts, self.metric)

    @property
    def label_keys(self) -> list[str]:
        """The keys that tell points apart for a reader, to whom a case's name stands for its settings."""
        return [key for key in self.keys if key not in self.settings.implied_keys]

    def setting(self, key: str, cell: Any) -> str:
        """A value of a key, with as many digits as tell it from the study's others."""
        if key not in self._settings_in_words:
            cells = [] if key in _NAMES else [point.labels.get(key) for point in self.points]
            self._settings_in_words[key] = dict(zip(cells, setting_words(cells), strict=True))
        return self._settings_in_words[key].get(cell, str(cell))

    def in_words(self, labels: Mapping[str, Any]) -> str:
        """As a heading: "DGD, link failure probability = 0.3"."""
        return ", ".join(
            f"{key_words(key)} = " * (key not in ("case", "condition")) + self.setting(key, cell)
            for key, cell in labels.items()
            if cell is not None
        )

    def phrase(self, labels: Mapping[str, Any]) -> str:
        """As part of a sentence: "for “DGD” with link failure probability = 0.3"."""
        if labels.get("removed") == NOTHING:
            return "with the whole network"
        parts = [form.format(labels[key]) for key, form in _NAMES.items() if labels.get(key) is not None]
        settings = self.in_words({key: cell for key, cell in labels.items() if key not in _NAMES})
        return " ".join(parts + [f"with {settings}"] * bool(settings))

    def title(self, point: Point) -> str:
        return self.in_words(point.own_labels)

    def where(self, point: Point) -> str:
        return self.phrase(point.own_labels)

    def time_to_target(self, number: int, name: str, unit: str = "") -> str:
        """A point's median, rounded to what is known. The interval allows for the gaps between records."""
        each = self.outcomes[number]
        value, _, high = map(float, each.estimate(name, "median"))
        if not math.isfinite(value):
            return "never" if value == math.inf else "–"
        earliest = np.fmin(each.earliest[name], each.by_run(name))[~np.isnan(each.by_run(name))]
        low = float(statistics.median(earliest).low)
        doubt = (each.values(name).max() - earliest.min() if math.isnan(high) else high - low) / 2
        if name == "slots_to_target" and doubt:
            doubt = max(doubt, 1)
        elif name == "bytes_to_target" and doubt:
            # They are written with three digits, which must not round the ends inward.
            doubt = max(doubt, 10 ** (math.floor(math.log10(max(high if high < math.inf else value, 1))) - 2))

        def written(x: float) -> str:
            return "never" if x == math.inf else amount(name, x) if name == "bytes_to_target" else given(x)

        text = f"{'about ' * bool(doubt)}{written(roughly(value, doubt))} {unit}".strip()
        ends = written(roughly(low, doubt, math.floor)), written(roughly(high, doubt, math.ceil))
        return text if ends[0] == ends[1] else f"{text} ({'95% interval ' * bool(unit)}{' to '.join(ends)})"

    @property
    def recorded(self) -> list[str]:
        """The metrics that have a history."""
        others = {*self.to_target, "recovery_time"}.union(*(each.unrecorded for each in self.outcomes))
        return [name for name in self.metrics if name not in others]

    def statistic(self, metric: str) -> str:
        """What to lead with: the mean, unless some run makes it infinite."""
        if metric not in self._statistics:
            is_infinite = any(np.isinf(each.values(metric)).any() for each in self.outcomes)
            self._statistics[metric] = self._leading or ("median" if is_infinite else "mean")
        return self._statistics[metric]

    def estimates(self, metric: str, statistic: str | None = None) -> list[Estimate]:
        """A statistic of each point, by default the leading one."""
        return [each.estimate(metric, statistic or self.statistic(metric)) for each in self.outcomes]

    def paired(self, number: int, other: int, metric: str, statistic: str | None = None) -> Estimate:
        """A statistic of the differences between two points, by default the leading one."""
        pairs = self.outcomes[number].paired_with(self.outcomes[other], metric)
        if (statistic or self.statistic(metric)) == "mean":
            return statistics.mean_difference(*pairs)
        return statistics.median(statistics.differences(*pairs))

    def change(
        self, number: int, other: int, among: int = 1, statistic: str | None = None, metric: str | None = None
    ) -> Change:
        """From the point `other` to the point `number`, by default in the main metric."""
        metric = metric or self.metric
        statistic = statistic or self.statistic(metric)
        ends = self.outcomes[number], self.outcomes[other]
        pairs = ends[0].paired_with(ends[1], metric)
        differences = beyond_rounding(*pairs, metric)
        if metric in ends[0].earliest:
            # Only what the spacing of the records cannot account for.
            own, others = ends[0].paired_with(ends[1], metric, earliest=True)
            differences = np.where((own > pairs[1]) | (others > pairs[0]), differences, 0.0)
        is_finite = bool(np.isfinite(pairs).all())
        if statistic == "mean" and is_finite:
            risk, centre = chance.of_mean(differences), statistics.mean(differences).value
        else:
            risk, centre = chance.of_signs(differences, *pairs), statistics.median(differences).value
        # Most pairs can rise while the median falls, and a sentence gives the two medians.
        after, before = (each.estimate(metric, statistic).value for each in ends)
        direction = int(centre > 0 and after > before) - int(centre < 0 and after < before)
        estimate = self.paired(number, other, metric, statistic)
        return Change(
            statistic, estimate, differences, is_finite, direction * (risk * among <= chance.RISK), among
        )

    def predictions(self, name: str) -> Floats:
        """A value of theory, such as `predicted_error`, at each point; NaN where there is none."""
        values = np.array([each.about["theory"].get(name, math.nan) for each in self.outcomes])
        return np.where(np.abs(values) <= rounding(name), 0.0, values)

    def companions(self, metric: str) -> list[str]:
        """The same quantity measured for something else, as `centralised_error` is to `error`."""
        return [name for name in self.metrics if name.endswith(f"_{metric}")]
