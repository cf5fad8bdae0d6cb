"""The runs of all the points of a study, and the statistics that its answers rest on."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from netsim.network.topology import Floats
from netsim.study import statistics
from netsim.study.outcomes import Outcomes, main_metric
from netsim.study.settings import StudySettings

Row = dict[str, Any]
ROUNDING = 1e-10
"""An error below this is the arithmetic's, not the network's."""


class Evidence:
    """`leading` is the statistic to lead with, if the user or the question has chosen one."""

    def __init__(self, settings: StudySettings, outcomes: list[Outcomes], leading: str | None = None) -> None:
        self.settings, self.outcomes, self._leading = settings, outcomes, settings.statistic or leading
        self.points = [each.point for each in outcomes]
        self.metric = main_metric(settings, outcomes)
        self.keys = list(dict.fromkeys(key for point in self.points for key in point.labels))
        self.metrics = list(dict.fromkeys(name for each in self.outcomes for name in each.metrics))
        self.counts = list(dict.fromkeys(name for each in self.outcomes for name in each.counts))

    @property
    def label_keys(self) -> list[str]:
        """The keys that tell points apart for a reader, to whom a case's name stands for its settings."""
        in_cases = {key for case in self.settings.cases for key in case}
        return [key for key in self.keys if key not in in_cases]

    def statistic(self, metric: str) -> str:
        """What to lead with: the mean, unless a run that counts as worst has made one infinite."""
        if self._leading:
            return self._leading
        return "median" if any(np.isinf(each.values(metric)).any() for each in self.outcomes) else "mean"

    def estimates(self, metric: str) -> list[statistics.Estimate]:
        """The leading statistic of each point."""
        statistic = getattr(statistics, self.statistic(metric))
        return [statistic(each.values(metric)) for each in self.outcomes]

    def paired(self, number: int, other: int, metric: str) -> statistics.Estimate:
        """The leading statistic of the differences between two points."""
        pairs = self.outcomes[number].paired_with(self.outcomes[other], metric)
        if self.statistic(metric) == "mean":
            return statistics.mean_difference(*pairs)
        return statistics.median(statistics.differences(*pairs))

    def predictions(self, name: str) -> Floats:
        """A value of theory, such as `predicted_error`, at each point; NaN where there is none."""
        return np.array([each.about["theory"].get(name, math.nan) for each in self.outcomes])

    def companions(self, metric: str) -> list[str]:
        """The same quantity measured for something else, as `centralised_error` is to `error`."""
        return [name for name in self.metrics if name.endswith(f"_{metric}")]
