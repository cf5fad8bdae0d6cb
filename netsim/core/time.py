"""Simulated time: whole nanoseconds inside, so that ties are exact, and seconds outside."""

import math
from array import array
from numbers import Real
from typing import Protocol

from netsim.core.errors import InputError
from netsim.core.units import DURATION

# Two such spans add up without overflowing 64 bits.
MAX_SECONDS = 4.6e9
NEVER = 2**63 - 1


def nanoseconds(seconds: float) -> int:
    return int((MAX_SECONDS if seconds > MAX_SECONDS else seconds) * 1e9 + 0.5)


def check_seconds(name: str, value: float, *, positive: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} must be a number of seconds, not {value!r}")
    if math.isnan(value) or value < 0 or (positive and nanoseconds(value) == 0):
        raise InputError(f"{name} must be {'at least 1 ns' if positive else 'zero or more'}, not {value:g} s")
    if value > MAX_SECONDS:
        raise InputError(f"{name} is {value:g} s, beyond the limit of {MAX_SECONDS:g} s (145 years)")
    return float(value)


def format_seconds(seconds: float) -> str:
    for unit in ("d", "h", "min", "s", "ms", "µs", "ns"):
        size = float(DURATION.sizes[unit])
        # 90 s reads better than 1.5 min.
        if seconds >= (3 * size if size > 1 else size):
            return f"{seconds / size:.4g} {unit}"
    return f"{seconds:g} s"


class HasNow(Protocol):
    @property
    def now(self) -> int: ...


class NodeClocks:
    """Each node's own clock in one run."""

    def __init__(self, rates: "array[float]", offsets: "array[float]") -> None:
        self.rates, self.offsets = rates, offsets

    def read(self, node: int, seconds: float) -> float:
        return self.offsets[node] + self.rates[node] * seconds

    def true_span(self, node: int, seconds: float) -> float:
        """How long it takes for so many seconds to pass on this node's clock."""
        return seconds / self.rates[node]

    def true_wait(self, node: int, seconds: float) -> float:
        """The same for a timer. It is rounded up to a nanosecond, or it could fire before its deadline."""
        return seconds if self.rates[node] == 1 or seconds <= 0 else self.true_span(node, seconds) + 0.499e-9


class Clock:
    """The time and the slot. Slot k holds the events in (k·length, (k + 1)·length]."""

    def __init__(self, slot_length: int) -> None:
        self.slot_length = slot_length
        self.now = 0
        self.slot = 0

    def slot_end(self) -> int:
        return (self.slot + 1) * self.slot_length

    def skip_to_slot_of(self, time: int) -> None:
        self.slot = max(self.slot, (time - 1) // self.slot_length)
