"""Each prediction either matches runs, or is left out with its reason."""

import itertools

import networkx as nx
import numpy as np
import pytest
from qd_support import assert_curves_near_runs, bound, network, run

import netsim
from netsim import IID, Exponential
from protocols.averaging import Average
from protocols.qd import QDLearning
from protocols.zodpo import ZODPO, GlobalCostEst, PlantArrays, Relay, SampleUSphere

RING = nx.cycle_graph(4)
SLOTS = np.array([0, 3, 10**5])
CRASHES = netsim.Crashes(0.2, mean_down=1)


class Sampled(netsim.Chance):
    independent = True

    def draw(self, arc, step, key):
        return arc == 0


class Redrawn(IID):
    def draw(self, arc, step, key):
        return step < 1000


class Periodic(Redrawn):
    def probability(self, scope):
        return self.p


class Declared(Periodic):
    independent = True

    def draw(self, arc, step, key):
        return netsim.random.uniform(key, step) < self.p

    def probability(self, scope):
        return self.p


UNCOVERED = [
    ({"failure": netsim.Markov(0.5, mean_down=5)}, "failure is not i.i.d.", True),
    ({"loss": [IID(0.1), netsim.GilbertElliott(p=0.2, mean_burst=9)]}, "loss is not i.i.d.", True),
    ({"failure": netsim.SharedRisk([[(0, 1)]], netsim.Markov(0.5, mean_down=5))}, "not i.i.d.", True),
    ({"loss": netsim.LossTrace([0, 1])}, "loss is not i.i.d.", True),
    ({"delay": netsim.Samples([0, 1], replay=True)}, "delay is not i.i.d.", True),
    ({"delay": Exponential(0.1), "duplicate": netsim.LossTrace([0, 1])}, "duplicate is not i.i.d.", True),
    ({"loss": Periodic(0.1)}, "loss is not i.i.d.", True),
    ({"failure": netsim.FailureTrace([(0, 1, 0, 50)])}, "a recording", False),
    ({"loss": Sampled()}, "its own probability()", False),
    ({"loss": Redrawn(0.1)}, "its own probability()", False),
    ({"bandwidth": netsim.Bandwidth(100)}, "bandwidth", False),
    ({"delay": Exponential(0.1), "in_order": True}, "in-order", False),
    ({"crashes": CRASHES}, "crash", False),
]


@pytest.mark.parametrize(("links", "reason", "has_means"), UNCOVERED)
def test_a_network_outside_the_theory_gets_a_reason_and_no_prediction(links, reason, has_means):
    learners = [QDLearning(variant=variant) for variant in ("paper", "last-heard", "tracking")]
    protocols = [*learners, Average(), GlobalCostEst(problem=Relay())]
    for protocol in (each.bind(netsim.Network(RING, **links), 0.1) for each in protocols):
        given = {name for name, value in protocol.theory().items() if value is not None}
        assert given - {"rho_w", "cost"} == ({"lambda2", "late_share"} if has_means else set())
        # The plant's own cost does not depend on the links.
        is_plant = isinstance(protocol, GlobalCostEst) and "crashes" not in links
        assert list(protocol.predict(SLOTS)) == ["measured_cost"] * is_plant
        assert reason in protocol.notes()[0]
        assert "too large" not in " ".join(protocol.notes())


@pytest.mark.parametrize(
    "links",
    [
        {"in_order": True, "delay": netsim.Samples([0.01, 0.09], replay=True)},
        {"duplicate": netsim.GilbertElliott(p=0.2, mean_burst=9)},
        {"crashes": netsim.Crashes(0.0, mean_down=1)},
    ],
)
def test_what_cannot_change_a_round_keeps_the_exact_curve(links):
    result = netsim.Simulation(netsim.Network(RING, **links), Average(), engine="simpy").run(12)
    predicted = result.protocol.predict(result.history["slot"].to_numpy())
    np.testing.assert_allclose(predicted["error"], result.history["error"], rtol=1e-8)


@pytest.mark.parametrize("failure", [Declared(0.5), netsim.Markov(0.5, mean_down=0.2)])
def test_any_model_that_is_iid_gets_the_prediction_of_iid(failure):
    own, iid = (bound(netsim.Network(RING, failure=each)) for each in (failure, IID(0.5)))
    np.testing.assert_equal(own.predict(SLOTS), iid.predict(SLOTS))
    assert own.predict(SLOTS)["error"][-1] > 0


def test_the_spread_of_averaging_is_that_of_every_way_that_two_rounds_can_go():
    failure, forward, back, values = 0.2, 0.9, 0.6, np.array([0.0, 1, 5])
    links = [netsim.Link(n + 1, n, one_way=True, loss=IID(1 - back)) for n in (0, 1)]
    net = netsim.Network(nx.path_graph(3), failure=IID(failure), loss=IID(1 - forward), links=links)
    fates = [
        (ahead, behind, (1 - failure) * p * q + failure * (not ahead and not behind))
        for ahead, p in ((1, forward), (0, 1 - forward))
        for behind, q in ((1, back), (0, 1 - back))
    ]
    rounds = []
    for first, second in itertools.product(fates, repeat=2):
        W = (np.diag([first[0], second[0]], -1) + np.diag([first[1], second[1]], 1)) / 3
        rounds.append((W + np.diag(1 - W.sum(axis=1)), first[2] * second[2]))
    ends, chances = zip(*((B @ A @ values, p * q) for A, p in rounds for B, q in rounds), strict=True)
    variance = np.cov(np.array(ends).T, aweights=chances, ddof=0).diagonal().max()
    spreads = Average(values=values).bind(net, 0.1)._forecast._spreads
    assert spreads[2, 0] == pytest.approx(np.sqrt(variance) / values.mean())


@pytest.mark.parametrize(
    "links", [{"failure": 0.5}, {"loss": 0.1, "back_loss": 0.4}, {"delay": 0.3, "duplicate": 0.5}]
)
def test_the_curves_of_averaging_match_runs_and_stop_where_runs_stray(links):
    protocol = Average().bind(network(nx.path_graph(6), **links), 0.1)
    histories = [run(protocol, 150, "simpy", replication=k).history for k in range(16)]
    curves = protocol.predict(histories[0]["slot"].to_numpy())
    for name in ("error", "disagreement"):
        given = ~np.isnan(curves[name])
        measured = np.mean([history[name] for history in histories], axis=0)
        assert given.sum() >= 4
        np.testing.assert_allclose(measured[given], curves[name][given], rtol=0.25)
    assert np.isnan(curves["disagreement"][-1])


def test_a_limit_that_chance_moves_has_a_mean_but_no_error():
    lossy = Average().bind(network(RING, loss=0.3), 0.1)
    assert run(lossy, 100, "simpy").metrics["error"] > 1e-3
    assert lossy.theory()["limit"] == 1.5 and "limit_error" not in lossy.theory()


def test_weights_that_differ_each_way_do_not_keep_the_sum_when_links_fail():
    turning = (np.eye(4) + np.roll(np.eye(4), 1, axis=1)) / 2
    protocol = Average(weights=turning).bind(network(RING, failure=0.3), 0.1)
    assert run(protocol, 100, "simpy").metrics["error"] > 1e-3
    assert "limit_error" not in protocol.theory()
    assert "does not keep the sum" in protocol.notes()[-1]
    assert "limit" not in Average(weights=2 * turning - np.eye(4)).bind(network(RING), 0.1).theory()


@pytest.mark.parametrize("failure", [netsim.Gossip(), netsim.SharedRisk([[(0, 1), (2, 3)]], IID(0.5))])
def test_links_that_fail_together_keep_what_does_not_need_them_apart(failure):
    together, lossy = (netsim.Network(RING, failure=failure, loss=IID(loss)) for loss in (0.0, 0.2))
    average = Average().bind(together, 0.1)
    assert run(average, 600, "simpy").metrics["error"] < 1e-9
    assert (average.theory()["limit_error"], average.predict(SLOTS)) == (0, {})
    assert "independent of each other" in average.notes()[-1]
    np.testing.assert_allclose(
        bound(together).theory()["covariance"], bound(network(RING)).theory()["covariance"]
    )
    assert bound(lossy).theory()["covariance"] is None
    assert "independent of each other" in bound(lossy).notes()[-1]


def test_the_staleness_of_last_heard_is_that_of_the_newest_value():
    protocol = bound(network(nx.path_graph(2), loss=0.3, delay=10.0), variant="last-heard")
    rng = np.random.default_rng(0)
    # Each of the four pairs is visited once in four slots.
    sent_before = 0.1 + 0.1 * np.cumsum(rng.geometric(0.25, (4000, 80)) * (np.arange(80) > 0), axis=1)
    has_come = (rng.exponential(10, sent_before.shape) < sent_before) & (rng.random(sent_before.shape) > 0.3)
    assert protocol.analysis.staleness == pytest.approx(has_come.argmax(axis=1).mean(), rel=0.1)


@pytest.mark.parametrize(
    ("settings", "left_out"),
    [
        ({"variant": "last-heard", "net": network(failure=0.95)}, {"covariance"}),
        ({"variant": "last-heard", "net": network(failure=0.5), "tau2": 0}, {"covariance", "rate", "curves"}),
        ({"tau2": 0, "b": 1}, {"covariance", "rate", "limit", "limit_error", "curves"}),
        ({"offset": 1}, {"curves"}),
        ({"noise": {"kind": "pareto", "tail": 3}}, {"curves"}),
        ({"a": 0.55 / 0.3}, {"covariance"}),
        ({"net": network(nx.path_graph(16))}, {"covariance"}),
        ({"net": network(failure=0.99)}, {"covariance"}),
    ],
)
def test_steps_outside_the_theory_lose_what_they_break(settings, left_out):
    protocol = bound(**settings)
    claims = protocol.theory() | {"curves": protocol.predict(SLOTS) or None}
    assert {name for name, value in claims.items() if value is None} == left_out


@pytest.mark.parametrize(
    ("settings", "reaches_the_end"),
    [
        ({"net": network(delay=1.0)}, True),
        ({"net": network(failure=0.99)}, True),
        ({"net": network(failure=0.95), "variant": "last-heard"}, False),
        ({"tau2": 0.8}, False),
        ({"a": 1 / 0.3, "initial": 1e5}, True),
        ({"a": 1, "problem": {"kind": "random", "cost_sd": 1e4}}, True),
        ({"sampling": {"kind": "weights", "weights": [[1, 30], [30, 1]]}}, True),
        (
            {"sampling": {"kind": "trajectory", "epsilon": 0.1}, "problem": {"kind": "random", "states": 3}},
            False,
        ),
    ],
)
def test_the_curves_of_qd_are_near_runs_or_absent(settings, reaches_the_end):
    assert_curves_near_runs(bound(**settings), reaches_the_end)


def test_a_curve_of_qd_does_not_depend_on_the_other_slots_that_are_asked_for():
    short, long = (bound().predict(np.array(slots)) for slots in ([500], [500, 10**6]))
    assert [curve[0] for curve in short.values()] == [curve[0] for curve in long.values()]


def crashed(protocol, graph, spoil, slots=12):
    """Runs with node 1 down from the start, and with `spoil` applied to its agent."""
    sim = netsim.Simulation(graph, protocol, slot=0.1, engine="simpy", faults=[netsim.Crash([1], "keep")])
    sim.run(1)
    spoil(sim.agents[1])
    return sim.run(slots)


def test_a_learner_that_is_down_has_no_policy_and_cannot_diverge():
    result = crashed(QDLearning(), RING, lambda agent: agent.q.values.__setitem__(0, np.nan))
    assert result.status == "ok" and np.isfinite(result.metrics["average_error"])
    assert np.isnan(result.details["values"]).any(axis=1).tolist() == [False, True, False, False]
    assert (result.details["policy"] < 0).all(axis=1).tolist() == [False, True, False, False]


def test_a_sampler_that_is_down_is_no_part_of_the_direction():
    result = crashed(SampleUSphere(), RING, lambda agent: agent.sample.__setitem__(0, 9.0))
    assert result.metrics == crashed(SampleUSphere(), RING, lambda agent: None).metrics
    assert result.metrics["norm"] == pytest.approx(np.linalg.norm(result.estimates[[0, 2, 3]]))


def test_the_gains_of_a_controller_that_is_down_do_not_count():
    protocol = ZODPO(problem=Relay(), sphere_rounds=2, cost_rounds=3, step_size=0)
    result = crashed(protocol, RING, lambda agent: agent.gains.__setitem__(0, 1e6))
    assert result.status == "ok"
    assert result.metrics["mean_gradient_squared"] == pytest.approx(result.metrics["gradient_squared"])


def test_a_plant_that_needs_a_crashed_controller_is_not_learning_that_diverged():
    each = [np.diag([1, 0]), np.diag([0, 1])]
    own = [[0], [1]]
    plant = PlantArrays(
        A=1.1 * np.eye(2), B=np.eye(2), Q=each, R=each, observes=own, drives=own, K0=-np.eye(2)
    )
    protocol = ZODPO(problem=plant, radius=0.1, step_size=0, sphere_rounds=2, cost_rounds=3)
    result = crashed(protocol, nx.path_graph(2), lambda agent: None)
    assert (result.status, result.metrics["cost"], result.slots) == ("ok", np.inf, 13)
    assert result.metrics["unstable_episodes"] > 0
