"""The values that a link can carry, and the names under which files give them."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import NamedTuple

from netsim.core.errors import InputError
from netsim.network.readers.table import PER_SECOND, column_key


class Quantity(NamedTuple):
    name: str
    unit: str = ""
    divisor: float = 1.0


PROBABILITIES = ("failure", "loss", "loss_back")
QUANTITIES = {
    **{f"delay_{unit}": Quantity("delay", unit, divisor) for unit, divisor in PER_SECOND.items()},
    **{name: Quantity(name) for name in PROBABILITIES},
    **{f"{name}_percent": Quantity(name, "percent", 100.0) for name in PROBABILITIES},
    **{f"{name}_km": Quantity("length", "km") for name in ("length", "distance", "dist")},
}

_LOOKALIKES = {
    "delay_ms": ("delay", "delays", "latency", "rtt", "ping", "owd"),
    "loss": ("loss", "lost", "drop", "plr", "packetloss"),
    "failure": ("failure", "fail"),
    "length_km": ("length", "distance", "dist", "km"),
}
_MEANINGS = {
    "delay_ms": "one-way milliseconds",
    "loss": "a probability from 0 to 1; loss_back is from target to source",
    "failure": "a probability from 0 to 1",
    "length_km": "kilometres",
}


def near_miss(name: str) -> str | None:
    """The known name, with its meaning, that an unknown one may have been meant as."""
    words = re.findall(r"[a-z]+", column_key(name))
    for known, lookalikes in _LOOKALIKES.items():
        spellings = [*lookalikes, known.replace("_", "")]
        if any(get_close_matches(word, spellings, n=1, cutoff=0.8) for word in words):
            return f"{known} ({_MEANINGS[known]})"
    return None


def check_distinct(quantities: Iterable[tuple[str, Quantity]]) -> None:
    given: dict[str, str] = {}
    for name, quantity in quantities:
        if quantity.name in given:
            raise InputError(f"{given[quantity.name]!r} and {name!r} both give the {quantity.name}; keep one")
        given[quantity.name] = name
