"""How often chance alone would make a difference as plain as the one seen: the tests behind each claim."""

from __future__ import annotations

import math

import numpy as np

from netsim.network.topology import Floats
from netsim.study.statistics import in_units_of_largest

RISK = 0.05
"""How often a claim may be chance. Claims that are picked from several comparisons share it."""


def of_mean(differences: Floats) -> float:
    """Student's test that finite differences have a mean of 0."""
    from scipy.special import stdtr

    if (count := len(differences)) < 2 or not differences.any():
        return 1.0
    scaled, _ = in_units_of_largest(differences)
    if (spread := scaled.std(ddof=1)) < 1e-9:
        # Counts can differ alike by chance, at most as often as tosses of a coin do.
        return 2 / 4**count if count == 2 or float(differences[0]).is_integer() else 0.0
    return float(2 * stdtr(count - 1, -abs(scaled.mean()) * math.sqrt(count) / spread))


def of_signs(differences: Floats, values: Floats, baseline: Floats) -> float:
    """The sign test, in which a tie counts against the claim, as in the median's interval.

    A few signs can never be very sure. If all the runs of one point lie beyond all those of the other, the
    rank-sum test has its smallest value, which is surer.
    """
    from scipy.special import bdtr

    count = len(differences)
    against = count - int(max((differences > 0).sum(), (differences < 0).sum()))
    if count and not against and (values.min() > baseline.max() or values.max() < baseline.min()):
        return 2 / math.comb(2 * count, count)
    return min(1.0, 2 * float(bdtr(against, count, 0.5)))


def of_pattern(effects: Floats) -> float:
    """Läuter's test that many effects, a row of them for each replication, all have a mean of 0.

    It is Student's test along the rows' main direction, which holds however the effects are correlated.
    """
    if len(effects) < 2 or not effects.any():
        return 1.0
    if (effects == effects[0]).all():
        return 0.0
    scaled, _ = in_units_of_largest(effects.ravel())
    return of_mean(np.linalg.svd(scaled.reshape(effects.shape), full_matrices=False)[0][:, 0])
