"""What a run and its engine need of each other."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol

from netsim.kernel.kernel import PAUSE, RESUME, Kernel
from netsim.kernel.scheduler import Message, Timer


class Stops(Protocol):
    """The times at which Python steps in: to record the history, and to apply scripted faults."""

    halted: bool

    def next_stop(self) -> int: ...

    def observe(self) -> None:
        """Record, if a record is due. At a boundary, the slot has just closed."""

    def act(self) -> None:
        """Apply the faults that are due."""


class Waiting(NamedTuple):
    """The events that one engine hands to another."""

    messages: list[Message]
    timers: list[Timer]


class Engine:
    """As it stands, the engine of a run that is not under way: it takes faults, and holds what they cause."""

    name = "none"
    bytes_per_event = 400
    is_machine_code = False
    outbox: Any = None
    compile_seconds = 0.0
    programs: frozenset[str] = frozenset()
    """The key of each compiled program that has run."""
    measuring: Callable[[], AbstractContextManager[Any]] = nullcontext
    may_compile = True
    """If not, `load` raises NotCached in place of compiling."""
    first_types: Mapping[tuple[type, str], type] = MappingProxyType({})
    """What attributes of each class of agent held at first, for which a program should have room."""
    understudy: Callable[[Waiting, Stops, int], "Engine"] | None = None
    """Makes an engine to run again, for so many nanoseconds, what compiled code was too strict for."""
    is_loaded = False

    def __init__(self, kernel: Kernel, waiting: Waiting) -> None:
        self.kernel = kernel
        self._held = waiting
        kernel.use(self)
        kernel.notebook.journal.is_deaf = False

    @property
    def now(self) -> int:
        return self.kernel.clock.now

    def load(self) -> object:
        """Make ready to run. After a CompileError the engine is still at rest."""

    def run(self, until: int, stops: Stops, progress: Callable[[], None]) -> None:
        """Run to `until`, calling `progress` often. After a CompileError another engine can go on."""
        raise NotImplementedError

    def recall(self) -> None:
        """Have `run` return early, at the next moment at which another engine can take over."""

    def give_way(self) -> None:
        """Have `run` return at this very instant, before a SimPy process that began now would run."""

    def note_new_models(self) -> None:
        """A scripted change is about to put other models in force on some links."""

    def obey(self, command: int, target: int) -> None:
        """Call `Kernel.obey` at the present time."""
        kernel = self.kernel
        if command == PAUSE:
            kernel.hire_usher().paused[target] += 1
        elif command == RESUME:
            kernel.hire_usher().resume(target, kernel.net, kernel.started)
        else:
            kernel.obey(command, target)
            kernel.renew()

    def waiting(self) -> Waiting:
        """Every event that is not yet due. The kernel is then up to date, for another engine to take on."""
        return self._held

    def heed_stops(self) -> None:
        """The next stop may have come closer."""

    def refresh(self, only: Any = None) -> None:
        """From now on, keep Python's objects up to date: all of them, or `only` one and its parts."""

    def rest(self) -> None:
        """Leave the whole state of the run in Python's objects, which may then be changed in any way."""

    def report(self) -> dict[str, Any]:
        """Facts about the run that only this engine has."""
        return {}

    def notes(self) -> list[str]:
        return []

    def push_message(self, message: Message) -> None:
        self._held.messages.append(message)

    def push_timer(self, timer: Timer) -> None:
        self._held.timers.append(timer)

    def start_agents(self, kernel: Kernel) -> None:
        for agent in range(kernel.count):
            kernel.start_slot_of(agent)

    def end_agents(self, kernel: Kernel) -> None:
        for agent in range(kernel.count):
            kernel.end_slot_of(agent)

    def glimpse(self, kernel: Kernel, slot_end: int) -> None:
        with self.measuring():
            kernel.glimpse(slot_end)
