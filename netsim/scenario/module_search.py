"""Finds the user's own files that an import stands for, without running any."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import machinery
from importlib.machinery import ModuleSpec
from importlib.util import resolve_name
from pathlib import Path

SHIPPED = {name: Path(__file__).parents[2] / name for name in ("netsim", "protocols", "scenarios")}
_LOADERS = (
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
)


def is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts) or any(
        map(Path(path).is_relative_to, SHIPPED.values())
    )


def is_library(name: str) -> bool:
    """Whether an imported module is installed, and not a notebook, a script or a file beside one."""
    top = name.partition(".")[0]
    module = sys.modules.get(name if top in SHIPPED else top)
    if module is None or top == "__main__":
        return False
    places = [file] if (file := getattr(module, "__file__", None)) else getattr(module, "__path__", ())
    return top in sys.stdlib_module_names or any(map(_is_library_file, places))


@cache
def _is_library_file(path: str) -> bool:
    return is_installed(path) or path.endswith(tuple(machinery.EXTENSION_SUFFIXES))


def find_in(name: str, folders: Iterable[str]) -> ModuleSpec | None:
    """As Python searches a path, but past its cached listings. A plain folder gives a spec with no origin."""
    portions: list[str] = []
    for folder in folders:
        spec = machinery.FileFinder(folder, *_LOADERS).find_spec(name)
        if spec is not None and spec.origin:
            return spec
        portions += (spec and spec.submodule_search_locations) or []
    return _namespace(name, portions)


def _namespace(name: str, folders: list[str]) -> ModuleSpec | None:
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = list(dict.fromkeys(folders))
    return spec if folders else None


def find_beside(name: str, folder: Path) -> ModuleSpec | None:
    """The user's module of a top-level name: in `folder`, or else on Python's path. None if it is a library.

    A library comes first, so that a file such as protocols.py or random.py hides nothing.
    """
    if name in sys.stdlib_module_names or name in ("netsim", "__main__"):
        return None
    elsewhere = next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    found = [spec for spec in (find_in(name, [str(folder)]), elsewhere) if spec]
    if name not in SHIPPED:
        if elsewhere and elsewhere.origin and (not elsewhere.has_location or is_installed(elsewhere.origin)):
            return None
        if module := next((spec for spec in found if spec.origin), None):
            return module
    portions = [portion for spec in found for portion in spec.submodule_search_locations or ()]
    return _namespace(name, [portion for portion in portions if not is_installed(portion)])


def importable_names(folder: Path) -> set[str]:
    with os.scandir(folder) as entries:
        return {entry.name for entry in entries if entry.name.endswith(".py") or entry.is_dir()}


def imported_names(tree: ast.Module, package: str) -> Iterator[str]:
    """Each dotted name that may be a module which this code imports, at once or in a function."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= (package.count(".") + bool(package)):
            yield from (
                f"{resolve_name('.' * node.level + (node.module or ''), package)}.{alias.name}"
                for alias in node.names
            )
