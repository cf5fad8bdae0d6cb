"""A protocol on a network, run in steps, with faults in between."""

from __future__ import annotations

import logging
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from netsim.core.agent import Agent, Node
from netsim.core.errors import CompileError, InputError, SimulationError, suggest
from netsim.core.random import stream_key
from netsim.core.time import MAX_SECONDS, Clock, check_seconds, nanoseconds
from netsim.kernel.backlog import Backlog
from netsim.kernel.kernel import Kernel
from netsim.kernel.post import Post
from netsim.network.addresses import address_of
from netsim.network.faults import Fault
from netsim.network.model import check_count, check_number
from netsim.network.network import Network
from netsim.network.topology import NodeRef
from netsim.run.agenda import Agenda
from netsim.run.inside import Inside, measuring_methods, outside
from netsim.run.population import AgentBuilder
from netsim.run.protocol import JustAgents, Protocol
from netsim.run.recorder import MAX_RECORDS, Recorder
from netsim.run.result import Result
from netsim.run.verbs import FaultVerbs

if TYPE_CHECKING:
    from netsim.engines.simpy import Environment

ENGINES = ("auto", "simpy", "compiled", "live")
# About as many events as SimPy gets through while a compiled program loads.
WORTH_COMPILING = 100_000
RECOVERED_BELOW = 0.01
MEMORY_LIMIT = 2 * 2**30

log = logging.getLogger("netsim")


def run_length(
    protocol: Protocol, slots: int | None, duration: float | None, record_every: float | None, start: int = 0
) -> int:
    """The length of a run in nanoseconds, checked against the limits."""
    slot = nanoseconds(protocol.slot)
    if slots is None and duration is None:
        slots = protocol.default_slots()
    if (slots is None) == (duration is None):
        raise InputError("give the length of the run as slots or as duration, and not both")
    length = (
        check_count("slots", slots) * slot
        if duration is None
        else nanoseconds(check_seconds("duration", duration))
    )
    if start + length + slot > nanoseconds(MAX_SECONDS):
        raise InputError(f"the run would pass the limit of {MAX_SECONDS:g} simulated seconds (145 years)")
    if record_every and (start + length) / 1e9 / record_every > MAX_RECORDS:
        raise InputError(f"the history would pass the limit of {MAX_RECORDS:,} rows; raise record_every")
    return length


class Simulation(FaultVerbs):
    """`protocol` is a Protocol, an Agent class, a function from Node to Agent, or None for no agents.

    Times are in seconds. The history is log-spaced, unless `record_every` sets an interval. `memory_limit`
    bounds the bytes of the messages and timers that wait at one time. A run has recovered from a fault once
    its error, or with no truth its disagreement, is at most `recovered_below`.
    """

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
    ) -> None:
        started = time.perf_counter()
        if engine not in ENGINES:
            raise InputError(f"there is no engine {engine!r}. {suggest(engine, ENGINES)}")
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
        self.protocol = protocol.bind(self.network, self.slot)
        self._wanted_engine = engine
        self._engine: Any = None
        self._builder = AgentBuilder(self.protocol)
        stacks = self.network.stacks(self.slot, seed, replication)
        with self.inside:
            self._kernel = self._build_kernel(has_agents, trace, check_count("memory_limit", memory_limit))
        self._kernel.post.use(stacks)
        # Coroutine agents bring their own event loop, so that this module needs no asyncio.
        self._attach_loop = next(
            (cls.attach_loop for cls in {*map(type, self._kernel.agents)} if hasattr(cls, "attach_loop")),
            None,
        )
        if self._attach_loop and engine not in ("auto", "simpy"):
            raise InputError(f"coroutine agents run on the simpy engine only, not on {engine}")
        every = (
            None
            if record_every is None
            else nanoseconds(check_seconds("record_every", record_every, positive=True))
        )
        self._record_every = record_every
        with self.inside:
            self._recorder = Recorder(self._kernel, self.protocol, every)
        self._agenda = Agenda(self._recorder, stacks, check_number("recovered_below", recovered_below))
        measuring_methods(self._recorder, "state", "metrics", "notice_changes")
        measuring_methods(self._agenda, "observe")
        for fault in faults:
            self._agenda.schedule(fault)
            self._recorder.has_faults = True
        self._last_result: Callable[[], Result | None] = lambda: None
        self._running = False
        self._remarks: list[str] = []
        self._timing = {"setup": time.perf_counter() - started, "compile": 0.0, "run": 0.0}

    def _build_kernel(self, has_agents: bool, trace: bool, memory_limit: int) -> Kernel:
        topology, clock = self.network.topology, Clock(nanoseconds(self.slot))

        def key(purpose: str) -> int:
            return stream_key(self.seed, self.replication, purpose)

        no_scheduler_yet: Any = None
        post = Post(topology, key("links"), clock, Backlog(topology, memory_limit), no_scheduler_yet, trace)
        if (world := self.protocol.world()) is not None:
            world.key = key("world")
        agents = self._builder.all() if has_agents else []
        return Kernel(agents, world, post, self.network.started_crashes(self.slot), key("agents"))

    @property
    def agents(self) -> list[Any]:
        """The agents, which may be read and changed between runs."""
        self._detach_result()
        return self._kernel.agents[: self._kernel.count]

    @property
    def world(self) -> Any:
        self._detach_result()
        return self._kernel.world

    @property
    def now(self) -> float:
        return self._now / 1e9

    @property
    def _now(self) -> int:
        return 0 if self._engine is None else self._engine.now

    @property
    def env(self) -> Environment:
        """The SimPy environment, in seconds, for processes of your own. Using it selects `simpy`."""
        if self._engine is None and self._wanted_engine in ("auto", "simpy"):
            self._start_simpy()
            self._apply_verbs()
        if self._engine is None or self._engine.name != "simpy":
            raise InputError('this needs the SimPy environment; make the Simulation with engine="simpy"')
        self._wanted_engine = "simpy"
        return self._engine.env

    @property
    def engine(self) -> Any:
        """The engine, or None until the first run has chosen it."""
        return self._engine

    @property
    def has_faults_to_come(self) -> bool:
        return self._agenda.has_faults_to_come

    def address(self, node: NodeRef) -> str:
        """The IPv4 address that a node has on the simulated-time asyncio loop."""
        return address_of(self.network.topology.index(node))

    def metrics(self) -> dict[str, float]:
        """The metrics at this moment. Quicker than `result().metrics`."""
        if self._engine is None or self._engine.name != "simpy":
            return self.result().metrics
        with self.inside.aside():
            return self._recorder.metrics(self._recorder.state())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Held by whatever advances the simulation. An error inside leaves it stopped part-way."""
        self._check_not_running()
        self._detach_result()
        started, self._running = time.perf_counter(), True
        with self.inside:
            yield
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
        progress: Callable[[float], None] | None = None,
    ) -> Result:
        """Run on for a number of slots or of seconds. `progress` is called with the share that is done."""
        self._check_not_running()
        start, until = (
            self._now,
            self._now + run_length(self.protocol, slots, duration, self._record_every, self._now),
        )
        self._detach_result()
        self._prepare_engine(until - start)
        results: list[Result] = []
        with self.running():
            self._engine.run(
                until,
                self._agenda,
                lambda: results.append(self._result()),
                lambda: outside(progress)((self._now - start) / (until - start)) if progress else None,
            )
        if self._attach_loop:
            # Coroutine agents are unwound when this Simulation is dropped, which must not show in the result.
            self._detach_result()
        results[0].timing = dict(self._timing)
        return results.pop()

    def _prepare_engine(self, length: int) -> None:
        started, compiled_before = time.perf_counter(), self._timing["compile"]
        if self._engine is not None and self._engine.name == "compiled":
            self._engine.load(self._may_forget())
        elif self._kernel.count and (self._wanted_engine == "compiled" or self._is_worth_compiling(length)):
            self._start_compiled()
        elif self._engine is None and self._wanted_engine == "live":
            from netsim.engines.live import LiveEngine

            self._adopt(LiveEngine(self._kernel, self._builder.one))
        if self._engine is None:
            self._start_simpy()
        self._timing["compile"] = self._engine.compile_seconds
        self._timing["setup"] += time.perf_counter() - started - (self._timing["compile"] - compiled_before)

    def _is_worth_compiling(self, length: int) -> bool:
        topology = self.network.topology
        events_per_nanosecond = (topology.nodes + topology.arcs) / self._kernel.clock.slot_length
        return (
            self._wanted_engine == "auto"
            and (self._now + length) * events_per_nanosecond >= WORTH_COMPILING
            # Each compiled run costs about as much to start as this many events on SimPy.
            and length * events_per_nanosecond >= 1000
            and all(agent.compiles for agent in self._kernel.agents)
        )

    def _may_forget(self) -> Any:
        crashes = self.network.crashes
        return range(self._kernel.count) if crashes and crashes.forgets else sorted(self._agenda.may_forget)

    def _start_compiled(self) -> None:
        """Compile, and take over from SimPy if `auto` began there."""
        from netsim.engines.compiled.engine import CompiledEngine

        engine = CompiledEngine(self._kernel, self._builder.one)
        try:
            engine.load(self._may_forget())
            if self._engine is not None:
                engine.adopt(*self._engine.waiting())
        except CompileError as error:
            del self._kernel.agents[self._kernel.count :]
            if self._wanted_engine == "compiled":
                raise
            self._wanted_engine = "simpy"
            self._kernel.use(self._engine)
            self._remarks.append(f"This ran on the slower simpy engine, because it did not compile: {error}")
            log.warning(self._remarks[-1])
        else:
            self._adopt(engine)

    def _start_simpy(self) -> None:
        from netsim.engines.simpy import SimpyEngine

        self._adopt(SimpyEngine(self._kernel, self._builder.one, self._agenda))
        self._engine.env.run = self.inside(self._engine.env.run)
        if self._attach_loop:
            self._attach_loop(self)

    def _adopt(self, engine: Any) -> None:
        self._engine = self._agenda.engine = self._recorder.engine = self.inside.clock = engine

    @outside
    def _detach_result(self) -> None:
        if (result := self._last_result()) is not None:
            self._last_result = lambda: None
            result.detach([self, self._engine, getattr(self._engine, "env", None)])

    def result(self) -> Result:
        """The run so far. Scripts and SimPy processes may call this while it runs."""
        if self._engine is None or self._engine.name != "simpy":
            return self.run(0)
        result = self._result()
        self._detach_result()
        return result

    def _result(self) -> Result:
        with self.inside.aside():
            result = Result(self._recorder, self._agenda, self._remarks, self._timing)
        self._detach_result()
        self._last_result = weakref.ref(result)
        return result

    def _apply_verbs(self) -> None:
        """On `simpy` a verb acts at once; otherwise as the next run begins, which is the same instant."""
        if self._engine is not None and self._engine.name == "simpy":
            self._detach_result()
            with self.inside:
                self._agenda.catch_up()
            self._engine.arm()
