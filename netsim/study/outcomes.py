"""The runs of one point, as arrays, with every run that went wrong ranked worst."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from netsim.core.samples import STATISTICS
from netsim.network.topology import Floats
from netsim.study import statistics
from netsim.study.measuring import Run
from netsim.study.plan import Point
from netsim.study.settings import StudySettings
from netsim.study.statistics import Estimate
from netsim.study.store import Store

TO_TARGET = {
    "slots_to_target": "slot",
    "seconds_to_target": "time",
    "messages_to_target": "sent",
    "bytes_to_target": "bytes_sent",
}
RESOLUTIONS = ("target_resolution", "recovery_resolution")
"""By how many seconds a time may be late, for it is read from records. Only `runs.csv` has them."""
_NEVER_NEGATIVE = {"error", "disagreement", "component_disagreement", "recovery_time"}


def to_target(settings: StudySettings, counts: Container[str]) -> dict[str, str]:
    """Each time to target and the recorded column that it is read from. The report leads with the first.

    The runs of earlier releases have no bytes among their `counts`.
    """
    times = {name: x for name, x in TO_TARGET.items() if x != "bytes_sent" or x in counts}
    if (effort := settings.effort) is None:
        return times
    first = next((name for name, column in times.items() if column == effort), f"{effort}_to_target")
    return {first: effort} | {name: column for name, column in times.items() if name != first}


def worst(settings: StudySettings, metric: str) -> float:
    return -math.inf if metric in settings.maximise else math.inf


def is_beyond(values: Any, limit: float, worst_value: float) -> Any:
    """Whether values are on the bad side of a limit. NaN is."""
    return ~np.asarray(values <= limit if worst_value > 0 else values >= limit)


def main_metric(settings: StudySettings, outcomes: Iterable[Outcomes]) -> str:
    return settings.metric or next((each.first for each in outcomes if each.first), "sent")


def _is_count_of_samples(name: str, names: set[str]) -> bool:
    stem = name.removesuffix("_count")
    return stem != name and all(f"{stem}_{statistic}" in names for statistic in STATISTICS)


def outcomes_of(points: Iterable[Point], store: Store, settings: StudySettings) -> list[Outcomes]:
    """With their times to target, if there is one."""
    outcomes = [Outcomes(store.runs(point.key, point.replications), point, settings) for point in points]
    names = {name for each in outcomes for name in each.metrics}
    tallies = [name for name in sorted(names) if _is_count_of_samples(name, names)]
    for each in outcomes:
        each.count_no_samples(tallies)
    if settings.target is not None:
        metric = main_metric(settings, outcomes)
        counts = list(dict.fromkeys(name for each in outcomes for name in each.counts))
        for each in outcomes:
            each.know(counts, metric)
            each.time_to_target(store, metric, settings.target)
    return outcomes


class _Telling:
    """What a point's runs of one status tell of it: all their notes, and the first one's theory."""

    def __init__(self) -> None:
        self._first: dict[str, Any] = {}
        self._runs = 0
        self._notes: dict[str, list[int]] = {}

    def add(self, replication: int, about: dict[str, Any]) -> None:
        self._runs += 1
        if not self._first and "theory" in about:
            self._first = about
        for note in dict.fromkeys(about["notes"]):
            self._notes.setdefault(note, []).append(replication)

    def about(self, is_cut_short: bool) -> dict[str, Any]:
        about: dict[str, Any] = {"theory": {}, "predicted": {}, "faults": []} | self._first
        if is_cut_short:
            # Its last record is where it stopped, which is no record of the other runs.
            about["predicted"] = {
                name: curve[:-1] for name, curve in self._first.get("predicted", {}).items()
            }
        return about | {"notes": self._worded() + ([about["failure"]] if "failure" in about else [])}

    def _worded(self) -> list[str]:
        """Notes of only some runs say so, and one stands for those that differ from it only in numbers."""
        common, rare = [], dict[str, str]()
        for note, replications in self._notes.items():
            if len(replications) == self._runs:
                common.append(note)
            else:
                rare.setdefault(
                    re.sub(r"-?\d[\d.,e+-]*", "0", note),
                    f"In some runs, such as replication {replications[0]}: {note}",
                )
        return common + list(rare.values())


class Outcomes:
    def __init__(self, runs: Iterable[Run], point: Point, settings: StudySettings) -> None:
        self.point, self._settings = point, settings
        self.replications: list[int] = []
        self.statuses: list[str] = []
        self.reasons: list[str] = []
        self.metrics: dict[str, Floats] = {}
        self.counts: dict[str, Floats] = {}
        self.unrecorded: set[str] = set()
        """The metrics that have no history."""
        self.tallies: list[str] = []
        """The metrics that count samples. A run that has no such metric had none."""
        told = defaultdict[str, _Telling](_Telling)
        for row, run in enumerate(runs):
            self.replications.append(run.replication)
            self.statuses.append(run.status)
            self.reasons.append(run.reason)
            if run.about:
                told[run.status].add(run.replication, run.about)
                self.unrecorded.update(run.about.get("unrecorded", ()))
            for columns, values in ((self.metrics, run.metrics), (self.counts, run.counts)):
                for name, value in values.items():
                    if name not in columns:
                        columns[name] = np.full(point.replications, np.nan)
                    columns[name][row] = value
        # The notes of a run cut short may not hold of the others.
        self.about = told["ok"].about(False) if "ok" in told else told["diverged"].about(True)
        self.bad = np.array([status != "ok" for status in self.statuses], dtype=bool)
        self.resolutions = {name: self.metrics.pop(name) for name in RESOLUTIONS if name in self.metrics}
        self.first = next(iter(self.metrics), None)
        self.earliest: dict[str, Floats] = {}
        """For each time to target, the least that it may truly be, as it is read from records."""
        self.unwatched = 0
        """How many runs do not say what the target's metric did between records."""
        self.know(list(self.counts), settings.metric)

    def know(self, counts: list[str], main: str | None) -> None:
        """Take the study's word for these, since a point whose runs all failed cannot tell."""
        self._count_names, self._main = counts, main

    def count_no_samples(self, tallies: list[str]) -> None:
        self.tallies = tallies
        for name in tallies:
            self.metrics[name] = np.where(np.isnan(self.raw(name)) & ~self.bad, 0.0, self.raw(name))

    def __len__(self) -> int:
        return len(self.replications)

    def raw(self, name: str) -> Floats:
        """What each run measured."""
        column = self.metrics.get(name, self.counts.get(name, self.resolutions.get(name)))
        return np.full(len(self), np.nan) if column is None else column[: len(self)]

    def worst(self, name: str) -> float:
        return worst(self._settings, name)

    def by_run(self, name: str) -> Floats:
        """What each run counts as, or NaN if it has no value."""
        if name not in self._count_names:
            return statistics.ranked(self.raw(name), self.bad, self.worst(name))
        # A run that diverges still counts its messages truly, and a delay is missing where none arrived.
        return np.where(self.bad, self.worst(name), self.raw(name)) if name == self._main else self.raw(name)

    def values(self, name: str) -> Floats:
        """`by_run`, without the good runs that had nothing to measure."""
        values = self.by_run(name)
        return values[~np.isnan(values) | self.bad]

    def paired_with(self, other: Outcomes, name: str, earliest: bool = False) -> tuple[Floats, Floats]:
        """The values of both points, or the least that they may be, where both have one."""
        _, own, others = np.intersect1d(self.replications, other.replications, return_indices=True)
        pairs = np.array([self.by_run(name)[own], other.by_run(name)[others]])
        is_known = ~np.isnan(pairs).any(axis=0)
        if earliest:
            pairs = np.fmin(pairs, [self.earliest[name][own], other.earliest[name][others]])
        values, baseline = pairs[:, is_known]
        return values, baseline

    def never_negative(self, names: list[str]) -> Any:
        known = {*_NEVER_NEGATIVE, *to_target(self._settings, self._count_names), *self._count_names}
        known.update(self.tallies)
        return np.array([name in known for name in names], dtype=bool)

    def estimate(self, name: str, statistic: str) -> Estimate:
        if statistic == "median":
            return statistics.median(self.values(name))
        return statistics.mean_of_metric(self.values(name), self.never_negative([name])[0])

    def describe(self, names: list[str]) -> list[list[float]]:
        """For each name, the mean and the median with their intervals."""
        table = np.array([self.by_run(name) for name in names]).reshape(len(names), len(self)).T
        rows = np.array(
            [*statistics.mean_of_metric(table, self.never_negative(names)), *statistics.median(table)]
        ).T
        # All at once is much the quicker, but cannot leave runs out of one column.
        missing = np.isnan(table)
        for index in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):
            rows[index] = [*self.estimate(names[index], "mean"), *self.estimate(names[index], "median")]
        return rows.tolist()

    def is_too_wide(self, metric: str, precision: float) -> bool:
        """Whether more runs would help the mean's interval. They would not help an infinite mean."""
        mean = statistics.mean(self.values(metric))
        return math.isfinite(mean.value) and bool(mean.high - mean.value > precision * abs(mean.value))

    def time_to_target(self, store: Store, metric: str, target: float) -> None:
        """Add the first record from which the metric meets the target to the end, or infinity."""
        sources = to_target(self._settings, self._count_names)
        times, gaps = np.full((len(sources), len(self)), np.inf), np.full(len(self), np.nan)
        earliest = times.copy()
        # A run that followed the metric also keeps its extremes from each record to the next.
        extreme = f"{'highest' if self.worst(metric) > 0 else 'lowest'}:{metric}"
        for row, (columns, curve) in enumerate(store.curves(self.point.key, self.point.replications)):
            if metric not in columns and not self.bad[row] and metric not in self.metrics:
                # This point's protocol has no such metric, and so has not missed the target either.
                times[:, row] = earliest[:, row] = np.nan
            elif metric in columns and not self.bad[row]:
                judged = curve[:, columns.index(extreme if extreme in columns else metric)]
                if extreme in columns:
                    self.unwatched += any(np.isnan(judged) & ~np.isnan(curve[:, columns.index(metric)]))
                else:
                    self.unwatched += bool(np.diff(curve[:, columns.index("slot")]).max(initial=0) > 1)
                missed = is_beyond(judged, target, self.worst(metric))
                if (first := np.flatnonzero(missed).max(initial=-1) + 1) < len(curve):
                    ends = dict(zip(columns, curve[[max(first - 1, 0), first]].T, strict=True))
                    before, at = np.transpose([ends.get(x, (np.nan, np.nan)) for x in sources.values()])
                    times[:, row], earliest[:, row] = at, before if np.ptp(ends["slot"]) > 1 else at
                    gaps[row] = round(np.ptp(ends["time"]), 9)
        self.earliest = dict(zip(sources, earliest, strict=True))
        self.metrics |= dict(zip(sources, times, strict=True))
        self.resolutions["target_resolution"] = gaps
