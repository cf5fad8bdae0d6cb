"""Sequences of graphs, contact lists, moving nodes, and what `net.live_neighbors` says of them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import netsim
from netsim.network.readers import read_contacts
from protocols.averaging import Average
from tests.support import Probe, assert_identical


def delivered_in_each_slot(network, slots, slot=1.0, **options):
    """The arcs that carried a message, by the names of their ends."""
    trace = (
        netsim.Simulation(network, Probe, slot=slot, trace=True, engine="simpy", **options).run(slots).trace
    )
    names, arcs = network.topology.names, [set() for _ in range(slots)]
    for row in trace[trace.event == "deliver"].itertuples():
        arcs[round(row.time / slot)].add((names[row.source], names[row.target]))
    return arcs


def arcs_of(graph):
    return {(str(a), str(b)) for a, b in graph.to_directed().edges}


def random_graphs(count, directed=False):
    return [nx.gnp_random_graph(7, 0.3, seed=seed, directed=directed) for seed in range(count)]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize(
    ("options", "frames"),
    [
        ({}, [0, 1, 2, 0, 1, 2, 0]),
        ({"every": 1.5}, [0, 0, 1, 2, 2, 0, 1]),
        ({"every": 2.0, "order": "once"}, [0, 0, 1, 1, 2, 2, 2]),
    ],
)
def test_a_sequence_delivers_on_the_graph_of_each_slot(options, frames, directed):
    graphs = random_graphs(3, directed)
    network = netsim.Network(netsim.GraphSequence(graphs, **options))
    assert delivered_in_each_slot(network, 7) == [arcs_of(graphs[frame]) for frame in frames]
    assert network.topology.names == list("0123456")


@pytest.mark.parametrize("every", [None, 0.5, 1.5, 2.0])
def test_the_statistics_of_a_cycle_are_its_shares_of_slots(every):
    network = netsim.Network(failure=netsim.GraphSequence(random_graphs(4), every))
    links = netsim.Simulation(network, Probe, slot=1.0, engine="simpy").run(24).links
    np.testing.assert_allclose(network.statistics(1.0).failure, links.dropped_failure / 24, atol=1e-15)
    laws = netsim.LinkLaws(network, 1.0)
    assert laws.dependent and laws.coupled and not laws.unknown


def test_graphs_drawn_at_random_have_the_mean_laplacian():
    graphs = random_graphs(4)
    network = netsim.Network(netsim.GraphSequence(graphs, order="random"))
    drawn = [[arcs_of(each) for each in graphs].index(arcs) for arcs in delivered_in_each_slot(network, 400)]
    assert np.abs(np.bincount(drawn) - 100).max() < 35
    assert 65 < (np.diff(drawn) == 0).sum() < 135
    mean = sum(nx.laplacian_matrix(each).toarray() for each in graphs) / 4
    theory = Average().bind(network, 1.0).theory()
    assert theory["lambda2"] == pytest.approx(np.linalg.eigvalsh(mean)[1])
    assert theory["limit"] == 3


def test_other_failures_still_take_both_arcs_where_a_sequence_has_lone_ones():
    graphs = [nx.DiGraph([(0, 1), (1, 0)]), nx.DiGraph([(1, 0)])]
    markov = netsim.Markov(0.5, mean_down=3.0)
    network = netsim.Network(netsim.GraphSequence(graphs), failure=markov)
    arcs = delivered_in_each_slot(network, 60)
    assert {len(each) for each in arcs[::2]} == {0, 2}
    assert set().union(*arcs[1::2]) == {("1", "0")}
    with pytest.raises(netsim.InputError, match="1 can send to 0 with no way back"):
        netsim.Simulation(network, Average())


def test_nodes_are_matched_by_name_with_a_given_topology():
    topology = nx.Graph([(30, 10), (10, 20)])
    sequence = netsim.GraphSequence([[(20, 10)], [], nx.Graph([(10, 30)])])
    arcs = delivered_in_each_slot(netsim.Network(topology, failure=sequence), 3)
    assert arcs == [{("10", "20"), ("20", "10")}, set(), {("10", "30"), ("30", "10")}]
    with pytest.raises(netsim.InputError, match="joins '20' to '30', but the topology does not"):
        netsim.Network(topology, failure=netsim.GraphSequence([[(20, 30)]])).statistics(1.0)


@pytest.mark.parametrize("slot", [5.0, 20.0, 30.0, 100.0])
def test_a_link_is_up_in_each_slot_that_a_contact_overlaps(slot):
    random = np.random.default_rng(0)
    rows = [
        (1_385_982_020 + 20 * t, *random.choice(5, 2, replace=False) + 7)
        for t in [0, 1, *random.integers(30, size=40)]
    ]
    slots = int(700 / slot)
    expected = [
        arcs_of(nx.Graph([(i, j) for t, i, j in rows if k * slot - 20 < t - rows[0][0] < (k + 1) * slot]))
        for k in range(slots)
    ]
    assert delivered_in_each_slot(netsim.Network(netsim.Contacts(rows)), slots, slot) == expected


def test_contacts_repeat_or_say_that_they_ended():
    rows = [(10, "a", "b"), (12, "b", "c"), (12, "x", "y")]
    looped = netsim.Network(netsim.Contacts(rows, duration=1, start=9, repeat=True), largest_component=True)
    assert [len(arcs) for arcs in delivered_in_each_slot(looped, 8)] == [0, 2, 0, 2] * 2
    assert looped.statistics(1.0).failure.tolist() == [0.75] * 4
    result = netsim.Simulation(
        netsim.Network(netsim.Contacts(rows)), Average(), slot=1.0, engine="simpy"
    ).run(5)
    assert result.theory["lambda2"] is None and "limit" not in result.theory
    for note in ("at t = 10 s", "Each contact lasts 2 s", "No link was up after 4 s", "no steady law"):
        assert note in " ".join(result.notes)


@pytest.mark.parametrize(
    "text",
    [
        "20\t7\t8\t1A\t1B\r\n40\t8\t9\t1B\t1B\r\n",
        "Ward 3 in May of 2013\n\nt i j\n20 7 8\n40 8 9\n",
        "2.0e+01 7.0e+00 8.0e+00\n4.0e+01 8.0e+00 9.0e+00\n",
        ",contact_time,day,id1,id2\n0,20,1,7,8\n1,40,1,8,9\n",
        "# source;target;Time (ms)\n7;8;20000\n8;9;40000,0\n",
        '# columns = ["source", "target", "-", "time_s"]\n7 8 1 20\n8 9 1 40\n',
    ],
)
def test_contact_files(tmp_path, text):
    (path := tmp_path / "contacts.dat").write_text(text)
    assert read_contacts(path) == [(20, "7", "8"), (40, "8", "9")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 1082040961\n2 3 1082155839\n", "another column than the first"),
        ("when,who,whom\n20,7,8\n", "line 1 does not show which column is the time"),
        ("20 7 8\n40 8\n60 8 9\n", "line 2: expected a time and two nodes"),
        ("20 7 8\nsoon 8 9\n", "line 2: the time is 'soon'"),
        ("time_min,i,j\n1,7,8\n", "the unit of 'time_min'"),
        ("2013 ward contacts\n20 7 8\n40 8 9\n", "line 1 is unlike the contacts below it"),
        ("t,i,j\n", "lists no contacts"),
        ("7 8 0.5\n8 9 1.5\n", "a node cannot be the fraction 0.5"),
        ("7 8\n8 9\n", "three columns"),
        ("0 100 1 2\n2 3 2 3\n20 90 3 1\n", "the nodes in others"),
        ("1 11 20\n1 12 40\n2 11 10\n", "the nodes in others"),
        ("0.1 CONN 1 2 up\n9 CONN 1 2 down\n", "up or down, would be ignored"),
        ("t,i,j,Duration (s)\n0,7,8,100\n", "would be ignored"),
    ],
)
def test_doubtful_contact_files_are_refused(tmp_path, text, cause):
    (path := tmp_path / "contacts.dat").write_text(text)
    with pytest.raises(netsim.InputError, match=cause):
        read_contacts(path)


@pytest.mark.parametrize(
    ("contacts", "cause"),
    [
        (pd.DataFrame({"t": [0, 1], "i": [1, 2], "j": [2, None]}), "one is nan"),
        (pd.DataFrame({"a": [1, 2], "b": [2, 3], "when": [10, 20]}), "call the time t"),
        ([(0, "a", None)], "one is None"),
    ],
)
def test_doubtful_contacts_are_refused(contacts, cause):
    with pytest.raises(netsim.InputError, match=cause):
        netsim.Contacts(contacts)


def test_a_node_is_one_node_however_its_number_is_written():
    rows = [(0, 1, 2), (1, "2", np.float32(3))]
    assert netsim.Network(netsim.Contacts(rows)).topology.names == ["1", "2", "3"]


def test_numbers_that_are_taken_for_places_are_noted():
    network = netsim.Network(nx.path_graph("abc"), failure=netsim.GraphSequence([[(1, 2)]]))
    assert "1 is 'b'" in " ".join(netsim.Simulation(network, Average(), engine="simpy").run(1).notes)


def test_tracks_must_place_every_node():
    with pytest.raises(netsim.InputError, match="positions for 2 of the topology's 3"):
        netsim.Network(nx.path_graph(3), failure=netsim.Tracks([[[0], [1]]], radio_range=2)).statistics(1.0)


def test_a_data_frame_of_contacts_goes_by_its_header():
    frame = pd.DataFrame({"i": [7, 8], "j": [8, 9], "time_ms": [0, 1000]})
    arcs = delivered_in_each_slot(netsim.Network(netsim.Contacts(frame, directed=True)), 2)
    assert arcs == [{("7", "8")}, {("8", "9")}]


def test_tracks_link_the_nodes_within_range(tmp_path):
    positions = np.random.default_rng(1).random((5, 8, 2))
    positions[2, 3] = np.nan
    np.savez(file := tmp_path / "walk.npz", positions=positions)
    near = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=3) <= 0.4
    expected = [arcs_of(nx.Graph(each & ~np.eye(8, dtype=bool))) for each in near]
    assert delivered_in_each_slot(netsim.Network(netsim.Tracks(file=file, radio_range=0.4)), 5) == expected


def test_random_waypoints_start_and_stay_in_the_law_of_a_long_walk():
    random, area, times = np.random.default_rng(0), np.array([200, 100]), np.linspace(1e3, 5e5, 50_000)

    def walk():
        points = np.repeat(random.random((20_000, 2)) * area, 2, axis=0)
        lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
        clock = np.cumsum([0, *np.where(lengths, lengths / random.uniform(1, 9, len(lengths)), 10)])
        return np.column_stack([np.interp(times, clock, axis) for axis in points.T])

    model = netsim.RandomWaypoint(radio_range=60, speed=(1, 9), area=(200, 100), pause=10)
    network, pairs = netsim.Network(nx.path_graph(12_000), failure=model), np.arange(0, 23_998, 4)
    apart = np.linalg.norm(walk() - walk(), axis=1) > 60
    assert network.statistics(10.0).failure[0] == pytest.approx(apart.mean(), abs=0.012)
    started = network.stacks(10.0)["failure"].model()
    drawn = np.array([[started.draw(arc, step, 0) for arc in pairs.tolist()] for step in (0, 1, 9, 10)])
    np.testing.assert_allclose(drawn.mean(axis=1), apart.mean(), atol=0.025)
    # How often a link changes from one slot to the next shows the speeds and the pauses.
    np.testing.assert_allclose((drawn[::2] != drawn[1::2]).mean(axis=1), np.diff(apart).mean(), atol=0.02)


class Asker(netsim.Agent):
    """Keeps a checksum of what `live_neighbors` said, and may send to those alone."""

    def __init__(self, node, asks=True, is_choosy=False):
        self.asks, self.is_choosy, self.told, self.heard = asks, is_choosy, 0, 0

    def on_slot_start(self, net):
        if self.is_choosy:
            for neighbor in net.live_neighbors:
                net.send(neighbor, 1.0)
        elif net.slot % 4 == 0:
            net.broadcast(1.0)

    def on_message(self, net, sender, value):
        self.heard += 1

    def on_slot_end(self, net):
        if self.asks:
            live = net.live_neighbors
            self.told = (31 * self.told + sum(live) + 1000 * len(live)) % 1_000_003

    def estimate(self):
        return self.told


def test_random_waypoints_drift_to_no_side_of_the_area():
    model = netsim.RandomWaypoint(radio_range=0.1, speed=(0.1, 0.9))
    started = netsim.Network(nx.path_graph(2500), failure=model).stacks(20.0)["failure"].model()
    started.draw(0, 1, 0)
    # A coordinate's standard deviation is below a uniform one's.
    assert [np.mean(started.x), np.mean(started.y)] == pytest.approx([0.5, 0.5], abs=4 / (12 * 2500) ** 0.5)


def stormy(engine, loss=None, **options):
    failure = [
        netsim.RandomWaypoint(7, radio_range=0.7, speed=(0.1, 0.5), pause=0.3),
        netsim.GraphSequence([nx.complement(each) for each in random_graphs(3, True)], order="random"),
        netsim.Contacts([(t, a, b) for t in (0, 1, 3) for a in range(7) for b in range(a)], repeat=True),
        netsim.Markov(0.2, mean_down=0.4),
    ]
    network = netsim.Network(
        failure=failure, loss=loss, crashes=netsim.Crashes(0.1, mean_down=0.5, memory="keep")
    )
    cut = netsim.Cut([(0, 1), (2, 3)], at=1.0, until=4.0)
    return netsim.Simulation(network, lambda node: Asker(node, **options), faults=[cut], engine=engine).run(
        60
    )


def test_live_neighbors_are_those_that_a_message_would_reach():
    class Eager(Asker):
        on_slot_start = Probe.on_slot_start

    choosy = stormy("simpy", is_choosy=True)
    faults = [netsim.Cut([(0, 1), (2, 3)], at=1.0, until=4.0)]
    eager = netsim.Simulation(choosy.protocol.network, Eager, faults=faults, engine="simpy").run(60)
    assert all(eager.messages.dropped[cause] for cause in ("failure", "cut", "crash"))
    assert choosy.links.sent.tolist() == choosy.links.delivered.tolist() == eager.links.delivered.tolist()


def test_live_neighbors_on_the_live_engine():
    network = netsim.Network(nx.cycle_graph(5, nx.DiGraph), failure=netsim.Markov(0.4, mean_down=0.05))
    simulated, live = (
        netsim.Simulation(network, Asker, slot=0.02, engine=each).run(8) for each in ("simpy", "live")
    )
    assert live.estimates.any() and live.estimates.tolist() == simulated.estimates.tolist()


def test_asking_shifts_no_draw():
    asking, silent = (stormy("simpy", netsim.IID(0.3), asks=asks) for asks in (True, False))
    assert asking.links.equals(silent.links)
    assert asking.estimates.all()


@pytest.mark.parametrize("engine", ["hybrid", "compiled"])
def test_engines_agree(engine):
    for is_choosy in (False, True):
        assert_identical(stormy("simpy", is_choosy=is_choosy), stormy(engine, is_choosy=is_choosy))
