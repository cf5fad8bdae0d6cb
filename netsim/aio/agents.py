"""Agents that are written as one coroutine instead of handlers."""

from __future__ import annotations

import asyncio
import contextvars
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from netsim.aio.tasks import LIFE, NODE, Life, Shared
from netsim.core.agent import Agent
from netsim.core.context import Context
from netsim.core.errors import InputError, SimulationError
from netsim.core.time import check_seconds

if TYPE_CHECKING:
    from netsim.aio.loop import SimulatedLoop
    from netsim.run.simulation import Simulation

MAX_UNREAD = 1_000_000


class Received(NamedTuple):
    sender: int
    payload: Any


class _Silence:
    """Stands in for the post and the timers while a crashed agent unwinds, so that it has no last words."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: 0


class AsyncContext(Context, Shared):
    """The `net` of a coroutine agent: a Context of its own that stays valid, and can also receive."""

    def __init__(self, shared: Context, life: Life) -> None:
        vars(self).update(vars(shared))
        self.id, self._arc = life.node, -1
        self._life = life
        self._inbox: asyncio.Queue[tuple[Received, int, int]] = asyncio.Queue()

    async def receive(self, timeout: float | None = None) -> Received:
        """The oldest unread message, as (sender, payload). Raises TimeoutError if none comes in time.

        `sent_slot` and `sender_index` then tell of this message.
        """
        if timeout is not None and not timeout >= 0:
            check_seconds("timeout", timeout)
        if timeout is None or not self._inbox.empty():
            received, self._arc, self._sent_slot = await self._inbox.get()
        else:
            async with asyncio.timeout(timeout):
                received, self._arc, self._sent_slot = await self._inbox.get()
        return received

    def _take(self, shared: Context, received: Received) -> None:
        if self._inbox.qsize() >= MAX_UNREAD:
            raise SimulationError(f"agent {self.id} has {MAX_UNREAD:,} unread messages; it must call receive")
        if self._life.tasks:
            self._inbox.put_nowait((received, shared._arc, shared._sent_slot))

    def _end(self, serial: int) -> None:
        self._post = self._timers = _Silence()
        self._life.ended_at = serial
        for task in list(self._life.tasks):
            task.cancel()
        for transport in list(self._life.transports):
            transport.close()


class CoroutineAgent(Agent):
    """Subclass this and write `async def run(self, net)`.

    A crash cancels `run` along with the tasks, timers and endpoints that it made; a restart calls it again.
    """

    async def run(self, net: AsyncContext) -> None:
        raise InputError(f"{type(self).__name__} needs a method `async def run(self, net)`")

    def on_message(self, net: Context, sender: int, payload: Any) -> None:
        loop: Any = asyncio._get_running_loop()
        if not hasattr(loop, "crew"):
            raise SimulationError(
                "coroutine agents need sim.run or netsim.aio.run; sim.env.run is not enough"
            )
        loop.crew.contexts[net.id]._take(net, Received(sender, payload))

    @staticmethod
    def attach_loop(sim: Simulation) -> None:
        """Called by the Simulation when its engine starts."""
        from netsim.aio.loop import SimulatedLoop

        # Agents outlast each run, so they are unwound when their Simulation is dropped. Left to the garbage
        # collector, one that waits in a TaskGroup or a `finally` would print errors.
        loop = SimulatedLoop.of(sim)
        loop.sim = weakref.proxy(sim)
        # The collector may strike while a context variable is being set. Setting another in the same context
        # would then corrupt CPython's memory.
        weakref.finalize(sim, contextvars.Context().run, loop.abandon)


class Crew:
    """Keeps a task going for each coroutine agent that is up."""

    def __init__(self, loop: SimulatedLoop) -> None:
        self._loop = loop
        self._kernel = loop.engine.kernel
        self.contexts: dict[int, AsyncContext] = {}

    def follow(self, nodes: Iterable[int]) -> None:
        kernel = self._kernel
        for node in nodes if kernel.count and kernel.started else ():
            if kernel.down[node]:
                if node in self.contexts:
                    self.contexts.pop(node)._end(next(self._loop.serials))
            elif node not in self.contexts and isinstance(agent := kernel.agents[node], CoroutineAgent):
                self._start(node, agent)

    def dismiss(self) -> None:
        while self.contexts:
            self.contexts.popitem()[1]._end(next(self._loop.serials))

    def _start(self, node: int, agent: CoroutineAgent) -> None:
        life, context = Life(node), contextvars.copy_context()
        context.run(LIFE.set, life)
        context.run(NODE.set, node)
        net = self.contexts[node] = AsyncContext(self._kernel.net, life)
        if not asyncio.iscoroutine(coroutine := agent.run(net)):
            raise InputError(f"{type(agent).__name__}.run must be an `async def`")
        task = self._loop.create_task(coroutine, name=f"agent {node}", context=context)
        task.add_done_callback(self._check)

    def _check(self, task: asyncio.Task[None]) -> None:
        """An error in an agent ends the run, as one in a handler does."""
        if not task.cancelled() and (error := task.exception()) is not None:
            self._loop.fail(error)
