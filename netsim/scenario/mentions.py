"""Where a scenario names each of its files, so that it can be written again with other paths."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from netsim.scenario.overrides import stands_for_object, steps_of

Place = tuple[str | int, ...]


class Mention(NamedTuple):
    place: Place
    """The keys that lead to the path, once shorthands are written out. It may be a default."""
    written: str


def repointed(value: Any, place: Place, old: str, new: str) -> Any:
    """`value` with `new` for the path `old` at `place`."""
    if isinstance(value, str | Path):
        # A shorthand, such as a file's name for a table, ends before its place does.
        file, marker, name = str(value).rpartition(".py:")
        if Path(f"{file}.py" if marker else value) != Path(old):
            return value
        return f"{new}:{name}" if marker else new
    if place and isinstance(value, list | tuple):
        return [repointed(x, place[1:], old, new) if i == place[0] else x for i, x in enumerate(value)]
    if not place or not isinstance(value, Mapping):
        return value
    is_object, wanted = stands_for_object(value), list(map(str, place))
    for key, part in value.items():
        steps = list(map(str, steps_of(key) if is_object else [key]))
        if steps == wanted[: len(steps)]:
            return {**value, key: repointed(part, place[len(steps) :], old, new)}
    # The path is a default, or inside an object. Half a table would hide the other defaults.
    can_be_set = (is_object or len(place) == 1) and all(isinstance(step, str) for step in place)
    return {**value, ".".join(wanted): new} if can_be_set else value


def python_files_in(value: Any) -> Iterator[str]:
    """The file of each "file.py:Name" that stands for a protocol, a model or a script."""
    if isinstance(value, Mapping):
        for key, part in value.items():
            is_reference = str(key).rpartition(".")[2] in ("name", "kind", "main")
            if is_reference and isinstance(part, str) and ".py:" in part:
                yield str(Path(part.rpartition(":")[0]))
            else:
                yield from python_files_in(part)
    elif isinstance(value, list):
        for part in value:
            yield from python_files_in(part)
