"""Directed graphs: arcs in the topology, the kernel, faults and the shipped protocols."""

import json

import networkx as nx
import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from scipy.io import mmwrite

import netsim
from netsim.network import generators
from netsim.network.spectrum import bridges, cut_nodes
from netsim.report.node_places import place_nodes
from netsim.report.run_figures import network_figure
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
    assert result.notes == ["Theory predicts no limit, rate or error here: it needs two-way links."]


@pytest.mark.parametrize("variant", ["paper", "last-heard"])
def test_a_doubly_stochastic_matrix_may_be_one_way(variant):
    W = 0.5 * np.eye(5) + 0.3 * np.eye(5)[[1, 2, 3, 4, 0]] + 0.2 * np.eye(5)[[2, 1, 4, 3, 0]]
    network = netsim.Network(nx.DiGraph(W.T))
    result = netsim.Simulation(network, Average(variant=variant, weights=W), engine="simpy").run(6)
    np.testing.assert_allclose(
        result.estimates[:, 0], np.linalg.matrix_power(W, 6) @ np.arange(5), rtol=1e-13
    )
    with pytest.raises(netsim.InputError, match="the second node cannot send to the first"):
        netsim.Simulation(network, Average(variant=variant, weights=W.T))
    lossy = netsim.Network(network.topology, loss=netsim.IID(0.1))
    assert "not keep the sum" in Average(variant=variant, weights=W).bind(lossy, 0.1).notes()[-1]


@pytest.mark.parametrize("engine", ["hybrid", "compiled"])
def test_engines_agree_under_faults(engine):
    graph = lopsided(60)
    graph.add_edges_from((node, 0) for node in range(1, 60))  # An inbox too long to be interleaved.
    # Each engine gets the models for which other tests have compiled it.
    failure = netsim.IID(0) if engine == "compiled" else None
    network = netsim.Network(graph, failure=failure, loss=netsim.IID(0.3), delay=netsim.Exponential(0.015))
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


WRITERS = {
    "graphml": nx.write_graphml,
    "gml": nx.write_gml,
    "edges": nx.write_edgelist,
    "json": lambda graph, path: path.write_text(json.dumps(nx.node_link_data(graph, edges="edges"))),
    "csv": lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path, index=False),
    "mtx": lambda graph, path: mmwrite(path, nx.to_scipy_sparse_array(graph, weight="delay_ms")),
    "txt": lambda graph, path: nx.to_pandas_adjacency(graph, dtype=int).to_csv(path),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_files_keep_their_arcs_and_values_on_request(tmp_path, kind):
    graph = nx.convert_node_labels_to_integers(lopsided(7), first_label=1)
    nx.set_edge_attributes(graph, {(a, b): 10.0 * a + b for a, b in graph.edges}, "delay_ms")
    WRITERS[kind](graph, path := tmp_path / f"graph.{kind}")
    columns = ["source", "target", "delay_ms"] if kind == "mtx" else None
    topology = netsim.read_topology(path, columns, directed=True)
    sources, targets = np.array(topology.names, dtype=int)[[topology.sources, topology.targets]]
    assert set(zip(sources, targets, strict=True)) == set(graph.edges)
    if kind != "txt":
        np.testing.assert_allclose(1000 * topology.link_data["delay"], 10 * sources + targets)
    assert arcs_of(netsim.read_topology(path, columns)) == arcs_of(topology.two_way())


def test_a_file_may_have_undirected_edges_among_arcs_but_not_only_those(tmp_path):
    nx.write_graphml(nx.path_graph(3), path := tmp_path / "graph.graphml")
    with pytest.raises(netsim.InputError, match="says that its graph is undirected"):
        netsim.read_topology(path, directed=True)
    path.write_text(path.read_text().replace('<edge source="1"', '<edge directed="true" source="1"'))
    assert arcs_of(netsim.read_topology(path, directed=True)) == {(0, 1), (1, 0), (1, 2)}


def test_inspect_and_the_picture_show_direction():
    graph = nx.DiGraph([(0, 1), (1, 0), (1, 2), (3, 2), (0, 2)])
    facts = netsim.inspect(graph)
    assert (facts["links"], facts["one_way_links"], facts["components"], facts["lambda2"]) == (4, 3, 3, None)
    assert (facts["degrees"]["max"], facts["in_degrees"]["max"]) == (2, 3)
    topology = netsim.Network(graph).topology
    (heads,) = [each for each in network_figure(topology).axes[0].collections if type(each) is PolyCollection]
    tips = np.array([path.vertices[0] for path in heads.get_paths()])
    towards = place_nodes(topology)[0][2] - heads.get_offsets()
    np.testing.assert_allclose(np.arctan2(*tips.T), np.arctan2(*towards.T))


def test_no_link_of_the_exponential_graph_is_drawn_through_a_node():
    places = place_nodes(generators.exponential(nodes=8))[0]
    np.testing.assert_allclose(np.linalg.norm(places - places.mean(axis=0), axis=1), 1)
