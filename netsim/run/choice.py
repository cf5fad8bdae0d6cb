"""The one place that chooses an engine. The choice changes how long a run takes, and never its result."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from netsim.core.errors import CompileError, InputError, suggest
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import Kernel

if TYPE_CHECKING:
    from netsim.engines.simpy import SimpyEngine

ENGINES = ("auto", "simpy", "hybrid", "compiled", "live")
# About as many events as SimPy gets through while a compiled program loads, and while a compiled run starts.
WORTH_COMPILING, _WORTH_MIRRORING = 100_000, 2_000

log = logging.getLogger("netsim")
_events_asked: weakref.WeakKeyDictionary[type, float] = weakref.WeakKeyDictionary()
"""For each class of agent, over all the runs of this process."""


def check_engine(name: str) -> str:
    if name not in ENGINES:
        raise InputError(f"there is no engine {name!r}. {suggest(name, ENGINES)}")
    return name


class Choice:
    """`on_change` is given each engine that takes over."""

    def __init__(
        self, wanted: str, kernel: Kernel, stops: Stops, on_change: Callable[[Engine], None]
    ) -> None:
        self.remarks: list[str] = []
        self._kernel, self._stops, self._on_change = kernel, stops, on_change
        self._wanted = wanted
        self._reason_for_simpy = ""
        self.engine = Engine(kernel, Waiting([], []))
        on_change(self.engine)

    def want(self, name: str) -> None:
        if (check_engine(name) == "live") != (self._wanted == "live"):
            raise InputError("a run cannot move to or from the live engine")
        if self._reason_for_simpy and name not in ("auto", "simpy"):
            raise InputError(f"{self._reason_for_simpy} on the simpy engine only, not on {name}")
        self._wanted = "simpy" if self._reason_for_simpy else name

    def simpy(self, reason: str) -> SimpyEngine:
        """Move to SimPy for good. `reason` says who needs it, as in "coroutine agents run"."""
        from netsim.engines.simpy import SimpyEngine

        if self._wanted not in ("auto", "simpy"):
            raise InputError(f"{reason} on the simpy engine only, not on {self._wanted}")
        self._wanted, self._reason_for_simpy = "simpy", reason
        self._move_to("simpy")
        assert isinstance(self.engine, SimpyEngine)
        return self.engine

    def prepare(self, length: int) -> None:
        """Make ready the engine for a run of this many nanoseconds."""
        name = self._wanted
        if name == "auto":
            name = "compiled" if self._is_worth_compiling(length) else "simpy"
        try:
            self._move_to("simpy" if name == "compiled" and not self._kernel.count else name)
            self.engine.load()
        except CompileError as error:
            self._give_up(error)

    def run(self, until: int, progress: Callable[[], None]) -> None:
        try:
            self.engine.run(until, self._stops, progress)
        except CompileError as error:
            if self.engine.name != "compiled":
                raise
            self._give_up(error)
            self.engine.run(until, self._stops, progress)

    def _is_worth_compiling(self, length: int) -> bool:
        kernel = self._kernel
        if self.engine.name == "compiled" or not kernel.count:
            return bool(kernel.count)
        events = length * (kernel.count + len(kernel.post.targets)) / kernel.clock.slot_length
        cls = type(kernel.agents[0])
        _events_asked[cls] = total = _events_asked.get(cls, 0) + events
        return (
            total >= WORTH_COMPILING
            and events >= _WORTH_MIRRORING
            and all(each.compiles for each in kernel.agents)
        )

    def _give_up(self, error: CompileError) -> None:
        if self._wanted == "compiled":
            gap = "\n" if "\n" in str(error) else " "
            raise CompileError(f'{error}{gap}To run it as it is, leave out engine="compiled".') from None
        self._wanted = "simpy"
        self._move_to("simpy")
        self.remarks.append(f"This ran on the slower simpy engine, because it did not compile: {error}")
        log.warning(self.remarks[-1])

    def _move_to(self, name: str) -> None:
        if name == self.engine.name:
            return
        kernel, waiting = self._kernel, self.engine.waiting()
        before = self.engine
        if name == "simpy":
            from netsim.engines.simpy import SimpyEngine

            self.engine = SimpyEngine(kernel, waiting, self._stops)
        elif name == "compiled":
            from netsim.engines.compiled.engine import CompiledEngine

            self.engine = CompiledEngine(kernel, waiting)
        elif name == "hybrid":
            from netsim.engines.hybrid.engine import HybridEngine

            self.engine = HybridEngine(kernel, waiting)
        else:
            from netsim.engines.live import LiveEngine

            self.engine = LiveEngine(kernel, waiting)
        self.engine.compile_seconds, self.engine.programs = before.compile_seconds, before.programs
        self._on_change(self.engine)
