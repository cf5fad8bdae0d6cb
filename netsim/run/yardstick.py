"""The standard metrics: how far the measured agents are from the truth, and from one another."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.core.errors import InputError
from netsim.core.payload import flat
from netsim.network.topology import Floats, Ints
from netsim.run.protocol import Protocol

Flags = NDArray[np.bool_]


def relative_error(estimates: Any, truth: Any) -> float:
    """The largest distance from the truth, relative to the truth's max-norm (absolute where that is 0)."""
    return float(np.abs(estimates - truth).max() / (np.abs(truth).max() or 1.0))


class Yardstick:
    """Measures arrays of moments × agents × numbers. Rows of different lengths count as one number each."""

    def __init__(self, protocol: Protocol, first_estimates: list[Any]) -> None:
        given = protocol.truth()
        self._widths = widths = _widths(first_estimates, given)
        self.row_starts = np.concatenate([[0], np.cumsum(widths)])
        self._width = int(widths.max(initial=0)) if (widths == widths[:1]).all() else None
        self._agree = bool(protocol.agents_agree and self._width)
        self._columns: Ints | None = None
        self.truth = truth = self._checked(given)
        if isinstance(truth, list):
            truth = np.concatenate(truth)[:, None]
        elif truth is not None and truth.ndim == 1 and not np.isfinite(truth).all():
            self._columns = np.flatnonzero(np.isfinite(truth))
            truth = truth[self._columns]
        self._truth: Floats | None = truth
        self._scale = 1.0 if truth is None else _largest(truth.reshape(1, 1, -1), None)[0] or 1.0
        self.names = ["error"] * (truth is not None) + ["disagreement"] * self._agree

    def _checked(self, given: Any) -> Any:
        if given is None:
            return None
        if not self._widths.any():
            raise InputError("the protocol has a truth, so its agents need an estimate() method")
        if self._width is None:
            parts = [np.asarray(flat(part), float) for part in given] if np.iterable(given) else []
            sizes = [len(part) for part in parts]
            if sizes != self._widths.tolist() and sizes != [1] * self.row_starts[-1]:
                raise InputError("the estimates differ in length, so truth() must give a row as long as each")
            return self.by_agent(np.concatenate(parts))
        if isinstance(given, list | tuple) and len(given) == len(self._widths):
            given = _with_blanks_filled(given, self._width)
        truth = np.array(given, dtype=float)
        if truth.size == self._width:
            return truth.ravel()
        if truth.size == self.row_starts[-1]:
            return self.by_agent(truth)
        raise InputError(f"truth() gives {truth.size} numbers, but each estimate() gives {self._width}")

    def by_agent(self, numbers: Floats) -> Any:
        """One row for each agent: an array, or a list of rows if their lengths differ."""
        if self._width is None:
            return np.split(numbers, self.row_starts[1:-1])
        return numbers.reshape(len(self._widths), self._width)

    def measure(self, estimates: Any, measured: Flags, labels: Ints | None) -> dict[str, float]:
        """The metrics of one moment. `labels` are the agents' components, where those are wanted."""
        if not self.names:
            return {}
        numbers = np.concatenate(estimates) if self._width is None else estimates
        (rows, up), truth = self._shaped(numbers, measured[None]), self._truth
        scale = self._scales(up)
        if up is not None:
            rows, labels = rows[:, up[0]], None if labels is None else labels[measured]
            truth = truth[up[0]] if truth is not None and truth.ndim == 2 else truth
        distances = self._distances(rows, truth, None)
        if labels is not None and self._agree:
            within = _spread_within(labels, rows) if labels.any() else distances["disagreement"]
            distances["component_disagreement"] = within
        return {name: float((distance / scale)[0]) for name, distance in distances.items()}

    def extremes(self, numbers: Floats, measured: Flags) -> tuple[dict[str, float], dict[str, float]]:
        """The lowest and highest `error` and `disagreement` of many moments, each a row of both arrays."""
        rows, up = self._shaped(numbers, measured)
        scales = self._scales(up)
        if up is None and self._width and rows.size:
            distances = self._distances_of_outermost(rows)
        else:
            distances = self._distances(rows, self._truth, up)
        values = {name: each / scales for name, each in distances.items()}
        return (
            {name: float(each.min()) for name, each in values.items()},
            {name: float(each.max()) for name, each in values.items()},
        )

    def _shaped(self, numbers: Floats, measured: Flags) -> tuple[Floats, Flags | None]:
        """The rows to measure, and which of them count: None if all do."""
        rows = numbers.reshape(len(measured), -1, self._width or 1)
        if self._columns is not None:
            rows = rows[:, :, self._columns]
        if measured.all():
            return rows, None
        return rows, measured if self._width else np.repeat(measured, self._widths, axis=1)

    def _scales(self, up: Flags | None) -> Any:
        if up is None or self._truth is None or self._truth.ndim == 1:
            return self._scale
        scales = _largest(self._truth[None], up)
        return np.where(scales == 0, 1.0, scales)

    def _distances(self, rows: Floats, truth: Floats | None, up: Flags | None) -> dict[str, Floats]:
        distances = {}
        if truth is not None:
            distances["error"] = _largest(rows - truth, up)
        if self._agree:
            if up is None:
                means = rows.sum(axis=1) / rows.shape[1]
            else:
                means = np.where(up[:, :, None], rows, 0.0).sum(axis=1) / up.sum(axis=1)[:, None]
            distances["disagreement"] = _largest(rows - means[:, None], up)
        return distances

    def _distances_of_outermost(self, rows: Floats) -> dict[str, Floats]:
        """The same bits, sooner: the farthest from any one value is the lowest or the highest."""
        distances, truth = {}, self._truth
        if truth is not None and truth.ndim == 2:
            distances, truth = {"error": _largest(rows - truth, None)}, None
        if truth is None and not self._agree:
            return distances
        by_agent = rows.transpose(1, 2, 0)
        if rows.shape[2] > 1 and rows.flags.c_contiguous:
            # NumPy is slow where the innermost axis is short. It still adds the agents in the same order.
            by_agent = by_agent.copy()
        outermost = np.array([by_agent.min(axis=0), by_agent.max(axis=0)])
        if truth is not None:
            distances["error"] = np.abs(outermost - truth[:, None]).max(axis=(0, 1))
        if self._agree:
            means = by_agent.sum(axis=0) / len(by_agent)
            distances["disagreement"] = np.abs(outermost - means).max(axis=(0, 1))
        return distances


def _widths(estimates: list[Any], truth: Any) -> Ints:
    """The length of each agent's row. One that has no estimate yet gets room for one like the others'."""
    widths = np.array([len(flat(each)) for each in estimates], dtype=np.int64)
    if len(known := set(widths.tolist()) - {0}) == 1:
        widths[:] = min(known)
    elif not len(known) and any(each is None for each in estimates):
        has_rows = np.iterable(truth) and len([*truth]) == len(widths) and any(map(np.iterable, truth))
        widths[:] = max(1, *(len(flat(row)) for row in (truth if has_rows else [truth])))
    return widths


def _with_blanks_filled(rows: Any, width: int) -> Any:
    """Agents with no estimate need no truth."""
    parts = [flat(row) for row in rows]
    if {len(part) for part in parts} != {0, width}:
        return rows
    return [part if len(part) else np.full(width, math.nan) for part in parts]


def _largest(differences: Floats, up: Flags | None) -> Floats:
    """At each moment. With nobody left there is nothing to measure, which is not the same as no error."""
    if not differences.size:
        return np.full(len(differences), math.nan)
    if up is None:
        return np.abs(differences).max(axis=(1, 2))
    largest = np.where(up[:, :, None], np.abs(differences), -1.0).max(axis=(1, 2))
    return np.where(largest < 0, math.nan, largest)


def _spread_within(labels: Ints, rows: Floats) -> Floats:
    sizes = np.bincount(labels)
    sums = np.zeros((len(sizes), rows.shape[2]))
    np.add.at(sums, labels, rows[0])
    return _largest(rows - sums[labels] / sizes[labels, None], None)
