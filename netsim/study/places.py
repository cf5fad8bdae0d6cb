"""Where a study's input files go in a folder of their own, so that it runs there and names no other."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

from netsim.scenario import Scenario
from netsim.scenario.user_code import is_users


def _is_inside(written: str) -> bool:
    path = PurePath(written)
    return not (path.anchor or ".." in path.parts or written.startswith("~"))


def _words_of_imports(source: bytes) -> set[str] | None:
    """Every part of every name that it imports. None if it may import by a name that it works out."""
    if b"import_module" in source or b"__import__" in source:
        return None
    names = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names += [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
    return {word for name in names for word in name.split(".")}


def _unused_sources(scenario: Scenario) -> set[Path]:
    """A study hashes the whole of a package, of which nothing may ever import some members."""
    sources = scenario.code.sources
    unused = {file for file in sources if str(file) not in scenario.code.modules}
    found = sources.keys() - unused
    while found and unused:
        imports = [_words_of_imports(sources[file]) for file in found]
        if None in imports:
            return set()
        words = set[str]().union(*filter(None, imports))
        found = {file for file in unused if (file.parent if file.stem == "__init__" else file).stem in words}
        unused -= found
    return unused


def _module_roots(scenario: Scenario) -> set[Path]:
    """The folders from which the user's modules were imported."""
    roots: set[Path] = set()
    for origin, module in scenario.code.modules.items():
        if isinstance(origin, str) and is_users(module.__name__):
            depth = module.__name__.count(".") + (Path(origin).stem == "__init__")
            roots.update(Path(origin).parents[depth : depth + 1])
    return roots


class Places:
    """A path inside the scenario's folder stays as it is written. Any other loses the folders above it."""

    def __init__(self) -> None:
        self.files: dict[str, Path] = {}
        """The inputs that runs use, by the path as it is written."""
        self._seen: set[tuple[str, ...]] = set()
        self._named_code: set[str] = set()
        self._roots: set[Path] = set()

    def add(self, scenario: Scenario) -> None:
        if (inputs := (*scenario.inputs, *scenario.python_files)) not in self._seen:
            self._seen.add(inputs)
            unused = _unused_sources(scenario)
            self.files |= {written: path for written, path in scenario.inputs.items() if path not in unused}
            self._roots |= _module_roots(scenario)
            self._named_code.update(scenario.python_files)

    def assigned(self) -> dict[str, str]:
        """The place of each of the `files`."""
        places = {written: PurePath(written) for written in self.files if _is_inside(written)}
        named = sorted(self._named_code & self.files.keys(), key=lambda x: (len(self.files[x].parts), x))
        # Code finds its modules and its data from its own folder, so what lies in that keeps its layout.
        homes = {self.files[written].parent: places[written].parent for written in named if written in places}
        taken = {place: self.files[written] for written, place in places.items()}
        for written in dict.fromkeys([*named, *sorted(self.files)]):
            if written not in places:
                path = self.files[written]
                if written in named and homes.keys().isdisjoint(path.parents):
                    homes[path.parent] = _free_folder(taken, list(homes.values()), "code")
                place = self._near_code(path, homes) or PurePath(path.name)
                if taken.get(place, path) != path:
                    place = _free_folder(taken, list(homes.values()), "files") / path.name
                places[written], taken[place] = place, path
        return {written: places[written].as_posix() for written in sorted(places)}

    def _near_code(self, path: Path, homes: dict[Path, PurePath]) -> PurePath | None:
        if home := next((folder for folder in path.parents if folder in homes), None):
            return homes[home] / path.relative_to(home)
        if homes and (root := next((folder for folder in path.parents if folder in self._roots), None)):
            # It was found on Python's path, and is found beside the code without that.
            return next(iter(homes.values())) / path.relative_to(root) if path.suffix == ".py" else None
        return None


def _free_folder(taken: Mapping[PurePath, Path], homes: list[PurePath], stem: str) -> PurePath:
    if not taken and not homes:
        return PurePath()
    used = {part for place in (*taken, *homes) for part in place.parts[:1]}
    return PurePath(next(name for n in itertools.count(1) if (name := f"{stem}-{n}") not in used))


def with_place(text: str, places: Mapping[str, str]) -> str:
    """A value of a scenario. If it names an input file that has another place, it names that instead."""
    file, colon, name = text.rpartition(":") if ".py:" in text else (text, "", "")
    place = None if _is_inside(file) else places.get(str(PurePath(file)))
    return text if place is None else place + colon + name


def places_in(manifest: Mapping[str, Any]) -> dict[str, str]:
    """An older folder has none, and no files to put there. Its paths are only shortened."""
    if "places" in manifest:
        return manifest["places"]
    places = {path: path for path in manifest["inputs"] if _is_inside(path)}
    for number, path in enumerate(path for path in manifest["inputs"] if not _is_inside(path)):
        name = PurePath(path).name
        places[path] = f"files-{number + 1}/{name}" if name in places.values() else name
    return places


def is_safe(place: str) -> bool:
    """Whether a place that a folder's manifest gives is inside the folder."""
    return _is_inside(place) and "\\" not in place
