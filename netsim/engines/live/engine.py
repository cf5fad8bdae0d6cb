"""Schedules the kernel by the wall clock.

The Post decides each message's fate and delay as on any engine. The message is held for that delay, crosses
the loopback interface, and is delivered at the time that it really arrives. A slot takes in whatever was due
in it. If that makes it overrun, the clock is put back, so that the next slot has its full length.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

import numpy as np

from netsim.core.time import NEVER, format_seconds
from netsim.engines.engine import Engine, Stops, Waiting
from netsim.engines.live.wire import Wire
from netsim.engines.nesting import outer_loop_set_aside
from netsim.kernel.kernel import Kernel
from netsim.kernel.scheduler import Message, Timer
from netsim.network.ledger import QUEUE

# The stock loop wakes to the millisecond, so a slot that ends within this, or a tenth of itself, is on time.
_TOLERANCE = 2_000_000
_LOST_AFTER = 1_000_000_000


class LiveEngine(Engine):
    name = "live"

    def __init__(self, kernel: Kernel, waiting: Waiting) -> None:
        super().__init__(kernel, waiting)
        self.wire = Wire(kernel.post)
        self._delayed: list[Message] = []
        self._timers: list[Timer] = []
        self._origin = 0
        self._waiter: asyncio.Future[None] | None = None
        self._overruns = self._worst_overrun = self._lost = self._arrivals = self._total_lag = 0
        for message in waiting.messages:
            self.push_message(message)
        for timer in waiting.timers:
            self.push_timer(timer)

    def _wall(self) -> int:
        return time.monotonic_ns() - self._origin

    def run(self, until: int, stops: Stops, progress: Callable[[], None]) -> None:
        if until > self.now and not stops.halted:
            # Runner turns Ctrl-C into a cancellation, so that the sockets are closed on the way out.
            runner = asyncio.Runner(loop_factory=asyncio.SelectorEventLoop)
            with outer_loop_set_aside(), np.errstate(over="ignore", invalid="ignore"), runner:
                runner.run(self._run(until, stops, progress))

    async def _run(self, until: int, stops: Stops, progress: Callable[[], None]) -> None:
        kernel, clock = self.kernel, self.kernel.clock
        with self.wire.opened(kernel.count, self._wake):
            self._origin = time.monotonic_ns() - self.now
            while True:
                paused = time.monotonic_ns()
                stops.observe()
                progress()
                if stops.halted or self.now == until:
                    return
                stops.act()
                # Measuring and scripting are no part of the protocol, so the clock stands still for them.
                self._origin += time.monotonic_ns() - paused
                if not kernel.is_open:
                    kernel.begin_slot()
                await self._pass_time(min(clock.slot_end(), max(stops.next_stop(), self.now), until))
                if self.now == clock.slot_end():
                    kernel.close_slot()
                    self._check_overrun()

    async def _pass_time(self, end: int) -> None:
        while self._wall() < end:
            self._send_due(end)
            self._deliver_arrived(end)
            self._ring_due(end)
            await self._wait(
                min(end, *(queue[0].time if queue else NEVER for queue in (self._delayed, self._timers)))
            )
        self._send_due(end)
        patience = self._wall() + _LOST_AFTER
        await self._wait(0)
        while self.wire.awaited and self._wall() < patience:
            self._deliver_arrived(end)
            await self._wait(patience)
        # One more turn of the loop, in case it was this process that stood still.
        if self.wire.awaited:
            await self._wait(0)
        self._deliver_arrived(end)
        self._write_off_lost()
        self._ring_due(end)

    async def _wait(self, until: int) -> None:
        """Let the loop read the sockets until this time, or until a message arrives."""
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(0 if self.wire.arrived else (until - self._wall()) / 1e9, self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _tick(self, end: int) -> int:
        clock = self.kernel.clock
        clock.now = max(clock.now, min(self._wall(), end))
        return clock.now

    def _send_due(self, end: int) -> None:
        now = self._tick(end)
        while self._delayed and self._delayed[0].time <= now:
            self.wire.send(heappop(self._delayed))

    def _deliver_arrived(self, end: int) -> None:
        while self.wire.arrived:
            message = self.wire.arrived.popleft()
            self._arrivals += 1
            self._total_lag += self._wall() - message.time
            self.kernel.deliver(message._replace(time=self._tick(end)))

    def _ring_due(self, end: int) -> None:
        now = self._tick(end)
        while self._timers and self._timers[0].time <= now:
            self.kernel.ring(heappop(self._timers)._replace(time=self._tick(end)))

    def _write_off_lost(self) -> None:
        """The system dropped these, which it does when a socket's buffer is full."""
        post = self.kernel.post
        for order, message in self.wire.awaited.items():
            self._lost += 1
            if order <= post.void_until[message.arc]:
                post.arrive(order, message.arc, message.slot)
                continue
            post.backlog.messages -= 1
            post.ledger.drop(message.arc, QUEUE, 1)
            if post.trace is not None:
                post.trace.close(order, self.now, QUEUE)
        self.wire.awaited.clear()

    def _check_overrun(self) -> None:
        excess = self._wall() - self.now
        if excess > max(_TOLERANCE, self.kernel.clock.slot_length // 10):
            self._overruns += 1
            self._worst_overrun = max(self._worst_overrun, excess)
            self._origin += excess

    def push_message(self, message: Message) -> None:
        heappush(self._delayed, self.wire.encoded(message))

    def push_timer(self, timer: Timer) -> None:
        heappush(self._timers, timer)

    def report(self) -> dict[str, Any]:
        return {
            "overrun_slots": self._overruns,
            "worst_overrun": self._worst_overrun / 1e9,
            "mean_lag": self._total_lag / self._arrivals / 1e9 if self._arrivals else 0.0,
            "malformed": self.wire.malformed,
            "foreign": self.wire.foreign,
            "lost": self._lost,
        }

    def notes(self) -> list[str]:
        notes, wire = [], self.wire
        if self._overruns:
            notes.append(
                f"{self._overruns:,} of {self.kernel.clock.slot:,} slots overran, by up to "
                f"{format_seconds(self._worst_overrun / 1e9)}: this machine did not keep up with real time. "
                "Use a longer slot or a smaller network."
            )
        if wire.malformed or wire.foreign:
            notes.append(
                f"{wire.malformed:,} malformed and {wire.foreign:,} foreign datagram(s) were dropped."
            )
        if self._lost:
            notes.append(
                f"The system lost {self._lost:,} datagram(s); they are counted as dropped by a queue."
            )
        return notes
