"""The histories of one point's runs, summarised record by record."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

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
    first, shared = _shared_records(outcomes, store)
    records, never_negative = shared[_thinned(len(shared))], outcomes.never_negative(metrics)
    times = first[records, 1]
    parts = [np.empty((2, 3, 0, len(metrics)))] + [
        np.array([statistics.mean_of_metric(values, never_negative), statistics.median(values)])
        for values in _stretches(outcomes, store, metrics, times)
    ]
    mean, median = (
        {name: Estimate(*table[..., index]) for index, name in enumerate(metrics)}
        for table in np.concatenate(parts, axis=2)
    )
    blank = np.full(len(first), np.nan)
    predicted = {
        name: np.append(values, blank)[records] for name, values in outcomes.about["predicted"].items()
    }
    costs = _costs(outcomes, store, times)
    return Curve(first[records, 0].astype(np.int64), times, costs, mean, median, predicted)


def _shared_records(outcomes: Outcomes, store: Store) -> tuple[Floats, Ints]:
    """The first good run's history, and its rows whose times all the good runs have. Else the longest run's.

    The runs of a script may differ in their length, and in their records after a fault.
    """
    first, shared, is_good = np.empty((0, 2)), np.empty(0, bool), False
    for is_bad, (_, history) in zip(outcomes.bad, _curves(outcomes, store), strict=True):
        if is_good and not is_bad:
            shared &= np.isin(first[:, 1], history[:, 1])
        elif not is_good and len(history) and (not is_bad or history[-1, 1] > first[:, 1].max(initial=-1)):
            first, shared, is_good = history, np.ones(len(history), bool), not is_bad
    return first, np.flatnonzero(shared)


def _curves(outcomes: Outcomes, store: Store) -> Iterator[tuple[list[str], Floats]]:
    return islice(store.curves(outcomes.point.key, outcomes.point.replications), len(outcomes))


def _rows_at(history: Floats, times: Floats) -> tuple[Floats, Any]:
    """A history's rows at some times, and which of them it has."""
    rows = history[np.minimum(np.searchsorted(history[:, 1], times), len(history) - 1)]
    return rows, rows[:, 1] == times


def _costs(outcomes: Outcomes, store: Store, times: Floats) -> dict[str, Floats]:
    names = [name for name in COSTS if name in outcomes.counts]
    totals, runs = np.zeros((len(times), len(names))), np.zeros((len(times), 1))
    for columns, history in _curves(outcomes, store):
        if len(history):
            rows, is_there = _rows_at(history, times)
            totals += is_there[:, None] * rows[:, [columns.index(name) for name in names]]
            runs += is_there[:, None]
    means = dict(zip(names, (totals / runs).T, strict=True))
    return {name: means.get(name, np.full(len(times), np.nan)) for name in COSTS}


def _stretches(outcomes: Outcomes, store: Store, metrics: list[str], times: Floats) -> Iterator[Floats]:
    """Arrays of runs × some records × metrics. A scratch file turns run after run into that order."""
    runs = len(outcomes)
    length = max(1, min(len(times), _CURVE_NUMBERS // max(runs * len(metrics), 1)))
    starts, size = range(0, len(times), length), 8 * length * len(metrics)
    worsts = np.array([outcomes.worst(name) for name in metrics])
    with tempfile.SpooledTemporaryFile(8 * _CURVE_NUMBERS) as scratch:
        for row, (columns, history) in enumerate(_curves(outcomes, store)):
            values = np.tile(worsts, (len(starts) * length, 1))
            # The last record of a bad run is where it counts as worst, and so are any that it lacks.
            if len(good := history[: len(history) - outcomes.bad[row]]):
                rows, is_there = _rows_at(good, times)
                for index, name in enumerate(metrics):
                    absent = 0.0 if name in outcomes.tallies else np.nan
                    found = rows[is_there, columns.index(name)] if name in columns else absent
                    values[np.flatnonzero(is_there), index] = found
            for number, start in enumerate(starts):
                scratch.seek((number * runs + row) * size)
                scratch.write(values[start : start + length].tobytes())
        scratch.seek(0)
        for start in starts:
            values = np.frombuffer(scratch.read(runs * size)).reshape(runs, length, len(metrics))
            yield statistics.ranked(values, values == worsts, worsts)[:, : len(times) - start]


def _thinned(records: int) -> Ints:
    """Record numbers that do justice to a linear axis and to a logarithmic one."""
    if records <= MAX_CURVE_POINTS:
        return np.arange(records)
    half = MAX_CURVE_POINTS // 2
    both = np.append(np.linspace(0, records - 1, half), np.geomspace(1, records - 1, half))
    return np.unique(both.round().astype(np.int64))
