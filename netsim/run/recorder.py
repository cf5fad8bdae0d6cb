"""Measures a run as it goes, and keeps its history."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np

from netsim.core.arrays import view
from netsim.core.errors import InputError
from netsim.core.time import NEVER
from netsim.engines.engine import Engine
from netsim.kernel.kernel import GATHER, Kernel
from netsim.network.topology import Floats, Ints
from netsim.run.protocol import Protocol, State

RECORDS_PER_DECADE, RECORDS_PER_DECADE_OF_A_FAULT = 20, 5
HISTORY_COLUMNS = {"slot", "time", "sent", "delivered"}
MAX_RECORDS = 2_000_000


def relative_error(estimates: Any, truth: Any) -> float:
    """The largest distance from the truth, relative to the truth's max-norm (absolute where that is 0)."""
    return float(np.abs(estimates - truth).max() / (np.abs(truth).max() or 1.0))


@lru_cache(maxsize=4096)
def _next_logarithmic(slots: int, per_decade: int) -> int:
    step = math.floor(per_decade * math.log10(slots + 0.5))
    while round(10 ** (step / per_decade)) <= slots:
        step += 1
    return round(10 ** (step / per_decade))


class Recorder:
    engine: Engine

    def __init__(self, kernel: Kernel, protocol: Protocol, every: int | None) -> None:
        self.kernel = kernel
        self.protocol = protocol
        self.every = every
        self.rows: list[dict[str, float]] = []
        # With nothing to measure and no interval asked for, nothing needs to wake the engine.
        self.next_time = 0 if kernel.count or every else NEVER
        self.has_faults = kernel.crashes is not None
        self._fault_slot, self._fault_density = 0, RECORDS_PER_DECADE
        self._components: tuple[bytes, Ints] | None = None
        self._row_starts = view(kernel.row_starts)
        widths = np.diff(self._row_starts)
        self._width = int(widths.max(initial=0)) if (widths == widths[:1]).all() else None
        self._is_split = protocol.network.topology.component_labels.any()
        self._counters = view(kernel.post.ledger.sent), view(kernel.post.ledger.delivered)
        self.truth = self._finite_truth = truth = self._checked_truth()
        self._finite_columns = None
        if truth is not None and truth.ndim == 1 and not np.isfinite(truth).all():
            self._finite_columns = np.flatnonzero(np.isfinite(truth))
            self._finite_truth = truth = truth[self._finite_columns]
        self._scale = 1.0 if truth is None else _largest(truth) or 1.0

    def _checked_truth(self) -> Floats | None:
        if (given := self.protocol.truth()) is None:
            return None
        truth, rows = np.asarray(given, dtype=float), self.kernel.count
        if not len(self.kernel.estimates):
            raise InputError("the protocol has a truth, so its agents need an estimate() method")
        if self._width is None or truth.size == self._width:
            return truth.ravel()
        if truth.size == rows * self._width:
            return truth.reshape(rows, self._width)
        raise InputError(f"truth() gives {truth.size} numbers, but each estimate() gives {self._width}")

    def after_fault(self, now: int, has_ended: bool) -> None:
        """Start the log spacing again, so that the fault and above all the recovery are seen."""
        self.has_faults = True
        if self.every is None and self.kernel.count:
            self._fault_density = RECORDS_PER_DECADE if has_ended else RECORDS_PER_DECADE_OF_A_FAULT
            self._fault_slot = now // self.kernel.clock.slot_length
            self.next_time = min(self.next_time, (self._fault_slot + 1) * self.kernel.clock.slot_length)

    def record(self) -> State:
        state = self.state()
        self.rows.append(self.row(state))
        if self.every is not None:
            self.next_time = (self.engine.now // self.every + 1) * self.every
        else:
            since_fault = self._fault_slot + _next_logarithmic(
                state.slot - self._fault_slot, self._fault_density
            )
            self.next_time = (
                min(_next_logarithmic(state.slot, RECORDS_PER_DECADE), since_fault)
                * self.kernel.clock.slot_length
            )
        return state

    def state(self) -> State:
        kernel, engine = self.kernel, self.engine
        engine.obey(GATHER, 0)
        numbers = view(kernel.estimates).copy()

        def agents() -> list[Any]:
            engine.refresh()
            return kernel.agents[: kernel.count]

        def world() -> Any:
            engine.refresh(kernel.world)
            return kernel.world

        if self._width is None:
            estimates: Any = np.split(numbers, self._row_starts[1:-1])
        else:
            estimates = numbers.reshape(kernel.count, self._width)
        slot = engine.now // kernel.clock.slot_length
        return State(slot, engine.now / 1e9, estimates, view(kernel.down) == 0, agents, world)

    def row(self, state: State) -> dict[str, float]:
        sent, delivered = (int(counter.sum()) for counter in self._counters)
        return {"slot": state.slot, "time": state.time, "sent": sent, "delivered": delivered} | self.metrics(
            state
        )

    def metrics(self, state: State) -> dict[str, float]:
        with np.errstate(all="ignore"):
            standard = self._standard_metrics(state) if self._width else {}
            own = self.protocol.metrics(state)
        if clashes := own.keys() & HISTORY_COLUMNS:
            raise InputError(
                f"a metric cannot be named {clashes.pop()!r}: the history has that column already"
            )
        return standard | {name: float(value) for name, value in own.items()}

    def _standard_metrics(self, state: State) -> dict[str, float]:
        rows, truth, alive = state.estimates, self._finite_truth, state.alive
        if self._finite_columns is not None:
            rows = rows[:, self._finite_columns]
        labels = self.components() if self.has_faults or self._is_split else None
        if not alive.all():
            rows, labels = rows[alive], None if labels is None else labels[alive]
            truth = truth[alive] if truth is not None and truth.ndim == 2 else truth
        metrics = {}
        if truth is not None:
            metrics["error"] = _largest(rows - truth) / self._scale
        if self.protocol.agents_agree:
            metrics["disagreement"] = spread = _largest(rows - rows.sum(axis=0) / len(rows)) / self._scale
            if labels is not None:
                within = _spread_within(labels, rows) / self._scale if labels.any() else spread
                metrics["component_disagreement"] = within
        return metrics

    def components(self) -> Ints:
        """A label per node, equal where nodes can reach one another despite cuts and crashes."""
        topology, post = self.protocol.network.topology, self.kernel.post
        barriers = post.cuts.tobytes() + post.down.tobytes() if self.has_faults else b""
        if self._components is None or self._components[0] != barriers:
            usable = post.unbarred_arcs()
            self._components = (
                barriers,
                topology.component_labels if usable.all() else topology.components(usable),
            )
        return self._components[1]


def _largest(differences: Floats) -> float:
    # With nobody up there is nothing to measure, which is not the same as no error.
    return float(np.abs(differences).max()) if differences.size else math.nan


def _spread_within(labels: Ints, rows: Floats) -> float:
    sizes = np.bincount(labels)
    sums = np.zeros((len(sizes), rows.shape[1]))
    np.add.at(sums, labels, rows)
    return _largest(rows - sums[labels] / sizes[labels, None])
