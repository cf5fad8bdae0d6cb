"""What this process has learnt of how long each engine takes, and what that makes worth trying next.

Compiling is paid for out of the time that Python has taken or is about to take. So at worst a run takes
about twice as long as it would have on the best engine.
"""

from __future__ import annotations

import dis
import sys
import weakref
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from inspect import isfunction
from itertools import pairwise

from netsim.core.blocks import contextmanager
from netsim.core.context import Context
from netsim.core.journal import MOST_TOLD
from netsim.kernel.kernel import Kernel
from netsim.network.layers import NOTHING, models_in

# In seconds. They are guesses, which serve until something has been measured.
COMPILING, _IMPORTING, _LOOKING = 3.5, 0.5, 0.05
_LOADING, _LOADING_A_NODE = {"compiled": 0.004, "hybrid": 0.002}, {"compiled": 6e-6, "hybrid": 1e-6}
_SPEED = {"simpy": 1, "hybrid": 6, "compiled": 100}
_SIMPY_NODE, _SIMPY_AGENT_IN_A_SLOT, _SIMPY_MESSAGE = 4e-6, 1e-6, 4e-6
# A run's load may change, so an engine is judged by its last so many seconds.
_RECENT, _SOONEST_RETRY = 0.1, 0.5
_PYTHON_ONLY = {name for name, m in vars(Context).items() if hasattr(getattr(m, "fget", m), "python_only")}

_runs_ahead = ContextVar("runs_ahead", default=1.0)


@contextmanager
def expecting(runs: float) -> Iterator[None]:
    """A study knows that about this many runs like the next are to come in this process."""
    token = _runs_ahead.set(max(runs, 1.0))
    try:
        yield
    finally:
        _runs_ahead.reset(token)


class Status(Enum):
    UNKNOWN, UNCACHED, READY, REFUSED = range(4)


@dataclass
class Experience:
    """Of one kind of run. *Work* is slots times nodes and arcs."""

    credit: float = 0.0
    """The seconds that runs have taken, less those spent on getting programs."""
    seconds_per_work: dict[str, float] = field(default_factory=dict)
    """The best that each engine has done."""
    status: dict[str, Status] = field(default_factory=lambda: dict.fromkeys(_LOADING, Status.UNKNOWN))


_experiences: weakref.WeakKeyDictionary[type, dict[str, Experience]] = weakref.WeakKeyDictionary()


def forget() -> None:
    _experiences.clear()


@dataclass
class _Pace:
    """Of one engine in one simulation."""

    seconds: float = 0.0
    work: float = 0.0
    recent_seconds: float = 0.0
    recent_work: float = 0.0
    stale_at: float = 0.0
    """Once the simulation has taken so many seconds, the recent figures say nothing of its load."""

    def add(self, seconds: float, work: float, goes_on: bool) -> None:
        kept = _RECENT / max(self.recent_seconds, _RECENT) if goes_on else 0.0
        self.recent_seconds = kept * self.recent_seconds + seconds
        self.recent_work = kept * self.recent_work + work
        self.seconds, self.work = self.seconds + seconds, self.work + work


@lru_cache(maxsize=64)
def _names_python_only(cls: type) -> bool:
    """Whether a method plainly says `net.log` or the like, which spares the attempt to compile it."""
    codes = (each.__code__ for base in cls.__mro__ for each in vars(base).values() if isfunction(each))
    return any(
        owner.argval == "net" and use.argval in _PYTHON_ONLY
        for code in codes
        if not _PYTHON_ONLY.isdisjoint(code.co_names)
        for owner, use in pairwise(dis.get_instructions(code))
        if use.opname in ("LOAD_ATTR", "LOAD_METHOD")
    )


class Adviser:
    """Advises one simulation."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, post = kernel, kernel.post
        self._size = kernel.count + len(post.targets)
        parts = [each for role in NOTHING for each in (*models_in(getattr(post, role)), None)]
        shape = [
            type(each).__qualname__
            for each in (*parts, kernel.world, kernel.crashes, post.trace, kernel.notebook.clocks)
        ]
        types = set(map(type, kernel.agents))
        classes = sorted(cls.__qualname__ for cls in types)
        self._experience = _experiences.setdefault(type(kernel.agents[0]), {}).setdefault(
            repr((shape, classes)), Experience()
        )
        may_compile = all(each.compiles for each in kernel.agents) and not any(map(_names_python_only, types))
        self.barred_for_good = set() if may_compile else {"compiled"}
        self._paces = {name: _Pace() for name in _SPEED}
        self._last_run, self._spent = "", 0.0

    @property
    def barred(self) -> set[str]:
        return self.barred_for_good | ({"compiled"} if self._kernel.needs_python(just_now=True) else set())

    def has_run(self, engine: str, seconds: float, nanoseconds: int) -> None:
        self._experience.credit += seconds if engine != "compiled" else 0.0
        pace = self._paces[engine]
        # A rerun takes the clock back.
        pace.add(seconds, self._work(max(nanoseconds, 0)), goes_on=engine == self._last_run)
        self._last_run, self._spent = engine, self._spent + seconds
        pace.stale_at = 2 * self._spent + _SOONEST_RETRY
        if pace.work > 0:
            known, rate = self._experience.seconds_per_work, pace.seconds / pace.work
            known[engine] = min(known.get(engine, rate), rate)

    def has_tried(self, engine: str, status: Status, seconds: float) -> bool:
        """Returns whether that is news."""
        is_news = self._experience.status[engine] != status
        if is_news:
            self._experience.credit -= seconds
        self._experience.status[engine] = status
        return is_news

    def advice(self, present: str, nanoseconds: int) -> tuple[str, bool]:
        """The engine to try for so much simulated time, and whether it is worth compiling for."""
        experience, work = self._experience, self._work(nanoseconds)
        post, journal = self._kernel.post, self._kernel.notebook.journal
        if journal.is_whole and not journal.has_been_deaf and post.order <= MOST_TOLD:
            # Machine code would leave gaps in the record.
            return "simpy", False
        barred = self.barred
        open_ones = [name for name in _LOADING if name not in barred]
        ready = [name for name in open_ones if experience.status[name] == Status.READY]
        seconds = {name: self._seconds(name, work, present) for name in ("simpy", *open_ones)}
        # To change costs something, and measurements are rough.
        best = min(("simpy", *ready), key=lambda name: seconds[name] * (1.0 if name == present else 1.3))
        ahead = seconds[best] * _runs_ahead.get()
        if self._kernel.ignores_slots:
            # With no slots to keep them going, agents may fall silent at any moment.
            ahead = min(ahead, max(experience.credit, 0.0) * _runs_ahead.get())
        funds = experience.credit + ahead
        looking = _LOOKING if "numba" in sys.modules else _IMPORTING
        for status, price in ((Status.UNKNOWN, looking), (Status.UNCACHED, COMPILING)):
            for name in open_ones:
                if (
                    experience.status[name] == status
                    and 1.3 * seconds[name] < seconds[best]
                    and price <= funds
                ):
                    return name, status == Status.UNCACHED
        return best, False

    def _work(self, nanoseconds: int) -> float:
        return nanoseconds / self._kernel.clock.slot_length * self._size

    def _seconds(self, engine: str, work: float, present: str) -> float:
        nodes, known = self._kernel.count, self._experience.seconds_per_work
        pace, judged = self._paces[engine], engine
        if pace.seconds and self._spent > pace.stale_at and _SPEED[engine] > _SPEED[self._last_run]:
            # It may have been left only because it had the busier part of the run.
            pace, judged = self._paces[self._last_run], self._last_run
        if pace.recent_work > 0 and pace.seconds > _RECENT:
            running = pace.recent_seconds / pace.recent_work * work * _SPEED[judged] / _SPEED[engine]
        elif engine in known:
            running = known[engine] * work
        elif known:
            running = min(each * _SPEED[name] for name, each in known.items()) / _SPEED[engine] * work
        elif self._kernel.ignores_slots:
            running = 0.0
        else:
            # The least that it will take. A first slot cannot be left half-way, so it is taken to be busy.
            first = _SIMPY_MESSAGE * min(work, self._size)
            running = (first + _SIMPY_AGENT_IN_A_SLOT * nodes * work / self._size) / _SPEED[engine]
        if engine == "simpy":
            return running + _SIMPY_NODE * nodes * (present != engine)
        return running + _LOADING[engine] + _LOADING_A_NODE[engine] * nodes
