"""Many moments are measured at once by another route than one moment is."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from netsim.run.yardstick import Yardstick


@pytest.mark.parametrize("truth_is", ["none", "shared", "partly known", "for each"])
def test_the_extremes_have_the_bits_of_the_moments(truth_is):
    random = np.random.default_rng(0)
    odd_values = [0.0, math.nan, math.inf, -math.inf, 1.7e308]
    for agents, width, moments, odd in itertools.product([1, 3, 150], [1, 2, 5], [1, 7], odd_values):
        truth = random.normal(size=(agents, width) if truth_is == "for each" else width)
        truth[0] = math.nan if truth_is == "partly known" else truth[0]
        given = None if truth_is == "none" else truth
        protocol = SimpleNamespace(agents_agree=True, truth=lambda given=given: given)
        yardstick = Yardstick(protocol, [np.zeros(width)] * agents)
        rows, alive = random.normal(size=(moments, agents, width)), np.ones((moments, agents), bool)
        rows[-1, :2, -1] = odd
        with np.errstate(all="ignore"):
            each = [yardstick.measure(row, alive[0], None) for row in rows]
            found = yardstick.extremes(rows.reshape(moments, -1), alive)
        for extreme, pick in zip(found, (np.min, np.max), strict=True):
            np.testing.assert_equal(extreme, {name: pick([one[name] for one in each]) for name in each[0]})
