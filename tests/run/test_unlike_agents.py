"""Agents with no estimate, and arrays from an agent's own stream."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from support import assert_identical

import netsim


class Holder(netsim.Agent):
    def __init__(self, node, first, last):
        self.value, self.first, self.last = np.array([node.id, 4.0]), first, last
        self.slots = 0
        self.drawn = np.zeros(0)

    def on_slot_end(self, net):
        self.slots += 1
        self.drawn = np.concatenate(
            (
                net.random(size=30),
                net.normal(1.0, 2.0, size=(20, 20)).ravel(),
                net.exponential(3.0, 400),
                net.integer(2, 9, size=3) * 1.0,
                net.normal(self.value),
                net.exponential(self.value),
                net.random(0),
            )
        )

    def estimate(self):
        return self.value if self.first <= self.slots < self.last else None


class Liar(Holder):
    def estimate(self):
        return None


class Server(netsim.Agent):
    pass


class Mixed(netsim.Protocol):
    def agent(self, node):
        first, last = {1: (3, 99), 4: (0, 6)}.get(node.id, (0, 99))
        return Server(node) if node.id == 0 else (Liar if node.id == 5 else Holder)(node, first, last)

    def truth(self):
        return [2.0, 4.0]


def run(engine, **options):
    cut = netsim.Cut([(0, 1)], at=0, until=0.15)
    return netsim.Simulation(nx.cycle_graph(6), Mixed(), engine=engine, faults=[cut], **options).run(10)


def test_an_agent_counts_only_while_it_has_an_estimate(engine):
    result = run(engine, record_every=0.1)
    by_slot = result.history.groupby("slot").last()
    # Agents 2 to 4 count at first, then 1 to 4, then 1 to 3.
    assert by_slot["error"].tolist() == [0.5] * 6 + [0.25] * 5
    assert by_slot["disagreement"].tolist() == [0.25] * 3 + [0.375] * 3 + [0.25] * 5
    assert (result.status, result.alive.all()) == ("ok", True)
    assert result.measured.tolist() == [False, True, True, True, False, False]
    assert np.isnan(result.estimates[~result.measured]).all()


def test_what_is_seen_between_records_leaves_them_out_too(engine):
    result = run(engine, record_every=1.0)
    assert_identical(result, run("simpy", record_every=1.0))
    assert result.extremes["disagreement"][0].tolist() == [0.25, 0.375]


def test_an_array_holds_the_draws_that_would_come_one_by_one(engine):
    class OneByOne(Holder):
        def on_slot_end(self, net):
            self.drawn = [
                *(net.random() for _ in range(30)),
                *(net.normal(1.0, 2.0) for _ in range(400)),
                *(net.exponential(3.0) for _ in range(400)),
                *(2 + net.integer(7) for _ in range(3)),
                *(net.normal(float(mean)) for mean in self.value),
                *(net.exponential(float(mean)) for mean in self.value),
            ]

    expected = netsim.Simulation(nx.cycle_graph(6), lambda node: OneByOne(node, 0, 9), engine="simpy").run(10)
    agents = run(engine).agents
    for number in range(1, 6):
        assert agents[number].drawn.tolist() == expected.agents[number].drawn
    normals = np.concatenate([agent.drawn[30:430] for agent in agents[1:]])
    assert stats.kstest(normals, stats.norm(1, 2).cdf).pvalue > 1e-3


class Undecided(netsim.Agent):
    def __init__(self, decision):
        self.decision, self.value = decision, None

    def on_slot_end(self, net):
        self.value = self.decision

    def estimate(self):
        return self.value


def deciding(decisions, truth):
    class Deciding(netsim.Protocol):
        def agent(self, node):
            return Undecided(decisions[node.id])

        def truth(self):
            return truth

    return netsim.Simulation(nx.path_graph(len(decisions)), Deciding()).run(2)


@pytest.mark.parametrize(
    ("decisions", "truth"),
    [
        ([1.0, 2.0, None], 2),
        ([(1, 2), (2, 2), None], [2, 2]),
        ([(1, 2), (2, 2), None], [[2, 2], [2, 2], None]),
        ([1.0, 2.0, None], [[2], [2], []]),
    ],
)
def test_every_estimate_may_start_as_none(decisions, truth):
    np.testing.assert_equal(deciding(decisions, truth).history["error"].tolist(), [np.nan, 0.5, 0.5])


def test_a_forgotten_return_is_pointed_out():
    result = deciding([None, None], 1.0)
    assert np.isnan(result.metrics["error"])
    assert "returns None in every agent" in result.notes[0]


def test_a_late_estimate_of_unknown_length_is_refused():
    with pytest.raises(netsim.SimulationError, match="starts as None"):
        deciding([(1, 2), (2, 2)], None)


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda net: net.normal(np.zeros((2, 3)), 1.0, 3), "size must cover"),
        (lambda net: net.exponential(np.ones(3), 1), "size must cover"),
    ],
)
def test_a_size_that_would_mislead_is_refused(draw, cause):
    class Drawer(netsim.Agent):
        def on_start(self, net):
            draw(net)

    with pytest.raises(netsim.SimulationError, match=cause):
        netsim.Simulation(nx.path_graph(2), Drawer, engine="simpy").run(1)
