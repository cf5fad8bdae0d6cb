"""A protocol on a network, run in steps, with faults in between."""

from __future__ import annotations

import math
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from netsim.core.agent import Agent, Node
from netsim.core.blocks import contextmanager
from netsim.core.errors import CompileError, InputError, SimulationError
from netsim.core.notebook import NODE
from netsim.core.time import check_seconds, nanoseconds
from netsim.engines.engine import Engine
from netsim.network.addresses import address_of
from netsim.network.faults import Fault
from netsim.network.model import check_count, check_number
from netsim.network.network import Network
from netsim.network.topology import NodeRef
from netsim.run.agenda import Agenda
from netsim.run.assembly import assemble
from netsim.run.choice import MACHINE_ENGINES, Choice, check_engine
from netsim.run.failure import plan_for_replay
from netsim.run.inside import Inside, measuring_methods, outside
from netsim.run.invariant import checker, has_invariant
from netsim.run.length import run_length
from netsim.run.protocol import JustAgents, Protocol
from netsim.run.recorder import Recorder
from netsim.run.result import Result
from netsim.run.verbs import FaultVerbs
from netsim.run.writing import Writing

if TYPE_CHECKING:
    from netsim.engines.simpy import Environment, SimpyEngine

RECOVERED_BELOW = 0.01
MEMORY_LIMIT = 2 * 2**30
_COROUTINES, _SCRIPTS = "coroutine agents run", "sim.env and scripts work"


def _follow(agenda: Agenda, inside: Inside, engine: Engine) -> None:
    agenda.engine = agenda.recorder.engine = inside.clock = agenda.recorder.kernel.notebook.clock = engine
    engine.measuring = inside.aside


class Simulation(FaultVerbs, Writing):
    """One run of a protocol on a network.

    `protocol` is a Protocol, an Agent class, a function from Node to Agent, or None for no agents.

    Times are in seconds. The history is log-spaced, unless `record_every` sets an interval. `memory_limit`
    bounds the bytes of the messages and timers that wait at one time. A run has recovered from a fault once
    its error, or with no truth its disagreement, is at most `recovered_below`.
    """

    ends_by = math.inf
    """A script that still waits after so many seconds fails with `netsim.aio.Overdue`."""

    def __init__(
        self,
        network: Network,
        protocol: Protocol | type[Protocol] | Callable[[Node], Agent] | None = None,
        *,
        slot: float | None = None,
        seed: int = 0,
        replication: int = 0,
        engine: str = "auto",
        faults: Sequence[Fault] = (),
        record_every: float | None = None,
        recovered_below: float = RECOVERED_BELOW,
        trace: bool = False,
        memory_limit: int = MEMORY_LIMIT,
        _is_bound: bool = False,
    ) -> None:
        started = time.perf_counter()
        check_engine(engine)
        engine, trace, self._watched_from = plan_for_replay(engine, trace)
        self.network = network if isinstance(network, Network) else Network(network)
        has_agents = protocol is not None
        if isinstance(protocol, type) and issubclass(protocol, Protocol):
            protocol = protocol()
        if not isinstance(protocol, Protocol):
            if has_agents and not callable(protocol):
                raise InputError(f"the protocol must be a Protocol or an Agent class, not {protocol!r}")
            protocol = JustAgents.model_construct(make=protocol)
        self.slot = check_seconds("slot", protocol.default_slot() if slot is None else slot, positive=True)
        self.seed, self.replication = check_count("seed", seed), check_count("replication", replication)
        self.inside = Inside(self.seed, self.replication, real_time=engine == "live")
        """Held wherever the user's code is called, to give it this run's clock and chance."""
        # Only a Scenario knows that no earlier run has left anything in a bound protocol.
        if not _is_bound:
            with Inside(self.seed, self.replication, real_time=True, stream="@load"):
                protocol = protocol.bind(self.network, self.slot)
        self.protocol: Protocol = protocol
        every = (
            None
            if record_every is None
            else nanoseconds(check_seconds("record_every", record_every, positive=True))
        )
        self._record_every = record_every
        self.stacks = stacks = self.network.stacks(self.slot, seed, replication)
        with self.inside:
            self._kernel = assemble(
                self.network, protocol, self.slot, self.inside, (self.seed, self.replication),
                has_agents=has_agents, trace=trace, memory_limit=check_count("memory_limit", memory_limit),
            )  # fmt: skip
            self._recorder = Recorder(self._kernel, self.protocol, every)
        self._kernel.post.use(stacks)
        self._agenda = Agenda(self._recorder, stacks, check_number("recovered_below", recovered_below))
        if has_invariant(self.protocol):
            self._kernel.hire_usher().invariant = checker(self._recorder)
        measuring_methods(self._recorder, "state", "metrics", "notice_changes")
        measuring_methods(self._agenda, "measure")
        self._choice = Choice(engine, self._kernel, self._agenda, partial(_follow, self._agenda, self.inside))
        for fault in faults:
            self._agenda.schedule(fault)
            self._recorder.has_faults = True
        self._last_result: Callable[[], Result | None] = lambda: None
        self._running = False
        # Coroutine agents bring their own event loop, so that this module needs no asyncio.
        loops = {getattr(cls, "attach_loop", None) for cls in {*map(type, self._kernel.agents)}} - {None}
        self._attach_loop: Any = loops.pop() if loops else None
        self._simpy: SimpyEngine | None = None
        if self._attach_loop and engine not in ("auto", "simpy"):
            self._choice.simpy(_COROUTINES)
        self._timing = {"setup": time.perf_counter() - started, "compile": 0.0, "run": 0.0}

    @property
    def agents(self) -> list[Any]:
        """The agents, which may be read and changed between runs."""
        self._detach_result()
        self.engine.refresh()
        return self._kernel.agents[:]

    @property
    def world(self) -> Any:
        """The protocol's world."""
        self._detach_result()
        self.engine.refresh(self._kernel.world)
        return self._kernel.world

    @property
    def now(self) -> float:
        """The simulated seconds since the start."""
        return self.engine.now / 1e9

    @property
    def engine(self) -> Engine:
        return self._choice.engine

    @property
    def env(self) -> Environment:
        """The SimPy environment, in seconds, for processes of your own. Using it selects `simpy`."""
        if self._running and self.engine.name in MACHINE_ENGINES:
            return self._choice.env_in_mid_run(_SCRIPTS)
        return self.on_simpy().env

    def on_simpy(self) -> SimpyEngine:
        """Move to the `simpy` engine, and stay there."""
        if self._simpy is None:
            if self._running and self.engine.name in MACHINE_ENGINES:
                raise SimulationError('this needs SimPy in mid-run; make the Simulation with engine="simpy"')
            self._simpy = self._choice.simpy(_COROUTINES if self._attach_loop else _SCRIPTS)
            self._simpy.env.run = self.inside(self._simpy.env.run)  # type: ignore[method-assign]
            if self._attach_loop:
                self._attach_loop(self)
        return self._simpy

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        # A copy would part each array from its views, and go on to give wrong numbers.
        raise TypeError("a Simulation cannot be copied or pickled. Make another with the same seed")

    @property
    def has_faults_to_come(self) -> bool:
        return self._agenda.has_faults_to_come

    def address(self, node: NodeRef) -> str:
        """The IPv4 address that a node has on the simulated-time asyncio loop."""
        return address_of(self.network.topology.index(node))

    def metrics(self) -> dict[str, float]:
        """The metrics at this moment. Quicker than `result().metrics`."""
        with self.inside.aside():
            return self._recorder.metrics(self._recorder.state())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Held by whatever advances the simulation. An error inside leaves it stopped part-way."""
        self._check_not_running()
        self._detach_result()
        started, self._running = time.perf_counter(), True
        # This may be called from a task of another simulation.
        token = NODE.set(None)
        try:
            with self.inside:
                yield
        except Exception as error:
            if not isinstance(error, CompileError):
                self.failure(error)
            raise
        finally:
            NODE.reset(token)
        self._running = False
        self._timing["run"] += time.perf_counter() - started

    def _check_not_running(self) -> None:
        if self._running:
            raise SimulationError(
                "this simulation is running, or was stopped part-way; make a new one. "
                "(In a script, let time pass with `await asyncio.sleep(seconds)`.)"
            )

    def run(
        self,
        slots: int | None = None,
        *,
        duration: float | None = None,
        engine: str | None = None,
        progress: Callable[[float], None] | None = None,
    ) -> Result:
        """Run on for a number of slots or of seconds, from now on with `engine` if it is given.

        `progress` is called with the share that is done.
        """
        self._check_not_running()
        start = self.engine.now
        length = run_length(self.protocol, slots, duration, self._record_every, start)
        self._detach_result()
        self._kernel.notice_handlers()
        self._prepare_engine(engine, length)
        tell = outside(progress) if progress else None
        compiled_before = self.engine.compile_seconds
        with self.running():
            try:
                self._recorder.notice_changes()
                if length and self._kernel.is_open:
                    # Within a slot, faults that are due come before what a verb has just sent.
                    self._agenda.act()
                if self._watched_from < start + length:
                    self._choice.run(max(start, self._watched_from), lambda: None)
                    self._choice.simpy(_SCRIPTS)
                self._choice.run(start + length, lambda: tell and tell((self.engine.now - start) / length))
                result = self._result()
            finally:
                self.engine.rest()
        if self._choice.early_env:
            self.on_simpy()
        self._timing["compile"] = self.engine.compile_seconds
        self._timing["run"] -= self.engine.compile_seconds - compiled_before
        if self._attach_loop:
            # Coroutine agents are unwound when this Simulation is dropped, which must not show in the result.
            self._detach_result()
        result.timing = dict(self._timing)
        return result

    def _prepare_engine(self, wanted: str | None, length: int) -> None:
        started, compiled_before = time.perf_counter(), self.engine.compile_seconds
        if self._attach_loop:
            self.on_simpy()
        self._choice.prepare(wanted, length)
        self._timing["compile"] = self.engine.compile_seconds
        self._timing["setup"] += time.perf_counter() - started - (self._timing["compile"] - compiled_before)

    @outside
    def _detach_result(self) -> None:
        if (result := self._last_result()) is not None:
            self._last_result = lambda: None
            result.detach([self, self.engine, self._simpy and self._simpy.env])

    def result(self) -> Result:
        """The run so far. Scripts and SimPy processes may call this while it runs."""
        if self.engine.name == "none":
            return self.run(0)
        self.engine.refresh()
        result = self._result()
        self._detach_result()
        return result

    def _result(self) -> Result:
        chance = partial(Inside, self.seed, self.replication, real_time=True, stream="@theory")
        with self.inside.aside():
            result = Result(self._recorder, self._agenda, self._timing, chance, (self.seed, self.replication))
        self._detach_result()
        self._last_result = weakref.ref(result)
        return result

    @contextmanager
    def _stepping_in(self) -> Iterator[None]:
        self._detach_result()
        self.engine.rest()
        with self.inside:
            self._recorder.notice_changes()
            try:
                yield
            except Exception as error:
                if not isinstance(error, InputError):
                    self.failure(error)
                raise
        self.engine.heed_stops()
