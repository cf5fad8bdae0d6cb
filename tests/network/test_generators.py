import inspect

import networkx as nx
import numpy as np
import pytest

from netsim.core.errors import InputError
from netsim.network.generators import GENERATORS

RANDOM = {
    "erdos-renyi": {"nodes": 60, "p": 0.1},
    "watts-strogatz": {"nodes": 60, "p": 0.2},
    "barabasi-albert": {"nodes": 60},
    "random-regular": {"nodes": 60, "degree": 3},
    "geometric": {"nodes": 60, "radius": 0.2},
}


def assert_same(topology, graph):
    graph = nx.convert_node_labels_to_integers(graph, ordering="sorted")
    assert topology.nodes == len(graph)
    assert topology.edges.tolist() == sorted(sorted(edge) for edge in graph.edges if edge[0] != edge[1])


@pytest.mark.parametrize("nodes", [1, 2, 3, 4, 7, 10])
def test_regular_families_match_networkx(nodes):
    assert_same(GENERATORS["path"](nodes=nodes), nx.path_graph(nodes))
    assert_same(GENERATORS["star"](nodes=nodes), nx.star_graph(nodes - 1))
    assert_same(GENERATORS["complete"](nodes=nodes), nx.complete_graph(nodes))
    assert_same(GENERATORS["tree"](nodes=nodes, branching=3), nx.full_rary_tree(3, nodes))
    for reach in range(1, max(nodes // 2, 1) + 1):
        assert_same(
            GENERATORS["ring"](nodes=nodes, reach=reach), nx.circulant_graph(nodes, range(1, reach + 1))
        )


@pytest.mark.parametrize("torus", [False, True])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 5), (2, 2), (2, 5), (4, 3)])
def test_grid_matches_networkx(rows, columns, torus):
    topology = GENERATORS["grid"](rows=rows, columns=columns, torus=torus)
    assert_same(topology, nx.grid_2d_graph(rows, columns, periodic=torus))


def test_grid_from_a_square_number():
    assert_same(GENERATORS["grid"](nodes=9), nx.grid_2d_graph(3, 3))


@pytest.mark.parametrize("kind", RANDOM)
def test_the_seed_decides_a_random_graph(kind):
    first, again, other = (GENERATORS[kind](**RANDOM[kind], seed=seed).edges.tolist() for seed in (0, 0, 1))
    assert first == again != other


def test_erdos_renyi_joins_each_pair_with_probability_p():
    draws, p = 1000, 0.3
    counts = np.zeros((6, 6))
    for seed in range(draws):
        counts[tuple(GENERATORS["erdos-renyi"](nodes=6, p=p, seed=seed).edges.T)] += 1
    assert abs(counts[np.triu_indices(6, 1)] - draws * p).max() < 4.5 * np.sqrt(draws * p * (1 - p))
    assert GENERATORS["erdos-renyi"](nodes=6, p=0).arcs == 0
    assert_same(GENERATORS["erdos-renyi"](nodes=6, p=1), nx.complete_graph(6))


@pytest.mark.parametrize("degree", [0, 3, 37, 39])
def test_random_regular_has_its_degree(degree):
    assert set(GENERATORS["random-regular"](nodes=40, degree=degree).degrees) == {degree}


def test_other_random_families_have_their_sizes():
    assert_same(GENERATORS["watts-strogatz"](nodes=9, p=0), nx.circulant_graph(9, [1, 2]))
    assert len(GENERATORS["barabasi-albert"](nodes=50, attach=3).edges) == 47 * 3
    assert_same(GENERATORS["geometric"](nodes=8, radius=1.5), nx.complete_graph(8))
    assert GENERATORS["geometric"](nodes=8, radius=0).arcs == 0


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [
        ("ring", {"nodes": 0}, "at least 1"),
        ("ring", {"nodes": 4.5}, "whole number"),
        ("ring", {"nodes": 5, "reach": 3}, "at most 2"),
        ("grid", {"nodes": 10}, "square"),
        ("grid", {"rows": 3}, "both rows and columns"),
        ("grid", {"rows": 3, "columns": 2, "nodes": 9}, "not 9"),
        ("erdos-renyi", {"nodes": 5, "p": 1.5}, "probability"),
        ("erdos-renyi", {"nodes": 5, "p": 0.5, "seed": -1}, "seed"),
        ("watts-strogatz", {"nodes": 4, "p": 0.1}, "at least 5 nodes"),
        ("barabasi-albert", {"nodes": 2}, "less than"),
        ("random-regular", {"nodes": 5, "degree": 3}, "even"),
        ("geometric", {"nodes": 5, "radius": -1}, "negative"),
        ("ring", {"nodes": 10**12}, "limits"),
        ("star", {"nodes": 10**12}, "limits"),
        ("complete", {"nodes": 10**6}, "limits"),
        ("grid", {"rows": 10**6, "columns": 10**6}, "limits"),
        ("erdos-renyi", {"nodes": 10**6, "p": 0.5}, "limits"),
        ("watts-strogatz", {"nodes": 10**6, "p": 0.5, "reach": 100}, "limits"),
        ("barabasi-albert", {"nodes": 10**6, "attach": 100}, "limits"),
        ("random-regular", {"nodes": 10**6, "degree": 100}, "limits"),
        ("geometric", {"nodes": 10**6, "radius": 0.5}, "limits"),
    ],
)
def test_impossible_settings_are_refused(kind, settings, cause):
    with pytest.raises(InputError, match=cause):
        GENERATORS[kind](**settings)


def test_signatures_can_become_a_schema():
    for generator in GENERATORS.values():
        for parameter in inspect.signature(generator).parameters.values():
            assert parameter.kind is parameter.KEYWORD_ONLY
            assert parameter.annotation is not parameter.empty
