import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Probe, assert_balanced, assert_identical, lossy_network

import netsim
from protocols.averaging import Average

PATH = nx.path_graph(3)


def simulation(*faults, delay=0.0, engine="simpy", agent=Probe):
    network = netsim.Network(PATH, delay=netsim.Constant(delay))
    return netsim.Simulation(network, agent, slot=1.0, faults=faults, engine=engine)


def test_a_cut_drops_what_is_in_flight_and_what_is_sent(engine):
    sim = simulation(netsim.Cut([(0, 1)], one_way=True, at=5, until=6), delay=3.5, engine=engine)
    during = sim.run(6)
    assert during.links["dropped_cut"].tolist() == [4, 0, 0, 0]
    assert during.messages.in_flight == 9
    after = sim.run(14)
    assert after.links["delivered"].tolist() == [13, 17, 17, 17]
    assert_balanced(after)


def test_verbs_between_runs_equal_scripted_faults(engine):
    faults = (
        netsim.Cut([(0, 1)], at=2, until=5),
        netsim.Crash([2], at=5, until=6),
        netsim.Partition([[1]], at=6, until=8),
    )
    sim = simulation(delay=0.5, engine=engine)
    sim.run(2)
    sim.cut(0, 1)
    sim.run(3)
    sim.repair(1, 0)
    sim.crash(2)
    sim.run(1)
    sim.restart(2)
    sim.partition([1])
    sim.run(2)
    sim.heal()
    by_verbs, scripted = sim.run(2), simulation(*faults, delay=0.5, engine=engine).run(10)
    assert by_verbs.messages == scripted.messages
    assert by_verbs.messages.dropped == {"failure": 0, "loss": 0, "queue": 0, "cut": 14, "crash": 1}
    assert by_verbs.estimates.ravel().tolist() == [5, 12, 2]


def test_overlapping_faults_compose():
    cuts = netsim.Cut([(0, 1)], at=1, until=5), netsim.Partition([[0]], at=3, until=8)
    assert simulation(*cuts).run(10).links["dropped_cut"].tolist() == [7, 7, 0, 0]
    crashes = netsim.Crash([0], at=1, until=5), netsim.Crash([0], "keep", at=3, until=8)
    assert simulation(*crashes).run(10).links["sent"].tolist() == [3, 10, 10, 10]
    changes = (
        netsim.Change(loss=netsim.IID(1), at=1, until=8),
        netsim.Change([(1, 2)], loss=netsim.IID(0), at=3, until=5),
    )
    assert simulation(*changes).run(10).links["dropped_loss"].tolist() == [7, 7, 5, 5]


def test_healing_a_partition_leaves_a_cut_and_a_change_ends_with_restore():
    sim = simulation()
    sim.cut(0, 1)
    sim.partition([0], [2])
    sim.heal()
    sim.change(loss=netsim.IID(1))
    sim.run(2)
    sim.restore()
    sim.restore()
    result = sim.run(3)
    assert result.links["delivered"].tolist() == [0, 0, 3, 3]
    assert result.notes == ["restore at 2 s found nothing to undo."]


def test_restore_ends_changes_that_were_made_one_after_another():
    sim = simulation()
    sim.change(loss=netsim.IID(1))
    sim.run(1)
    sim.change(delay=netsim.Constant(0.5))
    sim.run(1)
    sim.restore()
    result = sim.run(3)
    assert (result.messages.delivered, result.mean_delay) == (12, 0)


def test_notes_say_which_node_a_number_means_and_that_theory_leaves_faults_out():
    result = netsim.Simulation(nx.path_graph([1, 2, 3, 4]), Average(), faults=[netsim.Cut([(1, 2)])]).run(1)
    assert "so 1 is the node named '2'" in result.notes[1]
    assert "Theory does not cover scripted faults" in result.notes[0]


def test_values_that_cancel_have_a_truth_of_zero_and_an_absolute_error():
    result = netsim.Simulation(PATH, Average(values=[0.1, 0.2, -0.3])).run(100)
    assert (result.truth.tolist(), result.metrics["error"] < 1e-12) == ([0], True)


class Ticker(Probe):
    def on_start(self, net):
        net.set_timer(2.5)

    def on_timer(self, net, tag):
        self.heard += 100


@pytest.mark.parametrize(("memory", "heard"), [("lose", 107), ("keep", 109)])
def test_a_crash_cancels_timers_and_forgets_unless_told_to_keep(memory, heard):
    result = simulation(netsim.Crash([0], memory, at=2, until=3), agent=Ticker).run(10)
    assert result.agents[0].heard == heard


def test_random_crashes_have_their_share_of_down_time():
    network = netsim.Network(nx.cycle_graph(20), crashes=netsim.Crashes(mean_up=15, mean_down=5))
    result = netsim.Simulation(network, Probe, slot=1.0).run(2000)
    assert result.messages.sent / (40 * 2000) == pytest.approx(0.75, abs=0.025)
    assert result.messages.dropped["crash"] / result.messages.sent == pytest.approx(0.25, abs=0.025)


def test_a_crashed_agent_is_left_out_of_the_error():
    faults = [netsim.Crash([0])]
    result = netsim.Simulation(PATH, Average(values=[0, 3, 3]), faults=faults).run(5)
    assert result.metrics["error"] == 0.5
    assert result.metrics["disagreement"] == 0


def test_a_partition_shows_agreement_within_components_and_the_time_to_recover():
    faults = [netsim.Partition([[0, 1]], until=50), netsim.Cut([(0, 1)], at=1000)]
    sim = netsim.Simulation(nx.path_graph(4), Average(), slot=1.0, faults=faults, record_every=1.0)
    during = sim.run(50)
    assert during.metrics["disagreement"] == pytest.approx(1 / 1.5)
    assert during.metrics["component_disagreement"] < 1e-9
    assert during.components.tolist() in ([0, 0, 1, 1], [1, 1, 0, 0])
    weights, values, slots = (
        np.eye(4) - nx.laplacian_matrix(nx.path_graph(4)) / 3,
        np.array([-1, -1, 1, 1]),
        0,
    )
    while np.abs(values).max() / 1.5 > 0.01:
        values, slots = weights @ values, slots + 1
    after = sim.run(100)
    assert after.faults[0]["recovery_time"] == slots
    assert any("cut 0–1" in note and "never fired" in note for note in after.notes)


moments = st.tuples(st.floats(0, 3), st.floats(0.01, 2)).map(lambda pair: {"at": pair[0], "until": sum(pair)})
nodes = st.lists(st.integers(0, 5), min_size=1, max_size=3)
faults = moments.flatmap(
    lambda when: st.one_of(
        st.builds(
            lambda a, one_way: netsim.Cut([(a, (a + 1) % 6)], one_way, **when),
            st.integers(0, 5),
            st.booleans(),
        ),
        st.builds(lambda group: netsim.Partition([group], **when), nodes),
        st.builds(
            lambda group, memory: netsim.Crash(group, memory, **when),
            nodes,
            st.sampled_from(["lose", "keep"]),
        ),
    )
)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(faults, min_size=1, max_size=6), st.integers(0, 1000))
def test_flow_updating_reaches_the_true_average_after_any_faults_heal(schedule, seed):
    network = lossy_network(nx.cycle_graph(6), loss=0.2, delay=0.1, failure=netsim.IID(0))
    protocol = Average(variant="flow-updating")
    sims = [
        netsim.Simulation(network, protocol, seed=seed, faults=schedule, engine=e)
        for e in ("simpy", "compiled")
    ]
    assert_identical(*(sim.run(60) for sim in sims))
    result = sims[1].run(3000)
    assert all(fault["until"] is not None for fault in result.faults)
    np.testing.assert_allclose(result.estimates, 2.5, rtol=1e-9)
