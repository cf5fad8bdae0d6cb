"""What happens between the records of a disturbed run, against a record of every slot."""

import math

import networkx as nx
import numpy as np
import pytest
from study_support import in_process  # noqa: F401
from support import assert_identical

import netsim
from netsim.kernel import lookout
from netsim.study import run as run_study
from protocols.averaging import Average

FLOWS = Average(variant="flow-updating")


def crashing(memory="lose", mean_up=60):
    return netsim.Network(
        nx.cycle_graph(6), crashes=netsim.Crashes(mean_up=mean_up, mean_down=0.5, memory=memory)
    )


def held_from(times, is_good):
    """The first time from which all is good."""
    times, first = [*times, math.inf], len(is_good)
    while first and is_good[first - 1]:
        first -= 1
    return times[first]


class Spread(Average):
    def metrics(self, state):
        return {"spread": np.ptp(state.estimates[state.alive])}


class OwnError(Average):
    def metrics(self, state):
        return {"error": np.abs(state.estimates[state.alive] - 2.5).max() / 2.5}


class Largest(netsim.Agent):
    """Learns the largest id from any neighbour within a slot."""

    def __init__(self, node):
        self.best = float(node.id)

    def on_slot_start(self, net):
        net.broadcast(self.best)

    def on_message(self, net, sender, value):
        self.best = max(self.best, value)

    def estimate(self):
        return self.best


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("metric", "every"), [("error", None), ("error", 7.0), ("spread", None), ("spread", 7.0)]
)
def test_a_target_is_held_from_the_first_record_after_the_last_excursion(seed, metric, every):
    protocol = Spread(variant="flow-updating")
    fine = (
        netsim.Simulation(crashing(), protocol, seed=seed, record_every=0.1, engine="simpy").run(600).history
    )
    sim = netsim.Simulation(crashing(), protocol, seed=seed, record_every=every, engine="simpy")
    sim.watch(metric)
    result = sim.run(600)
    true, times = held_from(fine.time, (fine[metric] <= 0.01).tolist()), result.history.time
    assert true > 10
    assert held_from(times, result.extremes[metric][:, 1] <= 0.01) == min(
        times[times >= true], default=math.inf
    )
    assert result.resolution == pytest.approx(times.diff().max())


def test_the_highest_error_between_records_is_that_of_a_record_in_every_slot():
    network = crashing("keep", mean_up=3)
    fine = netsim.Simulation(network, FLOWS, record_every=0.1).run(300)
    coarse = netsim.Simulation(network, FLOWS, record_every=5.0).run(300)
    for name in ("error", "disagreement"):
        highest = fine.extremes[name][:-1, 1].reshape(-1, 50).max(axis=1)
        np.testing.assert_allclose(coarse.extremes[name][:-1, 1], highest, rtol=1e-12, atol=1e-15)
        assert (fine.extremes[name][:, 1] >= fine.history[name]).all()


def test_a_watched_run_is_followed_through_lasting_outages():
    network = netsim.Network(nx.cycle_graph(6), failure=netsim.Markov(0.5, mean_down=5))
    fine = netsim.Simulation(network, FLOWS, record_every=0.1).run(300).history.error.to_numpy()
    sim = netsim.Simulation(network, FLOWS, record_every=3.0)
    sim.watch()
    highest = [fine[slot : slot + 31].max() for slot in range(0, 301, 30)]
    assert sim.run(300).extremes["error"][:, 1].tolist() == highest != fine[::30].tolist()


@pytest.mark.parametrize("protocol", [FLOWS, OwnError(variant="flow-updating")], ids=["standard", "own"])
@pytest.mark.parametrize("links", [{"failure": netsim.IID(0.5)}, {"delay": netsim.Exponential(0.15)}])
def test_a_watched_run_is_followed_through_steady_noise(protocol, links):
    network = netsim.Network(nx.cycle_graph(6), **links)
    fine = netsim.Simulation(network, protocol, record_every=0.1).run(180).history.error.to_numpy()
    sim = netsim.Simulation(network, protocol, record_every=0.3)
    sim.watch()
    result = sim.run(180)
    highest = [fine[slot : slot + 4].max() for slot in range(0, 181, 3)]
    # A look that falls on a record belongs to the span which that record starts.
    seen = np.maximum(result.extremes["error"][:, 1], [*fine[3::3], 0])
    assert seen.tolist() == highest != np.maximum(fine[::3], [*fine[3::3], 0]).tolist()
    assert not any("looked at" in note for note in result.notes)


def test_a_study_finds_the_true_time_to_a_target_that_is_added_later(tmp_path):
    network = {"topology": {"kind": "ring", "nodes": 6}, "failure": {"kind": "iid", "p": 0.5}}
    scenario = {"network": network, "protocol": {"name": "average", "variant": "flow-updating"}, "slots": 120}

    def slots(folder, every, **settings):
        given = scenario | {
            "engine": "simpy",
            "record_every": every,
            "study": {"replications": 12, **settings},
        }
        return run_study(given, out=tmp_path / folder).runs.get("slots_to_target")

    true = slots("fine", "100ms", target=0.01)
    assert slots("coarse", "300ms") is None
    assert slots("coarse", "300ms", target=0.01).tolist() == (np.ceil(true / 3) * 3).tolist()


def test_looks_thin_out_to_one_in_a_hundred_slots_and_a_note_says_so():
    seen = []

    class Logged(Average):
        def metrics(self, state):
            seen.append(state.slot)
            return {"x": 0}

    sim = netsim.Simulation(nx.path_graph(2), Logged(), engine="simpy")
    sim.watch("x")
    assert any("'x' was looked at in slots up to 1% of the run apart" in note for note in sim.run(2000).notes)
    assert (np.diff(seen) <= np.maximum(1, np.array(seen[:-1]) / 100)).all() and len(seen) < 500
    with pytest.raises(netsim.InputError, match="the name of one metric"):
        sim.watch(["x"])


@pytest.mark.parametrize("start", [lambda sim: sim.watch(), lambda sim: sim.cut(0, 1)], ids=["watch", "cut"])
def test_extremes_are_unknown_until_the_run_is_followed(start):
    sim = netsim.Simulation(nx.cycle_graph(6), FLOWS, record_every=1.0)
    assert np.isnan(sim.run(25).extremes["error"][:, 1]).tolist() == [True] * 3 + [False]
    start(sim)
    assert np.isnan(sim.run(25).extremes["error"][:, 1]).tolist() == [True] * 3 + [False] * 3


def test_a_metric_that_was_not_watched_is_unknown_between_the_records():
    result = netsim.Simulation(crashing(), Spread(variant="flow-updating")).run(600)
    assert np.isnan(result.extremes["spread"][:-1]).all()
    assert not np.isnan(result.extremes["error"]).any()
    assert netsim.Simulation(nx.cycle_graph(6), FLOWS, record_every=0.1).run(5).extremes == {}


@pytest.mark.parametrize("protocol", [FLOWS, OwnError(variant="flow-updating")], ids=["standard", "own"])
def test_engines_split_runs_and_the_size_of_the_lookout_make_no_difference(protocol, monkeypatch):
    faults = [netsim.Crash([1], at=3.03, until=4.57), netsim.Cut([(3, 4)], at=20, until=21)]

    def run(engine, *lengths):
        sim = netsim.Simulation(crashing(mean_up=40), protocol, faults=faults, seed=2, engine=engine)
        sim.watch()
        return [sim.run(duration=length) for length in lengths][-1]

    whole = run("simpy", 50)
    assert whole.faults[0]["recovery_time"] > 0
    monkeypatch.setattr(lookout, "_NUMBERS_KEPT", 0)
    for other in (run("simpy", *[1.25] * 40), run("compiled", 50), run("compiled", *[1.25] * 40)):
        assert_identical(whole, other)
        np.testing.assert_equal(whole.extremes, other.extremes)


def test_the_live_engine_follows_random_crashes_too():
    network = netsim.Network(nx.complete_graph(3), crashes=netsim.Crashes(mean_up=0.1, mean_down=0.02))
    live, simulated = (
        netsim.Simulation(network, Largest, slot=0.01, engine=e).run(40) for e in ("live", "simpy")
    )
    assert simulated.extremes["disagreement"][15:, 1].max() > simulated.history.disagreement[15:].max()
    np.testing.assert_equal(live.extremes, simulated.extremes)


class Relay(Largest):
    """Its estimate is the number of neighbours that it missed in the last slot."""

    def __init__(self, node):
        self.best, self.degree, self.heard = 0.0, node.degree, 0

    def on_message(self, net, sender, value):
        self.heard += 1

    def on_slot_end(self, net):
        self.best, self.heard = float(self.degree - self.heard), 0


def test_an_outage_between_two_records_is_seen():
    class Missed(netsim.Protocol):
        def agent(self, node):
            return Relay(node)

        def truth(self):
            return 0

        def metrics(self, state):
            return {"missed": state.estimates.sum()}

    network = netsim.Network(
        nx.path_graph(3), failure=[netsim.IID(0), netsim.FailureTrace([(0, 1, 203, 205)])]
    )
    sim = netsim.Simulation(network, Missed(), slot=1.0)
    sim.watch("missed")
    result = sim.run(300)
    assert result.history.error.max() == 0
    for name in ("error", "missed"):
        assert held_from(result.history.slot, result.extremes[name][:, 1] == 0) == 224


def recovery(protocol, *faults, network=None, slots=400, **options):
    sim = netsim.Simulation(network or nx.cycle_graph(6), protocol, faults=faults, **options)
    return sim.run(slots)


@pytest.mark.parametrize("until", [10.0, 10.33])
@pytest.mark.parametrize("every", [None, 2.0])
@pytest.mark.parametrize("variant", ["paper", "flow-updating", "push-sum"])
@pytest.mark.parametrize("kind", [Average, OwnError])
def test_a_recovery_must_hold_and_is_late_by_at_most_its_resolution(kind, variant, every, until):
    crash = netsim.Crash([0], at=9, until=until)
    fine = recovery(kind(variant=variant), crash, slots=200, record_every=0.1).history.query(
        f"time > {until}"
    )
    true = held_from(fine.time, (fine.error <= 0.01).tolist()) - until
    (fault,) = recovery(kind(variant=variant), crash, slots=200, record_every=every).faults
    if variant == "paper":
        assert (true, fault["recovery_time"], fault["recovery_resolution"]) == (math.inf, None, None)
    else:
        assert fault["recovery_time"] - fault["recovery_resolution"] < true <= fault["recovery_time"] + 1e-9
        assert fault["recovery_resolution"] <= (every or 0.2)


def test_a_restart_that_is_put_right_within_its_slot_still_took_time():
    faults = netsim.Crash([0], at=2, until=3), netsim.Cut([(0, 1)], at=5, until=6)
    result = recovery(Largest, *faults, network=nx.complete_graph(3), slots=100)
    assert [fault["recovery_time"] for fault in result.faults] == [0.1, 0]


def test_a_later_fault_has_its_own_recovery_and_an_overlapping_one_delays_it():
    first = netsim.Crash([0], at=5, until=6)
    (alone,) = recovery(FLOWS, first).faults
    assert recovery(FLOWS, first, netsim.Crash([3], at=20, until=21)).faults[0] == alone
    inner, outer = recovery(Largest, first, netsim.Crash([0], at=5.5, until=9)).faults
    assert (inner["recovery_time"], outer["recovery_time"]) == (3.1, 0.1)


@pytest.mark.parametrize("protocol", [FLOWS, OwnError(variant="flow-updating")], ids=["standard", "own"])
def test_a_recovery_must_hold_through_random_crashes(protocol):
    cut = netsim.Cut([(0, 1)], at=1, until=2)
    fine = recovery(protocol, cut, network=crashing(), slots=600, record_every=0.1).history
    true = held_from(fine.time, (fine.error <= 0.01).tolist()) - 2
    assert 10 < true < 58
    assert (
        true
        <= recovery(protocol, cut, network=crashing(), slots=600).faults[0]["recovery_time"]
        < 1.13 * true
    )


def test_an_agent_that_is_changed_between_runs_undoes_a_recovery(engine):
    faults = [netsim.Cut([(0, 1)], at=1, until=2)]
    sim = netsim.Simulation(nx.complete_graph(3), Largest, faults=faults, engine=engine)
    assert sim.run(230).faults[0]["recovery_time"] == 0
    sim.agents[0].best = -1.0
    assert 21 < sim.run(100).faults[0]["recovery_time"] < 21 * 1.13


class Waker(netsim.Agent):
    """Has no slot handlers, so the engines skip the slots in which nothing happens."""

    def __init__(self, node):
        self.value = float(node.id)

    def on_start(self, net):
        net.set_timer(net.exponential(30.0))

    def on_timer(self, net, tag):
        net.broadcast(self.value)
        net.set_timer(net.exponential(30.0))

    def on_message(self, net, sender, value):
        self.value = (self.value + value) / 2

    def estimate(self):
        return self.value


def test_skipped_slots_leave_the_extremes_the_same_on_both_engines():
    faults = [netsim.Crash([0], at=100.05, until=333.33)]
    network = netsim.Network(nx.cycle_graph(4), delay=netsim.Exponential(1.0))
    first, second = (
        netsim.Simulation(network, Waker, faults=faults, engine=e) for e in ("simpy", "compiled")
    )
    for _ in range(7):
        split = first.run(10**4)
    whole = second.run(7 * 10**4)
    assert whole.faults[0]["recovery_time"] > 0
    assert_identical(split, whole)
    np.testing.assert_equal(split.extremes, whole.extremes)
