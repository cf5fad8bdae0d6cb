"""The two worked examples of a user's own protocol."""

import numpy as np
import pytest
from support import assert_balanced, assert_identical

from netsim.scenario import load


def run(name, **settings):
    return load(name, {key.replace("__", "."): value for key, value in settings.items()}).run()


@pytest.mark.parametrize(
    ("name", "length"), [("gradient-tracking", {"slots": 200}), ("gossip", {"duration": "1min"})]
)
def test_engines_are_bit_identical(name, length):
    settings = {"network__loss__p": 0.1, "network__delay__mean": "200ms", **length}
    slow, fast = (run(name, engine=engine, **settings) for engine in ("simpy", "compiled"))
    assert (slow.engine, fast.engine) == ("simpy", "compiled")
    assert_identical(slow, fast)
    assert_balanced(fast)


def test_gradient_tracking_survives_failure_but_not_loss():
    failing, lossy = (run("gradient-tracking", network__loss__p=loss) for loss in (0, 0.1))
    a, b = failing.protocol.data
    gradient = np.einsum("nij,ni->j", a, a @ failing.estimates[0] - b)
    assert np.abs(gradient).max() < 1e-10
    assert failing.messages.dropped["failure"] > 0
    assert lossy.metrics["error"] > 1e-3 > 1e-6 > lossy.metrics["disagreement"]


def test_gossip_keeps_the_average_unless_replies_are_lost():
    slow = run("gossip", network__loss__p=0, network__delay__mean="200ms")
    assert slow.metrics["timeouts"] > 0
    np.testing.assert_allclose(slow.estimates, 9.5, rtol=1e-9)
    lossy = run("gossip")
    assert lossy.metrics["error"] > 1e-4 > 1e-9 > lossy.metrics["disagreement"]
