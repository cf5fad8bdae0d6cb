"""Quantities that files write with a unit, and Python as plain numbers."""

from __future__ import annotations

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any

from netsim.core.errors import InputError

_QUANTITY = re.compile(r"\s*([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*([^\d\s.,]\S*)\s*")


@dataclass(frozen=True, eq=False)
class Unit:
    what: str
    example: str
    sizes: dict[str, str]

    def parse(self, value: Any) -> float:
        if value in (0, "0") and not isinstance(value, bool):
            return 0.0
        found = _QUANTITY.fullmatch(value) if isinstance(value, str) else None
        if found is None:
            raise InputError(
                f'{value!r} is not {self.what} with a unit. Write it as text, such as "{self.example}"'
            )
        if found[2] not in self.sizes:
            raise InputError(f"{value!r} has an unknown unit. Use one of {', '.join(self.sizes)}")
        return float(Decimal(found[1]) * Decimal(self.sizes[found[2]]))

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        from pydantic_core import core_schema

        def read(value: Any, info: Any) -> Any:
            in_file = bool(info.context and info.context.get("in_file"))
            return self.parse(value) if in_file or isinstance(value, str) else value

        return core_schema.with_info_before_validator_function(read, handler(source))


DURATION = Unit(
    "a duration",
    "20ms",
    {"ns": "1e-9", "us": "1e-6", "µs": "1e-6", "μs": "1e-6", "ms": "1e-3", "s": "1"}
    | {"min": "60", "h": "3600", "d": "86400"},
)
# The units in which files give measured times.
PER_SECOND = {unit: float(1 / Decimal(DURATION.sizes[unit])) for unit in ("s", "ms", "us", "ns")}
RATE = Unit(
    "a data rate",
    "10Mbit/s",
    {
        prefix + unit: f"{bits}e{power}"
        for prefix, power in (("", 0), ("k", 3), ("M", 6), ("G", 9))
        for unit, bits in (("bit/s", 1), ("bps", 1), ("B/s", 8))
    },
)

Seconds = Annotated[float, DURATION]
BitsPerSecond = Annotated[float, RATE]
