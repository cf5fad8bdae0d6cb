"""The handlers and the world of QD-learning."""

import json

import networkx as nx
import numpy as np
import pytest
from qd_support import bound, network, run
from scipy import stats
from support import assert_balanced, assert_identical

import netsim

VARIANTS = ["paper", "last-heard", "tracking"]
BAD = {"failure": 0.2, "loss": 0.2, "duplicate": 0.3, "delay": 0.15}


@pytest.mark.parametrize("variant", ["paper", "last-heard"])
def test_handlers_reproduce_equation_10_in_matrix_form(variant):
    problem = {"kind": "random", "states": 3, "actions": 2, "gamma": 0.8}
    weights = {"a": 1.5, "offset": 1, "b": 0.1, "tau2": 0.2}
    protocol = bound(network(nx.wheel_graph(6), **BAD), variant=variant, problem=problem, **weights)
    sim = netsim.Simulation(protocol.network, protocol, engine="simpy", trace=True)
    samples = []
    for _ in range(200):
        result = sim.run(1)
        samples.append((*result.world.sample[:2], np.array(result.world.costs)))
    trace = result.trace.assign(ns=(result.trace.time * 1e9).round().astype(int))
    sent = trace[trace.event.isin(["send", "duplicate"])].set_index("message").ns // 10**8
    arrivals = trace[trace.event == "deliver"]
    arrivals = arrivals.assign(sent=arrivals.message.map(sent), slot=(arrivals.ns - 1) // 10**8)

    q, central, visits, past = np.zeros((6, 6)), np.zeros(6), np.zeros(6), []
    newest = np.full((6, 6, 6), -1)
    for slot, (pair, successor, costs) in enumerate(samples):
        past.append(q[:, pair].copy())
        for row in arrivals[arrivals.slot == slot].itertuples():
            place = samples[row.sent][0], row.target, row.source
            newest[place] = max(newest[place], row.sent)
        if variant == "paper":
            adjacency = 1.0 * (newest[pair] == slot)
            consensus = (np.diag(adjacency.sum(axis=1)) - adjacency) @ q[:, pair]
        else:
            heard = np.array(past)[newest[pair], np.arange(6)]
            consensus = ((newest[pair] >= 0) * (q[:, [pair]] - heard)).sum(axis=1)
        visits[pair] += 1
        alpha, beta = 1.5 / visits[pair], 0.1 / visits[pair] ** 0.2
        innovation = costs + 0.8 * q.reshape(6, 3, 2)[:, successor].min(axis=1) - q[:, pair]
        q[:, pair] += alpha * innovation - beta * consensus
        central[pair] += alpha * (costs.mean() + 0.8 * central.reshape(3, 2)[successor].min() - central[pair])
    assert min(result.messages.late, result.messages.duplicated, result.messages.dropped["loss"]) > 100
    np.testing.assert_allclose(result.estimates, q, rtol=1e-12)
    np.testing.assert_allclose(result.details["centralised_q"], central, rtol=1e-12)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"problem": {"kind": "building"}, "sampling": {"kind": "trajectory", "guide": 1, "restart": 0.1}},
        {
            "noise": {"kind": "student", "tail": 1.5},
            "tau1": 0.7,
            "sampling": {"kind": "trajectory", "guide": "centralised"},
        },
        {"noise": {"kind": "pareto"}, "sampling": {"kind": "optimal"}},
        {"b": 1e6},
    ],
)
def test_engines_are_bit_identical_through_crashes_and_divergence(variant, settings):
    protocol = bound(network(**BAD), variant=variant, **settings)
    faults = [netsim.Crash([1], at=2.03, until=5.07), netsim.Crash([2], "keep", at=3.05, until=4.05)]
    slow, fast = (run(protocol, 600, engine, faults=faults) for engine in ("simpy", "compiled"))
    assert_identical(slow, fast)
    assert_balanced(fast)
    np.testing.assert_equal(slow.details, fast.details)
    assert fast.messages.dropped["crash"] > 0
    assert fast.status == ("diverged" if "b" in settings and variant != "tracking" else "ok")
    json.dumps(fast.to_json(), allow_nan=False)


@pytest.mark.parametrize("variant", VARIANTS)
def test_with_every_message_lost_each_agent_learns_its_own_cost(variant):
    protocol = bound(network(loss=1.0), variant=variant)
    result = run(protocol, 100_000)
    own = np.array([protocol.mdp.solve(cost) for cost in protocol.mdp.cost])
    assert np.abs(result.estimates - own).max() < 0.01 * own.max() < np.abs(own - result.truth).max()
    assert result.metrics["centralised_error"] < 0.005
    assert (result.theory["lambda2"], result.theory["limit"]) == (0, None)
    assert "not connected in the mean" in result.notes[0]


def test_the_worst_agent_on_geant_nears_q_star():
    topology = netsim.Network("topozoo/Geant2012").topology
    result = run(bound(network(nx.Graph(topology.edges.tolist()), failure=0.5)), 100_000)
    assert result.metrics["error"] < 0.025
    assert (result.details["policy"] == result.details["optimal_policy"]).all()
    predicted = result.protocol.predict(np.array([100_000]))["error"][0]
    assert result.metrics["error"] == pytest.approx(predicted, rel=0.25)


@pytest.mark.parametrize("variant", VARIANTS)
def test_an_agent_that_lost_its_memory_recovers(variant):
    sim = netsim.Simulation(network(), bound(variant=variant), engine="compiled")
    sim.run(5_000)
    sim.crash(0)
    assert sim.run(100).metrics["average_error"] < 0.2
    sim.restart(0)
    assert sim.run(1).metrics["error"] > 0.9
    assert sim.run(200_000).metrics["error"] < 0.005


def test_the_network_leaves_the_samples_alone():
    ideal, bad = (run(bound(net), 2_000) for net in (network(), network(**BAD)))
    assert ideal.history.centralised_error.equals(bad.history.centralised_error)


@pytest.mark.parametrize(("guide", "variant"), [(0, "paper"), ("centralised", "paper"), (0, "tracking")])
def test_a_trajectory_learns_the_building_and_never_takes_a_forbidden_action(guide, variant):
    sampling = {"kind": "trajectory", "epsilon": 0.5, "restart": 0.1, "guide": guide}
    protocol = bound(problem={"kind": "building"}, sampling=sampling, variant=variant)
    result = run(protocol, 400_000)
    assert np.flatnonzero(result.details["visits"] == 0).tolist() == [0, 20]
    assert np.isinf(result.estimates[:, [0, 20]]).all()
    assert result.metrics["error"] < 0.03
    assert result.details["optimal_policy"][[0, -1]].tolist() == [2, 0]


@pytest.mark.parametrize(("guide", "variant"), [(0, "paper"), ("centralised", "paper"), (0, "tracking")])
def test_a_trajectory_visits_pairs_as_theory_says_once_the_policy_is_learnt(guide, variant):
    protocol = bound(variant=variant, sampling={"kind": "trajectory", "restart": 0.1, "guide": guide})
    sim = netsim.Simulation(protocol.network, protocol, engine="compiled")
    early, late = (sim.run(200_000).details["visits"] for _ in range(2))
    np.testing.assert_allclose((late - early) / 200_000, protocol.analysis.law, atol=0.005)


def test_pairs_are_drawn_by_their_weights():
    result = run(bound(sampling={"kind": "weights", "weights": [[1, 0], [3, 4]]}), 40_000)
    visits = result.details["visits"]
    assert visits[1] == 0
    assert stats.chisquare(visits[[0, 2, 3]], [5_000, 15_000, 20_000]).pvalue > 0.001


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        ({"kind": "gaussian"}, stats.norm()),
        ({"kind": "student", "tail": 3}, stats.t(3)),
        ({"kind": "pareto", "tail": 3}, stats.pareto(3)),
    ],
)
def test_costs_have_the_stated_law_mean_and_sd(noise, law):
    protocol = bound(noise=noise)
    costs = protocol.world().model.costs
    draws = np.array([costs.draw(2, 1, 7, slot) for slot in range(10_000)])
    standard = (draws - protocol.mdp.cost[1, 2]) / 40**0.5
    assert stats.kstest(law.mean() + law.std() * standard, law.cdf).pvalue > 0.001
