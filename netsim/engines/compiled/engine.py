"""Drives a compiled program in short chunks, so that progress shows and Ctrl-C is heard."""

from __future__ import annotations

import time
import weakref
from array import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from netsim.core.agent import Agent
from netsim.core.errors import CompileError
from netsim.engines.compiled import kinds
from netsim.engines.compiled.cache import Program, program_for
from netsim.engines.compiled.mirror import Mirror, free
from netsim.engines.compiled.queue import ADOPT, ADVANCE, INHERITED, RELEASE, Queue, entry
from netsim.engines.compiled.reach import Reach
from netsim.engines.engine import Agenda, Engine
from netsim.kernel.kernel import Kernel
from netsim.kernel.scheduler import Alarm, Message

_CHUNK_SECONDS = 0.03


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
        kernel.use(self._queue)
        weakref.finalize(self, self._machine.release, self._queue).atexit = False

    @property
    def now(self) -> int:
        return self.kernel.clock.now

    def load(self, may_forget: Iterable[int]) -> None:
        """Mirror the kernel and find its program. Agents that `may_forget` get a spare to restart from."""
        agents, spare_of = self.kernel.agents, self._queue.spare_of
        for agent in may_forget:
            if not spare_of[agent]:
                spare_of[agent] = len(agents)
                agents.append(self._build_agent(agent))
        reach = Reach(entry)
        mirror = Mirror(self.kernel, reach)
        if isinstance(problem := mirror.kind.fields["agents"].kind, kinds.Nothing):
            raise CompileError(f'the list of agents {problem.reason}. Use one class, or engine="simpy"')
        started = time.perf_counter()
        self._machine.program = program_for(mirror.kind, reach, type(agents[0]).__name__)
        self._machine.mirror = mirror
        self.compile_seconds += time.perf_counter() - started

    def adopt(self, messages: list[Message], alarms: list[Alarm]) -> None:
        """After `load`, take on the events that another engine left waiting."""
        signature, header = 0, slice(INHERITED * kinds.HEADER_WORDS, INHERITED * kinds.HEADER_WORDS + 2)
        for shelf, events in ((self._queue.alarms, alarms), (self._queue.messages, messages)):
            if events:
                kind, address = self._machine.mirror.lay_out(events)
                shelf.headers[header] = array("q", [address, len(events)])
                signature = kinds.signature(kind.parts[-1]) if isinstance(kind, kinds.Tuple) else 0
        adopted = self._machine.call(ADOPT, signature)
        self._queue.alarms.headers[header] = self._queue.messages.headers[header] = array("q", [0, 0])
        if not adopted:
            raise CompileError("the messages in flight are not all of the type that compiled code would send")

    def run(
        self, until: int, agenda: Agenda, finish: Callable[[], None], progress: Callable[[], None]
    ) -> None:
        try:
            agenda.catch_up()
            if self.now < until:
                agenda.observe()
            while self.now < until and not agenda.halted:
                agenda.act()
                self._advance(min(agenda.next_stop(), until), progress)
                agenda.observe()
            finish()
        finally:
            self._machine.mirror.write_back()
            self._machine.mirror.release()

    def _advance(self, until: int, progress: Callable[[], None]) -> None:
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

    def refresh(self, objects: list[Any]) -> None:
        self._machine.mirror.write_back(only=objects or None)
