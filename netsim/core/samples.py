"""The numbers that a run records one at a time, such as latencies, and their exact statistics so far."""

import math
from array import array
from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np

from netsim.core.arrays import floats, view
from netsim.core.errors import InputError, SimulationError

_PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
STATISTICS = "mean", *_PERCENTILES, "max", "count"
MAX_NAMES = 10_000
_FEW = 4096


class _Series:
    """Samples are sorted once. The last few are kept apart, so that adding to millions moves none of them."""

    def __init__(self) -> None:
        self.new, self._many = array("d"), array("d")
        self._few: list[float] = []
        self._total = 0.0
        self._statistics: tuple[float, ...] = ()

    def statistics(self) -> tuple[float, ...]:
        if self.new:
            self._take_in()
            count = len(self._many) + len(self._few)
            percentiles = [self._at(share * (count - 1)) for share in _PERCENTILES.values()]
            self._statistics = self._total / count, *percentiles, self._ranked(count - 1), float(count)
        return self._statistics

    def _take_in(self) -> None:
        # Added one by one, so that it makes no difference when the statistics were asked for.
        new, self.new = self.new, array("d")
        if len(self._few) + len(new) <= _FEW:
            for value in new:
                self._total += value
            self._few += new
            self._few.sort()
        else:
            self._total = float(np.cumsum(np.append(self._total, new))[-1])
            rest = np.sort(np.append(self._few, new))
            self._many, self._few = floats(np.sort(np.append(view(self._many), rest), kind="stable")), []

    def _at(self, rank: float) -> float:
        low, high = self._ranked(math.floor(rank)), self._ranked(math.ceil(rank))
        return low if low == high else low + (high - low) * (rank % 1)

    def _ranked(self, rank: int) -> float:
        few, many = self._few, self._many
        if not many:
            return few[rank]

        def rank_of(index: int) -> int:
            return index + bisect_right(many, few[index])

        below = bisect_left(range(len(few)), rank, key=rank_of)
        return few[below] if below < len(few) and rank_of(below) == rank else many[rank - below]


class Samples:
    def __init__(self) -> None:
        self._series: dict[str, _Series] = {}
        self._names: list[str] = []

    def add(self, name: str, value: Any) -> None:
        try:
            if value > -math.inf:
                return self._series[name].new.append(value)
        except (KeyError, TypeError, ValueError, OverflowError):
            pass
        self._add_with_care(name, value)

    def _add_with_care(self, name: str, value: Any) -> None:
        if not isinstance(name, str) or not name or ":" in name:
            raise InputError(f'record takes a name with no colon, such as "latency", not {name!r:.80}')
        try:
            (number,) = array("d", [value])
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"a sample of {name!r} must be one number, not {value!r:.80}") from None
        if not number > -math.inf:
            raise InputError(
                f"a sample of {name!r} is {number}. For something that never finished, record math.inf"
            )
        if name not in self._series:
            if len(self._series) == MAX_NAMES:
                raise SimulationError(
                    f"samples have been recorded under {MAX_NAMES:,} names, the last {name!r}. "
                    "A name stands for a quantity, and takes many samples"
                )
            self._series[name] = _Series()
            self._names += [f"{name}_{statistic}" for statistic in STATISTICS]
        self._series[name].new.append(number)

    def metrics(self) -> dict[str, float]:
        values = (value for series in self._series.values() for value in series.statistics())
        return dict(zip(self._names, values, strict=True))

    def before_any(self) -> dict[str, float]:
        """What these metrics were before their first sample."""
        return {name: 0.0 if name.endswith("_count") else math.nan for name in self._names}
