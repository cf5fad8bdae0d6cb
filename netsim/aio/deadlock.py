"""Tells when the tasks will wait for ever, and where each of them stands."""

from __future__ import annotations

import asyncio
import os
from typing import Any

from netsim.aio.tasks import Roll
from netsim.aio.tcp.stack import Stack
from netsim.core.errors import SimulationError
from netsim.core.time import format_seconds
from netsim.engines.simpy import SimpyEngine

# Handlers and SimPy processes may never rest, and nothing tells whether one of them will wake a task.
# They get this many calls in which to do so.
PATIENCE = 100_000
_LISTED = 20
_PLUMBING = os.path.dirname(asyncio.__file__) + os.sep, os.path.dirname(__file__) + os.sep


class Deadlock(SimulationError):
    """Every task waits for something that will not happen."""


class Overdue(SimulationError):
    """A script has not ended in the time that it was given, though its tasks keep busy."""

    @classmethod
    def after(cls, seconds: float, roll: Roll) -> Overdue:
        return cls(
            f"the script has not ended after {format_seconds(seconds)} of simulated time.{listed(roll)}"
        )


class Stall:
    """A stretch in which no timer, packet or scripted fault is due to wake a task."""

    def __init__(self, engine: SimpyEngine) -> None:
        self._engine = engine
        self._since = engine.now
        self._first_slot = engine.kernel.clock.slot
        self._events = 0

    def check(self, roll: Roll, tcp: Stack) -> None:
        """Called before each further event."""
        kernel = self._engine.kernel
        if tcp.may_act(self._since):
            self._first_slot = kernel.clock.slot
            return
        self._events += 1
        slots = 0 if kernel.ignores_slots else kernel.clock.slot - self._first_slot
        if self._engine.is_idle():
            why = "no timer, message or fault is due to wake any. (Threads and real sockets cannot.)"
        elif self._events + slots * kernel.count > PATIENCE:
            why = (
                f"the simulation ran on to {format_seconds(self._engine.now / 1e9)} without waking any. If a "
                "handler or a SimPy process will do so later, put the wait inside asyncio.timeout(seconds)."
            )
        else:
            return
        raise Deadlock(
            f"deadlock at {format_seconds(self._since / 1e9)}: every task waits, and {why}{listed(roll)}"
        )


def listed(roll: Roll) -> str:
    tasks = roll.unfinished()
    lines = [f"\n  {task.get_name()}: {_place(task)}" for task in tasks[:_LISTED]]
    return "".join(lines) + (f"\n  and {len(tasks) - _LISTED:,} more" if len(tasks) > _LISTED else "")


def _place(task: asyncio.Task[Any]) -> str:
    """The innermost line of the user's that the task stands at, and what that line awaits."""
    place, awaited = "", ""
    coroutine: Any = task.get_coro()
    while (frame := getattr(coroutine, "cr_frame", None)) is not None:
        code = frame.f_code
        if not code.co_filename.startswith(_PLUMBING):
            place, awaited = f"{code.co_qualname} ({code.co_filename}:{frame.f_lineno}) ", ""
        else:
            awaited = awaited or code.co_qualname
        coroutine = coroutine.cr_await
    return f"{place}awaits {awaited or 'a future or a task'}"
