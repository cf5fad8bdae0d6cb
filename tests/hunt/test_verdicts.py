"""A finding is true: slow is not wrong, a hang is not a deadlock, and netsim's own errors are neither."""

import asyncio
import math
import os
import random

import networkx as nx
import pytest
from hunt_support import hunt, on
from support import Probe, assert_identical

import netsim
from netsim.hunt.drawing import Range, Swarm
from netsim.hunt.settings import HuntSettings
from netsim.hunt.shrinking import Shrinker
from netsim.hunt.trial import DrawnFault, Outcome, Trial
from netsim.hunt.verdicts import after_running_on


def verdict(curve):
    now = 1.0

    def look(seconds):
        nonlocal now
        return curve(now := now + seconds)

    return after_running_on("error", 0.01, 1.0, look)[0]


@pytest.mark.parametrize(
    ("curve", "kind"),
    [
        (lambda t: math.exp(-t), "late"),
        (lambda t: 0.5 if t < 12 else 0, "late"),
        (lambda t: t**-0.1, "unsettled"),
        (lambda t: 0.02 + 0.005 * math.sin(7 * t), "unsettled"),
        (lambda t: 0.5 if t < 4.1 else 1.0 if t < 8.1 else 1.5 - t / 16, "unsettled"),  # worse, then better
        (lambda t: 0.011, "wrong answer"),
        (lambda t: 0.3 + math.exp(-3 * t), "wrong answer"),
        (lambda t: 2**t, "wrong answer"),
        (lambda t: math.nan, "wrong answer"),
    ],
)
def test_an_answer_is_wrong_only_if_it_has_stopped_getting_better(curve, kind):
    assert verdict(curve) == kind


@pytest.mark.parametrize(("kind", "may_shorten"), [("wrong answer", False), ("error", True)])
def test_shrinking_never_gets_a_wrong_answer_by_cutting_the_run_short(kind, may_shorten):
    def find_like(trials, count, outcome):
        """Two faults are needed, unless the run ends too soon to recover from one."""
        drawn = map(trials, range(count))
        failing = (each for each in drawn if len(each.faults) > 1 or (each.faults and each.length < 10))
        return next(((each, outcome) for each in failing), None)

    allowed = Range(HuntSettings(faults=["crash"]), netsim.Network(nx.path_graph(3)), Outcome("passed", 10))
    trial = Trial(0, 10, tuple(DrawnFault("crash", at, at + 1, (at,)) for at in range(3)))
    (shrinker := Shrinker(allowed, trial, Outcome(kind, 10, sent=10**6), find_like)).shrink()
    assert (shrinker.trial.length < 10, len(shrinker.trial.faults)) == (may_shorten, 1 if may_shorten else 2)


class Touchy(netsim.Agent):
    def __init__(self, node, how):
        self.how, self.value = how, 1.0

    def on_restart(self, net):
        self.value = 2.0
        if self.how == "input":
            net.send(99, 0)
        if self.how == "rarely input" and net.id == 0:
            net.send(99, 0)
        if self.how == "key":
            {}["missing"]
        if self.how == "flaky":
            assert os.environ.pop("NETSIM_TEST_ONCE", None) is None
        while self.how == "spin":
            pass

    def on_slot_end(self, net):
        self.value -= (self.value - 1) * (0.1 if self.how == "slow" else 1)

    def estimate(self):
        return self.value


class Touch(netsim.Protocol):
    how: str

    def agent(self, node):
        return Touchy(node, self.how)

    def truth(self):
        return 1.0


def touching(how, nodes=3, **keys):
    return on(Touch(how=how), nodes, duration="2s", hunt={"faults": ["crash"], "runs": 20, **keys})


def test_a_slow_recovery_is_told_of_and_is_no_finding():
    done = hunt(touching("slow"))
    assert done.finding is None and done.coverage.outcomes["late"] == 20
    assert "20 runs ended beyond the limit, but came within it" in str(done)


def test_a_handlers_error_is_a_finding_with_objects_too(tmp_path):
    done = hunt(touching("key"), tmp_path)
    assert (done.finding.kind, len(done.finding.faults)) == ("error", 1)
    assert [file.name for file in done.files] == ["faults.toml", "timeline.html"]
    with pytest.raises(KeyError):
        done.finding.scenario.run()


def test_bad_input_is_no_finding_and_is_not_hidden():
    done = hunt(touching("rarely input", nodes=8, most_faults=1))
    assert done.finding is None and "could not be judged. The first: " in str(done)
    with pytest.raises(netsim.SimulationError, match="most runs could not be judged"):
        hunt(touching("input"))


def test_an_error_inside_netsim_is_no_finding(monkeypatch):
    monkeypatch.setattr("netsim.run.agenda.Agenda.crashing", None)
    with pytest.raises(netsim.SimulationError, match=r"(?s)most runs could not be judged.*TypeError"):
        hunt(touching("key"))


def test_a_failure_that_does_not_repeat_says_so(monkeypatch):
    monkeypatch.setenv("NETSIM_TEST_ONCE", "1")
    done = hunt(touching("flaky", most_faults=1))
    assert not done.finding.is_verified and "A replay did not fail in this way" in str(done)


def test_a_run_that_never_stops_computing_is_given_up():
    finding = hunt(touching("spin", give_up_after="0.5s")).finding
    assert finding.kind == "endless" and "test_verdicts.py, line" in finding.text


async def waiting(sim, how="deadlock"):
    answered = asyncio.Event()

    class Listener(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            answered.set()

    loop = asyncio.get_running_loop()
    await loop.create_datagram_endpoint(Listener, (sim.address(0), 7))
    sender, _ = await loop.create_datagram_endpoint(asyncio.DatagramProtocol, (sim.address(1), 7))
    await asyncio.sleep(0.2 + 0.1 * random.random())
    sender.sendto(b"once", (sim.address(0), 7))
    while how == "hang" and not answered.is_set():
        await asyncio.sleep(1 + sim.now)
    await asyncio.wait_for(answered.wait(), 5 if how == "timeout" else None)
    await asyncio.sleep(1)


@pytest.mark.parametrize(
    ("how", "error"),
    [("deadlock", netsim.aio.Deadlock), ("hang", netsim.aio.Overdue), ("timeout", AssertionError)],
)
def test_the_ways_in_which_a_script_can_wait_are_told_apart(how, error):
    scenario = {"script": {"main": waiting, "how": how}, "hunt": {"faults": ["partition"], "most_faults": 2}}
    finding = hunt(scenario).finding
    assert (finding.kind, len(finding.faults), finding.is_verified) == (how, 1, True)
    with pytest.raises(error):
        finding.scenario.run()


@pytest.mark.parametrize(
    "fault",
    [
        DrawnFault("crash", 0.25, 0.75, nodes=(1,)),
        DrawnFault("crash", 0.25, 0.75, nodes=(1,), memory="keep"),
        DrawnFault("pause", 0.25, 0.75, nodes=(1, 2)),
        DrawnFault("cut", 0.25, 0.75, links=((0, 1),)),
        *(DrawnFault(kind, 0.25, 0.75, nodes=(0, 1)) for kind in ("partition", "one-way")),
        *(DrawnFault(kind, 0.25, 0.75, links=((0, 1),), amount=0.7) for kind in ("loss", "duplicate")),
        DrawnFault("delay", 0.25, 0.75, amount=0.3, least_delay=0.12),
    ],
    ids=lambda fault: fault.kind,
)
def test_a_fault_as_written_does_what_the_drawn_one_did(fault):
    ring = nx.cycle_graph(4)
    written = {"protocol": Probe, "network": {"topology": ring}, "fault": [fault.table()]}
    drawn = netsim.Simulation(ring, Probe, faults=[fault.fault()], engine="simpy")
    assert_identical(netsim.load(written | {"slots": 12, "engine": "simpy"}).run(), drawn.run(12))


def test_a_drawn_one_way_fault_stops_only_what_its_nodes_send():
    fault = DrawnFault("one-way", 0, 1, nodes=(0,)).fault()
    result = netsim.Simulation(nx.complete_graph(3), Probe, faults=[fault], engine="simpy").run(1)
    assert result.estimates.ravel().tolist() == [2, 1, 1]


def test_drawn_faults_keep_to_the_nodes_and_the_memory_that_were_asked_for():
    settings = HuntSettings(faults=["crash", "pause", "clocks"], nodes=[1, 3], memory="keep")
    swarm = Swarm(Range(settings, netsim.Network(nx.path_graph(5)), Outcome("passed", 10)), 0, 10, False)
    faults = [fault for number in range(30) for fault in swarm(number).faults]
    assert {node for fault in faults for node in fault.nodes} == {1, 3}
    assert {fault.fault().memory for fault in faults if fault.kind == "crash"} == {"keep"}


def test_rounder_numbers_stay_between_the_times_that_were_asked_for():
    def find_like(trials, count, outcome):
        return next(((each, outcome) for each in map(trials, range(count)) if each.faults), None)

    settings = HuntSettings(faults=["crash"], between=[1.23, 1.87])
    allowed = Range(settings, netsim.Network(nx.path_graph(3)), Outcome("passed", 10))
    trial = Trial(0, 10, (DrawnFault("crash", 1.2345, 1.8678, (0,)),))
    (shrinker := Shrinker(allowed, trial, Outcome("error", 5), find_like)).shrink()
    (fault,) = shrinker.trial.faults
    assert 1.23 <= fault.at < fault.until <= 1.87 and fault != trial.faults[0]
