"""Hashes and versions: what a run's numbers depend on."""

from __future__ import annotations

import hashlib
import json
import platform
from functools import cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from netsim.run.protocol import Protocol
from netsim.scenario import Scenario

_PACKAGES = ("netsim", "numpy", "scipy", "numba", "simpy", "networkx", "topohub")
# A new version of one of these can change a run: NumPy draws generated problems, and the others give graphs.
DECISIVE = ("numpy", "networkx", "topohub")
# These parts of netsim only handle finished runs.
_DOWNSTREAM = {"study", "report", "commands", "cli.py"}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def simulated_part(data: dict[str, Any]) -> dict[str, Any]:
    """The part of a scenario that a single run depends on."""
    return {key: value for key, value in data.items() if key not in ("study", "description")}


def point_key(data: dict[str, Any]) -> str:
    """Names a scenario's runs in the store. The order of keys does not matter, and 1.0 is 1."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    canonical = json.loads(json.dumps(simulated_part(data)), parse_float=number)
    return digest(json.dumps(canonical, sort_keys=True).encode())[:24]


def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}


def installed_code(scenario: Scenario) -> dict[str, str]:
    """A hash of the source of netsim, and of each installed package that the protocol comes from."""
    classes = [cls for cls in type(scenario.protocol).__mro__ if issubclass(cls, Protocol)]
    users = {Path(written).parts[-1].removesuffix(".py") for written in scenario.inputs}
    users |= {path.parent.name for path in scenario.inputs.values() if path.name == "__init__.py"}
    packages = {cls.__module__.split(".")[0] for cls in classes}
    return {
        name: _source_digest(name)
        for name in sorted(packages)
        if name in ("netsim", "protocols") or not (name in users or name.startswith("netsim_user_"))
    }


@cache
def _source_digest(package: str) -> str:
    file = Path(str(import_module(package).__file__))
    files = sorted(file.parent.rglob("*.py")) if file.name == "__init__.py" else [file]
    if package == "netsim":
        files = [path for path in files if path.relative_to(file.parent).parts[0] not in _DOWNSTREAM]
    return digest(b"".join(path.read_bytes().replace(b"\r\n", b"\n") for path in files))
