"""Running a coroutine in simulated time, and what it may use there besides asyncio."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import math
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from netsim.aio.loop import SimulatedLoop
from netsim.aio.tasks import LIFE, is_fatal
from netsim.core.blocks import contextmanager
from netsim.core.errors import InputError
from netsim.core.notebook import NODE
from netsim.core.time import NEVER, check_seconds, format_seconds, nanoseconds
from netsim.engines.nesting import outer_loop_set_aside
from netsim.network.delays import Constant
from netsim.network.generators import complete
from netsim.network.network import Network
from netsim.network.topology import NodeRef
from netsim.run.simulation import Simulation
from netsim.run.stand_ins import simulated_clock as simulated_clock

T = TypeVar("T")

DEFAULT_NODES, DEFAULT_DELAY = 5, 0.01
DEFAULT_CHECKS = 100_000


def default_network() -> Network:
    """Five nodes, each linked to all others, with a delay of 10 ms and no loss."""
    return Network(complete(nodes=DEFAULT_NODES), delay=Constant(DEFAULT_DELAY))


def run(
    main: Callable[[Simulation], Awaitable[T]] | Coroutine[Any, Any, T], sim: Simulation | None = None
) -> T:
    """Like `asyncio.run`, in the time of `sim`: run `main(sim)`, or a coroutine, and return its result.

    The tasks, timers and sockets that it leaves are ended. Agents are not, and `sim` can run on.
    """
    if sim is None:
        sim = Simulation(default_network())
    if not isinstance(sim, Simulation):
        raise InputError(f"netsim.aio.run needs a netsim.Simulation after main, not {sim!r}")
    return contextvars.copy_context().run(_run, main, sim)


def _run(main: Any, sim: Simulation) -> Any:
    # Called from an agent of another simulation, this is still nobody's task and on no node.
    LIFE.set(None)
    NODE.set(None)
    loop = SimulatedLoop.of(sim)
    # Refuses a simulation that is running already, or that was stopped part-way.
    with sim.running():
        pass
    with sim.inside:
        coroutine = main(sim) if callable(main) else main
    if not inspect.iscoroutine(coroutine):
        raise InputError(f"main must be an `async def main(sim)`, not {main!r}")
    with outer_loop_set_aside():
        task = loop.create_task(coroutine, name="main")
        try:
            value = loop.run_until_complete(task)
            loop.clear()
        except BaseException as error:
            if task.done() and not task.cancelled():
                task.exception()
            if isinstance(error, Exception):
                sim.failure(error)
            # What goes wrong while the rest unwinds must not hide the cause.
            with suppress(Exception):
                loop.clear()
            raise
    return value


def _running_loop(user: str) -> SimulatedLoop:
    if not isinstance(loop := asyncio._get_running_loop(), SimulatedLoop):
        raise InputError(f"{user} works only in a coroutine that runs in simulated time (netsim.aio.run)")
    return loop


async def wait_until(
    condition: Callable[[dict[str, float]], object],
    *,
    timeout: float | None = None,
    every: float | None = None,
) -> dict[str, float]:
    """Wait until `condition(metrics)` holds, and return those metrics.

    It is tried now, and then at each slot boundary or each multiple of `every` seconds. TimeoutError is
    raised after `timeout` seconds, which by default is time for 100,000 tries.
    """
    loop = _running_loop("wait_until")
    step = nanoseconds(loop.sim.slot if every is None else check_seconds("every", every, positive=True))
    start = loop.engine.now
    if timeout is None:
        deadline = start + DEFAULT_CHECKS * step
    else:
        deadline = NEVER if timeout == math.inf else start + nanoseconds(check_seconds("timeout", timeout))
    while not (verdict := condition(metrics := loop.sim.metrics())):
        if (now := loop.engine.now) >= deadline:
            shown = ", ".join(f"{name} = {value:.4g}" for name, value in metrics.items()) or "no metrics"
            raise TimeoutError(
                f"the condition did not hold within {format_seconds((now - start) / 1e9)}: {shown}"
            )
        span = (min((now // step + 1) * step, deadline) - now) / 1e9
        await asyncio.sleep(loop.local(span) - loop.local(0))
    if inspect.iscoroutine(verdict):
        verdict.close()
        raise InputError("wait_until needs a plain function of the metrics, not an `async def`")
    return metrics


@contextmanager
def at_node(node: NodeRef) -> Iterator[None]:
    """Put on this node the sockets that name none: those with no local address, 0.0.0.0 or localhost.

    This holds for the block, and for the tasks and callbacks that are started in it. They also have the
    node's clock, and stand still while it is paused.
    """
    loop = _running_loop("at_node")
    token = NODE.set(loop.sim.network.topology.index(node))
    try:
        yield
    except Exception as error:
        loop.engine.kernel.notebook.witness(error, NODE.get(), may_wait=is_fatal(error))
        raise
    finally:
        NODE.reset(token)
