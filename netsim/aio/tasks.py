"""Tasks and futures that come out of a set in the same order in every run, and who owns them."""

from __future__ import annotations

import asyncio
import sys
import traceback
from contextvars import ContextVar
from typing import Any, Self

from netsim.core.errors import NetsimError


def _serial_hash(future: Any) -> int:
    """TaskGroup and `wait` keep sets, whose order follows the hashes. The stock hash is a memory address."""
    if future.serial is None:
        future.serial = next(future.get_loop().serials)
    return future.serial


class Shared:
    """A Result copies the agents. What they hold of the running loop is not theirs to copy."""

    __slots__ = ()

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class Future(asyncio.Future[Any], Shared):
    serial: int | None = None
    __hash__ = _serial_hash


class Task(asyncio.Task[Any], Shared):
    serial: int | None = None
    __hash__ = _serial_hash

    def exception(self) -> BaseException | None:
        """`gather` and `shield` take an error only to put it in a future, which nobody may await either."""
        error = super().exception()
        if error is not None and (caller := sys._getframe(1)).f_globals is vars(asyncio.tasks):
            loop: Any = self.get_loop()
            if (outer := caller.f_locals.get("outer")) is not None and not outer.done():
                loop.roll.add(outer, None)
        return error


class Life:
    """A coroutine agent from a start to a crash. What it starts meanwhile ends with it."""

    def __init__(self, node: int) -> None:
        self.node = node
        self.tasks: dict[asyncio.Task[Any], None] = {}
        self.sockets: dict[Any, None] = {}
        self.ended_at = -1
        """The loop's serial number at the crash."""
        self._unwinding: set[asyncio.Task[Any]] = set()

    @property
    def has_ended(self) -> bool:
        return self.ended_at >= 0

    @property
    def is_over(self) -> bool:
        """Whether the tasks that the crash cancelled have unwound. What they started meanwhile then ends."""
        return self.has_ended and not self._unwinding

    def may_wake(self, serial: int) -> bool:
        """After the crash, whether a timer fires. It must be new, and some task must be left to need it."""
        return serial > self.ended_at and bool(self.tasks)

    def end(self, serial: int) -> None:
        self.ended_at = serial
        self._unwinding = set(self.tasks)
        for task in list(self.tasks):
            task.add_done_callback(self._unwound)
            task.cancel()
        for sock in list(self.sockets):
            sock.abort()

    def _unwound(self, task: asyncio.Task[Any]) -> None:
        self._unwinding.remove(task)
        for late in list(self.tasks) if self.is_over else ():
            late.cancel()


LIFE: ContextVar[Life | None] = ContextVar("netsim_life", default=None)


class Roll:
    """The unfinished tasks in order of creation, and those that failed without being awaited.

    It holds the tasks strongly, so that the garbage collector has no say in a run.
    """

    def __init__(self) -> None:
        self.created = 0
        self._tasks: list[Any] = []
        self._owned: set[asyncio.Task[Any]] = set()
        self._sweep_at = 0
        self._lost_count = 0
        self._first_lost = ""

    def add(self, task: Any, life: Life | None) -> None:
        if len(self._tasks) > self._sweep_at:
            # asyncio keeps this flag up from a task's failure until its error is retrieved.
            self._tasks = [each for each in self._tasks if not each.done() or each._log_traceback]
            self._sweep_at = 2 * len(self._tasks) + 20
        self._tasks.append(task)
        if life is not None:
            life.tasks[task] = None
            self._owned.add(task)
            task.add_done_callback(life.tasks.pop)
            task.add_done_callback(self._owned.remove)
            # An agent may well outlast the last run of its simulation.
            task._log_destroy_pending = False
            if life.is_over:
                task.cancel()

    def unfinished(self) -> list[asyncio.Task[Any]]:
        return [task for task in self._tasks if not task.done()]

    def unowned(self) -> list[asyncio.Task[Any]]:
        return [task for task in self.unfinished() if task not in self._owned]

    def review(self) -> None:
        """Raise an error that nobody retrieved, if it must not pass. Count the others; asyncio logs them."""
        failed, self._tasks = [task for task in self._tasks if task._log_traceback], self.unfinished()
        for task in failed:
            if is_fatal(task._exception):
                # `add_note` would assign an attribute, which a frozen dataclass refuses.
                notes = vars(task._exception).setdefault("__notes__", [])
                notes.append("It was raised in a task that nothing awaited, and noticed later.")
                task.result()
            self.count_lost(task._exception)

    def count_lost(self, error: BaseException) -> None:
        self._lost_count += 1
        self._first_lost = self._first_lost or traceback.format_exception_only(error)[-1].strip()

    def notes(self) -> list[str]:
        if not self._lost_count:
            return []
        return [
            f"{self._lost_count:,} asyncio task(s) or callback(s) failed with nothing to catch the error, "
            f"and the run went on. The first: {self._first_lost}"
        ]


def is_fatal(error: BaseException | None) -> bool:
    """Failed checks and misuse of netsim end the run, wherever they happen."""
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_fatal, error.exceptions))
    return isinstance(error, AssertionError | NetsimError)
