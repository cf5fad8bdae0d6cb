"""Runs the coroutine of each coroutine agent that is up, and gives it its `net`."""

from __future__ import annotations

import asyncio
import contextvars
import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, NamedTuple

from netsim.aio.callbacks import CallbackLoop
from netsim.aio.tasks import LIFE, Life, Shared
from netsim.core.context import Context
from netsim.core.errors import InputError, SimulationError
from netsim.core.notebook import NODE
from netsim.core.time import check_seconds
from netsim.kernel.kernel import Kernel

MAX_UNREAD = 1_000_000


class Received(NamedTuple):
    sender: int
    payload: Any


class _Silence:
    """Stands in for the post and the timers while a crashed agent unwinds, so that it has no last words."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args: 0


class _WorldOutOfReach:
    """A crashed agent that unwinds may still look at the world, but not act on it."""

    def __init__(self, world: Any) -> None:
        self.observe, self.cost, self.act = world.observe, world.cost, _Silence().act


class AsyncContext(Context, Shared):
    """The `net` of a coroutine agent, which can also receive.

    It acts for that agent, whichever task uses it, while the simulation runs and until the agent crashes.
    """

    def __init__(self, shared: Context, life: Life, loop: CallbackLoop) -> None:
        vars(self).update(vars(shared))
        self._id, self._arc = life.node, -1
        self._life, self._loop = life, loop
        self._inbox: asyncio.Queue[tuple[Received, int, int]] = asyncio.Queue()

    async def receive(self, timeout: float | None = None) -> Received:
        """The oldest unread message, as (sender, payload). Raises TimeoutError if none comes in time.

        `sent_slot` and `sender_index` then tell of this message.
        """
        self._check_in_use("receive")
        if timeout is not None and not timeout >= 0:
            check_seconds("timeout", timeout)
        if timeout is None or not self._inbox.empty():
            received, self._arc, self._sent_slot = await self._inbox.get()
        else:
            async with asyncio.timeout(timeout):
                received, self._arc, self._sent_slot = await self._inbox.get()
        return received

    def _check_in_use(self, method: str) -> None:
        if asyncio._get_running_loop() is not self._loop:
            raise SimulationError(
                f"net.{method} of agent {self.id} was called while its simulation was not running, or from "
                "another thread. Call it from a script: netsim.aio.run(main, sim)"
            )
        if self._life.has_ended and LIFE.get() is not self._life:
            raise SimulationError(
                f"net.{method} was called on the net that agent {self.id} had before it crashed. "
                "Each restart gives `run` a new one"
            )

    def _take(self, shared: Context, received: Received) -> None:
        if self._inbox.qsize() >= MAX_UNREAD:
            raise SimulationError(f"agent {self.id} has {MAX_UNREAD:,} unread messages; it must call receive")
        if self._life.tasks:
            self._inbox.put_nowait((received, shared._arc, shared._sent_slot))

    def _end(self) -> None:
        silence: Any = _Silence()
        world: Any = _WorldOutOfReach(self._world)
        self._post, self._timers, self._world = silence, silence, world
        # What it writes from now on reaches no disk.
        self._notebook = notebook = copy.copy(self._notebook)
        notebook.disks = defaultdict(dict, {self._id: copy.deepcopy(notebook.disks.get(self._id, {}))})
        self._inbox = asyncio.Queue()
        self._loop.end(self._life)


def _checked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def checked(self: AsyncContext, *args: Any, **options: Any) -> Any:
        self._check_in_use(method.__name__)
        return method(self, *args, **options)

    return checked


for _name, _method in vars(Context).items():
    if inspect.isfunction(_method) and not _name.startswith("_"):
        setattr(AsyncContext, _name, _checked(_method))


class Crew:
    """Keeps a task going for each coroutine agent that is up."""

    def __init__(self, loop: CallbackLoop, kernel: Kernel) -> None:
        self._loop, self._kernel = loop, kernel
        self._contexts: dict[int, AsyncContext] = {}

    def follow(self, nodes: Iterable[int]) -> None:
        kernel = self._kernel
        for node in nodes if kernel.count and kernel.started else ():
            if kernel.down[node]:
                if node in self._contexts:
                    self._contexts.pop(node)._end()
            elif node not in self._contexts and hasattr(kernel.agents[node], "attach_loop"):
                self._start(node, kernel.agents[node])

    def hand_over(self, net: Context, sender: int, payload: Any) -> None:
        """Put the message that a handler has in hand into its agent's inbox."""
        self._contexts[net.id]._take(net, Received(sender, payload))

    def dismiss(self) -> None:
        while self._contexts:
            self._contexts.popitem()[1]._end()

    def _start(self, node: int, agent: Any) -> None:
        life, context = Life(node), contextvars.copy_context()
        context.run(LIFE.set, life)
        context.run(NODE.set, node)
        net = self._contexts[node] = AsyncContext(self._kernel.net, life, self._loop)
        if not asyncio.iscoroutine(coroutine := agent.run(net)):
            raise InputError(f"{type(agent).__name__}.run must be an `async def`")
        task = self._loop.create_task(coroutine, name=f"agent {node}", context=context)
        task.add_done_callback(partial(self._check, life))

    def _check(self, life: Life, task: asyncio.Task[None]) -> None:
        """An error in an agent ends the run, as one in a handler does."""
        try:
            task.result()
        except asyncio.CancelledError as cancellation:
            if not (life.has_ended or task.cancelling()):
                stray = SimulationError(
                    f"agent {life.node} did not crash, but its `run` ended in a CancelledError from "
                    "something that it awaited. Catch it there"
                )
                stray.__cause__ = cancellation
                self._loop.fail(stray)
        except BaseException as error:
            self._kernel.notebook.witness(error, life.node, may_wait=True)
            self._loop.fail(error)
