"""Checks that many tests share."""

import numpy as np

import netsim


def assert_balanced(result):
    count = result.messages
    assert count.sent + count.duplicated == count.delivered + sum(count.dropped.values()) + count.in_flight
    assert 0 <= count.late <= count.delivered
    assert count.in_flight >= 0


def _assert_equal(first, second):
    """For lists and dicts of plain numbers, which NumPy compares slowly, one at a time."""
    if repr(first) != repr(second):
        np.testing.assert_equal(first, second)


def assert_identical(first, second):
    """Two results agree to the bit, NaN included."""
    assert (first.status, first.slots, first.time) == (second.status, second.slots, second.time)
    assert first.messages == second.messages
    np.testing.assert_equal(first.mean_delay, second.mean_delay)
    np.testing.assert_equal(first.estimates, second.estimates)
    _assert_equal(first.records, second.records)
    np.testing.assert_equal(first.faults, second.faults)
    _assert_equal(first.links.to_dict("list"), second.links.to_dict("list"))


def lossy_network(graph, loss=0.0, delay=0.0, **more):
    """Each set of link-model classes costs a compile. Tests that need no other set share this one."""
    return netsim.Network(graph, loss=netsim.IID(loss), delay=netsim.Exponential(delay), **more)


class Probe(netsim.Agent):
    """Sends one number to each neighbour each slot, and counts what it hears."""

    def __init__(self, node):
        self.heard = 0

    def on_slot_start(self, net):
        net.broadcast(1.0)

    def on_message(self, net, sender, value):
        self.heard += 1

    def estimate(self):
        return self.heard
