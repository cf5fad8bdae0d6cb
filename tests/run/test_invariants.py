"""Invariants, storage and log lines."""

import logging

import networkx as nx
import pytest
from support import lossy_network

import netsim

ENGINES = pytest.mark.parametrize("engine", ["simpy", "hybrid"])
PAIR = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.01))


class Busy(netsim.Agent):
    def __init__(self, calls):
        self.calls = calls

    def did(self, net):
        self.calls.append((net.now, net.id))

    def on_start(self, net):
        net.set_timer(0.03)
        self.did(net)

    def on_timer(self, net, tag):
        net.broadcast(1)
        self.did(net)

    def on_message(self, net, sender, payload):
        self.did(net)

    on_slot_start = on_slot_end = did


@ENGINES
def test_the_invariant_sees_every_call_after_the_start_and_every_fault(engine):
    calls, checks = [], []

    class Watched(netsim.Protocol):
        def agent(self, node):
            return Busy(calls)

        def invariant(self, state):
            checks.append((state.time, state.node, state.alive.all()))

    faults = [netsim.Crash([1], at=0.15, until=0.22)]
    netsim.Simulation(PAIR, Watched, faults=faults, engine=engine).run(4)
    assert [check[:2] for check in checks if check[1] is not None] == calls[1:]
    assert [check for check in checks if check[1] is None] == [(0.15, None, False), (0.22, None, True)]


class Adder(netsim.Agent):
    def __init__(self, node):
        self.total = 0

    def on_slot_start(self, net):
        self.total += 1
        net.broadcast(-1)

    def on_message(self, net, sender, change):
        self.total += change

    def estimate(self):
        return self.total


class NeverTwo(netsim.Protocol):
    def agent(self, node):
        return Adder(node)

    def invariant(self, state):
        return state.estimates[state.measured].sum() < 2


def test_a_breach_that_is_mended_within_the_slot_is_found():
    with pytest.raises(AssertionError, match=r"NeverTwo\.invariant returned False") as caught:
        netsim.Simulation(PAIR, NeverTwo).run(10**7)
    failure = netsim.explain(caught.value)
    assert (failure.time, failure.node) == (0, 1)
    with pytest.raises(netsim.CompileError, match="an invariant works in Python handlers only"):
        netsim.Simulation(PAIR, NeverTwo, engine="compiled").run(1)


class Booter(netsim.Agent):
    def __init__(self, node):
        self.found = dict(node.storage)

    def on_start(self, net):
        net.storage["boots"] = net.storage.get("boots", 0) + 1
        net.log(f"boot {net.storage['boots']}")
        logging.getLogger("app").warning("%d%% up", 100)


@ENGINES
def test_storage_outlives_crashes_and_belongs_to_one_node_of_one_run(engine):
    faults = [netsim.Crash([1], at=at, until=at + 0.05) for at in (0.1, 0.2)]
    for _ in range(2):
        sim = netsim.Simulation(PAIR, Booter, faults=faults, engine=engine)
        result = sim.run(5)
        assert [sim.storage(0), sim.storage("1")] == [{"boots": 1}, {"boots": 3}]
        assert [agent.found for agent in result.agents] == [{}, {"boots": 2}]


@ENGINES
def test_logging_is_stamped_inside_a_run_only(engine, caplog):
    faults = [netsim.Crash([1], until=0.25), netsim.Crash([0])]
    # With these idle models it shares a program with a traced run in test_failures.py.
    pair = lossy_network(PAIR.topology, duplicate=netsim.IID(0), crashes=netsim.Crashes(0, mean_down=1))
    with caplog.at_level(logging.INFO):
        events = netsim.Simulation(pair, Booter, faults=faults, engine=engine, trace=True).run(5).events
        logging.getLogger("app").warning("after")
    line, record, after = (each for each in caplog.records if each.name != "netsim")
    assert (record.sim_time, record.sim_node, record.message, line.message) == (
        0.25,
        "1",
        "100% up",
        "boot 1",
    )
    assert "[0.250000 s, node 1] 100% up" in caplog.text and not hasattr(after, "sim_time")
    logged = [(each.time, each.node, each.label, each.text) for each in events if each.kind == "log"]
    assert logged == [(0.25, 1, "", "boot 1"), (0.25, 1, "WARNING", "100% up")]


def test_logging_keeps_the_callers_own_fields_and_reports_its_own_errors(caplog, monkeypatch):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    class Writer(netsim.Agent):
        def on_start(self, net):
            logging.getLogger("app").warning("mine", extra={"sim_time": "noon"})
            logging.getLogger("unheard").warning("%s", Unprintable())

    monkeypatch.setattr(logging.getLogger("unheard"), "propagate", False)
    monkeypatch.setattr(logging.getLogger("unheard"), "handlers", [logging.NullHandler()])
    make = logging.Logger.makeRecord
    netsim.Simulation(PAIR, Writer).run(1)
    assert [(each.sim_time, each.sim_node) for each in caplog.records] == [("noon", "0"), ("noon", "1")]
    assert "[0.000000 s, node 1] mine" in caplog.text and logging.Logger.makeRecord is make


def test_an_invariant_in_the_wrong_place_is_not_taken_to_hold():
    class Hopeful(netsim.Agent):
        def invariant(self, state):
            return False

    assert any("Hopeful.invariant is not" in note for note in netsim.Simulation(PAIR, Hopeful).run(1).notes)
    assert not netsim.Simulation(PAIR, Booter).run(1).notes


def test_writing_to_storage_does_not_change_an_earlier_result():
    class Keeper(netsim.Agent):
        def __init__(self, node):
            self.disk = node.storage

    result = (sim := netsim.Simulation(PAIR, Keeper)).run(1)
    sim.storage(0)["later"] = True
    assert result.agents[0].disk == {}


@ENGINES
def test_an_invariant_is_not_asked_of_an_agent_whose_start_waits(engine):
    class Late(netsim.Agent):
        def on_start(self, net):
            self.is_ready = True

        def on_slot_start(self, net):
            pass

    class Ready(netsim.Protocol):
        def agent(self, node):
            return Late(node)

        def invariant(self, state):
            assert state.alive.tolist() == [hasattr(agent, "is_ready") for agent in state.agents]
            assert list(state.storage.values()) == [{}, {}]

    faults = [netsim.Pause([1], until=0.15), netsim.Pause([1], at=0.35, until=0.6)]
    sim = netsim.Simulation(
        PAIR, Ready, faults=[*faults, netsim.Crash([1], at=0.3, until=0.4)], engine=engine
    )
    assert all(agent.is_ready for agent in sim.run(8).agents)
