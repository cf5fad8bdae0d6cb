"""Runs a compiled program beside the reference engine, before a study trusts its numbers."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from typing import Any

from netsim.core.errors import SimulationError
from netsim.network.faults import Pause
from netsim.run.result import Result
from netsim.scenario import Scenario

_WANTED_SECONDS, _MOST_SECONDS = 0.15, 0.4
# A slot cannot be left half-started, and SimPy needs about this long for one on a network of this size.
_MOST_ARCS = 50_000


class _OutOfTime(BaseException):
    pass


def _reference(scenario: Scenario, replication: int) -> Result | None:
    """As much of the run on SimPy as there is time for."""
    started, result, step = time.process_time(), None, scenario.slot
    simulation = scenario.simulation(replication)

    def mind_the_time(share: float) -> None:
        if time.process_time() - started > _MOST_SECONDS:
            raise _OutOfTime

    with suppress(_OutOfTime):
        while (spent := time.process_time() - started) < _WANTED_SECONDS or result is None:
            if result is not None:
                step = result.time * min(3.0, _WANTED_SECONDS / spent - 0.9) if spent else step
            if (left := scenario.duration() - simulation.now) < 1e-9 or (result and result.status != "ok"):
                break
            result = simulation.run(duration=min(step, left), engine="simpy", progress=mind_the_time)
    return result


def _numbers(result: Result) -> dict[str, Any]:
    # As text, NaN equals NaN, and all the digits count.
    estimates = [row.tolist() for row in result.estimates]
    found = {"messages": result.messages, "mean delay": result.mean_delay, "estimates": estimates}
    found |= {"bytes sent": result.bytes_sent.tolist(), "history": result.records}
    return {name: re.sub(r"-0\.0\b", "0.0", repr(value)) for name, value in found.items()}


def _without_pauses(scenario: Scenario) -> Scenario:
    """`auto` compiles what lies between pauses, but `compiled` refuses a run that has one."""
    faults = zip(scenario.data.get("fault", []), scenario.faults, strict=True)
    kept = [table for table, fault in faults if not isinstance(fault, Pause)]
    return scenario if len(kept) == len(scenario.faults) else scenario.with_settings({"fault": kept})


def check(scenario: Scenario, replication: int) -> bool:
    """Raise SimulationError if the start of this run differs between the engines. False if it cannot tell."""
    topology = scenario.network.topology
    if topology.nodes + topology.arcs > _MOST_ARCS:
        return False
    scenario = _without_pauses(scenario)
    try:
        reference = _reference(scenario, replication)
    except Exception as error:
        raise SimulationError(_differs(f"simpy raised {error!r}, and compiled code did not")) from error
    if reference is None:
        return False

    def again(engine: str) -> dict[str, Any]:
        return _numbers(scenario.simulation(replication).run(duration=reference.time, engine=engine))

    try:
        expected, found = _numbers(reference), again("compiled")
    except SimulationError:
        raise
    except (ArithmeticError, ValueError, TypeError, RuntimeError):
        # It was refused, or compiled code was too strict. `auto` gives such a run to Python.
        return False
    if found != expected:
        # What differs from one run to the next on SimPy too, such as a timing, is not the compiler's doing.
        repeated = again("simpy")
        if names := [name for name in expected if found[name] != expected[name] == repeated[name]]:
            raise SimulationError(
                _differs(f"their {' and '.join(names)} differ after {reference.slots:,} slots")
            )
    return True


def _differs(how: str) -> str:
    return (
        f"the study has stopped, because the compiled engine and simpy disagree: {how}. Do not trust its "
        'compiled runs. Set engine = "simpy", and please report it'
    )
