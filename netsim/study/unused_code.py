"""The user's files that a study hashes but that nothing imports, and that a report must not give away."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from netsim.scenario import Scenario
from netsim.scenario.user_code import is_users


def module_roots(scenario: Scenario) -> set[Path]:
    """The folders from which the user's modules were imported."""
    roots: set[Path] = set()
    for origin, module in scenario.code.modules.items():
        if isinstance(origin, str) and is_users(module.__name__):
            depth = module.__name__.count(".") + (Path(origin).stem == "__init__")
            roots.update(Path(origin).parents[depth : depth + 1])
    return roots


def unused_sources(scenario: Scenario) -> set[Path]:
    """A study hashes the whole of a package. These members are not loaded, and no statement imports them."""
    sources = scenario.code.sources
    unused = {file for file in sources if str(file) not in scenario.code.begun}
    packages = {file.parent for file in sources if file.stem == "__init__"}
    # A module that only a function imports may come from any folder that is in no package.
    folders = {folder for file in unused for folder in file.parents}
    roots = module_roots(scenario) | {x for x in folders if packages.isdisjoint((x, *x.parents))}
    found = sources.keys() - unused
    while found and unused:
        nodes = [(file, node) for file in found for node in _nodes(sources[file])]
        named = {path for file, node in nodes for path in _paths_named(node, file, roots, sources)}
        found = {x for x in unused if (x.parent if x.stem == "__init__" else x.with_suffix("")) in named}
        unused -= found
    return unused


def _nodes(source: bytes) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):
        return []


def _paths_named(
    node: ast.AST, file: Path, roots: set[Path], sources: Mapping[Path, bytes]
) -> Iterator[Path]:
    """Where each module that a statement imports may be, less the suffix."""
    if not isinstance(node, ast.Import | ast.ImportFrom):
        return
    level, above = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
    for alias in node.names:
        parts = f"{above}.{alias.name}".lstrip(".").split(".")
        if not level and parts[0] in sys.stdlib_module_names:
            continue
        for root in file.parents[level - 1 : level] if level else roots:
            yield from (root.joinpath(*parts[:count]) for count in range(len(parts) + 1))
            if alias.name == "*":
                # It imports the members that the package's `__all__` lists.
                package = root.joinpath(*parts[:-1])
                listing = _nodes(sources.get(package / "__init__.py", b""))
                yield from (package / str(x.value) for x in listing if isinstance(x, ast.Constant))
