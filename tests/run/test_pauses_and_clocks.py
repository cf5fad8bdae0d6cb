"""A frozen node, a one-way partition, and clocks that disagree."""

import time

import networkx as nx
import numpy as np
import pytest
from support import Probe, assert_balanced

import netsim
from protocols.averaging import Average

ENGINES = pytest.mark.parametrize("engine", ["simpy", "hybrid"])
PAIR = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.01))


class Diarist(netsim.Agent):
    """Node 0 sends the number of each slot. Node 1 notes all that it is called for."""

    def __init__(self, node):
        self.diary = node.storage.setdefault("diary", [])

    def on_start(self, net):
        self.diary.append((net.now, "start"))
        net.set_timer(0.25, "kept")
        net.set_timer(0.26, "cancelled")

    def on_slot_start(self, net):
        self.diary.append((net.now, "slot"))
        if net.id == 0:
            net.send(1, net.slot)

    def on_message(self, net, sender, slot):
        assert (net.sent_slot, net.sender_index) == (slot, 0)
        self.diary.append((net.now, slot))
        if slot == 2:
            net.cancel_timer("cancelled")

    def on_timer(self, net, tag):
        self.diary.append((net.now, tag))


def diary(engine, *faults):
    sim = netsim.Simulation(PAIR, Diarist, faults=faults, engine=engine)
    assert_balanced(sim.run(5))
    return [entry for entry in sim.storage(1)["diary"] if entry[0] > 0.12]


@ENGINES
def test_what_waits_for_a_paused_node_is_handled_in_order(engine):
    expected = [(0.35, 2), (0.35, "kept"), (0.35, 3), (0.4, "slot"), (0.41, 4)]
    assert diary(engine, netsim.Pause([1], at=0.15, until=0.35)) == expected
    overlapping = netsim.Pause([1], at=0.15, until=0.3), netsim.Pause([1], at=0.2, until=0.35)
    assert diary(engine, *overlapping) == expected
    # What has arrived is beyond the reach of a cut.
    assert diary(engine, *overlapping, netsim.Cut([(0, 1)], at=0.32, until=0.38)) == expected


@ENGINES
def test_a_crash_loses_what_waits_and_a_restart_waits_too(engine):
    pause, end = netsim.Pause([1], at=0.15, until=0.35), [(0.4, "slot"), (0.41, 4)]
    assert diary(engine, pause, netsim.Crash([1], at=0.27, until=0.28)) == [(0.35, "start"), (0.35, 3), *end]
    assert diary(engine, pause, netsim.Crash([1], "keep", at=0.27, until=0.38)) == [(0.38, "start"), *end]


def test_timers_that_a_crash_lost_do_not_stand_in_the_way_of_later_ones():
    pauses = netsim.Pause([1], at=0.15, until=0.35), netsim.Pause([1], at=0.55, until=0.65)
    sim = netsim.Simulation(PAIR, Diarist, faults=[*pauses, netsim.Crash([1], at=0.27, until=0.28)])
    sim.run(7, engine="simpy")
    timers = [entry for entry in sim.storage(1)["diary"] if entry[1] in ("kept", "cancelled")]
    assert timers == [(0.65, "kept"), (0.65, "cancelled")]


def test_verbs_files_and_engines_agree_on_a_pause():
    links = {"loss": {"kind": "iid", "p": 0}, "delay": {"kind": "exponential", "mean": "80ms"}}
    network = {"topology": {"kind": "ring", "nodes": 5}, **links}
    fault = {"kind": "pause", "nodes": [2], "at": "1s", "until": "3s"}
    table = {"slots": 400, "network": network, "protocol": {"name": "average", "variant": "push-sum"}}
    scripted = netsim.load(table | {"fault": [fault], "engine": "simpy"}).run()
    assert scripted.metrics["error"] < 1e-6 and not scripted.theory.keys() - set(Average.plain_facts)
    sim = netsim.load(table | {"engine": "hybrid"}).simulation()
    sim.run(10)
    sim.pause(2)
    sim.run(20)
    sim.resume(2)
    stepped = sim.run(370)
    assert (stepped.messages, stepped.faults) == (scripted.messages, scripted.faults)
    np.testing.assert_equal(stepped.estimates, scripted.estimates)
    with pytest.raises(netsim.CompileError, match="a pause works in Python handlers only"):
        netsim.load(table | {"fault": [fault], "engine": "compiled"}).run()


def test_what_waits_is_bounded():
    sim = netsim.Simulation(PAIR, Probe, faults=[netsim.Pause([1])], memory_limit=10**5, engine="simpy")
    with pytest.raises(netsim.SimulationError, match="paused node 1"):
        sim.run(1000)


def test_a_one_way_partition_stops_what_goes_to_later_groups():
    sim = netsim.Simulation(nx.complete_graph(4), Probe)
    sim.partition([2], [0], one_way=True)
    links = sim.run(1).links
    lost = links[links["dropped_cut"] > 0]
    assert set(zip(lost["source"], lost["target"], strict=True)) == {(2, 0), (2, 1), (2, 3), (0, 1), (0, 3)}


class Ticker(netsim.Agent):
    def __init__(self, node):
        self.ticks, self.now = 0, 0.0

    def on_start(self, net):
        net.set_timer(0.5)

    def on_timer(self, net, tag):
        self.ticks, self.now = self.ticks + 1, net.now
        net.set_timer(0.5)

    def estimate(self):
        return float(self.ticks), self.now


@pytest.mark.parametrize("engine", ["simpy", "hybrid", "compiled"])
def test_timers_and_now_follow_each_nodes_clock(engine):
    network = netsim.Network(nx.path_graph(3), clocks=netsim.Clocks(rate=[1, 2, 0.25], offset={2: -7}))
    result = netsim.Simulation(network, Ticker, engine=engine).run(duration=10.1)
    np.testing.assert_equal(result.estimates, [[20, 10], [40, 20], [5, -4.5]])
    assert result.slots == 101


def test_drawn_clocks_are_uniform_and_are_what_the_time_module_tells():
    class Reader(netsim.Agent):
        def __init__(self, node):
            self.offset = time.monotonic()

        def on_slot_end(self, net):
            assert time.monotonic() == pytest.approx(net.now, abs=1e-9)
            self.rate = net.now - self.offset

    network = {"topology": {"kind": "ring", "nodes": 2000}, "clocks": {"drift": 0.1, "skew": "2s"}}
    agents = netsim.load({"slot": "1s", "slots": 1, "network": network, "protocol": Reader}).run().agents
    shares = np.linspace(0, 1, 11)
    assert np.quantile([each.rate for each in agents], shares) == pytest.approx(0.9 + 0.2 * shares, abs=0.008)
    assert np.quantile([each.offset for each in agents], shares) == pytest.approx(2 * shares, abs=0.08)
    # A fast clock is no likelier to be ahead.
    assert abs(np.corrcoef([(each.rate, each.offset) for each in agents], rowvar=False)[0, 1]) < 4 / 2000**0.5


def test_clocks_void_the_theory():
    result = netsim.Simulation(
        netsim.Network(nx.cycle_graph(4), clocks=netsim.Clocks(drift=0.1)), Average()
    ).run(5)
    assert not result.theory.keys() - set(Average.plain_facts) and not result.predict([1])
    assert any("clock" in note for note in result.notes)


@pytest.mark.parametrize(
    ("clocks", "message"),
    [
        ({"rate": 0}, "above 0"),
        ({"rate": [1, 2]}, "2 values of rate, for 3 nodes"),
        ({"offset": {"x": "1s"}}, "'x'"),
        ({"offset": 3}, "with a unit"),
        ({"drift": 1}, "drift is a share"),
        ({"drfit": 0.1}, "drift"),
    ],
)
def test_bad_clocks_are_refused(clocks, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.load({"network": {"topology": {"kind": "ring", "nodes": 3}, "clocks": clocks}})


@ENGINES
def test_a_handler_may_pause_and_resume_a_node(engine):
    class Meddler(Probe):
        def on_slot_start(self, net):
            if net.id == 0 and net.slot in (1, 3):
                (sim.pause if net.slot == 1 else sim.resume)(1)
            net.broadcast(1.0)

    sim = netsim.Simulation(PAIR, Meddler, engine=engine)
    assert [sim.run(slots).estimates.ravel().tolist() for slots in (3, 2)] == [[1, 1], [3, 5]]


@ENGINES
def test_a_slot_that_did_not_start_does_not_end_and_a_resumed_agent_is_told(engine):
    class Told(Diarist):
        def on_slot_end(self, net):
            self.diary.append((net.now, "end"))

        def on_resume(self, net):
            self.diary.append((net.now, "resume"))

    def calls(*faults):
        sim = netsim.Simulation(PAIR, Told, faults=faults, engine=engine)
        sim.run(2)
        return [what for _, what in sim.storage(1)["diary"]]

    assert calls(netsim.Pause([1], at=0.05, until=0.15)) == ["start", "slot", 0, "resume", 1]
    assert calls(netsim.Pause([1], at=0.05, until=0.06))[:6] == ["start", "slot", 0, "resume", "end", "slot"]
    assert calls(netsim.Pause([1], until=0.05)) == ["start", 0, "slot", 1, "end"]
    crash = netsim.Crash([1], at=0.12, until=0.13)
    assert calls(netsim.Pause([1], at=0.05, until=0.15), crash) == ["start", "slot", 0, "start"]


@ENGINES
def test_a_timer_on_a_drifting_clock_is_never_early(engine):
    class Punctual(netsim.Agent):
        def on_start(self, net):
            self.deadline = net.now + 1
            net.set_timer(1)

        def on_timer(self, net, tag):
            net.record("late", net.now - self.deadline)
            assert net.now >= self.deadline
            self.on_start(net)

    network = netsim.Network(nx.path_graph(20), clocks=netsim.Clocks(drift=0.01))
    assert netsim.Simulation(network, Punctual, engine=engine).run(50).metrics["late_max"] < 1.1e-9


def test_drift_is_a_share_of_the_given_rate():
    rates = netsim.Clocks(rate=4, drift=0.1).start(netsim.Network(nx.path_graph(500)).topology, 0).rates
    assert (min(rates), max(rates)) == pytest.approx((3.6, 4.4), abs=0.02)


def test_auto_does_not_end_a_slot_whose_start_a_finished_pause_has_hidden(eager):
    class Ender(netsim.Agent):
        def __init__(self, node):
            self.ends = 0

        def on_slot_end(self, net):
            self.ends += 1

        def estimate(self):
            return self.ends

    sim = netsim.Simulation(PAIR, Ender, faults=[netsim.Pause([1], at=0.05, until=0.12)], engine="simpy")
    sim.run(duration=0.15)
    assert sim.run(duration=0.05, engine="auto").estimates.ravel().tolist() == [2, 0]
