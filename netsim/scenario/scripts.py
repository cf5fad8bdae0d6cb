"""Runs a scenario script: a Python file with an `async def main(sim)`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from netsim.aio.running import DEFAULT_DELAY, DEFAULT_NODES, run
from netsim.core.errors import InputError, SimulationError, suggest
from netsim.core.time import format_seconds
from netsim.network.model import check_count
from netsim.run.result import Result
from netsim.run.simulation import Simulation
from netsim.scenario.loading import load
from netsim.scenario.user_code import import_file, last_frame_in

_LENGTH_KEYS = ("slots", "duration")
_DEFAULT_SCENARIO = {
    "network": {
        "topology": {"kind": "complete", "nodes": DEFAULT_NODES},
        "delay": {"kind": "constant", "value": f"{DEFAULT_DELAY}s"},
    }
}
"""The default network, in a form that overrides can change."""


class ScriptFailed(SimulationError, AssertionError):
    """An assertion in a script failed, or one of its waits timed out."""


def run_script(
    path: str | Path,
    overrides: Mapping[str, Any] | None = None,
    seed: int | None = None,
    replication: int = 0,
    engine: str | None = None,
) -> tuple[Any, Result]:
    """What the script's `main` returned, and the result once the tasks that it left have ended.

    The script says what to simulate with `scenario` (a shipped name, a path or a dict of scenario keys) or
    with `def simulation(seed)`. `overrides` are by dotted key.
    """
    path = Path(path)
    given = {key: value for key, value in (("seed", seed), ("engine", engine)) if value is not None}
    overrides = {**(overrides or {}), **given}
    if (engine := overrides.pop("engine", "auto")) not in ("auto", "simpy"):
        raise InputError(f"{path.name}: a script runs on the simpy engine, not on {engine}")
    for key in overrides:
        if key.split(".")[0] in (*_LENGTH_KEYS, "study"):
            raise InputError(f"{path.name}: {key} has no effect on a script, which runs until main returns")
    module = import_file(path)
    main = getattr(module, "main", None)
    if not inspect.iscoroutinefunction(main) or not _takes_one_argument(main):
        raise InputError(f"{path.name}: a script needs a function `async def main(sim)`")
    if hasattr(module, "simulation") and hasattr(module, "scenario"):
        raise InputError(f"{path.name}: give `scenario` or `def simulation(seed)`, not both")
    build = _from_function if hasattr(module, "simulation") else _from_scenario
    sim = build(module, path, overrides, replication)
    try:
        return run(main, sim), sim.result()
    except Exception as error:
        if (located := _with_its_line(error, module, sim)) is None:
            raise
        raise located from error


def _with_its_line(error: BaseException, module: ModuleType, sim: Simulation) -> Exception | None:
    """A failed check or a bad input as one message. Any other error is best told by its traceback."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frame = last_frame_in({Path(str(module.__file__))}, error)
    if frame is None or not isinstance(error, AssertionError | TimeoutError | InputError):
        return None
    place = f"{Path(frame.filename).name}, line {frame.lineno}, at {format_seconds(sim.now)}"
    if isinstance(error, InputError):
        return InputError(f"{place}: {error}")
    reason = str(error) or (
        "the assertion failed" if isinstance(error, AssertionError) else "the wait timed out"
    )
    return ScriptFailed(f"{place}: {reason}\n    {frame.line}")


def _takes_one_argument(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    return True


def _from_function(module: ModuleType, path: Path, overrides: dict[str, Any], replication: int) -> Simulation:
    seed = check_count("seed", overrides.pop("seed", 0))
    for key in [*overrides, *(["replication"] if replication else [])]:
        raise InputError(
            f"{path.name}: {key} cannot be set, because `simulation(seed)` builds the run and takes only the "
            "seed. Edit that function, or describe the run with `scenario`"
        )
    if not _takes_one_argument(module.simulation) or not isinstance(
        sim := module.simulation(seed), Simulation
    ):
        raise InputError(
            f"{path.name}: `simulation` must be a function of the seed that returns a Simulation"
        )
    return sim


def _from_scenario(module: ModuleType, path: Path, overrides: dict[str, Any], replication: int) -> Simulation:
    if not hasattr(module, "scenario"):
        for name in (
            name for name in vars(module) if name.lower() in ("scenario", "scenarios", "simulation")
        ):
            raise InputError(f"{path.name}: {name} is not read. {suggest(name, ('scenario', 'simulation'))}")
    source = getattr(module, "scenario", _DEFAULT_SCENARIO)
    if not isinstance(source, str | Path | Mapping):
        raise InputError(f"{path.name}: `scenario` is a name, a path or a dict of keys, not {source!r}")
    if isinstance(source, Mapping):
        for key in source.keys() & {*_LENGTH_KEYS, "study"}:
            raise InputError(f"{path.name}: {key} has no effect on a script, which runs until main returns")
    try:
        # A scenario file keeps its own length and engine for when it is run by itself.
        return load(source, overrides | {"engine": "simpy"}, path.parent).simulation(replication)
    except InputError as error:
        raise InputError(f"{path.name}: {str(error).removeprefix('scenario: ')}") from None
