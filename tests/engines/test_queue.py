"""The compiled queue's short cuts, pulled delivery and the calendar, give SimPy's order of events."""

import random

import networkx as nx
import numpy as np
import pytest
from support import assert_balanced, assert_identical

import netsim

SLOT = 0.1
BROADCAST, SOME, BACKWARDS, TWICE, AT_THE_END, TIMER = range(6)


class Listener(netsim.Agent):
    """Quiet, and remembers the order and time of all that it hears."""

    def __init__(self, node, habits):
        self.degree, self.habits, self.digest, self.values = node.degree, habits, 0, np.zeros(2)

    def on_slot_start(self, net):
        habit = self.habits[net.slot % len(self.habits)]
        self.values[0] = net.slot
        if habit == SOME or (habit == BACKWARDS and net.id == 2):
            for step in range(self.degree):
                if net.random() < 0.7:
                    net.send_by_index(step if habit == SOME else self.degree - 1 - step, self.values, step)
        else:
            net.broadcast(self.values)
        self.values[0] = -1.0
        if net.id == 1 and habit == TWICE:
            net.broadcast(self.values)
        if net.id == 1 and habit == TIMER:
            net.set_timer(0.03)

    def on_message(self, net, sender, values):
        facts = sender + 7 * net.sender_index + 31 * net.sent_slot + round(net.now * 1e9) + int(values[0])
        self.digest = (self.digest * 1009 + facts + net.id + net.integer(9)) % 1_000_003

    def on_timer(self, net, tag):
        self.values[1] = self.digest

    def on_slot_end(self, net):
        if net.id % 3 == 0 and self.habits[net.slot % len(self.habits)] == AT_THE_END:
            net.broadcast(self.values)

    def estimate(self):
        return self.digest, self.values[1]


GRAPHS = [nx.cycle_graph(41), nx.star_graph(70), nx.complete_graph(51), nx.barabasi_albert_graph(90, 3, 1)]
GRAPHS += [nx.disjoint_union(nx.wheel_graph(9), nx.empty_graph(2)), nx.path_graph(3)]
DELAYS = [netsim.Exponential(mean) for mean in (0.0, 0.01, 0.03, 0.3)]
DELAYS += [netsim.Constant(value) for value in (0.0, 0.05, SLOT, 0.15)]


@pytest.mark.parametrize("models", ["no delay", "exponential", "many"])
def test_pulled_delivery_is_the_same_as_queued(models):
    for seed in range(12):
        rng, graph = random.Random(seed), GRAPHS[seed % len(GRAPHS)]
        settings = {
            "loss": netsim.IID(rng.choice([0, 0.1, 0.9])),
            "failure": netsim.IID(rng.choice([0, 0.3])),
        }
        faults = [netsim.Crash([1], at=0.3, until=0.75), netsim.Cut([(0, 1)], at=0.9, until=1.2)]
        if models != "no delay":
            settings["delay"] = rng.choice(DELAYS[:4])
        if models == "many":
            settings |= {"bandwidth": netsim.Bandwidth(rng.choice([1e3, 1e7]), queue=2), "in_order": True}
            settings["crashes"] = netsim.Crashes(rng.choice([0, 0.1]), mean_down=0.3)
            faults.append(netsim.Change(at=rng.choice([0, 1.0]), delay=rng.choice(DELAYS[4:])))
        habits = np.array([BROADCAST] * 3 + rng.choices(range(6), k=4))
        results = []
        for engines in (["simpy"] * 2, ["compiled"] * 2, ["compiled", "simpy"]):
            sim = netsim.Simulation(
                netsim.Network(graph, **settings),
                lambda node: Listener(node, habits),  # noqa: B023
                seed=seed,
                faults=faults,
            )
            sim.run(duration=1.45, engine=engines[0])
            results.append(sim.run(duration=0.55, engine=engines[1]))
            assert_balanced(results[-1])
            assert_identical(results[0], results[-1])


class Clockwork(netsim.Agent):
    """Timers and replies on every scale, in bursts and with ties. The world remembers their order."""

    def __init__(self, node, scales):
        self.scales = scales

    def on_start(self, net):
        net.set_timer(net.exponential(0.01))

    def on_timer(self, net, tag):
        net.act(tag)
        scale = self.scales[net.slot % len(self.scales)]
        if tag == 0:
            net.set_timer(abs(scale) if scale < 0 else net.exponential(scale))
            net.send_by_index(0, 2)
            if net.random() < 0.1:
                net.set_timer(net.exponential(1.0) ** 6, 1)
            if net.random() < 0.05:
                net.cancel_timer(1)

    def on_message(self, net, sender, hops):
        net.act(hops)
        if hops:
            net.send(sender, hops - 1)


class Order(netsim.World):
    digest = 0

    def act(self, agent, action):
        self.digest = (self.digest * 1009 + agent * 5 + action) % 1_000_000_007


class Clockworks(netsim.Protocol):
    scales: tuple[float, ...]

    def agent(self, node):
        return Clockwork(node, self.scales)

    def world(self):
        return Order()


@pytest.mark.parametrize(
    ("nodes", "scales", "delay"),
    [(200, (0.1,), 0.01), (60, (0.003, 2.0, 0.1), 1e-6), (150, (-0.05, 0.2), 0.0), (30, (1e-3, 30.0), 500.0)],
)
def test_the_calendar_keeps_the_order_of_events(nodes, scales, delay):
    network, results = netsim.Network(nx.cycle_graph(nodes), delay=netsim.Exponential(delay)), []
    for engines in (["simpy"] * 3, ["compiled"] * 3, ["compiled", "simpy", "compiled"]):
        sim = netsim.Simulation(network, Clockworks(scales=scales))
        for engine in engines:
            result = sim.run(duration=1.55, engine=engine)
        assert result.messages.sent > 2000
        results.append((result.world.digest, result.messages))
    assert results[0] == results[1] == results[2]
