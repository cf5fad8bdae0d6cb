"""The engine whose Machine holds the agents too.

Whatever Python can see of their state is kept up to date. If Python changes any of that, the engine rests.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from netsim.compiler.columns import Path, room_for_numbers
from netsim.compiler.kinds import Kind
from netsim.compiler.machine import PAYLOAD, BareMachine, Machine
from netsim.core.errors import CompileError, NetsimError
from netsim.core.hints import NEEDS_PYTHON
from netsim.engines.compiled.driver import Driver, reach_for
from netsim.engines.compiled.handover import Store, payload_for
from netsim.engines.compiled.outbox import Outbox, suits_pulling
from netsim.engines.compiled.queue import ADVANCE, ENTRIES, Queue
from netsim.engines.compiled.rerun import STRICTER, Diverged, Rerun
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import PAUSE, Kernel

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
    _machine: Machine | None

    def __init__(self, kernel: Kernel, waiting: Waiting) -> None:
        super().__init__(kernel, waiting)
        self._store: Store | None = None
        self._expected: dict[Path, Kind] = {}
        self._is_quiet = self._was_seen = True
        self._rerun: Rerun | None = None
        self._obstacle = ""
        """Why the present run cannot go on compiled."""

    def _load(self) -> Machine:
        if self._obstacle:
            raise CompileError(self._obstacle)
        if need := self.kernel.needs_python():
            raise CompileError(f"{need} {NEEDS_PYTHON}.")
        if not self._expected:
            self._expected = room_for_numbers(type(self.kernel), self.first_types)
        saved = self.waiting() if self.understudy else None
        store, machine = self._mirror()
        while not store.suits(machine, payload := payload_for(machine, self._held)):
            self._held, self._store, self._expected[PAYLOAD] = self.waiting(), None, payload
            del machine
            store, machine = self._mirror()
        self._rerun = None if saved is None else Rerun(self.kernel, machine, saved)
        store.adopt(machine, self._held)
        self._was_seen = True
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
        return self._store, Machine(kernel, reach_for(kernel, ENTRIES), self._expected, self.may_compile)

    def _settle_order(self, machine: Machine) -> None:
        assert self._store is not None
        self._is_quiet = machine.is_quiet
        machine.mirror.number(self._store.queue, "is_quiet").value = self._is_quiet

    def rest(self) -> None:
        self._obstacle, self._rerun = "", None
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
            if not self._was_seen:
                self._machine.mirror.update_shown()
            self._machine.show(only)
            self._was_seen = True
            if self._rerun and only is not self.kernel.post:
                self._rerun.note_shown()

    def _loaded(self) -> Machine | None:
        """The Machine, unless Python has changed what it works on."""
        machine = self._machine if self._was_seen else None
        if machine is not None and machine.have_constants_changed():
            self.rest()
            # Set after resting, since a rest between runs forgives the change.
            self._obstacle = _CONSTANTS_CHANGED
        elif machine is not None and (
            machine.mirror.has_python_changed_any() or (self._rerun and self._rerun.is_outdated())
        ):
            self.rest()
        return self._machine

    def _advance(self, stops: Stops, progress: Callable[[], None]) -> None:
        if self._rerun:
            self._rerun.note_stop(self.now)
        super()._advance(stops, progress)

    def obey(self, command: int, target: int) -> None:
        if command == PAUSE:
            self.rest()
        super().obey(command, target)

    def note_new_models(self) -> None:
        # A rerun could not repeat that, so it will start from here.
        if self._rerun:
            self.rest()

    def _call(self, machine: BareMachine, command: int, first: int, second: int = 0) -> int:
        rerun, now = self._rerun, self.now
        if rerun and command != ADVANCE:
            rerun.note_stop(now)
        try:
            result = machine(command, first, second)
        except STRICTER as error:
            if rerun is None or isinstance(error, NetsimError):
                raise
            self._go_back(rerun, error)
            if command != ADVANCE:
                Engine.obey(self, command, first)
            return 0
        # The user's code runs only after an order, or to build an agent. Other stops need show nothing.
        self._was_seen = command != ADVANCE or bool(self._forgotten.value)
        if self._was_seen:
            machine.mirror.update_shown()
            if rerun:
                rerun.note_shown()
        if rerun and command != ADVANCE:
            rerun.note_order(now, command, first)
        return result

    def _go_back(self, rerun: Rerun, error: Exception) -> None:
        """Leave the engine at rest, at the last stop, in the state that Python would have come to."""
        assert self.understudy is not None
        self._machine = self._store = self._rerun = None
        try:
            self._held = rerun.carry_out(self.understudy)
        except Diverged:
            raise error from None
        finally:
            self.kernel.use(self)
        self._obstacle = f"compiled code raised {error!r}"

    def _take_on(self, numbers: list[int]) -> None:
        if (machine := self._loaded()) is not None:
            if machine.replace_agents(numbers):
                if self._rerun:
                    self._rerun.note_agents(numbers)
                self._settle_order(machine)
            else:
                self.rest()

    def notes(self) -> list[str]:
        is_promised = any(
            "quiet" in vars(cls.on_message) for cls in {type(agent) for agent in self.kernel.agents}
        )
        return [_NOT_QUIET] if is_promised and not self._is_quiet else []
