"""Any Python at all gives on `hybrid` what it gives on `simpy`."""

import enum
import gc
import random
import time
import traceback
import weakref
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest
from support import assert_balanced, assert_identical, lossy_network

import netsim


def lossy(**more):
    models = {"loss": netsim.IID(0.1), "duplicate": netsim.IID(0.1), "delay": netsim.Exponential(0.06)}
    return netsim.Network(nx.wheel_graph(6), **models | more)


class Tag(enum.IntEnum):
    ONE = 1


@dataclass
class Parcel:
    values: np.ndarray
    names: list


TAGS = [0, 1, Tag.ONE, True, -1, -2, "retry", ("ack", 3), [1, 2], None, 2**70]


class Everything(netsim.Agent):
    def __init__(self, node, diary):
        self.node, self.diary, self.box = node, diary, {"seen": [0]}

    def write(self, net, *facts):
        self.diary.append(repr((net.id, net.now, net.slot, time.monotonic(), random.random(), *facts)))

    def on_start(self, net):
        self.net = net
        self.write(net, "start")

    def on_slot_start(self, net):
        payloads = [1.5, np.float64(2), "né", (1, ("a", None)), self.box, Parcel(np.ones(2), ["x"]), 10**30]
        payload = payloads[net.integer(len(payloads))]
        self.net.broadcast(payload)
        net.send(np.int64(self.node.neighbors[0]), payload, size=7)
        net.send_by_index(1, payload)
        self.box["seen"][0] += 1
        try:
            net.send(net.id, 0)
        except netsim.SimulationError as error:
            self.write(net, str(error))
        net.set_timer(np.float32(net.integer(4) * 0.07), TAGS[net.integer(len(TAGS))])
        net.act(net.id)

    def on_message(self, net, sender, payload):
        self.write(net, sender, net.sender_index, net.sent_slot, payload, net.observe())
        if isinstance(payload, dict):
            payload["seen"].append(net.id)
        if isinstance(payload, Parcel):
            payload.values += 1
            net.cancel_timer(TAGS[net.integer(len(TAGS))])
        if payload == 1.5 and net.random() < 0.3:
            net.send(sender, "thanks")

    def on_timer(self, net, tag):
        self.write(net, tag)
        self.on_slot_end = lambda net: self.write(net, "a handler of its own")

    def estimate(self):
        return self.box["seen"][0] + 0 * random.random()


class Minutes(netsim.World):
    def __init__(self):
        self.lines = []

    def advance(self, slot):
        self.lines.append(f"slot {slot}")

    def rest(self, agent):
        self.lines.append(f"{agent} rests")

    def act(self, agent, action):
        self.lines.append(action)

    def observe(self, agent):
        return self.lines[-3:]


class Meeting(netsim.Protocol):
    diary: object

    def agent(self, node):
        return Everything(node, self.diary)

    def world(self):
        return Minutes()


class Moody(netsim.Delay):
    def __init__(self):
        self.moods = {}

    def draw(self, arc, count, key):
        self.moods[str(arc)] = mood = self.moods.get(str(arc), 0) + 1
        return np.float32(0.013) * (mood % 9)


@pytest.mark.parametrize("seed", range(4))
def test_any_handlers_worlds_and_link_models_run_alike(seed):
    network = lossy(crashes=netsim.Crashes(0.1, mean_down=0.2), delay=Moody())
    faults, outcomes = [netsim.Crash([2], at=0.33, until=0.9), netsim.Cut([(0, 1)], at=1.0, until=1.5)], []
    for engines in (["simpy"] * 3, ["hybrid"] * 3, ["hybrid", "simpy", "hybrid"]):
        sim = netsim.Simulation(network, Meeting(diary=(diary := [])), seed=seed, faults=faults, trace=True)
        for engine in engines:
            result = sim.run(duration=0.75, engine=engine)
        assert_balanced(result)
        outcomes.append((result, diary))
        assert diary == outcomes[0][1]
        assert_identical(result, outcomes[0][0])
        assert result.trace.equals(outcomes[0][0].trace)
    assert len(diary) > 300


class Meddler(netsim.Agent):
    """Calls its simulation's verbs from every kind of handler."""

    def __init__(self, node, sims, diary):
        self.sims, self.diary = sims, diary

    def meddle(self, net, handler):
        sim, choice = self.sims[0], net.integer(60)
        if handler != "message":
            net.broadcast(handler)
        if choice == 0:
            sim.change(delay=netsim.Exponential(net.random() / 5))
        elif choice == 1:
            sim.cut(0, 3)
        elif choice == 2:
            sim.repair(0, 3)
        elif choice == 3 and net.id != 5:
            sim.crash(5)
            sim.restart(5)
        elif choice == 4:
            self.diary.append(sim.result().messages.sent)
        if handler != "message" and net.random() < 0.3:
            net.set_timer(0.04)
            net.send_by_index(0, [handler])
        self.diary.append((net.id, net.now, sim.now, net.slot, handler))

    def on_start(self, net):
        self.meddle(net, "start")

    def on_slot_start(self, net):
        self.meddle(net, "slot start")

    def on_slot_end(self, net):
        self.meddle(net, "slot end")

    def on_timer(self, net, tag):
        self.meddle(net, "timer")

    def on_message(self, net, sender, payload):
        self.meddle(net, "message")


@pytest.mark.parametrize("seed", range(3))
def test_handlers_may_call_the_verbs_of_their_own_simulation(seed):
    network, diaries = lossy(crashes=netsim.Crashes(0.3, mean_down=0.15)), []
    for engine in ("simpy", "hybrid"):
        sims, diary = [], []
        sims.append(
            netsim.Simulation(
                network,
                lambda node: Meddler(node, sims, diary),  # noqa: B023
                seed=seed,
                engine=engine,
                faults=[netsim.Change(at=0.25, until=0.35, delay=netsim.Exponential(0.01))],
            )
        )
        diaries.append((sims[0].run(15).messages, diary))
    assert diaries[0] == diaries[1]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_a_handler_keeps_its_traceback(error):
    class Faulty(netsim.Agent):
        def on_slot_start(self, net):
            net.broadcast("hello")

        def on_message(self, net, sender, payload):
            self.helper()

        def helper(self):
            raise error("here")

    with pytest.raises(error, match="here") as caught:
        netsim.Simulation(lossy(), Faulty, engine="hybrid").run(5)
    assert [frame.name for frame in traceback.extract_tb(caught.tb)][-2:] == ["on_message", "helper"]


def test_no_payload_outlives_its_message():
    alive = weakref.WeakSet()

    class Token:
        def __deepcopy__(self, memo):
            alive.add(twin := Token())
            return twin

    class Sender(netsim.Agent):
        def on_slot_start(self, net):
            net.broadcast(Token())

    faults = [netsim.Cut([(0, 1), (0, 2)], at=0.41, until=0.6)]
    sim = netsim.Simulation(lossy(), Sender, engine="hybrid", faults=faults)
    assert sim.run(30).messages.in_flight == len(alive) > 0
    del sim
    gc.collect()
    assert not alive


def test_net_is_refused_outside_its_handler():
    class Keeper(netsim.Agent):
        def on_slot_start(self, net):
            self.net = net

    class Late(netsim.Protocol):
        use: object

        def agent(self, node):
            return Keeper(node)

        def metrics(self, state):
            return {"used": state.slot and self.use(state.agents[0].net)}

    for use in (lambda net: net.now, lambda net: net.broadcast(1), lambda net: net.set_timer(1)):
        with pytest.raises(netsim.SimulationError, match="after its handler had returned"):
            netsim.Simulation(lossy(), Late(use=use), engine="hybrid").run(3)


class Hoarder(netsim.Agent):
    """Keeps the methods of `net` from its first handler."""

    def __init__(self, node):
        self.peer, self.total = node.neighbors[0], 0.0

    def on_start(self, net):
        self.kept = net.broadcast, net.send, net.set_timer, net.cancel_timer

    def on_slot_start(self, net):
        broadcast, send, set_timer, cancel_timer = self.kept
        broadcast(1.0)
        send(self.peer, 2.0)
        cancel_timer(net.integer(3))
        set_timer(0.15, net.integer(3))

    def on_message(self, net, sender, value):
        self.total += value * net.now

    def on_timer(self, net, tag):
        self.total = self.total / 2 + tag

    def estimate(self):
        return self.total


@pytest.mark.parametrize("engines", ["hybrid hybrid simpy", "simpy hybrid hybrid"])
def test_kept_methods_of_net_outlast_their_engine(engines):
    sim = netsim.Simulation(lossy(), Hoarder)
    for engine in engines.split():
        result = sim.run(10, engine=engine)
    assert_identical(result, netsim.Simulation(lossy(), Hoarder, engine="simpy").run(30))


@pytest.mark.parametrize("engine", ["simpy", "hybrid"])
def test_narrow_integers_do_not_wrap_around(engine):
    class Narrow(netsim.Agent):
        def on_slot_start(self, net):
            net.send_by_index(np.uint8(18), 1.0, size=np.uint8(200))
            with pytest.raises(netsim.SimulationError, match="whole number of bytes"):
                net.broadcast(1.0, size=2.5)

    network = lossy_network(nx.complete_graph(20), delay=0.06)
    result = netsim.Simulation(network, Narrow, engine=engine).run(3)
    assert result.bytes_sent.tolist() == [600] * 20
    assert result.messages.sent == 60


def test_a_given_size_is_billed_in_place_of_the_payloads_own():
    class Sized(netsim.Agent):
        def on_slot_start(self, net):
            net.send(1 - net.id, 1.0, size=100)
            net.broadcast(1.0, size=1000)

    result = netsim.Simulation(lossy_network(nx.path_graph(2)), Sized, engine="hybrid").run(3)
    assert result.bytes_sent.tolist() == [3300, 3300]
