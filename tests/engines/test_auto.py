"""`auto` goes by time, and its choice never changes a result."""

import logging
import random

import networkx as nx
import numpy as np
import pytest
from support import Probe, assert_identical

import netsim
from netsim.run import experience
from netsim.run.experience import Adviser, Status

SLOT = 10**8


def ring(nodes=6, **models):
    return netsim.Network(
        nx.cycle_graph(nodes), loss=netsim.IID(0.1), delay=netsim.Exponential(0.08), **models
    )


@pytest.fixture
def adviser():
    experience.forget()
    yield Adviser(netsim.Simulation(ring(), Probe)._kernel)
    experience.forget()


def test_short_runs_stay_on_simpy_until_they_have_paid_for_more(adviser):
    def after(seconds):
        adviser.has_run("simpy", seconds, round(seconds * 1000) * SLOT)
        return adviser.advice("simpy", 20 * SLOT)

    assert after(0.01) == ("simpy", False)
    assert after(0.6) == ("compiled", False)
    adviser.has_tried("compiled", Status.UNCACHED, 0.1)
    assert after(0.1) == ("hybrid", False)
    adviser.has_tried("hybrid", Status.UNCACHED, 0.1)
    assert after(1.0) == ("simpy", False)
    assert after(experience.COMPILING) == ("compiled", True)
    adviser.has_tried("compiled", Status.REFUSED, experience.COMPILING)
    assert after(0.1) == ("simpy", False)
    assert after(experience.COMPILING) == ("hybrid", True)


def test_a_long_run_or_a_study_compiles_at_once_and_a_tiny_run_never(adviser):
    adviser.has_run("simpy", 0.01, 10 * SLOT)
    adviser.has_tried("compiled", Status.UNCACHED, 0)
    adviser.has_tried("hybrid", Status.UNCACHED, 0)
    assert adviser.advice("simpy", 100 * SLOT) == ("simpy", False)
    assert adviser.advice("simpy", 100_000 * SLOT) == ("compiled", True)
    with experience.expecting(1000):
        assert adviser.advice("simpy", 100 * SLOT) == ("compiled", True)
    adviser.has_tried("compiled", Status.READY, 0)
    assert adviser.advice("compiled", SLOT) == ("simpy", False)


def test_an_engine_that_proves_slower_is_left(adviser):
    adviser.has_run("simpy", 0.2, 200 * SLOT)
    adviser.has_tried("compiled", Status.REFUSED, 0)
    adviser.has_tried("hybrid", Status.READY, 0)
    assert adviser.advice("simpy", 1000 * SLOT)[0] == "hybrid"
    adviser.has_run("hybrid", 0.5, 100 * SLOT)
    assert adviser.advice("hybrid", 1000 * SLOT)[0] == "simpy"


class Timed(Probe):
    def on_start(self, net):
        net.set_timer(net.exponential(0.3))

    def on_timer(self, net, tag):
        net.broadcast(2.0)
        self.on_start(net)


class OnlyTimed(Timed):
    on_slot_start = netsim.Agent.on_slot_start


@pytest.mark.parametrize("agent", [Timed, OnlyTimed])
def test_changes_of_engine_at_any_moment_change_nothing(agent, monkeypatch):
    engines, rng, seen = ["simpy", "hybrid", "compiled"], random.Random(0), []

    def advice(self, present, nanoseconds):
        seen.append(present)
        return rng.choice(engines), True

    faults = [netsim.Crash([1], at=20.0, until=55.55)]
    expected = netsim.Simulation(ring(), agent, engine="simpy", faults=faults).run(3000)
    monkeypatch.setattr(Adviser, "advice", advice)
    monkeypatch.setattr("netsim.run.choice._ADVICE_EVERY", -1.0)
    assert_identical(expected, netsim.Simulation(ring(), agent, faults=faults).run(3000))
    assert set(engines) <= set(seen)


def test_what_does_not_compile_or_opts_out_runs_on_hybrid(eager, caplog):
    class Wordy(Probe):
        def on_slot_start(self, net):
            net.broadcast({"word"})

    class Shy(Probe):
        compiles = False

    network = ring(duplicate=netsim.IID(0.1))
    with caplog.at_level(logging.WARNING, "netsim"):
        engines = [netsim.Simulation(network, cls).run(3).engine for cls in (Wordy, Wordy, Shy, Probe)]
    assert engines == ["hybrid", "hybrid", "hybrid", "compiled"]
    assert caplog.text.count("does not compile") == 1


class Growing(netsim.Agent):
    """Its integer outgrows 64 bits, and its float, which is NumPy's, overflows."""

    def __init__(self, node, log, where):
        log.append("built")
        self.where, self.whole, self.x, self.seen = where, 1, np.ones(2), {}
        self.square = self.x[0]

    def on_slot_start(self, net):
        self.whole = self.whole * (5 if self.where != 1 else 1) + net.integer(3)
        self.x[0] = self.x[0] * (1e6 if self.where == 1 else 1.1)
        self.square = self.x[0] ** 2
        net.broadcast(self.x)

    def on_message(self, net, sender, x):
        self.seen[sender] = self.seen.get(sender, 0) + 1
        self.x[1] = (self.x[1] + x[1] + sender) % 17

    def estimate(self):
        return (self.whole * (2**40 if self.where == 2 else 1)) % 1009, self.x[1], len(self.seen)


class Growth(netsim.Protocol):
    log: object
    where: int

    def agent(self, node):
        return Growing(node, self.log, self.where)

    def metrics(self, state):
        self.log.append(state.slot)
        return {"heard": sum(state.agents[0].seen.values())}


@pytest.mark.parametrize("where", range(3))
@pytest.mark.parametrize("rerun_on", ["simpy", "hybrid"])
def test_where_compiled_code_is_stricter_python_runs_it(where, rerun_on, eager, monkeypatch):
    monkeypatch.setattr("netsim.run.choice._LONG_RERUN", 0 if rerun_on == "hybrid" else 10**9)
    network, outcomes = ring(crashes=netsim.Crashes(0.02, mean_down=0.2)), []
    faults = [netsim.Crash([1], at=0.35, until=0.6), netsim.Cut([(2, 3)], at=0.5, until=3.0)]
    for engine in ("simpy", "auto"):
        sim = netsim.Simulation(
            network, Growth(log=(log := []), where=where), engine=engine, faults=faults, seed=1
        )
        result = sim.run(60)
        outcomes.append((log, [(each.whole, float(each.square)) for each in result.agents], result))
    assert result.programs
    assert result.engine == "hybrid"
    assert outcomes[0][:2] == outcomes[1][:2]
    assert_identical(outcomes[0][2], result)
    with pytest.raises(OverflowError):
        netsim.Simulation(network, Growth(log=[], where=where), engine="compiled", faults=faults, seed=1).run(
            60
        )


def test_a_refused_engine_is_not_asked_for_again():
    class Wordy(Probe):
        def on_slot_start(self, net):
            net.broadcast({"word"})

    sim = netsim.Simulation(ring(), Wordy)
    with pytest.raises(netsim.CompileError):
        sim.run(2, engine="compiled")
    assert sim.run(2).messages.sent == 24


def test_an_engine_is_not_blamed_for_the_busy_part_of_a_run(adviser):
    """Idle at first, then a slot takes 10 ms on simpy and 1 ms on hybrid."""
    adviser.barred.add("compiled")
    adviser.has_tried("hybrid", Status.READY, 0)
    adviser.has_run("simpy", 0.2, 10**6 * SLOT)
    engine, left, seconds = "hybrid", 10_000, 0.0
    while left > 0:
        adviser.has_run(engine, 0.01, (slots := 1 if engine == "simpy" else 10) * SLOT)
        left, seconds = left - slots, seconds + 0.01
        engine = adviser.advice(engine, left * SLOT)[0]
    assert seconds < 1.2 * 10


def test_a_first_burst_of_messages_is_no_reason_to_compile():
    experience.forget()
    adviser = Adviser(netsim.Simulation(ring(), OnlyTimed)._kernel)
    adviser.has_run("simpy", 0.01, SLOT // 100)
    assert adviser.advice("simpy", 1000 * SLOT) == ("simpy", False)


class Spawner(netsim.Agent):
    """Starts a SimPy process from one kind of handler."""

    compiles = False

    def __init__(self, sims, diary, where, slot):
        self.sims, self.diary, self.where, self.slot = sims, diary, where, slot

    def process(self, env):
        for wait in (0, 0.1, 0.03):
            self.diary.append(("process", env.now))
            yield env.timeout(wait)

    def visit(self, net, handler):
        self.diary.append((handler, net.id, net.now))
        if (handler, net.slot) == (self.where, self.slot) and net.id > 1:
            env = self.sims[0].env
            env.process(self.process(env))

    def on_start(self, net):
        self.visit(net, "start")

    def on_slot_start(self, net):
        self.visit(net, "slot start")
        net.broadcast(1)
        net.set_timer(0.05 * net.integer(3))

    def on_message(self, net, sender, payload):
        self.visit(net, "message")

    def on_timer(self, net, tag):
        self.visit(net, "timer")

    def on_slot_end(self, net):
        self.visit(net, "slot end")
        net.broadcast(2)


@pytest.mark.parametrize("where", ["start", "slot start", "message", "timer", "slot end"])
@pytest.mark.parametrize("delay", [0.0, 0.04, 0.1])
def test_a_handler_may_be_the_first_to_use_sim_env(where, delay, eager):
    def diary_on(engine, slot):
        network, sims, diary = netsim.Network(nx.cycle_graph(5), delay=netsim.Constant(delay)), [], []
        sims.append(netsim.Simulation(network, lambda node: Spawner(sims, diary, where, slot), engine=engine))
        return diary, [(sims[0].run(3).records, len(diary)) for _ in range(2)]

    for slot in range(1 if where == "start" else 3):
        expected = diary_on("simpy", slot)
        assert any(entry[0] == "process" for entry in expected[0])
        assert diary_on("auto", slot) == expected


class Tally(netsim.World):
    def __init__(self):
        self.acts = np.zeros(1)

    def act(self, agent, action):
        self.acts[0] += action


class Counting(netsim.Agent):
    def __init__(self):
        self.slots, self.whole = np.zeros(1), 1

    def on_slot_start(self, net):
        net.act(1.0)
        self.slots[0] += 1
        if net.slot >= 50:
            self.whole *= 2**40


class SinceTheLastRecord(netsim.Protocol):
    in_world: bool

    def agent(self, node):
        return Counting()

    def world(self):
        return Tally()

    def metrics(self, state):
        counter = state.world.acts if self.in_world else state.agents[0].slots
        count, counter[0] = counter[0], 0
        return {"count": count}


@pytest.mark.parametrize("in_world", [False, True])
def test_a_rerun_keeps_what_metrics_wrote_to_an_array(in_world, eager):
    protocol = SinceTheLastRecord(in_world=in_world)
    expected, found = (netsim.Simulation(ring(), protocol, engine=each).run(60) for each in ("simpy", "auto"))
    assert found.programs
    assert_identical(expected, found)


class Tallying(netsim.Agent):
    def __init__(self, node, board):
        self.board, self.whole = board, 1

    def on_slot_start(self, net):
        self.board[net.id] += 1
        self.whole *= 5


class Sweeping(netsim.Protocol):
    board: object

    def agent(self, node):
        self.board[node.id] += 1000
        return Tallying(node, self.board)

    def metrics(self, state):
        self.board[0] *= 0.5
        return {}


def test_a_rerun_keeps_what_python_wrote_by_way_of_the_protocol(eager):
    boards, faults = np.zeros((2, 6)), [netsim.Crash([1], at=0.35, until=0.6)]
    for engine, board in zip(("simpy", "auto"), boards, strict=True):
        result = netsim.Simulation(ring(), Sweeping(board=board), engine=engine, faults=faults).run(60)
    assert result.programs
    assert result.engine == "hybrid"
    assert boards[0].tolist() == boards[1].tolist()
