"""Directed and changing graphs, as a scenario file gives them."""

import numpy as np
import pytest

import netsim


def network_of(tmp_path, line):
    (tmp_path / "arcs.csv").write_text("source,target\n0,1\n1,2\n")
    (tmp_path / "delays.csv").write_text("0,5,0\n0,0,5\n0,0,0\n")
    (tmp_path / "met.dat").write_text("20 0 1\n40 1 2\n")
    np.savez(tmp_path / "walk.npz", positions=[[[0], [1], [5]], [[0], [4], [5]]])
    text = f'slots = 2\nslot = "20s"\n[network]\n{line}\n[protocol]\nname = "average"\nvariant = "push-sum"\n'
    (tmp_path / "scenario.toml").write_text(text)
    return netsim.load(tmp_path / "scenario.toml").network


@pytest.mark.parametrize(
    "source",
    [
        'file = "arcs.csv"',
        "edges = [[0, 1], [1, 2]]",
        'matrix = "delays.csv", unit = "ms", round_trip = false',
    ],
)
def test_files_are_two_way_unless_directed(tmp_path, source):
    assert network_of(tmp_path, f"topology = {{ {source} }}").topology.targets.tolist() == [1, 0, 2, 1]
    assert network_of(tmp_path, f"topology = {{ {source}, directed = true }}").topology.targets.tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("failure", "shares"),
    [
        (
            '{ kind = "sequence", graphs = [[[0, 1]], "arcs.csv", { kind = "path", nodes = 2 }, []] }',
            [1, 1, 3, 3],
        ),
        ('{ kind = "sequence", graphs = [[[0, 1]], "arcs.csv"], directed = true, every = "1min" }', [0, 2]),
        ('[{ kind = "contacts", file = "met.dat" }, 0.5]', [3, 3, 3, 3]),
        ('{ kind = "tracks", file = "walk.npz", radio_range = 2, order = "cycle" }', [2, 2, 2, 2]),
        (
            '{ kind = "random-waypoint", nodes = 2, radio_range = 2, speed = [0.1, 0.2], pause = "1s" }',
            [0, 0],
        ),
    ],
)
def test_a_changing_graph_needs_no_topology(tmp_path, failure, shares):
    assert (4 * network_of(tmp_path, f"failure = {failure}").statistics(20.0).failure).tolist() == shares


def test_a_study_keeps_the_arcs_and_ranks_one_way_links(tmp_path):
    topology = {"edges": [[0, 1], [1, 2], [2, 0], [2, 3], [3, 2], [3, 1]], "directed": True}
    scenario = {
        "slots": 5,
        "network": {"topology": topology},
        "protocol": {"name": "average", "variant": "push-sum"},
    }
    study = netsim.study.run(
        scenario | {"study": {"critical": "links", "replications": 1}}, tmp_path, workers=1
    )
    assert [row["removed"] for row in study.answer_rows if not row["splits"]] == ["3→1"]
    assert study.topology.one_way.tolist() == [True, True, True, False, True]


def test_inspect_reads_arcs_on_request_and_says_that_a_graph_changes(tmp_path):
    network = network_of(tmp_path, 'failure = { kind = "contacts", file = "met.dat" }')
    assert "The graph changes" in netsim.inspect(network)["notes"][-1]
    assert netsim.inspect(tmp_path / "arcs.csv")["one_way_links"] == 0
    assert netsim.inspect(tmp_path / "arcs.csv", {"directed": True})["one_way_links"] == 2
