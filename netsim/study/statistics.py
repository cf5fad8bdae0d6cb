"""95% intervals. Each function works down the first axis, which has one entry for each replication.

A run that counts as worst is an infinite value here. It keeps its rank in a median and makes a mean infinite.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from netsim.network.topology import Floats

_TAIL = 0.025


class Estimate(NamedTuple):
    value: Any
    low: Any
    high: Any


def ranked(values: Floats, bad: Any, worst: Any) -> Floats:
    """`values`, with `worst` for bad runs and for NaN, unless no run measured the quantity at all."""
    missing = np.isnan(values)
    measured = ~(missing | bad).all(axis=0)
    return np.where(bad | (missing & measured), worst, values)


@cache
def _student(count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - _TAIL))


def mean(values: Floats) -> Estimate:
    """The mean with Student's interval. One run, or an infinite one, leaves the interval undefined."""
    count = len(values)
    with np.errstate(all="ignore"):
        centre = values.sum(axis=0) / count
        half = _student(count) * values.std(axis=0, ddof=1) / math.sqrt(count) if count > 1 else math.nan
        return Estimate(centre, centre - half, centre + half)


@cache
def median_rank(count: int) -> int | None:
    """How many values to leave out at each end, for the rest to span the median. None below six runs."""
    from scipy.special import bdtr

    rank = int(np.searchsorted(bdtr(np.arange(count // 2 + 1), count, 0.5), _TAIL, side="right")) - 1
    return rank if rank >= 0 else None


def median(values: Floats) -> Estimate:
    """The median with the interval between order statistics, which holds for any distribution."""
    count, rank = len(values), median_rank(len(values))
    undefined = np.full(values.shape[1:], np.nan)[()]
    if not count:
        return Estimate(undefined, undefined, undefined)
    ordered = np.sort(values, axis=0)
    with np.errstate(invalid="ignore"):
        centre = ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2
    if rank is None:
        return Estimate(centre, undefined, undefined)
    # Indexing by a list copies, where a view would keep all the sorted values alive.
    return Estimate(centre, *ordered[[rank, -1 - rank]])


def share(hits: int, count: int) -> Estimate:
    """A fraction with Wilson's interval."""
    if not count:
        return Estimate(math.nan, math.nan, math.nan)
    z = 1.959963984540054
    centre = (hits + z * z / 2) / (count + z * z)
    half = z * math.sqrt(hits * (count - hits) / count + z * z / 4) / (count + z * z)
    return Estimate(hits / count, centre - half if hits else 0.0, centre + half if hits < count else 1.0)


def differences(values: Floats, baseline: Floats) -> Floats:
    """Pair by pair. Two runs that both count as worst are a tie."""
    with np.errstate(invalid="ignore"):
        return np.where(values == baseline, 0.0, values - baseline)


def mean_difference(values: Floats, baseline: Floats) -> Estimate:
    """Undefined if both runs of some pair count as worst, for nobody knows by how much they differ."""
    with np.errstate(invalid="ignore"):
        return mean(values - baseline)


def describe(values: Floats) -> dict[str, Any]:
    """The statistics of the tables, by the ending of their column's name."""
    endings = ("mean", "low", "high", "median", "median_low", "median_high")
    return dict(zip(endings, (*mean(values), *median(values)), strict=True))


def is_clear(difference: Estimate) -> bool:
    return bool(difference.low > 0 or difference.high < 0)
