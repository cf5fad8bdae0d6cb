"""The lowest and highest value of each metric between the records of a run."""

from __future__ import annotations

import math
from array import array
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from netsim.network.topology import Floats


class Spans:
    """A span starts at each record and at each scripted fault, and lasts until the next one starts.

    A bound is NaN if the metric was, or if the metric was not followed.
    """

    def __init__(self) -> None:
        self._starts = array("d")
        self._bounds: dict[str, array[float]] = {}

    def __len__(self) -> int:
        return len(self._starts)

    def start(self, time: float, metrics: Mapping[str, float]) -> None:
        for name in metrics.keys() - self._bounds.keys():
            self._bounds[name] = array("d", _NOTHING_SEEN) * len(self)
        self._starts.append(time)
        for name, bounds in self._bounds.items():
            bounds.extend((metrics[name], metrics[name]) if name in metrics else _NOTHING_SEEN)

    def widen(self, metrics: Mapping[str, float]) -> None:
        for name in metrics.keys() & self._bounds.keys():
            bounds, value = self._bounds[name], metrics[name]
            # With NaN first, min and max keep it.
            pair = (value, value) if math.isnan(value) else (min(bounds[-2], value), max(bounds[-1], value))
            bounds[-2], bounds[-1] = pair

    def lose_sight(self, but_for: Iterable[str]) -> None:
        self.widen(dict.fromkeys(self._bounds.keys() - but_for, math.nan))

    def until(self, last: Mapping[str, float], names: Iterable[str]) -> tuple[Floats, dict[str, Floats]]:
        """The start of each span and its bounds, with one more span for the record `last`."""
        bounds = {
            name: np.append(self._bounds.get(name, (math.nan,) * 2 * len(self)), [last[name]] * 2).reshape(
                -1, 2
            )
            for name in names
        }
        return np.append(self._starts, last["time"]), bounds


_NOTHING_SEEN = (math.inf, -math.inf)


def by_record(
    records: list[dict[str, Any]], starts: Floats, bounds: dict[str, Floats], slot: float
) -> dict[str, Floats]:
    """For each metric, its bounds from each record up to the next."""
    times = np.array([record["time"] for record in records])
    owners = np.searchsorted(times, starts, side="right") - 1
    is_unseen = (times < starts[0]) & (np.diff(times, append=times[-1]).round(9) > round(slot, 9))
    extremes = {}
    for name, pairs in bounds.items():
        values = np.array([record.get(name, math.nan) for record in records])
        values[is_unseen] = math.nan
        extremes[name] = table = np.column_stack([values, values])
        with np.errstate(invalid="ignore"):
            np.minimum.at(table[:, 0], owners, pairs[:, 0])
            np.maximum.at(table[:, 1], owners, pairs[:, 1])
    return extremes
