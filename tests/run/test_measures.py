"""Who counts in a run's numbers, and what those may be called."""

import math
import random

import networkx as nx
import numpy as np
import pytest
from support import Probe, lossy_network

import netsim
from netsim.run.result import jsonable


def fixed(estimates, truth=None, **metrics):
    seek_one = truth is None

    class Still(netsim.Agent):
        def estimate(self):
            return estimates[self.node.id]

    class Fixed(netsim.Protocol):
        agents_agree = seek_one

        def agent(self, node):
            return Still(node)

        def truth(self):
            return truth

        def metrics(self, state):
            return metrics

    return Fixed()


def run(protocol, *down, nodes=3):
    return netsim.Simulation(nx.path_graph(nodes), protocol, faults=[netsim.Crash(down)] * bool(down)).run(3)


def test_an_agent_that_is_down_counts_nowhere():
    result = run(fixed([1.0, math.inf, 3.0]), 1)
    assert (result.status, result.metrics) == ("ok", {"disagreement": 1, "component_disagreement": 0})
    assert (result.components.tolist(), result.to_json()["alive"]) == ([0, -1, 1], [True, False, True])
    assert run(fixed([1.0, math.inf, 3.0]), 0).status == "diverged"


def test_the_truth_of_an_agent_that_is_down_does_not_shrink_the_error():
    result = run(fixed([1.0, 0.0, 2.0], truth=[2, 1000, 2]), 1)
    assert result.metrics == {"error": 0.5}
    assert result.extremes["error"][1:].tolist() == [[0.5, 0.5]] * 3


def test_rows_of_different_lengths_have_an_error():
    protocol = fixed([[1.0], [2.0, 2.0], [4.0, math.inf, 4.0]], truth=[[2], [2, 4], [4, 8, 4]])
    assert (run(protocol).status, run(protocol).metrics) == ("diverged", {"error": math.inf})
    assert (run(protocol, 2).status, run(protocol, 2).metrics) == ("ok", {"error": 0.5})
    with pytest.raises(netsim.InputError, match="a row as long as each"):
        run(fixed([[1.0], [2.0, 2.0], [3.0]], truth=[[1, 1], [2], [3]]))


@pytest.mark.parametrize("name", ["slot", "time", "sent", "delivered", "bytes_sent", "highest:error"])
def test_a_metric_cannot_take_a_column_of_the_history(name):
    with pytest.raises(netsim.InputError, match=f"cannot be named '{name}'"):
        run(fixed([0.0] * 3, **{name: 1}))


def test_a_metric_is_one_number():
    with pytest.raises(netsim.InputError, match="'gains' must be one number"):
        run(fixed([0.0] * 3, gains=[1, 2]))


def test_json_keeps_keys_that_print_alike_and_puts_sets_in_order():
    assert jsonable({1: {"b", "a", 10, 9}, "1": 0}) == {"1": [9, 10, "a", "b"], "'1'": 0}


@pytest.mark.parametrize("name", ["slot", "network", "truth"])
@pytest.mark.filterwarnings("ignore:Field name")
def test_a_setting_cannot_take_a_name_of_protocol(name):
    with pytest.raises(netsim.InputError, match=f"setting named '{name}'"):
        type("Mine", (netsim.Protocol,), {"__annotations__": {name: float}, "__module__": __name__})


class Keeper(Probe):
    def on_start(self, net):
        self.seen = []

    def on_slot_start(self, net):
        self.seen.append(net.observe())


def test_an_empty_world_is_a_world_and_running_on_leaves_the_details():
    class Jobs(netsim.World):
        def __len__(self):
            return 0

        def observe(self, agent):
            return 7

    class Keeping(netsim.Protocol):
        def agent(self, node):
            return Keeper(node)

        def world(self):
            return Jobs()

        def details(self, state):
            return {"seen": state.agents[0].seen}

    sim = netsim.Simulation(nx.path_graph(2), Keeping())
    first = sim.run(1)
    assert (sim.run(1).details, first.details) == ({"seen": [7, 7]}, {"seen": [7]})


def test_many_faults_that_did_nothing_get_one_note_for_each_reason():
    faults = [netsim.Cut([(0, 1)], at=100 + n) for n in range(40)] + [netsim.Partition([[0, 1]])] * 30
    sim = netsim.Simulation(nx.path_graph(2), Probe, faults=faults)
    for _ in range(20):
        sim.restore()
    pointless, idle, unfired = sim.run(1).notes
    assert pointless.startswith("30 faults ('partition 0, 1', ")
    assert idle.endswith("(20 calls) found nothing to undo.")
    assert unfired.startswith("40 faults ('cut 0–1' at 100 s, ")


def test_a_fault_keeps_its_nodes_in_one_order():
    assert str(netsim.Crash({"d", "b", "c", "a", "e"})) == "crash a, b, c, d, …"
    assert str(netsim.Cut({("b", "c"), ("a", "b")})) == "cut a–b, b–c"
    assert str(netsim.Partition({frozenset("dc"), frozenset("ba")})) == "partition a, b | c, d"
    once = netsim.Crash(node for node in [0])
    for _ in range(2):
        assert netsim.Simulation(nx.path_graph(2), Probe, faults=[once]).run(1).alive.tolist() == [
            False,
            True,
        ]


def test_of_many_overlapping_changes_the_latest_in_force_wins(engine):
    draw, graph, changes = random.Random(1), nx.cycle_graph(5), []
    for at in range(40):
        loss = draw.choice([netsim.IID(0), netsim.IID(1), netsim.LossTrace([0]), netsim.LossTrace([1])])
        links = draw.sample(list(graph.edges), draw.randint(1, 5))
        changes.append(netsim.Change(links, loss=loss, at=at, until=at + draw.randint(1, 15)))
    result = netsim.Simulation(graph, Probe, slot=1.0, faults=changes, engine=engine).run(60)
    for arc in result.links.itertuples():
        link, lost = tuple(sorted((arc.source, arc.target))), 0
        for slot in range(60):
            in_force = [each for each in changes if link in each.links and each.at <= slot < each.until]
            lost += in_force[-1].loss.probability(None) if in_force else 0
        assert arc.dropped_loss == lost


class Measured(netsim.Constant):
    def implied_loss(self):
        return 0.5


def test_the_loss_that_was_measured_with_a_delay_adds_to_the_loss_of_its_links():
    graph, loss = nx.path_graph(3), netsim.IID(0.2)
    one_link = netsim.Network(graph, loss=loss, links=[netsim.Link(0, 1, delay=Measured(0))])
    np.testing.assert_allclose(one_link.statistics(1).loss, [0.6, 0.6, 0.2, 0.2])
    links = [netsim.Link(0, 1, loss=loss), netsim.Link(1, 2, delay=netsim.Constant(0))]
    np.testing.assert_allclose(
        netsim.Network(graph, delay=Measured(0), links=links).statistics(1).loss, [0.6, 0.6, 0, 0]
    )
    sim = netsim.Simulation(netsim.Network(graph, loss=netsim.IID(1)), Probe)
    sim.change(delay=Measured(0))
    assert sim.run(20).messages.delivered == 0


def test_the_history_bills_every_byte_sent_whether_or_not_it_arrives(engine):
    network = lossy_network(nx.cycle_graph(5), loss=0.3, duplicate=netsim.IID(0.2))
    result = netsim.Simulation(network, Probe, engine=engine).run(30)
    assert result.history["bytes_sent"].tolist() == (result.history["slot"] * 10 * 8).tolist()
    assert result.bytes_sent.sum() == 30 * 10 * 8
