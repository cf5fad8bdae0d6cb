"""The engine whose Machine holds the agents too.

Whatever Python can see of their state is kept up to date. If Python changes any of that, the engine rests.
"""

from __future__ import annotations

from typing import Any

from netsim.compiler.kinds import Kind
from netsim.compiler.machine import PAYLOAD, Machine
from netsim.compiler.mirror import Path
from netsim.core.errors import CompileError
from netsim.engines.compiled.driver import Driver
from netsim.engines.compiled.handover import Store, payload_for
from netsim.engines.compiled.outbox import Outbox, suits_pulling
from netsim.engines.compiled.queue import ENTRIES, Queue
from netsim.engines.engine import Waiting
from netsim.kernel.kernel import Kernel

_NOT_QUIET = (
    "on_message is marked @netsim.quiet, but it may send, set a timer, or change what is not its agent's "
    "alone. So messages were delivered in strict order, which is slower."
)
_CONSTANTS_CHANGED = (
    "a global or a class changed during the run, but compiled code reads it as a constant. "
    "Keep what changes in the agents or the world."
)


class CompiledEngine(Driver):
    name = "compiled"

    def __init__(self, kernel: Kernel, waiting: Waiting) -> None:
        super().__init__(kernel, waiting)
        self._store: Store | None = None
        self._expected: dict[Path, Kind] = {}
        self._is_quiet, self._has_lost_constants = True, False

    def _load(self) -> Machine:
        if self._has_lost_constants:
            raise CompileError(_CONSTANTS_CHANGED)
        store, machine = self._mirror()
        while not store.suits(machine, payload := payload_for(machine, self._held)):
            self._held, self._store, self._expected[PAYLOAD] = self.waiting(), None, payload
            del machine
            store, machine = self._mirror()
        store.adopt(machine, self._held)
        self.programs |= {machine.key}
        self._settle_order(machine)
        return machine

    def _mirror(self) -> tuple[Store, Machine]:
        kernel, pulls = self.kernel, suits_pulling(self.kernel.post)
        if self._store is not None and pulls != (self._store.queue.outbox is not None):
            self._held, self._store = self.waiting(), None
        if self._store is None:
            self._store = Store(Queue(kernel, Outbox(kernel.post) if pulls else None))
        kernel.use(self._store.queue)
        return self._store, Machine(kernel, ENTRIES, self._expected, self.may_compile)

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

    def _loaded(self) -> Machine | None:
        """The Machine, unless Python has changed what it works on."""
        machine = self._machine
        if machine is not None and machine.have_constants_changed():
            self.rest()
            # Set after resting, since a rest between runs forgives the change.
            self._has_lost_constants = True
        elif machine is not None and machine.mirror.has_python_changed_any():
            self.rest()
        return self._machine

    def _call(self, machine: Machine, command: int, first: int, second: int = 0) -> int:
        result = machine(command, first, second)
        machine.mirror.update_shown()
        return result

    def _take_on(self, numbers: list[int]) -> None:
        if (machine := self._loaded()) is not None:
            if machine.replace_agents(numbers):
                self._settle_order(machine)
            else:
                self.rest()

    def notes(self) -> list[str]:
        is_promised = any(
            "quiet" in vars(cls.on_message) for cls in {type(agent) for agent in self.kernel.agents}
        )
        return [_NOT_QUIET] if is_promised and not self._is_quiet else []
