"""Agents that are written as one coroutine instead of handlers."""

from __future__ import annotations

import asyncio
import contextvars
import weakref
from typing import Any, NoReturn

from netsim.aio.crew import AsyncContext
from netsim.aio.loop import SimulatedLoop
from netsim.core.agent import Agent
from netsim.core.context import Context
from netsim.core.errors import InputError, SimulationError
from netsim.run.simulation import Simulation


def _refuse_simpy_alone(*args: Any, **options: Any) -> NoReturn:
    raise SimulationError("coroutine agents need sim.run or netsim.aio.run; sim.env.run is not enough")


class CoroutineAgent(Agent):
    """Subclass this and write `async def run(self, net)`.

    A crash cancels `run` along with the tasks, timers and sockets that it made; a restart calls it again.
    """

    async def run(self, net: AsyncContext) -> None:
        raise InputError(f"{type(self).__name__} needs a method `async def run(self, net)`")

    def on_message(self, net: Context, sender: int, payload: Any) -> None:
        if not isinstance(loop := asyncio._get_running_loop(), SimulatedLoop):
            _refuse_simpy_alone()
        loop.crew.hand_over(net, sender, payload)

    @staticmethod
    def attach_loop(sim: Simulation) -> None:
        """Called by the Simulation when its engine starts."""
        loop = SimulatedLoop.of(sim)
        loop.engine.env.run = _refuse_simpy_alone  # type: ignore[method-assign]
        # Agents outlast each run, so they are unwound when their Simulation is dropped. Left to the garbage
        # collector, one that waits in a TaskGroup or a `finally` would print errors.
        loop.sim = weakref.proxy(sim)
        # The collector may strike while a context variable is being set. Setting another in the same context
        # would then corrupt CPython's memory.
        weakref.finalize(sim, contextvars.Context().run, loop.abandon)
