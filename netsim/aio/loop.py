"""An asyncio event loop whose clock is the simulation's SimPy environment.

Callbacks take no time. When none is ready, the loop steps the environment up to its next timer. At one
instant, timers fire after deliveries and scripted faults, and before the next slot opens; so a fault from a
script that slept for 10 s is the same as one that was scheduled for 10 s.
"""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from functools import partial
from heapq import heappop
from typing import Any, cast

import numpy as np

from netsim.aio.callbacks import MANY_TURNS
from netsim.aio.carrier import Carrier
from netsim.aio.crew import Crew
from netsim.aio.datagrams import Exchange
from netsim.aio.deadlock import Overdue, Stall, listed
from netsim.aio.guard import Guard, real_sockets
from netsim.aio.hosts import Hosts
from netsim.aio.nodes import Freezer, keep_node_clocks
from netsim.aio.packets import describe_packet
from netsim.aio.refusals import THREADS, NotSimulated
from netsim.aio.routes import Routes
from netsim.aio.sockets.adoption import Adopter
from netsim.aio.sockets.base import Sockets
from netsim.aio.task_loop import TaskLoop
from netsim.aio.tasks import Task, is_fatal
from netsim.aio.tcp.stack import Stack
from netsim.core.errors import InputError, SimulationError
from netsim.core.notebook import NODE
from netsim.core.time import NEVER, format_seconds
from netsim.engines.nesting import outer_loop_set_aside
from netsim.engines.simpy import DELIVERY, OPEN
from netsim.run.simulation import Simulation

MAX_CALLBACKS_AT_ONCE = 3_000_000
_TURNS_TO_UNWIND = 100


class SimulatedLoop(TaskLoop):
    """The loop of one Simulation. It lasts from one run to the next, as its coroutine agents do."""

    _stopping: bool
    _thread_id: int | None

    def __init__(self, sim: Simulation) -> None:
        self.sim, self.engine = sim, sim.on_simpy()
        if self.engine.guest is not None:
            raise InputError("this simulation has an event loop already; get it with SimulatedLoop.of(sim)")
        super().__init__(self.engine.kernel.clock, notebook := self.engine.kernel.notebook)
        self.crew = Crew(self, self.engine.kernel)
        hosts, post = Hosts(sim.network.topology), self.engine.kernel.post
        self.carrier = Carrier(self.engine, Routes(sim.network, sim.slot, post), sim.stacks["in_order"])
        self.udp = Exchange(self, hosts, self.carrier, post)
        self.tcp = Stack(self.engine, self.carrier, partial(self.call_soon, context=Context()))
        self.sockets = Sockets(self.udp, self.tcp, self._ready)
        self.adopter = Adopter(self.sockets)
        self.netsim_guard = Guard(hosts, self.adopter)
        self._steps = 0
        self._progress: Callable[[], None] | None = None
        self._broken = False
        self._inside = sim.inside
        notebook.journal.describe_packet = describe_packet
        if notebook.clocks is not None:
            keep_node_clocks(self, notebook.clocks)
        self._freezer: Freezer | None = None
        self._notice_usher()
        self.engine.guest = self

    def _notice_usher(self) -> None:
        if self._freezer is None and (usher := self.engine.kernel.usher) is not None:
            self._freezer = Freezer(usher)

    @classmethod
    def of(cls, sim: Simulation) -> SimulatedLoop:
        return cast(SimulatedLoop, sim.on_simpy().guest) or cls(sim)

    def __del__(self) -> None:
        """There is nothing to release, so an open loop is no cause for a warning."""

    def call_soon_threadsafe(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if self._thread_id not in (None, threading.get_ident()):
            self.fail(error := NotSimulated(f"another thread called into the simulated loop, but {THREADS}"))
            raise error
        return self.call_soon(callback, *args, context=context)

    def _run_once(self) -> None:
        """Take turns until the loop is stopped. A turn runs the callbacks that were ready when it began."""
        ready, timers = self._ready, self._timers
        if self._progress is None and not self._broken:
            # A script begins where it would wake from a sleep: after the faults that are due.
            while self.engine.step_before(self.engine.now, OPEN):
                pass
        self.engine.set_clock()
        self._busy_turns = busy_callbacks = 0
        while True:
            if not (ready or (timers and timers[0][0] < 0)):
                self._advance()
                # A timer that was put off by a nanosecond may be polling, and is counted as such.
                if self._clock.now != self._put_off_until:
                    self._busy_turns = busy_callbacks = 0
            self._busy_turns += 1
            busy_callbacks += len(ready) or 1
            if not self._busy_turns % MANY_TURNS:
                self._relieve(busy_callbacks)
            if timers and timers[0][0] < 0:
                self._fire_timers(-1)
            count = len(ready)
            while count:
                count -= 1
                handle = self._in_hand = ready.popleft()
                if not handle._cancelled:
                    task = getattr(callback := handle._callback, "__self__", None)
                    try:
                        if self._freezer is None:
                            handle._context.run(callback, *handle._args)
                        else:
                            self._run_with_care(handle, self._freezer)
                    except (SystemExit, KeyboardInterrupt):
                        raise
                    except BaseException as error:
                        self._notebook.witness(error, handle._context.get(NODE), is_fatal(error))
                        self._report_failure(handle, error)
                    # A done callback for this would make each task take a third longer.
                    if type(task) is Task and task._log_traceback:
                        self._witness(handle._context.get(NODE), task)
            self._in_hand = task = callback = None
            if self._failure is not None:
                failure, self._failure = self._failure, None
                raise failure
            if self._stopping:
                return

    def _run_with_care(self, handle: Any, freezer: Freezer) -> None:
        """In a run that has a pause or an invariant."""
        if freezer.takes(handle, node := handle._context.get(NODE)):
            return
        handle._context.run(handle._callback, *handle._args)
        if node is not None and self._failure is None and not self._broken:
            try:
                freezer.usher.check(node)
            except Exception as error:
                self._notebook.witness(error, node, may_wait=True)
                self.fail(error)

    def _advance(self) -> None:
        """Let time pass until a callback is ready."""
        ready, timers, engine, stall = self._ready, self._timers, self.engine, None
        if self._clock.now > self.sim.ends_by * 1e9 and not self._broken:
            raise Overdue.after(self.sim.ends_by, self.roll)
        while not ready and not self._stopping:
            if self.tcp.owing and not self._broken:
                self.tcp.acknowledge()
                continue
            if self._progress is not None:
                if engine.stopped:
                    return self.stop()
                self._steps += 1
                if not self._steps & 2047:
                    with real_sockets():
                        self._progress()
            while timers and timers[0][2]._cancelled:
                heappop(timers)
            due = timers[0][0] if timers else NEVER
            if due < 0:
                return
            if due == NEVER:
                if self._broken:
                    return self.stop()
                if not (self.carrier.in_flight or self._progress or self.sim.has_faults_to_come):
                    stall = stall or Stall(engine)
                    stall.check(self.roll, self.tcp)
            if self._broken or not engine.step_before(due, OPEN):
                engine.jump_to(due)
                self._fire_timers(due)

    def _relieve(self, callbacks: int) -> None:
        """Tasks have been busy for many turns and may be polling, so let the rest of this instant happen."""
        now = self.engine.now
        while not self._broken:
            self.tcp.acknowledge()
            if self._progress is not None and self.engine.stopped:
                return self.stop()
            if not self.engine.step_before(now + 1, DELIVERY):
                break
        self._fire_timers(now)
        if callbacks > MAX_CALLBACKS_AT_ONCE:
            raise SimulationError(
                f"time cannot pass {format_seconds(now / 1e9)}: {MAX_CALLBACKS_AT_ONCE:,} callbacks have run "
                "there and more keep coming. Code takes no simulated time, so poll with a sleep above 0, or "
                f"wait for an Event.{listed(self.roll)}"
            )

    def run_forever(self) -> None:
        if (freezer := self._freezer) is not None:
            # That is how `clear` begins, and an asyncio.Runner's end.
            tasks = () if self._progress else self.roll.unowned()
            freezer.is_tidying = any(task.cancelling() for task in tasks)
            for node in freezer.nodes() if freezer.is_tidying else ():
                self._ready += freezer.thaw(node)
        # A broken loop runs only so that its tasks can unwind. It leaves the environment alone.
        with self._inside if self._broken or self._progress else self.sim.running():
            try:
                with np.errstate(over="ignore", invalid="ignore"), self.netsim_guard:
                    super().run_forever()
            except BaseException:
                self._broken = True
                self.roll.review()
                raise

    def run_until_complete(self, future: Any) -> Any:
        try:
            return super().run_until_complete(future)
        finally:
            self.roll.review()

    def clear(self) -> None:
        """End the tasks, sockets and timers that belong to no agent, as `asyncio.run` does at its end."""
        while tasks := self.roll.unowned():
            for task in tasks:
                task.cancel()
            self.run_until_complete(asyncio.wait(tasks))
        self.sockets.abort_unowned()
        self.run_until_complete(self.shutdown_asyncgens())
        self._keep_timers(lambda life: life is not None)

    def abandon(self) -> None:
        """Unwind the agents of a simulation that is gone. No time passes, and their errors reach nobody."""
        self._broken = True
        if self.is_closed() or self.is_running():
            return
        self.set_exception_handler(lambda loop, context: None)
        self.crew.dismiss()
        with outer_loop_set_aside():
            for _ in range(_TURNS_TO_UNWIND):
                if not (tasks := self.roll.unfinished()):
                    break
                for task in tasks:
                    task.cancel()
                self.stop()
                with suppress(Exception):
                    self.run_forever()

    # What the engine needs of its Guest.

    def drive(self, progress: Callable[[], None]) -> None:
        self._progress = progress
        try:
            with outer_loop_set_aside():
                self.run_forever()
        finally:
            self._progress = None
        self.roll.review()
        if not self.engine.stopped:
            raise SimulationError(
                f"loop.stop() was called at {format_seconds(self.engine.now / 1e9)}, but all agents share "
                "the loop until the run ends. To end one agent, return from its `run`"
            )

    def next_time(self) -> int:
        if self._ready:
            return self.engine.now
        return max(self._timers[0][0], self.engine.now) if self._timers else NEVER

    def after_fault(self, nodes: Iterable[int]) -> None:
        self.carrier.routes.mark_stale()
        self._notice_usher()
        if (freezer := self._freezer) is not None:
            for node in nodes:
                self._ready += freezer.thaw(node)
        self.crew.follow(nodes)

    def forget(self, node: int) -> None:
        self.tcp.forget(node)

    def report(self) -> dict[str, Any]:
        return self.udp.report() | self.tcp.report()

    def notes(self) -> list[str]:
        return [
            note
            for part in (self.udp, self.tcp, self.sockets, self.netsim_guard, self.roll)
            for note in part.notes()
        ]
