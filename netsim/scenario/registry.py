"""Finds installed protocols and scenarios through entry points."""

from __future__ import annotations

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError, suggest
from netsim.scenario.module_search import SHIPPED


@cache
def _points(group: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group=f"netsim.{group}")}


def _load(point: EntryPoint) -> Any:
    package = point.module.split(".")[0]
    try:
        return point.load()
    except (ImportError, AttributeError):
        place = getattr(sys.modules.get(package), "__file__", None)
        if place is None or package not in SHIPPED:
            raise
    raise InputError(f"{place} shadows the installed package {package!r}, which netsim needs. Rename it")


def _folder(point: EntryPoint) -> Path:
    """netsim's own is not imported, as a project may have a folder of that name."""
    return SHIPPED.get(point.module) or Path(point.load().__file__).parent


def protocol_names() -> list[str]:
    """The names of the installed protocols."""
    return sorted(_points("protocols"))


def protocol_class(name: str) -> Any:
    """The class of the installed protocol with this name."""
    if name not in _points("protocols"):
        raise InputError(
            f"there is no protocol {name!r}. {suggest(name, protocol_names())} "
            'Your own is named as "file.py:ClassName".'
        )
    return _load(_points("protocols")[name])


def shipped() -> dict[str, Path]:
    """The ready scenarios by name: TOML files, and Python scripts with an `async def main`."""
    found = {}
    for point in _points("scenarios").values():
        for path in sorted(_folder(point).glob("*.*")):
            if path.suffix == ".toml" or (path.suffix == ".py" and b"\nasync def main(" in path.read_bytes()):
                found[path.stem.replace("_", "-")] = path
    return dict(sorted(found.items()))


def find_scenario(source: str | Path) -> Path:
    """The file that a path or a shipped name stands for."""
    path = Path(source)
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise InputError(f"{source}: there is no such file")
    if (name := str(source).replace("_", "-")) not in (known := shipped()):
        raise InputError(f"{source!r} is neither a file nor a shipped scenario. {suggest(name, known)}")
    return known[name]
