"""The runs of one point, as arrays, with every run that went wrong ranked worst."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from netsim.network.topology import Floats, Ints
from netsim.study import statistics
from netsim.study.plan import Point
from netsim.study.settings import StudySettings
from netsim.study.store import Store

TO_TARGET = {"slots_to_target": "slot", "seconds_to_target": "time", "messages_to_target": "sent"}
MAX_CURVE_POINTS = 500
# Curves are summarised a stretch at a time, so that at most this many of their numbers are in memory.
_CURVE_NUMBERS = 200_000


def worst(settings: StudySettings, metric: str) -> float:
    return -math.inf if metric in settings.maximise else math.inf


def is_beyond(values: Any, limit: float, worst_value: float) -> Any:
    """Whether values are on the bad side of a limit. NaN is."""
    return ~np.asarray(values <= limit if worst_value > 0 else values >= limit)


def main_metric(settings: StudySettings, outcomes: Iterable[Outcomes]) -> str:
    return settings.metric or next((name for each in outcomes for name in each.metrics), "sent")


class Outcomes:
    def __init__(self, store: Store, point: Point, settings: StudySettings) -> None:
        self.point, self._settings = point, settings
        self.replications: list[int] = []
        self.statuses: list[str] = []
        self.reasons: list[str] = []
        self.metrics: dict[str, Floats] = {}
        self.counts: dict[str, Floats] = {}
        self.about: dict[str, Any] = {"notes": [], "theory": {}, "predicted": {}, "faults": []}
        for row, run in enumerate(store.runs(point.key, point.replications)):
            self.replications.append(run.replication)
            self.statuses.append(run.status)
            self.reasons.append(run.reason)
            self.about = run.about or self.about
            for columns, values in ((self.metrics, run.metrics), (self.counts, run.counts)):
                for name, value in values.items():
                    if name not in columns:
                        columns[name] = np.full(point.replications, np.nan)
                    columns[name][row] = value
        self._bad = np.array([status != "ok" for status in self.statuses], dtype=bool)

    def __len__(self) -> int:
        return len(self.replications)

    def raw(self, name: str) -> Floats:
        """What each run measured."""
        column = self.metrics.get(name, self.counts.get(name))
        return np.full(len(self), np.nan) if column is None else column[: len(self)]

    def values(self, name: str) -> Floats:
        """What each run counts as."""
        if name in self.counts and name != self._settings.metric:
            return self.raw(name)
        return statistics.ranked(self.raw(name), self._bad, worst(self._settings, name))

    def paired_with(self, other: Outcomes, name: str) -> tuple[Floats, Floats]:
        """The values of both points, in the replications that both have."""
        _, own, others = np.intersect1d(self.replications, other.replications, return_indices=True)
        return self.values(name)[own], other.values(name)[others]

    def is_too_wide(self, metric: str, precision: float) -> bool:
        """Whether more runs would help the mean's interval. They would not help an infinite mean."""
        mean = statistics.mean(self.values(metric))
        return math.isfinite(mean.value) and bool(mean.high - mean.value > precision * abs(mean.value))

    def time_to_target(self, store: Store, metric: str, target: float) -> None:
        """Add the first record from which the metric meets the target to the end, or infinity."""
        times = np.full((len(TO_TARGET), len(self)), np.inf)
        for row, (columns, curve) in enumerate(store.curves(self.point.key, self.point.replications)):
            if metric in columns and not self._bad[row]:
                missed = is_beyond(curve[:, columns.index(metric)], target, worst(self._settings, metric))
                if (first := np.flatnonzero(missed).max(initial=-1) + 1) < len(curve):
                    times[:, row] = [curve[first, columns.index(name)] for name in TO_TARGET.values()]
        self.metrics |= dict(zip(TO_TARGET, times, strict=True))

    def curve(self, store: Store, metrics: list[str]) -> dict[str, Floats]:
        """The statistics of each metric at each record, and theory's prediction, by column name."""
        stored = (curve for _, curve in store.curves(self.point.key, self.point.replications))
        # The runs of a point are recorded at the same times, though one that diverges may stop early.
        longest = max(stored, key=len, default=np.empty((0, 0)))
        if not len(longest):
            return {}
        records = _thinned(len(longest))
        parts = [statistics.describe(values) for values in self._stretches(store, metrics, records)]
        table = {"slot": longest[records, 0].astype(np.int64), "time": longest[records, 1]}
        joined = {ending: np.concatenate([part[ending] for part in parts]) for ending in parts[0]}
        for index, name in enumerate(metrics):
            table |= {f"{name}_{ending}": values[:, index] for ending, values in joined.items()}
        for name, values in self.about["predicted"].items():
            table[f"predicted_{name}"] = np.append(values, np.full(len(longest), np.nan))[records]
        return table

    def _stretches(self, store: Store, metrics: list[str], records: Ints) -> Iterator[Floats]:
        """Arrays of runs × some records × metrics. A scratch file turns run after run into that order."""
        length = max(1, min(len(records), _CURVE_NUMBERS // max(len(self) * len(metrics), 1)))
        starts, size = range(0, len(records), length), 8 * length * len(metrics)
        worsts = np.array([worst(self._settings, name) for name in metrics])
        with tempfile.SpooledTemporaryFile(8 * _CURVE_NUMBERS) as scratch:
            for row, (columns, curve) in enumerate(store.curves(self.point.key, self.point.replications)):
                values = np.tile(worsts, (len(starts) * length, 1))
                # The last record of a bad run is where it counts as worst, and so are any that it lacks.
                good = curve[records[records < len(curve) - self._bad[row]]]
                for index, name in enumerate(metrics):
                    values[: len(good), index] = good[:, columns.index(name)] if name in columns else np.nan
                for number, start in enumerate(starts):
                    scratch.seek((number * len(self) + row) * size)
                    scratch.write(values[start : start + length].tobytes())
            scratch.seek(0)
            for start in starts:
                values = np.frombuffer(scratch.read(len(self) * size)).reshape(
                    len(self), length, len(metrics)
                )
                yield statistics.ranked(values, values == worsts, worsts)[:, : len(records) - start]


def _thinned(records: int) -> Ints:
    """Record numbers that do justice to a linear axis and to a logarithmic one."""
    if records <= MAX_CURVE_POINTS:
        return np.arange(records)
    half = MAX_CURVE_POINTS // 2
    both = np.append(np.linspace(0, records - 1, half), np.geomspace(1, records - 1, half))
    return np.unique(both.round().astype(np.int64))
