"""Stand-ins for the usual sources of time and random numbers.

Each answers from the calling thread's run, and passes the call on if that thread is in none.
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
from contextvars import ContextVar
from functools import partial
from itertools import dropwhile, takewhile
from operator import attrgetter
from types import FrameType
from typing import Any, Protocol

import numpy as np

from netsim.core.blocks import contextmanager
from netsim.core.notebook import Notebook
from netsim.run.redirect import Function, redirect_attribute, redirect_object
from netsim.run.stamps import stamping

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


class Run(Protocol):
    """What the stand-ins answer from."""

    real_time: bool
    notebook: Notebook | None

    @property
    def python(self) -> random.Random: ...
    @property
    def numpy(self) -> np.random.RandomState: ...
    @property
    def entropy(self) -> random.Random: ...
    def read_clock(self, reader: FrameType) -> int: ...


class _Here(threading.local):
    def __init__(self) -> None:
        self.run: Run | None = None
        self.outer: list[Run | None] = []


here = _Here()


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


def package_of(frame: FrameType | None) -> str:
    return frame.f_globals.get("__name__", "").partition(".")[0] if frame else ""


def _now() -> int | None:
    """The nanoseconds that a stand-in should tell its caller, or None for the wall clock."""
    run = here.run
    if run is None or run.real_time or not _CLOCK_IS_SIMULATED.get():
        return None
    reader = sys._getframe(2)
    return None if package_of(reader) in _OF_THE_MACHINE else run.read_clock(reader)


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
    return lambda *args, **options: (real if (run := here.run) is None else own(run))(*args, **options)


def _entropy() -> random.Random | None:
    """What a stand-in should take seeds and UUIDs from, or None for the machine's entropy.

    A module is imported by the first run that needs it only, so what it takes then must not be the run's.
    """
    if (run := here.run) is None:
        return None
    # The stand-in's own frames, those of `uuid` or `random`, the code that asked, and up to the engine.
    packages = (package_of(frame) for frame, _ in traceback.walk_stack(sys._getframe()))
    asking = list(takewhile("netsim".__ne__, dropwhile({"netsim", "uuid", "random"}.__contains__, packages)))
    return None if "importlib" in asking or _OF_THE_MACHINE.intersection(asking[:1]) else run.entropy


def _urandom(real: Function) -> Function:
    """Only UUIDs follow the seed. Keys and tokens must stay secret."""

    def urandom(size: int) -> bytes:
        own = _entropy() if package_of(sys._getframe().f_back) == "uuid" else None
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
FUNCTIONS: list[tuple[dict[str, Any], str, Callable[[Function], Function]]] = [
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
OTHER_REDIRECTS = [
    redirect_object(HIDDEN_GENERATORS["python"], lambda: here.run and here.run.python),
    redirect_object(HIDDEN_GENERATORS["numpy"], lambda: here.run and here.run.numpy),
    redirect_attribute(random.Random, "seed", _python_seed),
    redirect_attribute(np.random.bit_generator, "randbits", _numpy_seed),
    redirect_attribute(_DATETIME, "now", _datetime_now),
    redirect_attribute(_DATETIME, "utcnow", _datetime_utcnow),
    stamping(lambda: here.run.notebook if here.run else None),
]
