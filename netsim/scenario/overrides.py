"""Sets values in a scenario by dotted key, such as `network.failure.p` or `fault[0].until`."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError

TOPOLOGY_SOURCES = ("kind", "name", "file", "matrix", "edges")
# The kind of model, and its key, that a bare value stands for.
SHORTHANDS: dict[str, tuple[str, str]] = {
    **dict.fromkeys(("failure", "loss", "duplicate"), ("iid", "p")),
    **dict.fromkeys(("delay", "jitter"), ("constant", "value")),
    "bandwidth": ("fifo", "rate"),
}
_RIVALS = {"slots": "duration", "duration": "slots"}
OBJECT, DIGEST = "$object", "$sha256"
"""A table with OBJECT stands for a Python object, and its other keys are to be set inside that.

In a study OBJECT is only the object's name, and DIGEST says which one it is.
"""


def stands_for_object(value: Any) -> bool:
    return isinstance(value, Mapping) and OBJECT in value


def changes_in(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in (OBJECT, DIGEST)}


def _copied(value: Any) -> Any:
    """Its tables and lists, but not the objects in them."""
    if isinstance(value, dict):
        return {key: _copied(part) for key, part in value.items()}
    return list(map(_copied, value)) if isinstance(value, list) else value


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f"--set takes KEY=VALUE, such as network.failure.p=0.2, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError as error:
        if value.startswith(("{", "[")):
            raise InputError(
                f"--set {key}: {value} is not valid TOML. Text inside it needs quotes"
            ) from error
        return key, value


def check_used(overrides: Mapping[str, Any], command: str) -> None:
    """Refuse a key in the table of another command."""
    for key in overrides:
        if (table := key.split(".")[0]) in {"study", "hunt"} - {command}:
            what = "a single run" if command == "run" else f"a {command}"
            raise InputError(f"{key} has no effect on {what}; use `netsim {table}`")


def steps_of(key: str) -> list[str | int]:
    if listed := re.fullmatch(r"(study(?:\.cases\W+\d+\]?)?\.(?:sweep|tune))\.(.+)", key):
        # What follows is one key, dots and all.
        return [*steps_of(listed[1]), listed[2].strip("\"'")]
    return [int(step) if step.isdecimal() else step for step in re.findall(r"[^.\[\]]+", key)] or [key]


def _role(steps: list[str | int]) -> str:
    return next((step for step in reversed(steps) if isinstance(step, str)), "")


def _written_out(steps: list[str | int], value: Any) -> Any:
    """The table that a shorthand such as `loss = 0.1` stands for. Any other value is left as it is."""
    role = _role(steps)
    if steps[0] in ("network", "fault") and role in SHORTHANDS and isinstance(value, int | float | str):
        kind, key = SHORTHANDS[role]
        return {"kind": kind, key: value}
    return value


def setting_of(key: str, value: Any) -> tuple[str | int, ...]:
    """What an override sets, the same however it is written: `loss = 0.1` sets what `loss.p` does."""
    steps = steps_of("slots" if key in _RIVALS else key)
    if _written_out(steps, value) is not value:
        steps.append(SHORTHANDS[_role(steps)][1])
    return tuple(steps)


def apply(data: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `data` with the overrides. A value of None removes its key."""
    result = _copied(dict(data))
    for key, value in overrides.items():
        *parents, last = steps = steps_of(key)
        holder: Any = result
        for depth, step in enumerate(steps):
            if stands_for_object(holder):
                holder[".".join(map(str, steps[depth:]))] = _copied(value)
                break
            is_item = isinstance(holder, list) and isinstance(step, int) and step < len(holder)
            if not is_item and not (isinstance(holder, dict) and isinstance(step, str)):
                above = ".".join(map(str, steps[:depth])) or "the scenario"
                raise InputError(f"{key} cannot be set: {above} is {holder!r:.60}, which has no {step!r}")
            if depth < len(parents):
                inner = holder[step] if is_item else holder.get(step, {})
                is_object = not isinstance(inner, dict | list | tuple | str | int | float | None)
                holder[step] = {OBJECT: inner} if is_object else _written_out(steps[: depth + 1], inner)
                holder = holder[step]
        if stands_for_object(holder):
            continue
        if parents == ["network", "topology"] and last in TOPOLOGY_SOURCES:
            # Another source replaces the old one, along with the keys that went with it.
            if last not in holder and not holder.keys().isdisjoint(TOPOLOGY_SOURCES):
                for old in [old for old in holder if f"network.topology.{old}" not in overrides]:
                    del holder[old]
        elif key in _RIVALS and _RIVALS[key] not in overrides:
            holder.pop(_RIVALS[key], None)
        holder[last] = _copied(value)
        # A script is told of None, which its author may have meant as a value.
        if value is None and parents != ["script"]:
            del holder[last]
    return result


_FILE_KEYS = ("file", "matrix", "weights", "floor_plan", "graphs")


def from_working_folder(key: str, value: Any) -> Any:
    """Make the paths in an override absolute if they exist here, as a shell's user means them."""
    if isinstance(value, Mapping):
        return {name: from_working_folder(name, part) for name, part in value.items()}
    if isinstance(value, list):
        return [from_working_folder(key, part) for part in value]
    if isinstance(value, str | Path):
        file, marker, name = str(value).rpartition(".py:")
        if marker and Path(f"{file}.py").is_file():
            return f"{Path(f'{file}.py').resolve()}:{name}"
        if key.split(".")[-1] in _FILE_KEYS and Path(value).is_file():
            return str(Path(value).resolve())
    return value
