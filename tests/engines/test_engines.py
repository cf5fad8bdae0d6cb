"""The two engines agree to the bit, whatever the network does."""

import math
import os
import subprocess
import sys
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import assert_balanced, assert_identical

import netsim
from netsim import random

SLOT = 0.1
drawn = settings(max_examples=80, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


class Note(NamedTuple):
    hops: int
    values: np.ndarray


class Weather(netsim.World):
    def __init__(self, nodes):
        self.level = 0.0
        self.pushes = np.zeros(nodes)

    def advance(self, slot):
        self.level = 0.5 * self.level + random.normal(self.key, slot) + self.pushes.mean()

    def act(self, agent, action):
        self.pushes[agent] = action

    def rest(self, agent):
        self.pushes[agent] = 0.0

    def observe(self, agent):
        return self.level


class Chatter(netsim.Agent):
    """Uses every handler, and folds all that it sees into a number that any change of order alters."""

    def __init__(self, node):
        self.neighbors = node.neighbors
        self.digest = node.id
        self.vector = np.array([1.0, node.id])
        self.heard = []

    def fold(self, value):
        self.digest = (self.digest * 1_000_003 + value) % 2_147_483_647

    def on_start(self, net):
        net.set_timer(0.0, 1)
        net.set_timer(2 * SLOT, 2)

    def on_slot_start(self, net):
        net.act(net.observe() / 4)
        net.broadcast(Note(0, self.vector))

    def on_message(self, net, sender, note: Note):
        self.fold(sender + 7 * net.sent_slot + 11 * net.sender_index + int(net.now * 1e6))
        self.vector = (self.vector + note.values) / 2
        self.heard.append(note.values[1])
        note.values[0] += 1.0
        if note.hops < 2 and net.random() < 0.3:
            net.send(sender, Note(note.hops + 1, note.values), size=100)
        if net.random() < 0.1:
            net.cancel_timer(2)
            net.set_timer(SLOT * net.integer(3), 2)

    def on_timer(self, net, tag):
        self.fold(tag + net.slot)
        if len(self.neighbors):
            net.send_by_index(net.integer(len(self.neighbors)), Note(1, self.vector))
        net.set_timer(SLOT if tag == 1 else net.exponential(3 * SLOT), tag)

    def on_slot_end(self, net):
        self.fold(len(self.heard))
        self.vector[0] += math.fsum(self.heard) / 100 + net.observe()
        self.heard.clear()
        if self.digest % 5 == 0:
            net.broadcast(Note(2, self.vector))

    def estimate(self):
        return self.digest, self.vector[0], self.vector[1]


class Chat(netsim.Protocol):
    def agent(self, node):
        return Chatter(node)

    def world(self):
        return Weather(self.network.topology.nodes)


class EveryThird(netsim.Chance):
    def draw(self, link, step, key):
        return step % 3 == 0


def every_model(draw, graph):
    """One of each class, always in the same order, so that all examples share one compiled program."""
    edges = list(graph.edges)
    p = st.sampled_from([0.0, 0.1, 0.5, 1.0])
    time = st.sampled_from([0.0, 0.013, SLOT, 3.5 * SLOT, 5000 * SLOT])
    return {
        "failure": [
            netsim.IID(draw(p)),
            netsim.Markov(draw(p), mean_down=4 * SLOT),
            netsim.SharedRisk([edges[:2], edges[-2:]], netsim.IID(draw(p))),
            netsim.Gossip(),
            netsim.FailureTrace([(*edges[0], 0.25, 0.9)]),
        ],
        "loss": [
            [netsim.IID(draw(p)), EveryThird()],
            netsim.GilbertElliott(good_to_bad=draw(p), bad_to_good=draw(p), loss_in_good=0.1),
            netsim.LossTrace([0, 0, 1]),
        ],
        "duplicate": [netsim.IID(draw(p))],
        "delay": [
            netsim.Constant(draw(time)),
            netsim.Exponential(draw(time)),
            netsim.Uniform(0, draw(time)),
            netsim.Normal(0.01, draw(time)),
            netsim.Lognormal(0.05, 0.1),
            netsim.Gamma(0.05, 0.5),
            netsim.Pareto(shape=0.8, minimum=0.01),
            netsim.Samples([0.0, SLOT, 2 * SLOT], replay=draw(st.booleans())),
            netsim.Propagation(missing=draw(time), jitter=netsim.Exponential(0.001)),
        ],
        "bandwidth": [netsim.Bandwidth(draw(st.sampled_from([2e3, 1e9])), queue=2)],
        "in_order": [True],
    }


@st.composite
def scenarios(draw):
    nodes = draw(st.integers(3, 8))
    graph = nx.gnm_random_graph(nodes, draw(st.integers(2, 2 * nodes)), seed=draw(st.integers(0, 99)))
    edges, node = list(graph.edges), st.integers(0, nodes - 1)
    edge = st.sampled_from(edges)
    moment = st.sampled_from([0.0, 0.05, SLOT, 0.3, 0.333, 0.7, 1.0])
    models, links, faults = every_model(draw, graph), [], []
    for role, choices in models.items():
        # A change that never fires brings every class into the program.
        faults += [netsim.Change(at=1e6, **{role: model}) for model in choices]
    for role, choices in models.items():
        for ends in draw(st.lists(edge, max_size=len(edges))):
            model = draw(st.sampled_from(choices))
            one_way = role != "failure" and draw(st.booleans())
            links.append(
                netsim.Change([ends], one_way, at=draw(st.sampled_from([0, 0, 0, 0.4])), **{role: model})
            )
    fault = st.one_of(
        st.tuples(st.just(netsim.Cut), st.tuples(st.lists(edge, min_size=1, max_size=2), st.booleans())),
        st.tuples(st.just(netsim.Partition), st.tuples(st.tuples(st.lists(node, min_size=1, max_size=3)))),
        st.tuples(st.just(netsim.Crash), st.tuples(st.tuples(node), st.sampled_from(["lose", "keep"]))),
    )
    for kind, arguments in draw(st.lists(fault, max_size=4)):
        at = draw(moment)
        faults.append(kind(*arguments, at=at, until=at + 0.01 + draw(moment)))
    faults.append(netsim.Change(at=0.5, until=0.8, delay=draw(st.sampled_from(models["delay"]))))
    crashes = netsim.Crashes(
        draw(st.sampled_from([0, 0, 0.2])), mean_down=0.2, memory=draw(st.sampled_from(["lose", "keep"]))
    )
    return netsim.Network(graph, crashes=crashes), faults + links, draw(st.integers(0, 2**70))


@drawn
@given(scenarios(), st.lists(st.sampled_from([0.0, 0.05, SLOT, 0.25, 0.3]), max_size=4))
def test_engines_agree_and_split_runs_equal_whole_ones(scenario, steps):
    network, faults, seed = scenario
    results = []
    for engine, pauses in (("simpy", []), ("compiled", []), ("simpy", steps), ("compiled", steps)):
        sim = netsim.Simulation(
            network, Chat(), slot=SLOT, seed=seed, engine=engine, faults=faults, trace=True
        )
        for pause in pauses:
            assert_balanced(sim.run(duration=pause))
        results.append(sim.run(duration=2.0 - sim.now))
    for result in results:
        assert_balanced(result)
        assert_identical(results[0], result)
        assert result.trace.equals(results[0].trace)
        assert result.world.level == results[0].world.level
    events, count = results[0].trace["event"].value_counts(), results[0].messages
    assert (events.get("send", 0), events.get("deliver", 0)) == (count.sent, count.delivered)
    assert events.get("drop", 0) == sum(count.dropped.values())


class Pinger(netsim.Agent):
    """Timers alone, so that the engines skip the empty slots."""

    def __init__(self, node, period):
        self.period = period
        self.digest = 0

    def on_start(self, net):
        net.set_timer(self.period * net.integer(3))

    def on_timer(self, net, tag):
        net.broadcast(net.slot)
        net.set_timer(self.period)

    def on_message(self, net, sender, slot: int):
        self.digest = (self.digest * 31 + sender + slot + 3 * net.slot) % 1_000_003

    def estimate(self):
        return self.digest


# With it a run shares its program with those whose delays do change.
NEVER_CHANGING = [netsim.Change(at=1e9, delay=netsim.Uniform(0, 1))]


@drawn
@given(
    nodes=st.sampled_from([2, 5, 40]),
    period=st.sampled_from([0.03, SLOT, 1.0, 777.0]),
    low=st.sampled_from([0.0, 0.05, SLOT, 2.0, 600.0]),
    spread=st.sampled_from([0.0, 3e-9, 1e-6, 0.3]),
    slot=st.sampled_from([SLOT, 1e4, 1e9]),
    pause=st.floats(0, 3),
)
def test_engines_agree_on_timers_ties_and_verbs(nodes, period, low, spread, slot, pause):
    network = netsim.Network(nx.circulant_graph(nodes, [1, 2]), delay=netsim.Uniform(low, low + spread))
    results = []
    for engine in ("simpy", "compiled"):
        sim = netsim.Simulation(
            network, lambda node: Pinger(node, period), slot=slot, engine=engine, faults=NEVER_CHANGING
        )
        sim.run(duration=pause * period)
        sim.crash(0)
        sim.cut(0, 1)
        sim.run(duration=period)
        sim.restart(0)
        sim.agents[1].digest += 1
        sim.run(duration=period)
        sim.repair(0, 1)
        results.append(sim.run(duration=4 * period + min(low, 20 * period)))
    assert_identical(*results)
    assert_balanced(results[0])
    assert results[0].messages.sent > 0


def test_auto_moves_to_the_compiled_engine_with_messages_and_timers_waiting(monkeypatch):
    monkeypatch.setattr(Pinger, "compiles", True)
    network = netsim.Network(nx.cycle_graph(40), delay=netsim.Uniform(0.0, 3.0))
    results = []
    for engine in ("simpy", "auto"):
        sim = netsim.Simulation(network, lambda node: Pinger(node, 1.0), engine=engine, faults=NEVER_CHANGING)
        first = sim.run(duration=2.55)
        assert (first.engine, first.messages.in_flight > 0) == ("simpy", True)
        sim.cut(0, 1)
        results.append(sim.run(1000))
    assert results[1].engine == "compiled"
    assert_identical(*results)


def test_clustered_delays_are_sorted_like_any_others():
    network = netsim.Network(nx.complete_graph(130), delay=netsim.Uniform(0, 1e-6))
    slow = [netsim.Change([(0, 1)], at=0.0, delay=netsim.Uniform(0.09, 0.1))]
    results = [
        netsim.Simulation(network, lambda node: Pinger(node, SLOT), engine=engine, faults=slow).run(3)
        for engine in ("simpy", "compiled")
    ]
    assert_identical(*results)


class QuietPinger(Pinger):
    def on_timer(self, net, tag):
        if tag == 1:
            self.digest = self.digest * 7 % 1_000_003
            return
        Pinger.on_timer(self, net, tag)
        if net.id % 50 == 0 and net.slot < 4:
            # A timer among a slot's deliveries rules the shortcut out for that slot.
            net.set_timer(0.02, 1)

    @netsim.quiet
    def on_message(self, net, sender, slot: int):
        Pinger.on_message(self, net, sender, slot)


@pytest.mark.parametrize("edges", [500, 3000])
def test_quiet_delivery_keeps_each_agents_order(edges):
    network = netsim.Network(nx.gnm_random_graph(300, edges, seed=0), delay=netsim.Exponential(0.05))
    sims = [
        netsim.Simulation(network, lambda node: QuietPinger(node, 0.3), engine=engine)
        for engine in ("simpy", "compiled")
    ]
    for duration in (0.65, 0.5):
        assert_identical(*(sim.run(duration=duration) for sim in sims))
    assert not any("quiet" in note for note in sims[1].result().notes)


def test_long_tailed_delays_on_a_large_network_keep_the_ledger():
    network = netsim.Network(nx.cycle_graph(3000), delay=netsim.Uniform(0.0, 400 * SLOT))
    brief = [netsim.Change(at=SLOT, delay=netsim.Uniform(1e-7, 1e-6))]
    sim = netsim.Simulation(network, lambda node: Pinger(node, SLOT), engine="compiled", faults=brief)
    result = sim.run(402)
    assert_balanced(result)
    assert result.messages.in_flight == 6000
    assert result.messages.delivered > 398 * 6000


def test_the_hash_seed_changes_nothing():
    program = (
        "import netsim, networkx as nx; from protocols.averaging import Average\n"
        "graph = nx.relabel_nodes(nx.petersen_graph(), lambda n: f'n{n}')\n"
        "network = netsim.Network(graph, failure=netsim.IID(0.3), delay=netsim.Exponential(0.1))\n"
        "faults = [netsim.Crash(['n3', 'n7'], at=0.5, until=1), netsim.Partition([['n1', 'n2']], at=0.7)]\n"
        "print(netsim.Simulation(network, Average(), faults=faults).run(20).estimates.tolist())"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(outputs) == 1
