"""The values that swept keys take: as text, as numbers on an axis, and as a range to search."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np

from netsim.core.errors import InputError
from netsim.core.settings import under
from netsim.core.units import DURATION, RATE
from netsim.scenario.overrides import OBJECT, changes_in, stands_for_object

# For each kind of quantity, the units to show it in, largest first.
_SHOWN_IN = {DURATION: ("s", "ms", "us", "ns"), RATE: ("Gbit/s", "Mbit/s", "kbit/s", "bit/s")}


def _refuse(value: Any) -> Any:
    raise InputError(f"a study cannot store {value!r:.60}")


def plain(value: Any, stand_in: Callable[[Any], Any] = _refuse, path: tuple[str | int, ...] = ()) -> Any:
    """`value` in the types that a scenario file can hold, with a stand-in for each object of another."""
    if isinstance(value, np.generic) or (hasattr(value, "tolist") and _lists_values(path)):
        value = list(value) if np.ndim(value) > 1 else value.tolist()
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {str(key): plain(part, stand_in, (*path, key)) for key, part in value.items()}
    if type(value) in (list, tuple, range):
        return [plain(part, stand_in, (*path, place)) for place, part in enumerate(value)]
    if isinstance(value, PurePath):
        return str(value)
    with under(*path):
        return stand_in(value)


def _lists_values(path: tuple[str | int, ...]) -> bool:
    """Whether an array here is the values to try, and not one value."""
    text = ".".join(step if isinstance(step, str) else "[]" for step in path)
    return bool(re.fullmatch(r"study\..*\b(sweep|tune|ranges|between|maximise)\b((?!\[\]).)*", text))


def toml(value: Any) -> str:
    """`value` as inline TOML, with the name of each object in it."""
    if stands_for_object(value):
        return value[OBJECT] + (f" with {toml(changes)}" if (changes := changes_in(value)) else "")
    if isinstance(value, Mapping):
        pairs = (
            f"{key if re.fullmatch(r'[A-Za-z0-9_-]+', key) else toml(key)} = {toml(part)}"
            for key, part in value.items()
        )
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def label(value: Any) -> Any:
    """A value as one cell of a table."""
    return toml(value) if isinstance(value, Mapping | list | bool) else value


def readable(cell: Any) -> str:
    """A cell in words. The values of `np.linspace` and the like have seventeen digits."""
    return f"{cell:.6g}" if isinstance(cell, float) and len(repr(cell)) > 16 else str(cell)


def _in_percent(value: Any) -> float:
    """Beside "10%", a plain number is a probability."""
    if isinstance(value, str) and value.rstrip().endswith("%"):
        return float(value.rstrip()[:-1])
    if type(value) not in (int, float):
        raise ValueError(value)
    return 100.0 * value


def on_axis(values: Sequence[Any]) -> tuple[list[float], str] | None:
    """The values as numbers in one unit, and that unit. None if they are not quantities."""
    if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        return [float(value) for value in values], ""
    with suppress(ValueError):
        return [_in_percent(value) for value in values], "%"
    for kind, units in _SHOWN_IN.items():
        try:
            numbers = [kind.parse(value) for value in values]
        except InputError:
            continue
        unit = next((unit for unit in units if max(numbers) >= float(kind.sizes[unit])), units[-1])
        return [number / float(kind.sizes[unit]) for number in numbers], unit
    return None


@dataclass(frozen=True)
class Span:
    """The values of one key between two ends."""

    low: float
    high: float
    unit: str
    whole: bool = False

    @classmethod
    def between(cls, ends: Sequence[Any]) -> Span:
        axis = on_axis(ends)
        if axis is None or len(ends) != 2 or not axis[0][0] < axis[0][1]:
            raise InputError(
                f'should be a low and a high end, as in [0, 0.9] or [0, "200ms"], not {toml(ends)}'
            )
        return cls(axis[0][0], axis[0][1], axis[1])

    def setting(self, number: float) -> Any:
        """A number in this span's unit, as a scenario would write it."""
        if self.whole:
            return round(number)
        return f"{number:.12g}{self.unit}" if self.unit else float(f"{number:.12g}")

    def number(self, setting: Any) -> float:
        return float(setting.removesuffix(self.unit) if self.unit else setting)
