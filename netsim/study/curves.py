"""The histories of one point's runs, summarised record by record."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from netsim.network.topology import Floats, Ints
from netsim.study import statistics
from netsim.study.outcomes import Outcomes
from netsim.study.statistics import Estimate
from netsim.study.store import Store

MAX_CURVE_POINTS = 500
COSTS = ("sent", "bytes_sent")
# Curves are summarised a stretch at a time, so that at most this many of their numbers are in memory.
_CURVE_NUMBERS = 200_000


@dataclass
class Curve:
    """Each array has an entry for each record, and each dict one for each metric."""

    slots: Ints
    times: Floats
    costs: dict[str, Floats]
    """What the network has carried, on average over the runs that got so far."""
    mean: dict[str, Estimate]
    median: dict[str, Estimate]
    predicted: dict[str, Floats]


def curve_of(outcomes: Outcomes, store: Store, metrics: list[str]) -> Curve:
    stored = (history for _, history in store.curves(outcomes.point.key, outcomes.point.replications))
    # The runs of a point are recorded at the same times, though one that diverges may stop early.
    longest = max(filter(len, stored), key=lambda history: history[-1, 1], default=np.empty((0, 2)))
    records, never_negative = _thinned(len(longest)), outcomes.never_negative(metrics)
    parts = [np.empty((2, 3, 0, len(metrics)))] + [
        np.array([statistics.mean_of_metric(values, never_negative), statistics.median(values)])
        for values in _stretches(outcomes, store, metrics, records)
    ]
    mean, median = (
        {name: Estimate(*table[..., index]) for index, name in enumerate(metrics)}
        for table in np.concatenate(parts, axis=2)
    )
    blank = np.full(len(longest), np.nan)
    predicted = {
        name: np.append(values, blank)[records] for name, values in outcomes.about["predicted"].items()
    }
    times = longest[records, 1]
    costs = _costs(outcomes, store, records, times)
    return Curve(longest[records, 0].astype(np.int64), times, costs, mean, median, predicted)


def _costs(outcomes: Outcomes, store: Store, records: Ints, times: Floats) -> dict[str, Floats]:
    names = [name for name in COSTS if name in outcomes.counts]
    totals, runs = np.zeros((len(records), len(names))), np.zeros((len(records), 1))
    for columns, history in store.curves(outcomes.point.key, outcomes.point.replications):
        if len(history):
            rows = history[np.minimum(records, len(history) - 1)]
            # A run that stopped early has its last record where the others have none.
            got_there = (rows[:, 1] == times)[:, None]
            totals += got_there * rows[:, [columns.index(name) for name in names]]
            runs += got_there
    means = dict(zip(names, (totals / runs).T, strict=True))
    return {name: means.get(name, np.full(len(records), np.nan)) for name in COSTS}


def _stretches(outcomes: Outcomes, store: Store, metrics: list[str], records: Ints) -> Iterator[Floats]:
    """Arrays of runs × some records × metrics. A scratch file turns run after run into that order."""
    runs, point = len(outcomes), outcomes.point
    length = max(1, min(len(records), _CURVE_NUMBERS // max(runs * len(metrics), 1)))
    starts, size = range(0, len(records), length), 8 * length * len(metrics)
    worsts = np.array([outcomes.worst(name) for name in metrics])
    with tempfile.SpooledTemporaryFile(8 * _CURVE_NUMBERS) as scratch:
        for row, (columns, history) in enumerate(store.curves(point.key, point.replications)):
            values = np.tile(worsts, (len(starts) * length, 1))
            # The last record of a bad run is where it counts as worst, and so are any that it lacks.
            good = history[records[records < len(history) - outcomes.bad[row]]]
            for index, name in enumerate(metrics):
                values[: len(good), index] = good[:, columns.index(name)] if name in columns else np.nan
            for number, start in enumerate(starts):
                scratch.seek((number * runs + row) * size)
                scratch.write(values[start : start + length].tobytes())
        scratch.seek(0)
        for start in starts:
            values = np.frombuffer(scratch.read(runs * size)).reshape(runs, length, len(metrics))
            yield statistics.ranked(values, values == worsts, worsts)[:, : len(records) - start]


def _thinned(records: int) -> Ints:
    """Record numbers that do justice to a linear axis and to a logarithmic one."""
    if records <= MAX_CURVE_POINTS:
        return np.arange(records)
    half = MAX_CURVE_POINTS // 2
    both = np.append(np.linspace(0, records - 1, half), np.geomspace(1, records - 1, half))
    return np.unique(both.round().astype(np.int64))
