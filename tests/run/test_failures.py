"""The record of a run, and what a failed one says."""

import pickle
import shlex
from collections import Counter, deque
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from support import Probe

import netsim
from netsim.core.description import LONGEST, describe
from netsim.scenario.overrides import parse_assignment
from netsim.scenario.replay import replay_command

PAIR = netsim.Network(nx.path_graph(["a", "b"]), delay=netsim.Constant(0.01))


class Ask(NamedTuple):
    items: list


class Doomed(netsim.Agent):
    def on_start(self, net):
        if net.id == 0:
            net.set_timer(0.02, "ask")
            net.set_timer(1, "never")
            net.cancel_timer("never")

    def on_timer(self, net, tag):
        net.send(1, Ask(items := [net.slot]))
        items.clear()
        net.set_timer(0.1, tag)

    def on_message(self, net, sender, ask):
        net.log("asked")
        raise KeyError(ask.items[0])


def doomed(**options):
    faults = [netsim.Cut([(0, 1)], at=0.025, until=0.05), netsim.Change(loss=netsim.IID(0), at=0.1)]
    netsim.Simulation(PAIR, Doomed, seed=7, replication=2, faults=faults, **options).run(10)


def caught(run, **options):
    with pytest.raises(KeyError) as raised:
        run(**options)
    return raised.value


def test_a_traced_run_that_raised_has_every_event_in_order():
    log = netsim.explain(caught(doomed, trace=True)).events
    assert [tuple(each) for each in log] == [
        (0, "set_timer", 0, None, 1, "ask", "for 20 ms", ""),
        (0, "set_timer", 0, None, 2, "never", "for 1 s", ""),
        (0, "cancel_timer", 0, None, 2, "never", "", ""),
        (0.02, "timer", 0, None, 1, "ask", "", ""),
        (0.02, "send", 0, 1, 0, "Ask", "Ask(items=[0])", ""),
        (0.02, "set_timer", 0, None, 3, "ask", "for 100 ms", ""),
        (0.025, "fault", None, None, 0, "cut", "cut 0–1", ""),
        (0.025, "drop", 0, 1, 0, "Ask", "Ask(items=[0])", "cut"),
        (0.05, "fault_end", None, None, 0, "cut", "cut 0–1", ""),
        (0.1, "fault", None, None, 1, "change", "change every link", ""),
        (0.12, "timer", 0, None, 3, "ask", "", ""),
        (0.12, "send", 0, 1, 1, "Ask", "Ask(items=[1])", ""),
        (0.12, "set_timer", 0, None, 4, "ask", "for 100 ms", ""),
        (0.13, "deliver", 1, 0, 1, "Ask", "Ask(items=[1])", ""),
        (0.13, "log", 1, None, None, "", "asked", ""),
        (0.13, "failure", 1, None, None, "KeyError", "1", ""),
    ]
    assert [(each.at, each.until, each.arcs) for each in log.faults] == [
        (0.025, 0.05, ((0, 1), (1, 0))),
        (0.1, None, ((0, 1), (1, 0))),
    ]


def test_an_untraced_run_tells_its_last_events_in_its_traceback():
    (note,) = pickle.loads(pickle.dumps(caught(doomed))).__notes__
    assert note.startswith("Failed with seed 7, replication 2, at 0.13 s of simulated time, on node b.\n")
    assert "Faults in force: change every link" in note and "receives from a: Ask(items=[1])" in note


@pytest.mark.parametrize("engine", ["simpy", "hybrid"])
def test_a_replay_gives_the_whole_record(engine):
    error = caught(doomed, engine=engine)
    assert (netsim.explain(error).time, netsim.explain(error).node) == (0.13, 1)
    failure = netsim.explain(error, again=lambda: doomed(engine=engine), command="again")
    assert failure.events == netsim.explain(caught(doomed, trace=True)).events
    assert str(failure).startswith("KeyError: 1\nFailed") and str(failure).endswith("To repeat it: again")


def test_the_replay_of_a_long_run_watches_its_end(monkeypatch):
    monkeypatch.setattr("netsim.run.failure.MOST_TOLD", 1)
    log = netsim.explain(caught(doomed, engine="hybrid"), again=doomed).events
    assert log.gaps and [each.kind for each in log[-3:]] == ["deliver", "log", "failure"]


def test_a_replay_that_differs_says_so_and_prints_nothing(capsys):
    failure = netsim.explain(caught(doomed), again=lambda: print("twice"))
    assert "differed: it did not fail" in str(failure) and failure.time == 0.13
    assert not capsys.readouterr().out and netsim.explain(KeyError()) is None


@pytest.mark.parametrize("engine", ["simpy", "hybrid"])
def test_the_events_agree_with_the_ledger_and_stay_as_they_were(engine):
    chance, crashes = netsim.IID(0.2), netsim.Crashes(0.2, mean_down=0.3)
    network = netsim.Network(
        nx.cycle_graph(4), loss=chance, duplicate=chance, delay=netsim.Exponential(0.1), crashes=crashes
    )
    sim = netsim.Simulation(network, Probe, trace=True, engine=engine)
    result = sim.run(60)
    sim.run(5)
    log, count = result.events, result.messages
    kinds = Counter(each.cause or each.kind for each in log)
    assert (kinds["send"], kinds["duplicate"], kinds["deliver"]) == (
        count.sent,
        count.duplicated,
        count.delivered,
    )
    assert {cause: kinds[cause] for cause in count.dropped} == count.dropped
    assert (np.diff([each.time for each in log]) >= 0).all() and bool(log.gaps) == (engine == "hybrid")
    if engine == "simpy":
        assert {each.nodes[0] for each in log.faults if each.until is None} == set(
            np.flatnonzero(~result.alive)
        )
        assert len(log.faults) == kinds["fault"] > 4


def test_contents_are_bounded_and_never_raise():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    (loop := []).append(loop)
    for value in (list(range(10**6)), np.zeros((1000, 1000)), "x" * 10**6, loop, Hostile(), 10**5000):
        assert 0 < len(describe(value)[1]) <= LONGEST


def test_the_command_gives_back_its_overrides():
    overrides = {"a.b": 'it\'s $5; "x"', "c[0]": {"k y": [1, 2.5, True]}, "d": "12", "e": float("inf")}
    words = shlex.split(replay_command("my file.toml", overrides | {"seed": 3}, 2))
    assert words[:3] + words[-4:] == ["netsim", "run", "my file.toml", "--seed", "3", "--replication", "2"]
    assert dict(map(parse_assignment, words[4:-4:2])) == overrides


class Tagger(netsim.Agent):
    def on_start(self, net):
        net.set_timer(0.01, tag := ["as set"])
        self.tag = tag
        net.broadcast(1.0)


def test_a_traced_result_pickles_and_its_events_stay_as_they_were():
    sim = netsim.Simulation(PAIR, Tagger, trace=True)
    result = sim.run(1)
    twin = pickle.loads(pickle.dumps(result))
    sim.agents[0].tag.append("changed")
    sim.run(1, engine="hybrid")
    assert result.events == twin.events and not result.events.gaps
    assert {each.label for each in result.events if "timer" in each.kind} == {"['as set']"}


def test_an_agent_that_cannot_be_built_again_is_named_in_plain_text():
    class Once(netsim.Agent):
        def __init__(self, node):
            assert "built" not in node.storage
            node.storage["built"] = True

    name = "b\x1b[2J\n"
    with pytest.raises(AssertionError) as caught:
        netsim.Simulation(nx.path_graph(["a", name]), Once, faults=[netsim.Crash([name], at=0.5)]).run(9)
    failure = netsim.explain(caught.value)
    assert (failure.time, failure.node) == (0.5, 1)
    assert "\x1b" not in failure.headline + failure.story + str(failure.events)


def test_containers_are_shown_as_what_they_are():
    shown = [describe(each)[1] for each in ((1,), Counter("aab"), deque(range(10**5)))]
    assert shown == ["(1,)", "Counter('a': 2, 'b': 1)", f"deque({', '.join(map(str, range(12)))}, …)"]


class Impatient(netsim.Agent):
    def __init__(self, node):
        self.heard = 0

    def on_slot_start(self, net):
        net.broadcast(1.0)

    def on_message(self, net, sender, payload):
        self.heard += 1
        assert self.heard < 30


def test_the_replay_of_a_compiled_run_finds_the_earliest_failure():
    def run(engine="compiled"):
        network = netsim.Network(nx.cycle_graph(6), delay=netsim.Exponential(0.02))
        with pytest.raises(AssertionError) as caught:
            netsim.Simulation(network, Impatient, engine=engine).run(100)
        return caught.value

    def again():
        raise run()

    replayed, truth = netsim.explain(run(), again), netsim.explain(run("simpy"))
    assert (replayed.time, replayed.node, replayed.remark) == (truth.time, truth.node, "")
