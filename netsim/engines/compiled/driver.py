"""Drives a compiled kernel in short chunks, so that progress shows and Ctrl-C is heard.

While a Machine is loaded, its memory holds the kernel's state. Between runs the engine rests, and Python's
objects hold the state again.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from netsim.compiler.machine import BareMachine
from netsim.compiler.reach import Entries, Reach
from netsim.core.errors import CompileError
from netsim.engines.compiled.queue import ADVANCE
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import PAUSE, RESUME, Kernel
from netsim.network.layers import NOTHING, models_in

_CHUNK_SECONDS = 0.03


@lru_cache(maxsize=32)
def _last_reach(entries: Entries, classes: tuple[Any, ...]) -> list[Reach]:
    return []


def reach_for(kernel: Kernel, entries: Entries) -> Reach:
    """What was found for one run holds for the next of the same classes, unless some code has changed."""
    post = kernel.post
    models = [getattr(post, role) for role in NOTHING]
    groups: list[list[Any]] = [kernel.agents, *map(models_in, models)]
    parts = kernel.world, kernel.crashes, kernel.notebook.clocks, post.trace, post.outbox, *models
    classes = *map(type, parts), *(tuple(dict.fromkeys(map(type, group))) for group in groups)
    if not (last := _last_reach(entries, classes)) or not last[0].is_current():
        last[:] = [Reach(entries)]
    return last[0]


class Driver(Engine):
    _machine: BareMachine | None = None
    _budget = 100

    def _load(self) -> BareMachine:
        """Make a Machine, and give it the events that are held."""
        raise NotImplementedError

    def _loaded(self) -> BareMachine | None:
        """The Machine, if there is one that can go on."""
        return self._machine

    def _call(self, machine: BareMachine, command: int, first: int, second: int = 0) -> int:
        return machine(command, first, second)

    def _take_on(self, numbers: list[int]) -> None:
        """Python has built these agents anew."""

    @property
    def now(self) -> int:
        return self.kernel.clock.now if self._machine is None else self._now.value

    def load(self) -> BareMachine:
        if (machine := self._loaded()) is not None:
            return machine
        started = time.perf_counter()
        try:
            machine = self._load()
        except CompileError:
            self.kernel.use(self)
            raise
        finally:
            self.compile_seconds += time.perf_counter() - started
        self._machine, self._held = machine, Waiting([], [])
        self._now = machine.mirror.number(self.kernel.clock, "now")
        self._forgotten = machine.mirror.number(self.kernel, "forgotten_count")
        return machine

    @property
    def is_loaded(self) -> bool:  # type: ignore[override]
        return self._machine is not None

    def run(self, until: int, stops: Stops, progress: Callable[[], None]) -> None:
        self._until = until
        if self.now < until:
            stops.observe()
        while self.now < self._until and not stops.halted:
            stops.act()
            self._advance(stops, progress)
            stops.observe()

    def recall(self) -> None:
        self._until = min(self._until, self.now + 1)

    def give_way(self) -> None:
        self._until = self.now
        self.rest()

    def _has_given_way(self) -> bool:
        """As a slot opens, processes come before deliveries. At any other time they come after."""
        kernel, clock = self.kernel, self.kernel.clock
        return not self.is_loaded and kernel.is_open and self._until == clock.slot * clock.slot_length

    def _advance(self, stops: Stops, progress: Callable[[], None]) -> None:
        """Run to the next stop."""
        while not self._has_given_way():
            machine = self.load()
            until = min(self._until, max(stops.next_stop(), self.now))
            started = time.perf_counter()
            left = self._call(machine, ADVANCE, until, self._budget)
            seconds = time.perf_counter() - started + 1e-7
            is_forgetting = self._rebuild()
            if left <= 0 and self._machine is not None:
                # Showing a million agents to Python takes longer than a chunk would.
                wanted = max(_CHUNK_SECONDS, 10 * (time.perf_counter() - started - seconds))
                self._budget = int(min((self._budget - left + 1) / seconds * wanted + 1, 8 * self._budget))
            progress()
            if left > 0 and not is_forgetting:
                return

    def obey(self, command: int, target: int) -> None:
        if command == RESUME:
            usher = self.kernel.hire_usher()
            if usher.holds_any(target) or usher.is_to_be_told(target):
                self.rest()
        if command in (PAUSE, RESUME) or (machine := self._loaded()) is None:
            return super().obey(command, target)
        self._call(machine, command, target)
        self._rebuild()

    def _rebuild(self) -> bool:
        """Only Python can build an agent, and building may do anything. True if there were any to build."""
        if self._machine is None or not (count := self._forgotten.value):
            return False
        self._forgotten.value, numbers = 0, self.kernel.forgotten[:count].tolist()
        self.kernel.rebuild(numbers)
        self._take_on(numbers)
        return True
