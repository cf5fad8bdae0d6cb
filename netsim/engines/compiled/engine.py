"""Drives a compiled program in short chunks, so that progress shows and Ctrl-C is heard."""

from __future__ import annotations

import operator
import time
import weakref
from array import array
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import Any

import numpy as np

from netsim.compiler import kinds
from netsim.compiler.cache import Program, program_for
from netsim.compiler.mirror import Mirror
from netsim.compiler.placement import free
from netsim.compiler.reach import Reach
from netsim.core.agent import Agent
from netsim.core.errors import CompileError, SimulationError
from netsim.engines.compiled.queue import ADOPT, ADVANCE, INHERITED, RELEASE, SIGNATURE, Queue, entry
from netsim.engines.engine import Engine, Stops
from netsim.kernel.kernel import Kernel
from netsim.kernel.scheduler import Message, Timer

_CHUNK_SECONDS = 0.03
_RESTARTS_CHECKED = 20


class _Machine:
    """A program and the memory that it runs on."""

    program: Program | None = None
    mirror: Mirror

    def call(self, command: int, first: int = 0, second: int = 0) -> int:
        assert self.program is not None
        return self.program(self.mirror.address, command, first, second)

    def release(self, queue: Queue) -> None:
        if self.program is not None:
            self.call(RELEASE)
        for shelf in queue.shelves():
            addresses = np.frombuffer(shelf.headers, np.int64)[kinds.DATA :: kinds.HEADER_WORDS]
            for address in addresses[addresses != 0].tolist():
                free(address)


class CompiledEngine(Engine):
    name = "compiled"

    def __init__(self, kernel: Kernel, build_agent: Callable[[int], Agent]) -> None:
        self.kernel = kernel
        self.compile_seconds = 0.0
        self._build_agent = build_agent
        self._queue = Queue(kernel)
        self._machine = _Machine()
        self._budget = 100
        self._restarts_vetted = True
        self._shown: tuple[Any, list[Any]] | None = None
        kernel.use(self._queue)
        weakref.finalize(self, self._machine.release, self._queue).atexit = False

    @property
    def now(self) -> int:
        return self.kernel.clock.now

    def load(self, may_forget: Iterable[int]) -> None:
        """Mirror the kernel and find its program. Agents that `may_forget` get spares to restart from."""
        agents, spare_of = self.kernel.agents, self._queue.spare_of
        for agent in may_forget:
            if not spare_of[agent]:
                spare_of[agent] = len(agents)
                agents += self._build_agent(agent), self._build_agent(agent)
                self._restarts_vetted = False
        if not self._restarts_vetted:
            self._check_restarts(CompileError)
            self._restarts_vetted = True
        self._reach = reach = Reach(entry)
        mirror = Mirror(self.kernel, reach)
        if isinstance(problem := mirror.kind.fields["agents"].kind, kinds.Nothing):
            raise CompileError(f'the list of agents {problem.reason}. Use one class, or engine="simpy"')
        started = time.perf_counter()
        program = program_for(mirror.kind, reach, type(agents[0]).__name__)
        if self._machine.program is not None:
            self._check_payload(program(mirror.address, SIGNATURE, 0, 0))
        self._machine.program, self._machine.mirror = program, mirror
        self.compile_seconds += time.perf_counter() - started

    def _check_payload(self, signature: int) -> None:
        """The queue's memory is laid out for one type of payload."""
        if signature != self._machine.call(SIGNATURE):
            raise CompileError('the agents would now send another type than before. Keep one, or use "simpy"')

    def adopt(self, messages: list[Message], timers: list[Timer]) -> None:
        """After `load`, take on the events that another engine left waiting."""
        header = slice(INHERITED * kinds.HEADER_WORDS, INHERITED * kinds.HEADER_WORDS + 2)
        for shelf, events in ((self._queue.messages, messages), (self._queue.timers, timers)):
            if events:
                kind, address = self._machine.mirror.lay_out(events)
                if events is messages:
                    self._check_payload(
                        kinds.signature(kind.parts[-1]) if isinstance(kind, kinds.Tuple) else 0
                    )
                shelf.headers[header] = array("q", [address, len(events)])
        self._machine.call(ADOPT)
        self._queue.timers.headers[header] = self._queue.messages.headers[header] = array("q", [0, 0])

    def run(self, until: int, stops: Stops, finish: Callable[[], None], progress: Callable[[], None]) -> None:
        try:
            stops.catch_up()
            if self.now < until:
                stops.observe()
            while self.now < until and not stops.halted:
                stops.act()
                self._advance(min(stops.next_stop(), until), progress)
                stops.observe()
            self._check_restarts(SimulationError)
            if self._reach.constants_have_changed():
                raise SimulationError(
                    "a global changed during the run, but compiled code reads it as a constant. "
                    "Keep what changes in the agents or the world"
                )
            finish()
        finally:
            self._shown = None
            self._machine.mirror.write_back()
            self._machine.mirror.release()

    def _advance(self, until: int, progress: Callable[[], None]) -> None:
        self._check_untouched()
        while True:
            started = time.perf_counter()
            left = self._machine.call(ADVANCE, until, self._budget)
            rate = (self._budget - left + 1) / (time.perf_counter() - started + 1e-7)
            self._budget = int(min(rate * _CHUNK_SECONDS + 1, 8 * self._budget))
            self.kernel.clock.now = self._machine.mirror.read_int(self.kernel.clock, "now")
            progress()
            if left > 0:
                return

    def obey(self, command: int, target: int) -> None:
        self._machine.call(command, target)

    def refresh(self, only: Any = None) -> None:
        self._check_untouched()
        self._machine.mirror.write_back(only)
        self._shown = only, self._machine.mirror.snapshot(only)

    def _check_untouched(self) -> None:
        """Compiled code would not see what Python changed in the middle of a run."""
        if self._shown is not None:
            (only, before), self._shown = self._shown, None
            after = self._machine.mirror.snapshot(only)
            if len(before) != len(after) or any(map(operator.is_not, before, after)):
                raise SimulationError(
                    "a protocol's metrics changed an agent or the world; they may only read"
                )

    def _check_restarts(self, error: type[Exception]) -> None:
        """Restarts use agents that were built in advance, which is right only if building repeats."""
        agents, spare_of = self.kernel.agents, self._queue.spare_of
        for agent in np.flatnonzero(spare_of)[:_RESTARTS_CHECKED].tolist():
            if not _alike(self._build_agent(agent), agents[spare_of[agent] + 1], set()):
                raise error(
                    f"agent {agent} comes out differently when it is built again, so its initial state is "
                    'unclear. Draw random values and read shared state in on_start, or use engine="simpy"'
                )


def _alike(first: Any, second: Any, seen: set[int]) -> bool:
    if first is second or id(first) in seen:
        return True
    if isinstance(first, float | int | np.generic | np.ndarray | array):
        return np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f")
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_alike, first, second, repeat(seen)))
    seen.add(id(first))
    parts = getattr(first, "__dict__", {}).items()
    return all(_alike(part, getattr(second, name, None), seen) for name, part in parts)
