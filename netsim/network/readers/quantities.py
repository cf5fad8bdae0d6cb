"""The values that a link can carry, and the names under which files give them."""

import re
from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import NamedTuple, TypeVar

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND
from netsim.network.readers.table import column_key, is_missing, unit_of

Key = TypeVar("Key")


class Quantity(NamedTuple):
    name: str
    unit: str = ""
    divisor: float = 1.0

    @property
    def needs_unit(self) -> bool:
        """Whether each value must bring its own unit, since the column's name has none."""
        return self.name == "delay" and not self.unit

    def read(self, cell: str, number_in: Callable[[str], float]) -> float:
        """The value of a cell. `number_in(unit)` reads its number, which may be followed by that unit."""
        unit = unit_of(cell)
        if unit == "percent" and self.name in PROBABILITIES:
            return number_in(unit) / 100
        if self.needs_unit and unit in PER_SECOND:
            return number_in(unit) / PER_SECOND[unit] / self.divisor
        return number_in(self.unit) / self.divisor

    def accepts(self, cells: Iterable[str]) -> bool:
        return not self.needs_unit or all(is_missing(cell) or unit_of(cell) in PER_SECOND for cell in cells)


_TRIPS = {"delay": 1, "rtt": 2, "round_trip": 2}
_CHANCES = {
    **{name: name for name in ("failure", "loss", "loss_back")},
    "packet_loss": "loss",
    **dict.fromkeys(("delivery_ratio", "delivery", "pdr", "prr"), "delivery"),
}
PROBABILITIES = set(_CHANCES.values())
QUANTITIES = {
    **{
        f"{word}_{unit}": Quantity("delay", unit, trips * divisor)
        for word, trips in _TRIPS.items()
        for unit, divisor in PER_SECOND.items()
    },
    **{word: Quantity("delay", "", trips) for word, trips in {**_TRIPS, "latency": 1}.items()},
    **{word: Quantity(name) for word, name in _CHANCES.items()},
    **{f"{word}_percent": Quantity(name, "percent", 100.0) for word, name in _CHANCES.items()},
    **{f"{name}_km": Quantity("length", "km") for name in ("length", "distance", "dist")},
}
# igraph's GML has no underscores. But `delays` is a plural, and not in seconds.
_RUN_TOGETHER = {key.replace("_", ""): key for key in QUANTITIES if not key.endswith("_s")}
# These give way where a file also has the quantity under its own name.
_SECOND_CHOICE = re.compile("rtt|round_trip|latency|delay$|packet_loss|delivery|pdr|prr|dist$")

_LOOKALIKES = {
    "rtt_ms": ("rtt", "ping"),
    "delay_ms": ("delay", "delays", "latency", "owd"),
    "loss": ("loss", "lost", "drop", "plr", "packetloss"),
    "failure": ("failure", "fail"),
    "length_km": ("length", "distance", "dist", "km"),
}
_MEANINGS = {
    "rtt_ms": "round trips in milliseconds",
    "delay_ms": "one-way milliseconds; rtt_ms is for round trips",
    "loss": "a probability from 0 to 1; loss_back is from target to source",
    "failure": "a probability from 0 to 1",
    "length_km": "kilometres",
}


def known_name(name: str) -> str | None:
    """The key in QUANTITIES of a column or attribute, however it is spelt."""
    key = column_key(name)
    return key if key in QUANTITIES else _RUN_TOGETHER.get(key)


def near_miss(name: str) -> str | None:
    """The known name that an unknown one may have been meant as."""
    words = set(re.findall(r"[a-z]+", column_key(name))) - {"dst"}  # dst_port is no slip for dist.
    for known, lookalikes in _LOOKALIKES.items():
        spellings = [*lookalikes, known.replace("_", "")]
        if any(get_close_matches(word, spellings, n=1, cutoff=0.8) for word in words):
            return known
    return None


def with_meaning(known: str) -> str:
    return f"{known} ({_MEANINGS[known]})"


def one_of_each(offered: Sequence[tuple[Key, str, Quantity]]) -> dict[Key, Quantity]:
    """Of (key, name, quantity), the keys to use, such that no quantity is given twice."""
    chosen: dict[str, tuple[Key, str, Quantity]] = {}

    def is_second(name: str) -> bool:
        return bool(_SECOND_CHOICE.match(known_name(name) or name))

    for key, name, quantity in sorted(offered, key=lambda offer: is_second(offer[1])):
        meaning = "loss" if quantity.name == "delivery" else quantity.name
        if meaning not in chosen:
            chosen[meaning] = key, name, quantity
        elif is_second(name) == is_second(rival := chosen[meaning][1]):
            raise InputError(f"{rival!r} and {name!r} both give the {meaning}; keep one")
    return {key: quantity for key, _, quantity in chosen.values()}
