"""The clock and the chance that code finds inside a run.

While any thread is inside a run, the usual sources of time and random numbers are redirected to stand-ins. A
stand-in answers from the calling thread's run, and passes the call on if that thread is in none.
"""

from __future__ import annotations

import datetime
import os
import random
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from functools import cached_property, partial
from itertools import dropwhile, takewhile
from operator import attrgetter
from types import BuiltinFunctionType, FrameType, MethodType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from netsim.core.errors import SimulationError
from netsim.core.notebook import Notebook
from netsim.core.random import stream_key
from netsim.core.time import Clock, HasNow, format_seconds
from netsim.run.redirect import Function, Redirect, redirect_attribute, redirect_function, redirect_object
from netsim.run.stamps import stamping

P = ParamSpec("P")
T = TypeVar("T")

EPOCH = 1_700_000_000
"""What `time.time()` gives at the start of a run."""
# These wait for real things, show real progress or name real files. On a clock that stands still, their
# timeouts would never expire.
_OF_THE_MACHINE = frozenset(
    {"asyncio", "concurrent", "logging", "multiprocessing", "queue", "selectors", "socket", "subprocess"}
    | {"tempfile", "threading", "_pytest", "distributed", "filelock", "loky", "netsim", "numba"}
    | {"rich", "tqdm"}
)
_CLOCK_IS_SIMULATED: ContextVar[bool] = ContextVar("netsim_clock", default=True)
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
        while call.f_back and _package(call.f_back) not in ("netsim", "simpy"):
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
        if not _here.outer:
            _switch.hold()
        _here.outer.append(_here.run)
        _here.run = self

    def __exit__(self, *error: object) -> None:
        # Ctrl-C strikes after calls, so `pop` could leave the caller in the run.
        _here.run = _here.outer[-1]
        del _here.outer[-1]
        self._reader = None
        if not _here.outer:
            _switch.release()


class _Here(threading.local):
    def __init__(self) -> None:
        self.run: Inside | None = None
        self.outer: list[Inside | None] = []


_here = _Here()


def _elsewhere(function: Callable[P, T], where: Callable[[Inside], Inside | None]) -> Callable[P, T]:
    def moved(*args: P.args, **options: P.kwargs) -> T:
        run = _here.run
        try:
            _here.run = run and where(run)
            return function(*args, **options)
        finally:
            _here.run = run

    return moved


def measuring_methods(owner: object, *names: str) -> None:
    """What these methods draw does not change what the agents draw, however often they are called."""
    for name in names:
        setattr(owner, name, _elsewhere(getattr(owner, name), Inside.aside))


def outside(function: Callable[P, T]) -> Callable[P, T]:
    """This function has the machine's clock and the caller's chance, even if a run calls it."""
    return _elsewhere(function, lambda run: None)


@contextmanager
def simulated_clock(on: bool = True) -> Iterator[None]:
    """With False, `time` and `datetime` tell the wall clock. With True, the default, simulated time.

    This holds for the block, and for the runs, tasks and callbacks that are started in it.
    """
    token = _CLOCK_IS_SIMULATED.set(on)
    try:
        yield
    finally:
        _CLOCK_IS_SIMULATED.reset(token)


def _package(frame: FrameType | None) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0] if frame else ""


def _now() -> int | None:
    """The nanoseconds that a stand-in should tell its caller, or None for the wall clock."""
    run = _here.run
    if run is None or run.real_time or not _CLOCK_IS_SIMULATED.get():
        return None
    reader = sys._getframe(2)
    return None if _package(reader) in _OF_THE_MACHINE else run.read_clock(reader)


def _clock(tell: Callable[[int], float], real: Function) -> Function:
    return lambda: real() if (now := _now()) is None else tell(now)


def _calendar(real: Function) -> Function:
    return lambda when=None: real(EPOCH + now / 1e9 if when is None and (now := _now()) is not None else when)


def _datetime_now(real: Any) -> Any:
    def now(cls: Any, tz: Any = None) -> Any:
        return real(cls, tz) if (now := _now()) is None else cls.fromtimestamp(EPOCH + now / 1e9, tz)

    return classmethod(now)


def _datetime_utcnow(real: Any) -> Any:
    def utcnow(cls: Any) -> Any:
        return real(cls) if (now := _now()) is None else cls.utcfromtimestamp(EPOCH + now / 1e9)

    return classmethod(utcnow)


def _draw(method: str, real: Function) -> Function:
    own = attrgetter(method)
    return lambda *args, **options: (real if (run := _here.run) is None else own(run))(*args, **options)


def _entropy() -> random.Random | None:
    """What a stand-in should take seeds and UUIDs from, or None for the machine's entropy.

    A module is imported by the first run that needs it only, so what it takes then must not be the run's.
    """
    if (run := _here.run) is None:
        return None
    # The stand-in's own frames, those of `uuid` or `random`, the code that asked, and up to the engine.
    packages = (_package(frame) for frame, _ in traceback.walk_stack(sys._getframe()))
    asking = list(takewhile("netsim".__ne__, dropwhile({"netsim", "uuid", "random"}.__contains__, packages)))
    return None if "importlib" in asking or _OF_THE_MACHINE.intersection(asking[:1]) else run.entropy


def _urandom(real: Function) -> Function:
    """Only UUIDs follow the seed. Keys and tokens must stay secret."""

    def urandom(size: int) -> bytes:
        own = _entropy() if _package(sys._getframe().f_back) == "uuid" else None
        return own.randbytes(size) if own else real(size)

    return urandom


def _python_seed(real: Function) -> Function:
    def seed(self: random.Random, a: Any = None, version: int = 2) -> None:
        real(self, own.getrandbits(128) if a is None and (own := _entropy()) else a, version)

    return seed


def _numpy_seed(real: Function) -> Function:
    return lambda bits: own.getrandbits(bits) if (own := _entropy()) else real(bits)


# The hidden generators behind `random` and `np.random`. SciPy and NetworkX draw from them directly.
HIDDEN_GENERATORS: dict[str, Any] = {"python": vars(random)["_inst"], "numpy": np.random.mtrand._rand}
_FUNCTIONS: list[tuple[dict[str, Any], str, Callable[[Function], Function]]] = [
    (vars(time), "monotonic", partial(_clock, lambda now: now / 1e9)),
    (vars(time), "monotonic_ns", partial(_clock, lambda now: now)),
    (vars(time), "time", partial(_clock, lambda now: EPOCH + now / 1e9)),
    (vars(time), "time_ns", partial(_clock, lambda now: EPOCH * 10**9 + now)),
    *((vars(time), name, _calendar) for name in ("gmtime", "localtime", "ctime")),
    (vars(os), "urandom", _urandom),
    *(
        (vars(module), name, partial(_draw, f"{kind}.{name}"))
        for module, kind in ((random, "python"), (np.random, "numpy"))
        for name in module.__all__
        if hasattr(HIDDEN_GENERATORS[kind], name)
    ),
]
_DATETIME = type(datetime.datetime.min)
_OTHER_REDIRECTS = [
    redirect_object(HIDDEN_GENERATORS["python"], lambda: _here.run and _here.run.python),
    redirect_object(HIDDEN_GENERATORS["numpy"], lambda: _here.run and _here.run.numpy),
    redirect_attribute(random.Random, "seed", _python_seed),
    redirect_attribute(np.random.bit_generator, "randbits", _numpy_seed),
    redirect_attribute(_DATETIME, "now", _datetime_now),
    redirect_attribute(_DATETIME, "utcnow", _datetime_utcnow),
    stamping(lambda: _here.run.notebook if _here.run else None),
]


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
                self._follow([members[name] for members, name, _ in _FUNCTIONS])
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
        _here.run = None
        self._lock = threading.RLock()

    def _follow(self, functions: list[Any]) -> None:
        """A function that a test has replaced by a mock is left to it, and is redirected once it is back."""
        if functions != self._functions:
            for function, (_, name, make) in zip(functions, _FUNCTIONS, strict=True):
                is_genuine = type(function) in (BuiltinFunctionType, MethodType) and function.__name__ == name
                if is_genuine and id(function) not in self._by_function:
                    self._by_function[id(function)] = redirect_function(function, make)
            self._redirects = [*self._by_function.values(), *_OTHER_REDIRECTS]
            self._functions = functions


_switch = _Switch()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_switch.after_fork)
