"""95% intervals. Each function works down the first axis, which has one entry for each replication.

A run that counts as worst is an infinite value here. It keeps its rank in a median and makes a mean infinite.
A NaN is a value that is missing, and leaves no statistic.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from netsim.network.topology import Floats

_TAIL = 0.025
ENDINGS = ("mean", "low", "high", "median", "median_low", "median_high")
"""Of the columns that hold a mean and a median, each with its interval."""
# So many values above 0 and none below are rarer than `_TAIL` if either sign is as likely.
_ENOUGH_POSITIVE = 6


class Estimate(NamedTuple):
    value: Any
    low: Any
    high: Any


def ranked(values: Floats, bad: Any, worst: Any) -> Floats:
    """`values`, with `worst` for bad runs and for NaN. All are NaN if no good run measured the quantity."""
    missing = np.isnan(values) | bad
    is_unmeasured = missing.all(axis=0) & ~np.all(bad, axis=0)
    return np.where(is_unmeasured, np.nan, np.where(missing, worst, values))


def in_units_of_largest(values: Floats) -> tuple[Floats, Any]:
    """The values over a power of two, and its exponent. Their squares then neither overflow nor vanish."""
    exponent = np.frexp(np.abs(values).max(axis=0, initial=0))[1]
    return np.ldexp(values, -exponent), exponent


@cache
def _student(count: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 1 - _TAIL))


def mean(values: Floats) -> Estimate:
    """The mean with Student's interval. One run, or an infinite one, leaves the interval undefined."""
    count = len(values)
    with np.errstate(all="ignore"):
        scaled, exponent = in_units_of_largest(values)
        centre = scaled.sum(axis=0) / count
        half = _student(count) * scaled.std(axis=0, ddof=1) / math.sqrt(count) if count > 1 else math.nan
        return Estimate(*(np.ldexp(part, exponent) for part in (centre, centre - half, centre + half)))


def mean_of_metric(values: Floats, never_negative: Any = False) -> Estimate:
    """The mean, with an interval that stays above 0 if the metric is known or seen to.

    By Markov's inequality, the mean of such runs is over 40 times the true one at most once in 40.
    """
    centre, low, high = mean(values)
    is_positive = ~(values < 0).any(axis=0) & (
        never_negative | ((values > 0).sum(axis=0) >= _ENOUGH_POSITIVE)
    )
    return Estimate(centre, np.where(is_positive, np.maximum(low, _TAIL * centre), low)[()], high)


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
    ordered = np.where(np.isnan(values).any(axis=0), np.nan, np.sort(values, axis=0))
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
