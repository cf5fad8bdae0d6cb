"""The clock and the chance that code finds inside a run.

While any thread is inside a run, the usual sources of time and random numbers are redirected to stand-ins.
"""

from __future__ import annotations

import os
import random
import threading
import time
from collections.abc import Callable
from contextlib import ContextDecorator
from functools import cached_property
from types import BuiltinFunctionType, FrameType, MethodType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from netsim.core.errors import SimulationError
from netsim.core.notebook import Notebook
from netsim.core.random import stream_key
from netsim.core.time import Clock, HasNow, format_seconds
from netsim.run.redirect import Redirect, redirect_function
from netsim.run.stand_ins import FUNCTIONS, OTHER_REDIRECTS, here, package_of

P = ParamSpec("P")
T = TypeVar("T")

LONGEST_WAIT = 10
"""The real seconds for which one call of the user's code may keep reading the clock."""
_READS_PER_LOOK = 32


class Inside(ContextDecorator):
    """`with` it, or in a function that it decorates, this thread has one run's clock and chance.

    Most runs draw nothing, so each generator is made when it is first used.
    """

    clock: HasNow = Clock(1)
    """It stands at 0 until the run has an engine."""
    notebook: Notebook | None = None
    _reads = 0
    # The call and the instant at which the clock was last seen being read, and since when in real time.
    _reader: tuple[FrameType, int] | None = None
    _reading_since = 0.0

    def __init__(self, seed: int, replication: int, *, real_time: bool = False, stream: str = "") -> None:
        self.real_time = real_time
        self._seed, self._replication, self._stream = seed, replication, stream

    def _key(self, purpose: str) -> int:
        return stream_key(self._seed, self._replication, purpose + self._stream)

    @cached_property
    def python(self) -> random.Random:
        # The name is part of the seed: another would change the draws of every published script.
        return random.Random(self._key("asyncio"))

    @cached_property
    def numpy(self) -> np.random.RandomState:
        return np.random.RandomState(np.random.MT19937(self._key("numpy")))

    @cached_property
    def entropy(self) -> random.Random:
        """Gives UUIDs, and the seeds of generators that are made without one."""
        return random.Random(self._key("entropy"))

    def aside(self) -> Inside:
        """The same clock, with chance that depends on the time alone and leaves the run's as it is."""
        twin = Inside(self._seed, self._replication, real_time=self.real_time, stream=f"@{self.clock.now}")
        twin.clock, twin.notebook = self.clock, self.notebook
        return twin

    def read_clock(self, reader: FrameType) -> int:
        self._reads += 1
        if not self._reads % _READS_PER_LOOK:
            self._check_for_busy_wait(reader)
        if (notebook := self.notebook) is not None and notebook.clocks is not None:
            return notebook.local_time(self.clock.now)
        return self.clock.now

    def _check_for_busy_wait(self, call: FrameType) -> None:
        """Counting reads would not do: a wait may sleep, or work, between them."""
        while call.f_back and package_of(call.f_back) not in ("netsim", "simpy"):
            call = call.f_back
        if self._reader != (reader := (call, self.clock.now)):
            self._reader, self._reading_since = reader, time.perf_counter()
        elif time.perf_counter() - self._reading_since > LONGEST_WAIT:
            raise SimulationError(
                f"{call.f_code.co_qualname} ({call.f_code.co_filename}:{call.f_lineno}) has kept reading the "
                f"clock for {LONGEST_WAIT} real seconds, but time stands at "
                f"{format_seconds(self.clock.now / 1e9)} while code runs. To wait, use net.set_timer or "
                "`await asyncio.sleep`. For the wall clock, use time.perf_counter or "
                "`with netsim.aio.simulated_clock(False):`"
            )

    def __enter__(self) -> None:
        if not here.outer:
            _switch.hold()
        here.outer.append(here.run)
        here.run = self

    def __exit__(self, *error: object) -> None:
        # Ctrl-C strikes after calls, so `pop` could leave the caller in the run.
        here.run = here.outer[-1]
        del here.outer[-1]
        self._reader = None
        if not here.outer:
            _switch.release()


def _elsewhere(function: Callable[P, T], where: Callable[[Any], Inside | None]) -> Callable[P, T]:
    def moved(*args: P.args, **options: P.kwargs) -> T:
        run = here.run
        try:
            here.run = run and where(run)
            return function(*args, **options)
        finally:
            here.run = run

    return moved


def measuring_methods(owner: object, *names: str) -> None:
    """What these methods draw does not change what the agents draw, however often they are called."""
    for name in names:
        setattr(owner, name, _elsewhere(getattr(owner, name), Inside.aside))


def outside(function: Callable[P, T]) -> Callable[P, T]:
    """This function has the machine's clock and the caller's chance, even if a run calls it."""
    return _elsewhere(function, lambda run: None)


class _Switch:
    """Keeps the redirects applied from when the first thread goes inside until the last comes out."""

    def __init__(self) -> None:
        # Re-entrant, because the garbage collector may unwind a dropped simulation's agents at any point.
        self._lock = threading.RLock()
        self._holders = 0
        self._is_on = False
        self._by_function: dict[int, Redirect] = {}
        self._functions: list[Any] = []
        self._redirects: list[Redirect] = []

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if not self._is_on:
                self._follow([members[name] for members, name, _ in FUNCTIONS])
                for redirect in self._redirects:
                    redirect.apply()
                self._is_on = True

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._is_on = False
                for redirect in self._redirects:
                    redirect.undo()

    def after_fork(self) -> None:
        """The child is in no run, like a spawned process, and the thread that held the lock may be gone."""
        here.run = None
        self._lock = threading.RLock()

    def _follow(self, functions: list[Any]) -> None:
        """A function that a test has replaced by a mock is left to it, and is redirected once it is back."""
        if functions != self._functions:
            for function, (_, name, make) in zip(functions, FUNCTIONS, strict=True):
                is_genuine = type(function) in (BuiltinFunctionType, MethodType) and function.__name__ == name
                if is_genuine and id(function) not in self._by_function:
                    self._by_function[id(function)] = redirect_function(function, make)
            self._redirects = [*self._by_function.values(), *OTHER_REDIRECTS]
            self._functions = functions


_switch = _Switch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_switch.after_fork)
