"""Measures a run: its history, and what happens between the records once it is watched or disturbed.

The kernel glimpses the estimates in each slot, which gives `error` and `disagreement` cheaply. Any other
metric needs a *look* from Python, so if it is watched, its looks thin out as the last disturbance recedes.
"""

from __future__ import annotations

import heapq
import math
from array import array
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from netsim.core.arrays import view
from netsim.core.errors import InputError
from netsim.core.time import NEVER
from netsim.engines.engine import Engine
from netsim.kernel.kernel import GATHER, Kernel
from netsim.kernel.lookout import NO_CRASH
from netsim.run.components import Components
from netsim.run.protocol import Protocol, State
from netsim.run.spans import Spans
from netsim.run.yardstick import Yardstick

RECORDS_PER_DECADE, RECORDS_PER_DECADE_OF_A_FAULT = 20, 5
LOOKS_PER_AGE = 100
"""Looks are a slot apart, or the time since the start or the last disturbance over this."""
HISTORY_COLUMNS = {"slot", "time", "sent", "delivered", "bytes_sent"}
# A study stores a metric's extremes under these prefixes.
_RESERVED_PREFIXES = ("lowest:", "highest:")
MAX_RECORDS = 2_000_000


@lru_cache(maxsize=4096)
def _next_logarithmic(slots: int, per_decade: int) -> int:
    step = math.floor(per_decade * math.log10(slots + 0.5))
    while round(10 ** (step / per_decade)) <= slots:
        step += 1
    return round(10 ** (step / per_decade))


def _total(counts: array[int]) -> int:
    return sum(counts) if len(counts) < 200 else int(view(counts).sum())


def recovery_metric(names: Iterable[str]) -> str | None:
    """The metric by which a run recovers from a fault."""
    return next((name for name in ("error", "disagreement") if name in names), None)


class Recorder:
    engine: Engine

    def __init__(self, kernel: Kernel, protocol: Protocol, every: int | None) -> None:
        self.kernel = kernel
        self.protocol = protocol
        self.every = every
        self.rows: list[dict[str, float]] = []
        self.spans = Spans()
        self.samples = kernel.notebook.samples
        self.has_faults = kernel.crashes is not None
        self.yardstick = Yardstick(protocol, [agent.estimate() for agent in kernel.agents])
        kernel.reserve_estimates(self.yardstick.row_starts)
        has_own_measures = any(
            getattr(getattr(protocol, name), "__func__", None) is not getattr(Protocol, name)
            for name in ("metrics", "diverged")
        )
        self._measures = bool(kernel.count and (len(kernel.estimates) or has_own_measures))
        """If not, the history holds counts alone, and nothing needs to be looked at."""
        # With nothing to measure and no interval asked for, nothing needs to wake the engine.
        self._next_record = 0 if kernel.count or every else NEVER
        self._slot_length = kernel.clock.slot_length
        self.skips_slots = every is None or every > self._slot_length
        self._fault_slot, self._fault_density = 0, RECORDS_PER_DECADE
        self._components: tuple[bytes, Components] | None = None
        self._is_split = protocol.network.topology.component_labels.any()
        ledger = kernel.post.ledger
        self._counters = {"sent": ledger.sent, "delivered": ledger.delivered, "bytes_sent": ledger.bytes}
        self._lookout = kernel.lookout
        self._is_following = False
        self._turns: list[int] = []
        self._glimpsed: set[str] = set()
        self._wanted: set[str | None] = set()
        self._looked_at: set[str] = set()
        self.sampled: set[str] = set()
        """The watched metrics whose looks have come to skip slots."""
        self._disturbed_slot, self._next_look = 0, NEVER
        self._last_shown: tuple[int, bytes] | None = None
        if kernel.crashes is not None:
            self._follow_from_now()

    def _follow_from_now(self) -> None:
        """From the next record on, and with no wait for a scripted fault."""
        self.expect_disturbance()
        self._is_following = bool(self.kernel.count)

    def expect_disturbance(self) -> None:
        """Call this before the engine is loaded for a run in which something will disturb it."""
        if self.yardstick.names:
            self._lookout.reserve(len(self.kernel.estimates), self.kernel.count)

    def expect_turns(self, slots: Iterable[int]) -> None:
        """The run will be disturbed as each of these slots opens."""
        for slot in slots if self.kernel.count else ():
            heapq.heappush(self._turns, slot * self._slot_length)
        if self._turns:
            self._follow_from_now()

    def watch(self, metric: str | None) -> None:
        if not isinstance(metric, str | None):
            raise InputError(f"watch takes the name of one metric, not {metric!r:.80}")
        self._wanted.add(metric)
        self._measures = bool(self.kernel.count)
        self._follow_from_now()

    def next_stop(self) -> int:
        after_turn = self._turns[0] + self._slot_length if self._turns and self._looked_at else NEVER
        return min(self._next_record, self._next_look, after_turn, self._lookout.pause_at[0])

    def observe(self) -> State | None:
        """Do what is due. If that was to make a record, return its state."""
        now = self.engine.now
        self.collect()
        state = self._record() if now >= self._next_record else None
        if now >= self._next_look:
            if state is None:
                self.spans.widen(self._look())
            self._look_after(max(1, (now // self._slot_length - self._disturbed_slot) // LOOKS_PER_AGE))
        return state

    def _look_after(self, slots: int) -> None:
        self._next_look = NEVER
        if self.skips_slots:
            self._next_look = (self.engine.now // self._slot_length + slots) * self._slot_length
            if slots > 1:
                self.sampled |= self._looked_at

    def _record(self) -> State | None:
        state = self.state() if self._measures or not self.kernel.count else None
        metrics, now_slot = (
            self.metrics(state) if state else self.samples.metrics(),
            self.engine.now // self._slot_length,
        )
        self.rows.append(self.row(metrics))
        if state and (self.spans or self._is_following):
            self._start_span(metrics)
        if self.every is not None:
            self._next_record = (self.engine.now // self.every + 1) * self.every
        else:
            since_fault = _next_logarithmic(now_slot - self._fault_slot, self._fault_density)
            slot = min(_next_logarithmic(now_slot, RECORDS_PER_DECADE), self._fault_slot + since_fault)
            self._next_record = slot * self._slot_length
        return state

    def _start_span(self, metrics: dict[str, float]) -> None:
        self.spans.start(self.engine.now / 1e9, metrics)
        wanted = {next(iter(metrics), "") if name is None else name for name in self._wanted}
        self._looked_at = (wanted & {*metrics, "component_disagreement"}) - self._glimpsed
        self._lookout.is_on[0] = bool(self._glimpsed)
        self._lookout.pauses_after_crashes[0] = bool(self._looked_at)
        if self.skips_slots:
            self.spans.lose_sight(but_for=self._glimpsed | self._looked_at)
        if self._looked_at and self._next_look == NEVER:
            self._look_after(1)

    def _look(self) -> dict[str, float]:
        return self.metrics(self.state(), by_component="component_disagreement" in self._wanted)

    def collect(self) -> None:
        """Enter in the present span what the kernel has seen. It makes no difference when this is done."""
        lookout = self._lookout
        if lookout.taken[0]:
            with np.errstate(all="ignore"):
                extremes = self.yardstick.extremes(*lookout.empty())
            for extreme in extremes:
                self.spans.widen({name: extreme[name] for name in self._glimpsed})
        latest, lookout.last_crash[0], lookout.pause_at[0] = lookout.last_crash[0], NO_CRASH, NEVER
        while self._turns and self._turns[0] < self.engine.now:
            latest = max(latest, heapq.heappop(self._turns))
        if latest != NO_CRASH:
            self._disturb(latest)

    def _disturb(self, time: int) -> None:
        if self._looked_at:
            self._disturbed_slot = max(self._disturbed_slot, time // self._slot_length)
            slot_end = (self._disturbed_slot + 1) * self._slot_length
            self._next_look = min(self._next_look, max(slot_end, self.engine.now))

    def before_fault(self) -> int:
        """Measure the run as a scripted fault finds it, and return the number of that span."""
        if self._measures:
            self._start_span(self._look())
        return len(self.spans) - 1

    def after_fault(self, has_ended: bool) -> int:
        """Measure the run as a fault's start or end leaves it, and return the number of that span.

        The log spacing starts again, so that the fault and above all the recovery are seen.
        """
        self.has_faults = True
        now = self.engine.now
        if self._measures:
            metrics = self._look()
            if has_ended and (name := recovery_metric(metrics)):
                self._wanted.add(name)
            self._start_span(metrics)
            self._disturb(now)
        if self._measures and self.every is None:
            self._fault_density = RECORDS_PER_DECADE if has_ended else RECORDS_PER_DECADE_OF_A_FAULT
            self._fault_slot = now // self._slot_length
            self._next_record = min(self._next_record, (self._fault_slot + 1) * self._slot_length)
        return len(self.spans) - 1

    def show(self) -> State:
        """The state for a result, whose reader may then change the agents."""
        self.collect()
        state = self.state()
        if self.spans:
            self._last_shown = self.engine.now, self.kernel.estimates.tobytes()
        return state

    def notice_changes(self) -> None:
        """Estimates that were changed between two runs are a disturbance like any other."""
        shown, self._last_shown = self._last_shown, None
        if shown is not None and shown[0] == self.engine.now:
            self.engine.obey(GATHER, 0)
            if shown[1] != self.kernel.estimates.tobytes():
                self.spans.widen(self._look())
                self._disturb(self.engine.now)

    def state(self) -> State:
        kernel, engine = self.kernel, self.engine
        engine.obey(GATHER, 0)
        estimates = self.yardstick.by_agent(view(kernel.estimates).copy())

        def agents() -> list[Any]:
            engine.refresh()
            return kernel.agents[:]

        def world() -> Any:
            engine.refresh(kernel.world)
            return kernel.world

        slot = engine.now // self._slot_length
        alive, measured = view(kernel.down) == 0, view(kernel.left_out) == 0
        # A run that has any storage cannot be compiled.
        disks = kernel.notebook.disks and kernel.notebook.all_disks()
        return State(slot, engine.now / 1e9, estimates, alive, measured, disks, agents, world)

    def row(self, metrics: dict[str, float]) -> dict[str, float]:
        now = self.engine.now
        counts = {name: _total(counter) for name, counter in self._counters.items()}
        return {"slot": now // self._slot_length, "time": now / 1e9} | counts | metrics

    def metrics(self, state: State, by_component: bool = True) -> dict[str, float]:
        has_parts = "disagreement" in self.yardstick.names and (self.has_faults or self._is_split)
        labels = self.components().labels if by_component and has_parts else None
        with np.errstate(all="ignore"):
            standard = self.yardstick.measure(state.estimates, state.measured, labels)
            own = _checked(self.protocol.metrics(state))
        self._glimpsed = set(self.yardstick.names) - own.keys()
        sampled = self.samples.metrics()
        for name in sampled.keys() & own.keys() if sampled else ():
            raise InputError(f"metrics() gives {name!r}, and so do the samples from record(). Rename one")
        return standard | own | sampled

    @property
    def standard_names(self) -> set[str]:
        """Those of the yardstick's metrics that the protocol has not replaced."""
        return set(self._glimpsed)

    def components(self) -> Components:
        post = self.kernel.post
        barriers = post.cuts.tobytes() + post.down.tobytes() if self.has_faults else b""
        if self._components is None or self._components[0] != barriers:
            self._components = (
                barriers,
                Components(self.protocol.network.topology, post.cuts[:], post.down[:]),
            )
        return self._components[1]


def _checked(own: Any) -> dict[str, float]:
    if not hasattr(own, "items"):
        raise InputError(f"metrics() must return a dict of numbers, not {own!r:.80}")
    metrics = {}
    for name, value in own.items():
        if not isinstance(name, str):
            raise InputError(f"the name of a metric must be text, not {name!r}")
        if name in HISTORY_COLUMNS or name.startswith(_RESERVED_PREFIXES):
            raise InputError(f"a metric cannot be named {name!r}: the history has that column already")
        try:
            metrics[name] = float(value)
        except (TypeError, ValueError):
            raise InputError(
                f"the metric {name!r} must be one number, not {value!r:.80}. Use details() for the rest"
            ) from None
    return metrics
