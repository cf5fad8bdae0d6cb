"""Rules that go in rounds ignore late messages, so to them a pause is a crash that keeps memory."""

import numpy as np
import pytest

import netsim

GRAPH = {"topology": {"kind": "complete", "nodes": 4}}
ROUNDS = {"sphere_rounds": 4, "cost_rounds": 8, "iterations": 2}
RULES = pytest.mark.parametrize(
    "protocol",
    [
        {"name": "average"},
        {"name": "qd", "variant": "paper"},
        {"name": "global-cost-est"},
        {"name": "zodpo", **ROUNDS},
        {"name": "dgd", "trim": 1},
        {"name": "gradient-tracking"},
    ],
    ids=lambda protocol: protocol["name"],
)


def outcome(protocol, fault, **window):
    table = {"slot": "1s", "slots": 24, "engine": "simpy", "network": GRAPH, "protocol": protocol}
    times = {key: f"{seconds}s" for key, seconds in window.items()}
    return netsim.load(table | {"fault": [{"nodes": [1], **fault, **times}]}).run().estimates


@RULES
@pytest.mark.parametrize("at", [5, 5.5])
def test_a_pause_costs_the_slots_that_it_touches_and_no_more(protocol, at):
    expected = outcome(protocol, {"kind": "crash", "memory": "keep"}, at=at, until=8)
    for until in (8, 7.5):
        np.testing.assert_equal(outcome(protocol, {"kind": "pause"}, at=at, until=until), expected)


def test_a_restart_in_mid_slot_does_not_repeat_the_last_round():
    crash = {"kind": "crash", "memory": "keep"}
    early, late = (outcome({"name": "average"}, crash, at=1, until=until) for until in (2.5, 3))
    np.testing.assert_equal(early, late)
