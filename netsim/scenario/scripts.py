"""Runs a scenario script: a Python file with an `async def main(sim)`."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from netsim.core.errors import InputError
from netsim.core.settings import in_file, under
from netsim.network.model import check_count
from netsim.run.result import Result
from netsim.run.simulation import Simulation
from netsim.scenario.from_toml import Tables, as_table
from netsim.scenario.loading import load_script
from netsim.scenario.overrides import apply, check_used
from netsim.scenario.script_file import import_script
from netsim.scenario.script_main import Script, check_applies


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
    with in_file(path.name):
        check_used(overrides, "run")
    if not hasattr(module := import_script(path), "simulation"):
        return load_script(path, module, overrides).run_script(replication)
    with in_file(path.name):
        check_applies(data := apply({}, overrides))
        with under("script"):
            script = Script.read(Tables(path.parent, {}), module.main, as_table(data.get("script", {})))
        sim = _from_function(module, overrides, replication)
    return script.run(sim)


def _from_function(module: ModuleType, overrides: dict[str, Any], replication: int) -> Simulation:
    keys = [key for key in overrides if key.split(".")[0] not in ("seed", "engine", "script")]
    for key in keys + ["replication"] * bool(replication):
        raise InputError(
            f"{key} cannot be set, because `simulation(seed)` builds the run and takes only the "
            "seed. Edit that function, or describe the run with `scenario`"
        )
    seed, wrong = check_count("seed", overrides.get("seed", 0)), "`simulation` must be a function of the seed"
    try:
        inspect.signature(module.simulation).bind(seed)
    except TypeError:
        raise InputError(wrong) from None
    if not isinstance(sim := module.simulation(seed), Simulation):
        raise InputError(f"{wrong} that returns a Simulation")
    return sim
