"""Matrix Market and MATLAB files."""

import gzip

import networkx as nx
import numpy as np
import pytest
from scipy.io import mmwrite, savemat
from scipy.sparse import csc_array

from netsim.core.errors import InputError
from netsim.network.generators import path as line
from netsim.network.readers import read_arrays, read_matrix, read_topology
from protocols.qd.problems import Arrays, File
from protocols.zodpo.own_plants import PlantFile

GRAPH = nx.gnm_random_graph(9, 12, seed=1)
WRITERS = {
    "dense.mtx": mmwrite,
    "sparse.mtx": lambda path, matrix: mmwrite(path, csc_array(matrix)),
    "dense.mat": lambda path, matrix: savemat(path, {"G": matrix, "n": 9, "note": "text"}),
    "sparse.mat": lambda path, matrix: savemat(path, {"Problem": {"A": csc_array(matrix), "name": "x"}}),
}


def cells(parts):
    array = np.empty(len(parts), dtype=object)
    for index, part in enumerate(parts):
        array[index] = part
    return array


@pytest.mark.parametrize("name", WRITERS)
def test_a_network(tmp_path, name):
    path, expected = tmp_path / name, sorted(map(sorted, GRAPH.edges))
    WRITERS[name](path, nx.to_numpy_array(GRAPH))
    topology = read_topology(path)
    assert (topology.edges.tolist(), topology.names, topology.notes) == (expected, list("123456789"), ())
    WRITERS[name](path, np.array([[0, 4, 0], [6, 0, 8], [0, 8, 0]]))
    assert not read_topology(path).link_data and "not used" in read_topology(path).notes[0]
    for topology in read_matrix(path, "ms", True), read_topology(path, ["source", "target", "rtt_ms"]):
        assert topology.link_data["delay"].tolist() == [0.002, 0.003, 0.004, 0.004]


def test_an_entry_given_twice_is_not_added_up(tmp_path):
    text = b"%%MatrixMarket matrix coordinate real symmetric\r\n% note\r\n2 2 2\r\n1 2 5\r\n2 1 5"
    (tmp_path / "a.mtx.gz").write_bytes(gzip.compress(text))
    assert read_matrix(tmp_path / "a.mtx.gz", "s", False).link_data["delay"].tolist() == [5, 5]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("coordinate real general\n2 2 1\n1 2 1,5\n", "line 3"),
        ("coordinate integer general\n2 2 1\n1 2 2.5\n", "line 3"),
        ("coordinate real general\n2 2 3\n1 2 2\n", "Truncated"),
        ("coordinate complex general\n2 2 1\n1 2 1 2\n", "complex"),
        ("coordinate pattern general\n2 3 1\n1 2\n", "square"),
        ("array real general\n0 0\n", "no nodes"),
    ],
)
def test_bad_matrix_market(tmp_path, text, cause):
    (tmp_path / "a.mtx").write_text(f"%%MatrixMarket matrix {text}")
    with pytest.raises(InputError, match=cause):
        read_topology(tmp_path / "a.mtx")


@pytest.mark.parametrize(
    "stack", [lambda P: P, lambda P: np.moveaxis(P, 0, 2), cells, lambda P: cells(list(map(csc_array, P)))]
)
def test_an_mdp(tmp_path, stack):
    random = np.random.default_rng(0)
    P, cost = random.dirichlet(np.ones(3), (2, 3)), random.random((4, 3, 2))
    savemat(tmp_path / "a.mat", {"P": stack(P), "cost": cost, "gamma": 0.5, "cost_sd": [1.0, 2, 3, 4]})
    got = File(file=tmp_path / "a.mat").build(4)
    expected = Arrays(P=P, cost=cost, gamma=0.5, cost_sd=[1.0, 2, 3, 4]).build(4)
    assert np.array_equal(got.transitions.toarray(), expected.transitions.toarray())
    assert np.array_equal(got.cost, expected.cost) and np.array_equal(got.cost_sd, expected.cost_sd)


def test_a_plant_with_one_input(tmp_path):
    A, B = np.diag([0.5, 0.6, 0.7]), np.array([[1.0], [0], [2]])
    masks = {"observes": np.array([[1, 1, 0], [0, 0, 1]], bool), "drives": np.array([[True], [False]])}
    costs = {"Q": np.dstack([np.eye(3), 2 * np.eye(3)]), "R": np.ones((1, 1, 2))}
    savemat(tmp_path / "a.mat", {"A": A, "B": B, "x0": [[1.0], [2], [3]], **masks, **costs})
    plant = PlantFile(file=tmp_path / "a.mat").plant(line(nodes=2), 1.0)
    assert np.array_equal(plant.A.toarray(), A) and np.array_equal(plant.B.toarray(), B)
    assert plant.x0.tolist() == [1, 2, 3] and plant.structure.columns.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"P": np.arange(8.0).reshape(2, 2, 2)}, "first or last axis"),
        ({"A": np.eye(2) * 1j}, "complex"),
        ({"A": np.eye(2), "note": "text"}, "'note' is not an array"),
        ({"observes": cells([np.ones(1), np.ones(2)])}, "logical matrix"),
        ({}, "no arrays"),
    ],
)
def test_bad_variables(tmp_path, variables, cause):
    savemat(tmp_path / "a.mat", variables)
    with pytest.raises(InputError, match=cause):
        read_arrays(tmp_path / "a.mat")


def test_bad_matlab_files(tmp_path):
    path = tmp_path / "a.mat"
    savemat(path, {"A": np.eye(2), "W": np.eye(2)})
    with pytest.raises(InputError, match="A and W"):
        read_topology(path)
    whole = path.read_bytes()
    for content, cause in (whole[:150], "damaged"), (whole[:124] + b"\0\2IM", "-v7"), (b"0 1\n1 0", "binary"):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_arrays(path)


def test_a_pattern_matrix_has_links_but_no_delays(tmp_path):
    path = tmp_path / "net.mtx"
    path.write_text("%%MatrixMarket matrix coordinate pattern symmetric\n3 3 2\n2 1\n3 2\n")
    assert read_topology(path, ["source", "target", "-"]).edges.tolist() == [[0, 1], [1, 2]]
    with pytest.raises(InputError, match="holds no values"):
        read_topology(path, ["source", "target", "delay_ms"])
    with pytest.raises(InputError, match="holds no values"):
        read_matrix(path, "ms", True)
