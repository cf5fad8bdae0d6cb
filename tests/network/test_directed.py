"""Directed graphs: arcs in the topology, the kernel, faults and the shipped protocols."""

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.network import generators
from netsim.network.spectrum import bridges, cut_nodes
from protocols.averaging import Average
from protocols.qd import QDLearning
from protocols.zodpo import SampleUSphere
from tests.support import Probe, assert_balanced, assert_identical


def arcs_of(topology):
    return set(zip(topology.sources.tolist(), topology.targets.tolist(), strict=True))


def lopsided(nodes=12, seed=3):
    """Strongly connected, with one-way and two-way links and unequal degrees in and out."""
    ring = nx.cycle_graph(nodes, nx.DiGraph)
    return nx.compose(ring, nx.gnp_random_graph(nodes, 0.25, seed=seed, directed=True))


def test_agents_know_both_kinds_of_neighbour():
    graph, heard = lopsided(), set()

    class Listener(Probe):
        def __init__(self, node):
            self.node, self.heard = node, 0

        def on_message(self, net, sender, value):
            assert self.node.in_neighbors[net.sender_index] == sender
            heard.add((sender, net.id))

    sim = netsim.Simulation(netsim.Network(graph), Listener, engine="simpy")
    result = sim.run(1)
    assert heard == set(graph.edges) == set(zip(result.links.source, result.links.target, strict=True))
    assert sim.network.topology.links == graph.to_undirected().number_of_edges()
    sim.crash(4)
    for number, agent in enumerate(sim.agents):
        assert agent.node.neighbors == tuple(sorted(graph.successors(number)))
        assert agent.node.in_neighbors == tuple(sorted(graph.predecessors(number)))


def test_every_arc_both_ways_is_the_two_way_graph():
    graph = nx.petersen_graph()
    models = {"failure": netsim.Markov(0.3, mean_down=0.5), "loss": netsim.IID(0.2)}
    one, other = (
        netsim.Simulation(netsim.Network(each, **models), Average(), engine="simpy").run(30)
        for each in (graph, graph.to_directed())
    )
    assert_identical(one, other)
    assert (one.theory, one.notes) == (other.theory, other.notes)


def test_push_sum_is_the_column_stochastic_iteration():
    graph = lopsided()
    shares = nx.to_numpy_array(graph, range(12)).T + np.eye(12)
    power = np.linalg.matrix_power(shares / shares.sum(axis=0), 7)
    result = netsim.Simulation(netsim.Network(graph), Average(variant="push-sum"), engine="simpy").run(7)
    np.testing.assert_allclose(result.estimates[:, 0], power @ np.arange(12) / power.sum(axis=1), rtol=1e-12)
    assert result.theory == {"lambda2": None, "rho_w": None, "late_share": 0.0}
    assert result.notes == ["Theory predicts no limit, rate or error here: it needs two-way links (M.4)."]


@pytest.mark.parametrize("engine", ["hybrid", "compiled"])
def test_engines_agree_under_faults(engine):
    graph = lopsided(60)
    graph.add_edges_from((node, 0) for node in range(1, 60))  # An inbox too long to be interleaved.
    network = netsim.Network(graph, loss=netsim.IID(0.3), delay=netsim.Exponential(0.015))
    faults = [
        netsim.Crash([3], "keep", at=0.31, until=0.6),
        netsim.Cut([(6, 5)], at=0.2, until=1.0),
        netsim.Partition([[0, 1, 2]], at=1.22, until=1.5),
    ]
    python, other = (
        netsim.Simulation(network, Average(variant="push-sum"), faults=faults, engine=each).run(60)
        for each in ("simpy", engine)
    )
    assert_identical(python, other)
    assert_balanced(other)
    assert other.metrics["error"] < 1e-6


def test_a_crash_drops_what_is_on_its_way_in_and_out():
    network = netsim.Network(nx.cycle_graph(4, nx.DiGraph), delay=netsim.Constant(0.05))
    crash = netsim.Crash([1], at=0.01, until=0.02)
    links = netsim.Simulation(network, Probe, faults=[crash], engine="simpy").run(1).links
    assert links.dropped_crash.tolist() == [1, 1, 0, 0]
    assert links.delivered.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    "failure",
    [
        netsim.IID(0.5),
        netsim.Gossip(),
        netsim.SharedRisk([[(1, 0)], [(2, 1)], [(0, 2)]], netsim.IID(0.5)),
        netsim.FailureTrace([(1, 0, 0, 1), (2, 1, 0, 2), (0, 2, 1, 4)]),
    ],
)
def test_opposite_arcs_fail_together_and_lone_ones_fail_too(failure):
    network = netsim.Network(nx.DiGraph([(0, 1), (1, 0), (1, 2), (2, 0)]), failure=failure)
    failed = netsim.Simulation(network, Probe, engine="simpy").run(60).links.dropped_failure
    assert failed[0] == failed[1]
    assert failed.between(1, 59).all()


def test_a_cut_names_a_link_either_way_round_and_splits_strong_components():
    graph = nx.DiGraph([(0, 1), (1, 0), (1, 2), (2, 3), (3, 2), (3, 0)])
    sim = netsim.Simulation(netsim.Network(graph), Average(variant="push-sum"), engine="simpy")
    with pytest.raises(netsim.InputError, match="runs the other way"):
        sim.cut(2, 1, one_way=True)
    sim.cut(2, 1)
    result = sim.run(5)
    assert result.links.query("dropped_cut > 0")[["source", "target"]].values.tolist() == [[1, 2]]
    assert result.components[0] == result.components[1] != result.components[2] == result.components[3]
    assert result.metrics["component_disagreement"] < result.metrics["disagreement"]


def test_the_largest_component_is_the_strongly_connected_one():
    graph = nx.DiGraph([(0, 1), (1, 2), (2, 3), (3, 1), (3, 4)])
    nx.set_edge_attributes(graph, {edge: edge[0] / 10 for edge in graph.edges}, "loss")
    assert "not strongly connected" in netsim.Network(graph).notes()[0]
    part = netsim.Network(graph, largest_component=True).topology
    assert (part.names, arcs_of(part)) == (["1", "2", "3"], {(0, 1), (1, 2), (2, 0)})
    assert part.link_data["loss"].tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    "protocol",
    [
        Average(),
        Average(variant="last-heard"),
        Average(variant="flow-updating"),
        QDLearning(),
        SampleUSphere(),
    ],
)
def test_protocols_that_need_two_way_links_refuse(protocol):
    with pytest.raises(netsim.InputError, match="needs two-way links, but 0 can send to 1 with no way back"):
        netsim.Simulation(netsim.Network(nx.cycle_graph(4, nx.DiGraph)), protocol)


@pytest.mark.parametrize("seed", range(12))
def test_bridges_and_cut_nodes_are_those_whose_loss_splits_a_strong_component(seed):
    graph = nx.gnp_random_graph(14, 0.1 + seed / 80, seed=seed, directed=True)
    topology, count = netsim.Network(graph).topology, nx.number_strongly_connected_components
    expected = [
        arc
        for arc, (a, b) in zip(topology.forward, topology.edges.tolist(), strict=True)
        if count(nx.restricted_view(graph, [], [(a, b), (b, a)])) > count(graph)
    ]
    assert bridges(topology).tolist() == expected
    assert cut_nodes(topology) == {
        n for n in graph if count(nx.restricted_view(graph, [n], [])) > count(graph)
    }


@pytest.mark.parametrize("nodes", [1, 2, 6, 8, 9])
def test_directed_generators(nodes):
    def ahead(hops):
        return {(node, (node + hop) % nodes) for node in range(nodes) for hop in hops if hop < nodes}

    assert arcs_of(generators.ring(nodes=nodes, directed=True)) == ahead([1])
    assert arcs_of(generators.exponential(nodes=nodes)) == ahead([1, 2, 4, 8])
    assert arcs_of(generators.erdos_renyi(nodes=nodes, p=1, directed=True)) == ahead(range(1, nodes))
