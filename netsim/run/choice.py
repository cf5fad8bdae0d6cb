"""The one place that chooses an engine. The choice changes how long a run takes, and never its result."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.core.errors import CompileError, InputError, NotCached, suggest
from netsim.core.hints import NEEDS_PYTHON
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.kernel.kernel import Kernel
from netsim.run.experience import Adviser, Status

if TYPE_CHECKING:
    from netsim.engines.simpy import Environment, SimpyEngine

ENGINES = ("auto", "simpy", "hybrid", "compiled", "live")
MACHINE_ENGINES = "hybrid", "compiled"
# Past this many slots times nodes, a rerun is worth loading the hybrid engine for.
_LONG_RERUN = 200_000
_ADVICE_EVERY = 0.01

log = logging.getLogger("netsim")


def check_engine(name: str) -> str:
    if name not in ENGINES:
        raise InputError(f"there is no engine {name!r}. {suggest(name, ENGINES)}")
    return name


def _make(
    name: str, kernel: Kernel, waiting: Waiting, stops: Stops, env: Environment | None = None
) -> Engine:
    if name == "simpy":
        from netsim.engines.simpy import SimpyEngine

        return SimpyEngine(kernel, waiting, stops, env)
    if name == "hybrid":
        from netsim.engines.hybrid.engine import HybridEngine

        return HybridEngine(kernel, waiting)
    if name == "compiled":
        from netsim.engines.compiled.engine import CompiledEngine

        return CompiledEngine(kernel, waiting)
    from netsim.engines.live import LiveEngine

    return LiveEngine(kernel, waiting)


class Choice:
    """`on_change` is given each engine that takes over."""

    def __init__(
        self, wanted: str, kernel: Kernel, stops: Stops, on_change: Callable[[Engine], None]
    ) -> None:
        self._kernel, self._stops, self._on_change = kernel, stops, on_change
        self._wanted = wanted
        self._reason_for_simpy = ""
        self.early_env: Environment | None = None
        self.engine = Engine(kernel, Waiting([], []))
        on_change(self.engine)

    @cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self._kernel)

    @cached_property
    def _first_types(self) -> dict[tuple[type, str], type]:
        """As of the first run that is left to `auto`. A program that is made later must suit those too."""
        agents = {type(each): each for each in self._kernel.agents[:100]}
        return {(cls, name): type(x) for cls, agent in agents.items() for name, x in vars(agent).items()}

    def simpy(self, reason: str) -> SimpyEngine:
        """Move to SimPy for good. `reason` says who needs it, as in "coroutine agents run"."""
        from netsim.engines.simpy import SimpyEngine

        self._settle_on_simpy(reason)
        self._move_to("simpy")
        assert isinstance(self.engine, SimpyEngine)
        return self.engine

    def env_in_mid_run(self, reason: str) -> Environment:
        """The environment with which SimPy will take over, as soon as the present engine has given way."""
        from netsim.engines.simpy import Environment

        if self.early_env is None:
            self._settle_on_simpy(reason)
            self.early_env = Environment(self.engine.now)
            self.engine.give_way()
        return self.early_env

    def _settle_on_simpy(self, reason: str) -> None:
        if self._wanted not in ("auto", "simpy"):
            raise InputError(f"{reason} on the simpy engine only, not on {self._wanted}")
        self._wanted, self._reason_for_simpy = "simpy", reason

    def prepare(self, wanted: str | None, length: int) -> None:
        """Make ready an engine for a run of this many nanoseconds. What is `wanted` holds from now on."""
        name = self._wanted if wanted is None else check_engine(wanted)
        if (name == "live") != (self._wanted == "live"):
            raise InputError("a run cannot move to or from the live engine")
        if self._reason_for_simpy and name not in ("auto", "simpy"):
            raise InputError(f"{self._reason_for_simpy} on the simpy engine only, not on {name}")
        if self._reason_for_simpy or (not self._kernel.count and name != "live"):
            self._move_to("simpy")
        elif name == "auto":
            self._follow_advice(length)
        else:
            self._move_to(name)
            self.engine.may_compile, self.engine.understudy = True, None
            try:
                self.engine.load()
            except CompileError as error:
                raise self._refusal(error) from None
        self._wanted = "simpy" if self._reason_for_simpy else name

    def run(self, until: int, progress: Callable[[], Any]) -> None:
        # A run that diverges overflows, and is reported as such.
        with np.errstate(over="ignore", invalid="ignore"):
            while True:
                if self._reason_for_simpy:
                    self._move_to("simpy")
                try:
                    self._run_a_while(until, progress)
                except CompileError as error:
                    if self.engine.name not in MACHINE_ENGINES or self.engine.is_loaded:
                        raise
                    if self._wanted in MACHINE_ENGINES:
                        raise self._refusal(error) from None
                    if self.engine.name != "compiled" or self._kernel.usher is None:
                        self._adviser.barred_for_good.add(self.engine.name)
                    log.info("The %s engine gave up, and Python goes on: %s", self.engine.name, error)
                else:
                    if self.engine.now >= until or self._stops.halted:
                        return
                if self._wanted == "auto":
                    self._follow_advice(until - self.engine.now)

    def _run_a_while(self, until: int, progress: Callable[[], Any]) -> None:
        """To the end, or until another engine looks better."""
        engine = self.engine
        if self._wanted != "auto" or not self._kernel.count:
            return engine.run(until, self._stops, progress)
        mark = time.perf_counter(), engine.now

        def take_stock(is_over: bool = False) -> None:
            nonlocal mark
            if not is_over:
                progress()
            if is_over or time.perf_counter() - mark[0] > _ADVICE_EVERY:
                self._adviser.has_run(engine.name, time.perf_counter() - mark[0], engine.now - mark[1])
                mark = time.perf_counter(), engine.now
                is_free = self._wanted == "auto" and not is_over
                if is_free and self._adviser.advice(engine.name, until - engine.now)[0] != engine.name:
                    engine.recall()

        engine.run(until, self._stops, take_stock)
        take_stock(is_over=True)

    def _follow_advice(self, length: int) -> None:
        first_types = self._first_types
        while True:
            name, may_compile = self._adviser.advice(self.engine.name, length)
            self._move_to(name)
            if name not in MACHINE_ENGINES:
                return
            if name == "compiled":
                # It is idle. The next pause hires another, and Python then takes over.
                self._kernel.usher = None
            engine, started, status = self.engine, time.perf_counter(), Status.READY
            engine.may_compile, engine.first_types = may_compile, first_types
            engine.understudy = self._understudy
            is_meant = False
            try:
                engine.load()
            except CompileError as error:
                is_meant = NEEDS_PYTHON in str(error)
                status = Status.UNCACHED if isinstance(error, NotCached) else Status.REFUSED
            is_news = self._adviser.has_tried(name, status, time.perf_counter() - started)
            if status == Status.READY:
                engine.may_compile = True
                return
            if is_news and status == Status.REFUSED and name == "compiled" and not is_meant:
                agent = type(self._kernel.agents[0]).__name__
                log.warning('%s does not compile, and so runs as Python. engine="compiled" says why.', agent)

    def _understudy(self, waiting: Waiting, stops: Stops, length: int) -> Engine:
        """A Python engine to run again so much of what compiled code has run."""
        kernel = self._kernel
        if length / kernel.clock.slot_length * kernel.count > _LONG_RERUN:
            try:
                (engine := _make("hybrid", kernel, waiting, stops)).load()
                return engine
            except CompileError:
                pass
        return _make("simpy", kernel, waiting, stops)

    def _refusal(self, error: CompileError) -> CompileError:
        gap = "\n" if "\n" in str(error) else " "
        return CompileError(f'{error}{gap}To run it as it is, leave out engine="{self.engine.name}".')

    def _move_to(self, name: str) -> None:
        if name != (before := self.engine).name:
            self.engine = _make(name, self._kernel, before.waiting(), self._stops, self.early_env)
            self.engine.compile_seconds, self.engine.programs = before.compile_seconds, before.programs
            self._on_change(self.engine)
