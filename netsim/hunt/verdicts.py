"""Tells what an error or a last value means: a failure and of which kind, a slow recovery, or neither."""

from __future__ import annotations

import math
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from statistics import fmean

from netsim.core.description import shortened
from netsim.core.errors import NetsimError
from netsim.core.time import format_seconds
from netsim.hunt.trial import Outcome
from netsim.run.failure import failure_of
from netsim.run.invariant import unchecked
from netsim.run.simulation import Simulation
from netsim.run.stand_ins import package_of
from netsim.scenario.expectation import WrongAnswer
from netsim.scenario.module_search import SHIPPED, is_library
from netsim.scenario.script_main import ScriptFailed

DOUBLINGS = 4
_LOOKS_PER_DOUBLING = 8
_FLAT = 0.02
# So far beyond the limit, noise does not pass for a wrong answer.
_FAR = 10
_NETSIM = f"{SHIPPED['netsim']}{os.sep}"
# An error inside one of these is that of whoever called it.
_TOOLS = {"numpy", "scipy", "numba", "llvmlite", "networkx", "pydantic"}


class Endless(BaseException):
    """A run has taken too much CPU time. No `except Exception` of the user's may swallow this."""


class TooSlow(BaseException):
    """As Endless, but its simulated time was still passing."""


def _root(error: BaseException) -> BaseException:
    while True:
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        elif isinstance(error, ScriptFailed) and error.__cause__:
            error = error.__cause__
        else:
            return error


def _lines_of(error: BaseException) -> list[str]:
    """The user's and the shipped protocols', or else an installed package's. The innermost is last."""
    own, installed = [], []
    for frame, number in traceback.walk_tb(error.__traceback__):
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        line = f"{Path(file).name}, line {number}"
        if file.startswith(_NETSIM):
            continue
        if module.startswith(("protocols.", "scenarios.")) or not is_library(module):
            own.append(line)
        elif module.partition(".")[0] not in {*sys.stdlib_module_names, *_TOOLS, "simpy"}:
            installed.append(line)
    return own or installed


def _kind_of(error: BaseException) -> str:
    from netsim.aio.deadlock import Deadlock, Overdue

    named = {WrongAnswer: "wrong answer", Endless: "endless", Deadlock: "deadlock", Overdue: "hang"}
    for cls, kind in (named | {TimeoutError: "timeout"}).items():
        if isinstance(error, cls):
            return kind
    if isinstance(error, NetsimError | MemoryError | TooSlow):
        return "unjudged"
    *_, last = (
        frame for frame, _ in traceback.walk_tb(error.__traceback__) if package_of(frame) not in _TOOLS
    )
    # netsim raises these on purpose: what a real socket would, and an invariant's False.
    is_meant = isinstance(error, OSError | EOFError) or not isinstance(error, Exception)
    if (file := last.f_code.co_filename).startswith(_NETSIM) and not (
        is_meant or file.endswith("invariant.py")
    ):
        return "unjudged"
    return "assertion" if isinstance(error, AssertionError) else "error"


def of_error(error: BaseException, sim: Simulation | None) -> Outcome:
    failure, root = failure_of(error), _root(error)
    kind, name, lines = _kind_of(root), type(root).__name__, _lines_of(root)
    line = "".join(lines[-1:])
    if kind in ("deadlock", "hang", "wrong answer"):
        return Outcome(kind, sim.now if sim else 0.0, str(root), "", failure.sent if failure else 0)
    text = shortened(" ".join(f"{name}: {root}".split()).removesuffix(":"), 500) + f" ({line})" * bool(line)
    time = failure.time if failure else sim.now if sim else 0.0
    # The caller counts too, or all the checks that share a helper would be one failure.
    return Outcome(kind, time, text, f"{name} {lines[-2:]}", failure.sent if failure else 0)


def overlooked(sim: Simulation) -> str:
    """Errors in the background, and what looks like an invariant but is never checked."""
    loop = getattr(sim.engine, "guest", None)
    return " ".join([*(loop.roll.notes() if loop else ()), *unchecked(sim.protocol, sim._kernel.agents)])


def after_running_on(
    metric: str, limit: float, took: float, look: Callable[[float], float]
) -> tuple[str, str]:
    """The kind of outcome, and why, of a run that has ended beyond the limit.

    `look` runs on for so many seconds, and gives the metric.
    """
    spans: list[list[float]] = []
    for doubling in range(DOUBLINGS):
        spans.append([])
        for _ in range(_LOOKS_PER_DOUBLING):
            if (value := look(took * 2**doubling / _LOOKS_PER_DOUBLING)) <= limit:
                return "late", ""
            spans[-1].append(math.inf if math.isnan(value) else value)
    if not _is_for_good(spans[-3:], limit):
        return "unsettled", ""
    longer = 2**DOUBLINGS
    return "wrong answer", (
        f"{metric} is still {value:.4g} at {format_seconds(took * longer)}, in a run {longer} times as long, "
        f"and has stopped falling. The limit is {limit:g}"
    )


def _is_for_good(spans: list[list[float]], limit: float) -> bool:
    values = [spans[0][-1], *spans[1], *spans[2]]
    if max(values) <= (1 + _FLAT) * min(values) or values == sorted(values):
        return True
    first, second, third = (fmean(span) for span in spans)
    return (
        min(values) > _FAR * limit
        and min(second, third) >= (1 - _FLAT) * first
        and third >= (1 - _FLAT) * second
    )
