"""Drives a compiled program in short chunks, so that progress shows and Ctrl-C is heard.

While a Machine is loaded, its memory holds the state, and whatever Python can see of it is kept up to date.
If Python changes any of that, or between runs, the engine rests: Python's objects hold the state again.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from netsim.compiler.kinds import Kind
from netsim.compiler.machine import PAYLOAD, Machine
from netsim.compiler.mirror import Path
from netsim.core.errors import CompileError
from netsim.engines.compiled.handover import Store, payload_for
from netsim.engines.compiled.outbox import suits_pulling
from netsim.engines.compiled.queue import ADVANCE, ENTRIES
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import Kernel

_CHUNK_SECONDS = 0.03
_NOT_QUIET = (
    "on_message is marked @netsim.quiet, but it may send, set a timer, or change what is not its agent's "
    "alone. So messages were delivered in strict order, which is slower."
)
_CONSTANTS_CHANGED = (
    "a global or a class changed during the run, but compiled code reads it as a constant. "
    "Keep what changes in the agents or the world."
)


class CompiledEngine(Engine):
    name = "compiled"

    def __init__(self, kernel: Kernel, waiting: Waiting) -> None:
        super().__init__(kernel, waiting)
        self._machine: Machine | None = None
        self._store: Store | None = None
        self._expected: dict[Path, Kind] = {}
        self._budget = 100
        self._is_quiet, self._has_lost_constants = True, False

    def load(self) -> Machine:
        if (loaded := self._untouched()) is not None:
            return loaded
        if self._has_lost_constants:
            raise CompileError(_CONSTANTS_CHANGED)
        started, kernel = time.perf_counter(), self.kernel
        try:
            store, machine = self._mirror()
            while not store.suits(machine, payload := payload_for(machine, self._held)):
                self._held, self._store, self._expected[PAYLOAD] = self.waiting(), None, payload
                del machine
                store, machine = self._mirror()
            store.adopt(machine, self._held)
        except CompileError:
            kernel.use(self)
            raise
        finally:
            self.compile_seconds += time.perf_counter() - started
        self._machine, self._held = machine, Waiting([], [])
        self._now = machine.mirror.number(kernel.clock, "now")
        self._forgotten = machine.mirror.number(kernel, "forgotten_count")
        self.programs |= {machine.key}
        self._settle_order(machine)
        return machine

    def _mirror(self) -> tuple[Store, Machine]:
        if self._store is None:
            self._store = Store(self.kernel)
        self._store.queue.outbox = self._store.outbox if suits_pulling(self.kernel.post) else None
        self.kernel.use(self._store.queue)
        return self._store, Machine(self.kernel, ENTRIES, self._expected)

    def _settle_order(self, machine: Machine) -> None:
        assert self._store is not None
        self._is_quiet = machine.is_quiet
        machine.mirror.number(self._store.queue, "is_quiet").value = self._is_quiet

    def rest(self) -> None:
        self._has_lost_constants = False
        if (machine := self._machine) is not None:
            self._machine = None
            machine.unload()
            self.kernel.use(self)

    def waiting(self) -> Waiting:
        self.rest()
        queued = Waiting([], []) if self._store is None else self._store.waiting()
        return Waiting(queued.messages + self._held.messages, queued.timers + self._held.timers)

    def refresh(self, only: Any = None) -> None:
        if self._machine is not None:
            self._machine.show(only)

    def run(self, until: int, stops: Stops, progress: Callable[[], None]) -> None:
        if self.now < until:
            stops.observe()
        while self.now < until and not stops.halted:
            stops.act()
            self._advance(min(stops.next_stop(), until), progress)
            stops.observe()

    def _advance(self, until: int, progress: Callable[[], None]) -> None:
        while True:
            machine = self.load()
            started = time.perf_counter()
            left = machine(ADVANCE, until, self._budget)
            seconds = time.perf_counter() - started + 1e-7
            self.kernel.clock.now, is_forgetting = self._now.value, self._forgotten.value
            self._after_call(machine)
            # Showing a million agents to Python takes longer than a chunk would.
            wanted = max(_CHUNK_SECONDS, 10 * (time.perf_counter() - started - seconds))
            if left <= 0:
                self._budget = int(min((self._budget - left + 1) / seconds * wanted + 1, 8 * self._budget))
            progress()
            if left > 0 and not is_forgetting:
                return

    def obey(self, command: int, target: int) -> None:
        if (machine := self._untouched()) is None:
            return super().obey(command, target)
        machine(command, target)
        self._after_call(machine)

    def _untouched(self) -> Machine | None:
        """The Machine, unless Python has changed what it works on."""
        machine = self._machine
        if machine is not None and machine.have_constants_changed():
            self.rest()
            self._has_lost_constants = True
        elif machine is not None and machine.mirror.has_python_changed_any():
            self.rest()
        return self._machine

    def _after_call(self, machine: Machine) -> None:
        machine.mirror.update_shown()
        if count := self._forgotten.value:
            # Only Python can build an agent, and building may do anything.
            self._forgotten.value, numbers = 0, self.kernel.forgotten[:count].tolist()
            self.kernel.rebuild(numbers)
            if self._untouched() is None:
                return
            if machine.replace_agents(numbers):
                self._settle_order(machine)
            else:
                self.rest()

    def notes(self) -> list[str]:
        is_promised = any(
            "quiet" in vars(cls.on_message) for cls in {type(agent) for agent in self.kernel.agents}
        )
        return [_NOT_QUIET] if is_promised and not self._is_quiet else []
