"""Where a study's input files go in a folder of their own, so that it runs there and names no other."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from netsim.scenario import Scenario
from netsim.scenario.overrides import from_working_folder
from netsim.study.unused_code import module_roots, unused_sources


def _is_inside(written: str) -> bool:
    path = PurePath(written)
    return not (path.anchor or ".." in path.parts or written.startswith("~"))


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of some plain values, in which each text has been through `change`."""
    if isinstance(value, dict):
        return {key: with_texts(part, change) for key, part in value.items()}
    if isinstance(value, list):
        return [with_texts(part, change) for part in value]
    return change(value) if isinstance(value, str) else value


def _file_in(text: str) -> str:
    return text.rpartition(":")[0] if ".py:" in text else text


def _changed_texts(before: Any, after: Any) -> Iterator[tuple[str, str]]:
    if isinstance(before, dict):
        before, after = list(before.values()), list(after.values())
    if isinstance(before, list):
        for pair in zip(before, after, strict=True):
            yield from _changed_texts(*pair)
    elif isinstance(before, str) and before != after:
        yield before, after


def typed_paths(overrides: Mapping[str, Any], base: Path) -> dict[str, str]:
    """Each path that loading made absolute, as an override gave it, unless that is another file in `base`."""
    typed = {}
    for key, value in overrides.items():
        for before, after in _changed_texts(value, from_working_folder(key, value)):
            given, path = PurePath(_file_in(before)), Path(_file_in(after))
            if not given.anchor and (not (base / given).exists() or (base / given).resolve() == path):
                typed[str(path)] = given.as_posix()
    return typed


def as_typed(value: Any, manifest: Mapping[str, Any]) -> Any:
    """A part of a manifest, with the paths that the user gave in the place of absolute ones."""
    if not (typed := manifest.get("typed")):
        return value
    paths = re.compile(rf"({'|'.join(map(re.escape, typed))})(?![^:\"])")
    return with_texts(value, lambda text: paths.sub(lambda found: typed[found[1]], text))


class Places:
    """A path inside the scenario's folder stays as it is written. Any other loses the folders above it."""

    def __init__(self, typed: dict[str, str]) -> None:
        self.typed = typed
        """What `typed_paths` gives. These count as written so."""
        self.files: dict[str, Path] = {}
        """The inputs that runs use, by the path as it is written."""
        self.unused: dict[str, Path] = {}
        """Modules that count among those only once a run has imported them by name."""
        self._seen: set[tuple[str, ...]] = set()
        self._named_code: set[str] = set()
        self._roots: set[Path] = set()

    def add(self, scenario: Scenario) -> None:
        if (inputs := (*scenario.inputs, *scenario.python_files)) not in self._seen:
            self._seen.add(inputs)
            unused = unused_sources(scenario)
            for written, path in scenario.inputs.items():
                (self.unused if path in unused else self.files)[written] = path
            self._roots |= module_roots(scenario)
            self._named_code.update(scenario.python_files)

    def use(self, modules: set[str]) -> bool:
        """Count some of the `unused` among the `files`. True if any was not yet."""
        new = modules - self.files.keys()
        self.files |= {written: self.unused[written] for written in new}
        return bool(new)

    def assigned(self) -> dict[str, str]:
        """The place of each of the `files`."""
        given = {written: self.typed.get(written, written) for written in self.files}
        places = {written: PurePath(path) for written, path in given.items() if _is_inside(path)}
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
    file = _file_in(text)
    place = None if _is_inside(file) else places.get(str(PurePath(file)))
    return text if place is None else place + text.removeprefix(file)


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
