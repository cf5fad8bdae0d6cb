"""Compiled code raises in a few places where Python goes on. This takes a run back, for Python to run again.

The state is saved when a Machine is loaded, and what Python then does to the run is noted. None of the user's
metrics or constructors is called a second time.
"""

from __future__ import annotations

import io
from collections import deque
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any, NamedTuple

import numpy as np

from netsim.compiler.machine import Machine
from netsim.core.agent import Agent
from netsim.core.arrays import view
from netsim.core.payload import copy_of
from netsim.core.time import NEVER
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import GATHER, Kernel
from netsim.kernel.lookout import Lookout

STRICTER = OverflowError, ZeroDivisionError, ValueError, TypeError, RuntimeError
# Their tables hold nothing that a rerun needs.
_SCRATCH = "Outbox.", "Queue.", "Ordering.", "Lookout."
_FLAGS = "is_on", "taken", "last_crash", "pause_at"


class _Order(NamedTuple):
    time: int
    command: int
    target: int
    total: float
    """The sum of the estimates afterwards, if they were gathered."""


class Diverged(Exception):
    """The rerun is not the run that was, so Python must have changed an array in between."""


def _total(kernel: Kernel, command: int) -> float:
    with np.errstate(all="ignore"):
        return float(view(kernel.estimates).sum()) if command == GATHER else 0.0


class Rerun:
    """As the stops of the engine that runs again, it repeats the orders that were given."""

    halted = False

    def __init__(self, kernel: Kernel, machine: Machine, waiting: Waiting) -> None:
        self._kernel, self._machine, self._start = kernel, machine, kernel.clock.now
        messages = [each._replace(payload=copy_of(each.payload)) for each in waiting.messages]
        self._waiting, self._agents = Waiting(messages, waiting.timers[:]), kernel.agents[:]
        self._orders: deque[_Order] = deque()
        self._built: deque[Agent] = deque()
        self._shown: dict[int, tuple[Any, bytes]] = {}
        machine.save(_SCRATCH)
        self.note_stop(self._start)
        self.note_shown()

    def note_stop(self, now: int) -> None:
        self._last_stop, self._flags = now, [getattr(self._kernel.lookout, name)[0] for name in _FLAGS]

    def note_order(self, now: int, command: int, target: int) -> None:
        self._orders.append(_Order(now, command, target, _total(self._kernel, command)))

    def note_agents(self, numbers: list[int]) -> None:
        self._built += [self._kernel.agents[number] for number in numbers]
        self._machine.save(_SCRATCH)

    def note_shown(self) -> None:
        """The user's Python is about to run, and may write to any array that it can reach."""
        for each in self._machine.arrays_in_sight():
            if id(each) not in self._shown:
                self._shown[id(each)] = each, each.tobytes()

    def is_outdated(self) -> bool:
        """Whether it has. A rerun could not repeat that."""
        shown, self._shown = self._shown, {}
        return any(each.tobytes() != contents for each, contents in shown.values())

    def carry_out(self, understudy: Callable[[Waiting, Stops, int], Engine]) -> Waiting:
        """Bring Python's objects to the last stop, and return the events that then wait."""
        kernel, build, lookout, built = (
            self._kernel,
            self._kernel.build_agent,
            self._kernel.lookout,
            self._built,
        )
        self._machine.restore()
        kernel.agents[:] = self._agents
        kernel.build_agent = lambda number: built.popleft() if built else build(number)
        kernel.lookout = Lookout()
        try:
            self._engine = engine = understudy(self._waiting, self, self._last_stop - self._start)
            with redirect_stdout(io.StringIO()):
                self.act()
                engine.run(self._last_stop, self, lambda: None)
                self.act()
            return engine.waiting()
        finally:
            kernel.lookout = lookout
            for name, value in zip(_FLAGS, self._flags, strict=True):
                getattr(lookout, name)[0] = value

    def next_stop(self) -> int:
        return self._orders[0].time if self._orders else NEVER

    def observe(self) -> None:
        pass

    def act(self) -> None:
        while self._orders and self._orders[0].time <= self._engine.now:
            _, command, target, total = self._orders.popleft()
            self._engine.obey(command, target)
            if not np.array_equal(_total(self._kernel, command), total, equal_nan=True):
                raise Diverged
