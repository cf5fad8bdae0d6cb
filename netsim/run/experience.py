"""What this process has learnt of how long each engine takes, and what that makes worth trying next.

Compiling is paid for out of the time that Python has taken or is about to take. So at worst a run takes
about twice as long as it would have on the best engine.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum

from netsim.kernel.kernel import Kernel
from netsim.network.layers import NOTHING, models_in

# In seconds. They are guesses, which serve until something has been measured.
COMPILING, _IMPORTING, _LOOKING = 3.5, 0.5, 0.05
_LOADING, _LOADING_A_NODE = {"compiled": 0.004, "hybrid": 0.002}, {"compiled": 6e-6, "hybrid": 1e-6}
_SPEED = {"simpy": 1, "hybrid": 6, "compiled": 100}
_SIMPY_NODE, _SIMPY_AGENT_IN_A_SLOT, _SIMPY_MESSAGE = 4e-6, 1e-6, 4e-6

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


class Adviser:
    """Advises one simulation."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel, post = kernel, kernel.post
        self._size = kernel.count + len(post.targets)
        parts = [each for role in NOTHING for each in (*models_in(getattr(post, role)), None)]
        shape = [type(each).__qualname__ for each in (*parts, kernel.world, kernel.crashes, post.trace)]
        classes = sorted(cls.__qualname__ for cls in set(map(type, kernel.agents)))
        self._experience = _experiences.setdefault(type(kernel.agents[0]), {}).setdefault(
            repr((shape, classes)), Experience()
        )
        self.barred = set() if all(each.compiles for each in kernel.agents) else {"compiled"}
        self._measured: dict[str, tuple[float, float]] = {}
        """The seconds and the work of each engine in this simulation."""

    def has_run(self, engine: str, seconds: float, nanoseconds: int) -> None:
        self._experience.credit += seconds if engine != "compiled" else 0.0
        before = self._measured.get(engine, (0.0, 0.0))
        self._measured[engine] = seconds, work = before[0] + seconds, before[1] + self._work(nanoseconds)
        if work > 0:
            known = self._experience.seconds_per_work
            known[engine] = min(known.get(engine, seconds / work), seconds / work)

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
        open_ones = [name for name in _LOADING if name not in self.barred]
        ready = [name for name in open_ones if experience.status[name] == Status.READY]
        seconds = {name: self._seconds(name, work, present) for name in ("simpy", *open_ones)}
        # To change costs something, and measurements are rough.
        best = min(("simpy", *ready), key=lambda name: seconds[name] * (1.0 if name == present else 1.3))
        funds = experience.credit + seconds[best] * _runs_ahead.get()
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
        spent, done = self._measured.get(engine, (0.0, 0.0))
        if done > 0 and spent > 0.1:
            running = spent / done * work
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
