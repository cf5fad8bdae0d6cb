"""The rules of time, and what a Simulation promises."""

import networkx as nx
import numpy as np
import pytest
from support import Probe, assert_balanced

import netsim

PAIR = nx.path_graph(2)


class Diary(netsim.Agent):
    def __init__(self, node, log):
        self.id, self.log = node.id, log

    def on_start(self, net):
        self.log.append(f"start {self.id}")
        if self.id == 1:
            net.set_timer(1.0, 7)

    def on_slot_start(self, net):
        self.log.append(f"open {self.id}")
        if self.id == 0:
            net.send(1, "news")

    def on_message(self, net, sender, text):
        self.log.append(f"{text} of slot {net.sent_slot} in slot {net.slot}")

    def on_timer(self, net, tag):
        self.log.append(f"timer {tag}")

    def on_slot_end(self, net):
        self.log.append(f"close {self.id}")


class Stage(netsim.World):
    def __init__(self, log):
        self.log = log

    def advance(self, slot):
        self.log.append("advance")

    def settle(self, slot):
        self.log.append("settle")


def diary(delay, slots):
    log = []

    class Play(netsim.Protocol):
        def agent(self, node):
            return Diary(node, log)

        def world(self):
            return Stage(log)

    netsim.Simulation(netsim.Network(PAIR, delay=netsim.Constant(delay)), Play(), slot=1.0).run(slots)
    return log


def test_the_order_of_a_slot_boundary():
    assert " | ".join(diary(1.0, 2)) == (
        "advance | start 0 | start 1 | open 0 | open 1 | settle | "
        "news of slot 0 in slot 0 | timer 7 | close 0 | close 1 | "
        "advance | open 0 | open 1 | settle | news of slot 1 in slot 1 | close 0 | close 1"
    )
    assert diary(0.0, 1)[5:7] == ["settle", "news of slot 0 in slot 0"]
    assert "news of slot 0 in slot 1" in diary(1.000000001, 2)


@pytest.mark.parametrize(("delay", "late"), [(0.1, 0), (0.1 + 1e-10, 0), (0.1 + 1e-9, 18), (0.35, 14)])
def test_a_message_is_late_only_past_one_slot(engine, delay, late):
    network = netsim.Network(PAIR, delay=netsim.Constant(delay))
    result = netsim.Simulation(network, Probe, slot=0.1, engine=engine).run(10)
    assert result.messages.late == late
    assert network.statistics(0.1).late.tolist() == [float(late > 0)] * 2
    assert_balanced(result)


def test_times_are_rounded_to_nanoseconds_and_not_truncated():
    # As floats, 4.1 s is a hair under 4,100,000,000 ns, and 0.1 s is not.
    network = netsim.Network(PAIR, delay=netsim.Constant(4.1))
    result = netsim.Simulation(network, Probe, slot=0.1, trace=True).run(duration=4.1)
    assert (result.slots, result.messages.delivered, result.mean_delay) == (41, 2, 4.1)


class Largest(netsim.Agent):
    def __init__(self, node):
        self.best = float(node.id)

    def on_slot_start(self, net):
        net.broadcast(self.best)

    def on_message(self, net, sender, value):
        self.best = max(self.best, value)

    def estimate(self):
        return self.best


class FindLargest(netsim.Protocol):
    def agent(self, node):
        return Largest(node)

    def truth(self):
        return self.network.topology.nodes - 1


def test_with_no_delay_news_travels_one_hop_a_slot_and_results_stay_as_they_were():
    sim = netsim.Simulation(nx.path_graph(6), FindLargest())
    first, second = sim.run(2), sim.run(1)
    assert [agent.best for agent in first.agents] == [2, 3, 4, 5, 5, 5]
    assert [agent.best for agent in second.agents] == [3, 4, 5, 5, 5, 5]
    assert first.metrics == pytest.approx({"error": 3 / 5, "disagreement": 2 / 5})
    assert second.history["error"].tolist() == pytest.approx([1, 4 / 5, 3 / 5, 2 / 5])


def test_the_history_is_log_spaced_or_at_a_set_interval():
    slots = netsim.Simulation(PAIR, Largest).run(1050).history["slot"].tolist()
    assert slots[:11] == list(range(11))
    assert slots[-22] == 100
    assert slots[-2:] == [1000, 1050]
    times = netsim.Simulation(PAIR, Largest, record_every=0.25).run(9).history["time"]
    assert times.tolist() == [0, 0.25, 0.5, 0.75, 0.9]


def test_a_payload_is_a_value():
    class Meddler(netsim.Agent):
        def on_start(self, net):
            self.heard = []
            if net.id == 0:
                payload = {"list": [1], "array": np.ones(1)}
                net.broadcast(payload)
                payload["list"].append(2)

        def on_message(self, net, sender, payload):
            payload["array"] += 1
            self.heard.append((payload["list"], payload["array"][0]))

    agents = netsim.Simulation(nx.star_graph(2), Meddler).run(1).agents
    assert agents[1].heard == agents[2].heard == [([1], 2)]


def test_timers_fire_in_order_and_are_cancelled_by_tag():
    class Clockwork(netsim.Agent):
        def on_start(self, net):
            self.fired = []
            for seconds, tag in ((3600.0, 1), (0.3, 2), (0.1 + 0.2, 3), (0.5, 4), (0.7, 4)):
                net.set_timer(seconds, tag)

        def on_timer(self, net, tag):
            self.fired.append((net.now, net.slot, tag))
            net.cancel_timer(4)

    agent = netsim.Simulation(PAIR, Clockwork).run(duration=1e6).agents[0]
    assert agent.fired == [(0.3, 2, 2), (0.3, 2, 3), (3600, 35999, 1)]


class Echo(netsim.Agent):
    def __init__(self, node, copies):
        self.copies = copies

    def on_start(self, net):
        net.broadcast(1.0)

    def on_message(self, net, sender, value):
        for _ in range(self.copies):
            net.send(sender, value)


@pytest.mark.parametrize(("copies", "delay", "cause"), [(1, 0.0, "endless exchange"), (2, 0.01, "piling up")])
def test_runaway_traffic_ends_in_an_error(engine, copies, delay, cause):
    network = netsim.Network(PAIR, delay=netsim.Constant(delay))
    sim = netsim.Simulation(network, lambda node: Echo(node, copies), engine=engine, memory_limit=10**7)
    with pytest.raises(netsim.SimulationError, match=cause):
        sim.run(10)
    with pytest.raises(netsim.SimulationError, match="stopped part-way"):
        sim.run(1)


def test_users_simpy_processes_run_in_seconds_where_faults_do():
    sim = netsim.Simulation(netsim.Network(PAIR), Probe, slot=0.1)

    def saboteur(env):
        yield env.timeout(0.3)
        sim.cut(0, 1)
        yield env.timeout(0.2)
        sim.repair(0, 1)

    sim.env.process(saboteur(sim.env))
    assert sim.run(10).messages.dropped["cut"] == 4
    assert sim.env.now == 1.0


def test_a_misspelt_handler_is_refused():
    class Typo(netsim.Agent):
        def on_mesage(self, net, sender, value): ...

    with pytest.raises(netsim.InputError, match="Did you mean 'on_message'"):
        netsim.Simulation(PAIR, Typo)


def test_a_handler_that_is_a_generator_is_refused():
    class Habit(netsim.Agent):
        def on_start(self, net):
            yield

    with pytest.raises(netsim.InputError, match="plain method"):
        netsim.Simulation(PAIR, Habit)


@pytest.mark.parametrize(
    "arguments", [{}, {"slots": -1}, {"slots": 1.5}, {"slots": 1, "duration": 1}, {"slots": 10**12}]
)
def test_a_bad_length_is_refused(arguments):
    with pytest.raises(netsim.InputError):
        netsim.Simulation(PAIR, Largest).run(**arguments)
