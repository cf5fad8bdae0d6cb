import io
import json

import networkx as nx
import numpy as np
import pytest
from matplotlib.figure import Figure

from netsim.core.errors import InputError
from netsim.network import generators as make
from netsim.network.readers import from_networkx
from netsim.network.spectrum import bridges, lambda2
from netsim.network.survey import survey
from netsim.network.topology import Topology
from netsim.report.network_picture import draw_network
from netsim.report.node_places import place_nodes


def of_ring(nodes):
    return 4 * np.sin(np.pi / nodes) ** 2


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: make.path(nodes=2), 2),
        (lambda: make.complete(nodes=30), 30),
        (lambda: make.ring(nodes=40), of_ring(40)),
        (lambda: make.ring(nodes=50_000), of_ring(50_000)),
        (lambda: make.path(nodes=5_000), of_ring(10_000)),
        (lambda: make.star(nodes=20_000), 1),
        (lambda: make.grid(rows=60, columns=80), of_ring(160)),
        (
            lambda: Topology(
                2**13, [(n, n | 1 << b) for n in range(2**13) for b in range(13) if ~n >> b & 1]
            ),
            2,
        ),
    ],
    ids=["pair", "complete", "ring", "long ring", "path", "star", "grid", "hypercube"],
)
def test_closed_forms(build, expected):
    assert lambda2(build()) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("nodes", [50, 1_300, 2_400])
def test_weighted_expanders_match_a_dense_solver(nodes):
    topology = make.random_regular(nodes=nodes, degree=30)
    weights = np.random.default_rng(0).uniform(0.1, 1, topology.arcs)
    weights += weights[topology.reverse]
    adjacency = topology.adjacency(weights).toarray()
    expected = np.linalg.eigvalsh(np.diag(adjacency.sum(axis=1)) - adjacency)[1]
    assert lambda2(topology, weights) == pytest.approx(expected, rel=1e-8)


def test_disconnected_is_exactly_zero():
    assert lambda2(Topology(4, [(0, 1), (2, 3)])) == 0
    assert lambda2(make.path(nodes=3), [0, 0, 1, 1]) == 0
    assert lambda2(make.ring(nodes=5), 0) == 0
    assert lambda2(make.path(nodes=1)) == 0


def test_too_large_is_none():
    assert lambda2(make.ring(nodes=300_000)) is None


@pytest.mark.parametrize("weights", [[1, 2], -1, np.nan])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        lambda2(make.path(nodes=2), weights)


@pytest.mark.parametrize("seed", range(20))
def test_bridges_match_networkx(seed):
    graph = nx.gnm_random_graph(40, 20 + 3 * seed, seed=seed)
    topology = from_networkx(graph)
    assert bridges(topology).tolist() == sorted(topology.arc(*sorted(edge)) for edge in nx.bridges(graph))


@pytest.mark.parametrize("seed", range(5))
def test_bridges_of_long_rings_that_hang_together(seed):
    random, graph, joins = np.random.default_rng(seed), nx.cycle_graph(30), []
    for size in random.integers(3, 60, 8):
        joins.append((int(random.integers(len(graph))), len(graph)))
        graph = nx.disjoint_union(graph, nx.cycle_graph(size))
    graph.add_edges_from(joins)
    topology = from_networkx(nx.disjoint_union(graph, nx.empty_graph(2)))
    assert bridges(topology).tolist() == sorted(topology.arc(*join) for join in joins)


@pytest.mark.parametrize("nodes", [1, 2, 500])
def test_every_link_of_a_tree_is_a_bridge(nodes):
    topology = make.tree(nodes=nodes)
    assert bridges(topology).tolist() == topology.forward.tolist()


def test_survey_is_json():
    facts = survey(Topology(5, [(0, 1), (1, 2), (0, 2), (2, 3)], names="abcde", notes=["A note."]))
    assert json.loads(json.dumps(facts)) == {
        "nodes": 5,
        "links": 4,
        "one_way_links": 0,
        "components": 2,
        "largest_component": 4,
        "lambda2": 0,
        "degrees": {"min": 0, "median": 2, "mean": 1.6, "max": 3},
        "in_degrees": {"min": 0, "median": 2, "mean": 1.6, "max": 3},
        "bridges": [[2, 3]],
        "node_names": list("abcde"),
        "notes": ["A note."],
    }


def test_a_node_without_coordinates_is_drawn_between_its_neighbours():
    coordinates = np.array([[50, 100], [np.nan, np.nan], [60, 120], [np.nan, np.nan]])
    places, guessed = place_nodes(Topology(4, [(0, 1), (1, 2)], coordinates=coordinates))
    assert guessed.tolist() == [False, True, False, True]
    assert places[1] == pytest.approx(places[[0, 2]].mean(axis=0), abs=0.5)
    assert places[3] == pytest.approx(places[0], abs=5)


def test_names_are_drawn_as_text():
    names = ["$x^$", "<script>", "plain"]
    topology, figure, picture = Topology(3, [(0, 1), (1, 2)], names=names), Figure(), io.StringIO()
    ax = figure.subplots()
    draw_network(ax, topology, [1, 2, np.nan, np.nan], bridges(topology))
    figure.savefig(picture, format="svg")
    assert sorted(text.get_text() for text in ax.texts) == names
    assert "<script>" not in picture.getvalue()


@pytest.mark.parametrize(
    "topology", [make.star(nodes=1), make.path(nodes=900), make.erdos_renyi(nodes=300, p=0.004)]
)
def test_layouts_are_repeatable_and_hide_no_node(topology):
    places = place_nodes(topology)[0]
    assert np.array_equal(places, place_nodes(topology)[0])
    assert len(np.unique(places, axis=0)) == topology.nodes
