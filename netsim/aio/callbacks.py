"""The part of the loop that holds callbacks: those that are ready, and timers in whole nanoseconds.

Every task switch and every timer passes through here, so handles are filled in and run in line.
"""

from __future__ import annotations

import asyncio
import itertools
import math
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from heapq import heapify, heappop, heappush
from typing import Any

from netsim.aio.refusals import ClosedOffLoop
from netsim.aio.tasks import LIFE, Life, Shared
from netsim.core.time import MAX_SECONDS, NEVER, Clock, nanoseconds

_END_OF_TIME = nanoseconds(MAX_SECONDS)
MANY_TURNS = 1024
_new: Any = object.__new__


class _Handle(asyncio.Handle, Shared):
    __slots__ = ()
    _source_traceback = _repr = None

    def cancel(self: Any) -> None:
        self._cancelled = True
        self._callback = self._args = None


class _Timer(_Handle, asyncio.TimerHandle):
    __slots__ = ()

    def when(self: Any) -> float:
        return self._loop.local(self._when)


def _code(callback: Any) -> Any:
    """The same for each closure, bound method or partial that is made of one function."""
    function = getattr(callback, "func", callback)
    return getattr(function, "__code__", function)


class CallbackLoop(ClosedOffLoop, Shared):
    _ready: deque[Any]
    _closed: bool

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self._clock = clock
        self.serials = itertools.count()
        # Timers that were due when they were set have negative times here: they wait for no other event.
        self._timers: list[tuple[int, int, Any]] = []
        self._sweep_at = 0
        self._latest_deadline = 0.0
        self._in_hand: Any = None
        self._busy_turns = 0
        self._put_off_until = -1
        self._failure: BaseException | None = None

    def time(self) -> float:
        # A deadline such as 0.1 + 0.2 is rounded to a nanosecond, yet must count as reached once it fires.
        now = self._clock.now / 1e9
        return now if now > self._latest_deadline else self._latest_deadline

    def local(self, when: float) -> float:
        """A true time as the calling code's node tells it."""
        return when

    def call_soon(self, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if self._closed:
            raise RuntimeError("Event loop is closed")
        handle = _new(_Handle)
        handle._callback, handle._args, handle._loop = callback, args, self
        handle._context = copy_context() if context is None else context
        handle._cancelled = False
        self._ready.append(handle)
        return handle

    def call_later(self, delay: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        if delay <= 0:
            due = self._overdue(max(self._clock.now - nanoseconds(-delay), 0), callback)
            return self._set_timer(due, CallbackLoop.time(self) + delay, callback, args, context)
        # However short the delay, time moves, so that a loop that sleeps up to a deadline ends.
        due = NEVER if delay > MAX_SECONDS else self._clock.now + (int(delay * 1e9 + 0.5) or 1)
        return self._set_timer(due, due / 1e9, callback, args, context)

    def call_at(self, when: float, callback: Any, *args: Any, context: Any = None) -> Any:  # type: ignore[override]
        # In two parts, because a float cannot hold the nanoseconds of a late time.
        fraction, whole = math.modf(0.0 if when < 0 else MAX_SECONDS if when > MAX_SECONDS else when)
        due, now = int(whole) * 1_000_000_000 + int(fraction * 1e9 + 0.5), self._clock.now
        if due <= now or when <= now / 1e9:
            due = self._overdue(min(due, now), callback)
        return self._set_timer(due, when, callback, args, context)

    def _overdue(self, due: int, callback: Any) -> int:
        """The place of a timer that is due as it is set.

        One that re-arms itself is waiting for the clock to move, as a real one would have. If it does so by
        way of other callbacks or a task, that shows only once the loop has been busy for many turns.
        """
        firing = self._in_hand
        re_arms = type(firing) is _Timer and (firing._cancelled or _code(firing._callback) == _code(callback))
        if re_arms or (firing is not None and self._busy_turns >= MANY_TURNS):
            self._put_off_until = self._clock.now + 1
            return self._put_off_until
        return due - NEVER

    def _set_timer(self, due: int, when: float, callback: Any, args: Any, context: Any) -> Any:
        if self._closed:
            raise RuntimeError("Event loop is closed")
        timer = _new(_Timer)
        timer._callback, timer._args, timer._loop = callback, args, self
        timer._context = copy_context() if context is None else context
        timer._cancelled, timer._when = False, when
        if due < _END_OF_TIME:
            if len(self._timers) > self._sweep_at:
                self._keep_timers(lambda life: True)
            heappush(self._timers, (due, next(self.serials), timer))
        return timer

    def _keep_timers(self, wanted: Callable[[Life | None], bool]) -> None:
        """Drop the cancelled timers, and those whose owner is not wanted."""
        self._timers[:] = [
            entry for entry in self._timers if not entry[2]._cancelled and wanted(entry[2]._context.get(LIFE))
        ]
        heapify(self._timers)
        self._sweep_at = 2 * len(self._timers) + 200

    def _fire_timers(self, until: int) -> None:
        timers = self._timers
        while timers and timers[0][0] <= until:
            _, serial, timer = heappop(timers)
            if not timer._cancelled and (
                (life := timer._context.get(LIFE)) is None or life.ended_at < 0 or life.may_wake(serial)
            ):
                self._ready.append(timer)
                if timer._when > self._latest_deadline:
                    self._latest_deadline = timer._when

    def end(self, life: Life) -> None:
        """End what an agent started, down to its timers that are about to fire at this instant."""
        for handle in self._ready:
            if handle._context.get(LIFE) is life and type(handle) is _Timer:
                handle.cancel()
        life.end(next(self.serials))

    def fail(self, error: BaseException) -> None:
        """End the run with this error."""
        self._failure = self._failure or error

    def _report_failure(self, handle: Any, error: BaseException) -> None:
        message = f"Exception in callback {handle!r}"
        self.call_exception_handler({"message": message, "exception": error, "handle": handle})

    def close(self) -> None:
        super().close()
        self._timers.clear()
