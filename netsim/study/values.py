"""The values that swept keys take: as text, as numbers on an axis, and as a range to search."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from netsim.core.errors import InputError
from netsim.core.units import DURATION, RATE
from netsim.scenario.plain import toml

# For each kind of quantity, the units to show it in, largest first.
_SHOWN_IN = {DURATION: ("s", "ms", "us", "ns"), RATE: ("Gbit/s", "Mbit/s", "kbit/s", "bit/s")}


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
