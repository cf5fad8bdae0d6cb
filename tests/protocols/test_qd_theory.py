"""Theorem 1 by Monte Carlo, and the notes. benchmarks/qd_theorem.py has the longer runs."""

import networkx as nx
import numpy as np
import pytest
from qd_support import bound, network, run
from scipy.linalg import null_space

import netsim
from protocols import link_theory


@pytest.mark.parametrize(("gain", "rate"), [(0.25, 0.25), (2.0, 0.5)])
def test_the_rate_of_14_on_both_sides_of_one_half(gain, rate):
    protocol = bound(network(failure=0.5), a=gain / 0.3)
    histories = [run(protocol, 100_000, replication=k).history for k in range(20)]
    slots, errors = histories[0].slot, np.mean([each.average_error for each in histories], axis=0)
    late = slots >= 5_000
    assert protocol.theory()["rate"] == pytest.approx(rate)
    assert -np.polyfit(np.log(slots[late]), np.log(errors[late]), 1)[0] == pytest.approx(rate, abs=0.08)
    assert errors[-1] == pytest.approx(protocol.predict(np.array([100_000]))["average_error"][0], rel=0.3)


def test_the_network_average_has_the_covariance_of_15():
    protocol, slots = bound(network(failure=0.2, loss=0.3)), 10_000
    ends = [run(protocol, slots, replication=k, record_every=1e4).estimates for k in range(300)]
    errors = np.sqrt(slots) * (np.mean(ends, axis=1) - protocol.truth())
    whitened = np.linalg.solve(np.linalg.cholesky(protocol.theory()["covariance"]), errors.T)
    # Each entry has a standard error of at most √(2/300) = 0.08.
    np.testing.assert_allclose(whitened @ whitened.T / 300, np.eye(4), atol=0.3)


def test_under_unequal_delivery_paper_is_wrong_as_predicted_and_last_heard_is_right():
    net = network(nx.path_graph(8), loss=0.1, back_loss=0.4)
    paper, last_heard = (run(bound(net, variant=variant), 500_000) for variant in ("paper", "last-heard"))
    shares = (0.6 / 0.9) ** np.arange(8)
    mdp = paper.protocol.mdp
    np.testing.assert_allclose(paper.theory["limit"], mdp.solve(shares @ mdp.cost / shares.sum()))
    np.testing.assert_allclose(paper.estimates, np.tile(paper.theory["limit"], (8, 1)), rtol=0.005)
    assert paper.theory["limit_error"] > 0.03
    assert "predicted_error" not in paper.theory, "a limit is not the error at the end of a run"
    assert "wrong Q" in paper.notes[-1]
    assert last_heard.theory["limit_error"] == 0
    assert last_heard.metrics["error"] < 0.005


def test_no_law_near_the_optimal_one_has_a_smaller_trace():
    problem = {"kind": "random", "states": 3, "actions": 2}
    best = bound(problem=problem, sampling={"kind": "optimal"})
    least = np.trace(best.theory()["covariance"])
    assert least < np.trace(bound(problem=problem).theory()["covariance"])
    for nudge in np.random.default_rng(0).normal(1, 0.02, (20, 6)):
        other = bound(
            problem=problem, sampling={"kind": "weights", "weights": (best.law * nudge).reshape(3, 2)}
        )
        assert least < np.trace(other.theory()["covariance"])


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"sampling": {"kind": "weights", "weights": [[1, 0], [1, 1]]}}, "never draws 1 of the pairs"),
        ({"sampling": {"kind": "trajectory", "epsilon": 0}}, "may stop visiting"),
        ({"noise": {"kind": "student", "tail": 2}}, "no variance"),
        ({"noise": {"kind": "student", "tail": 2.1}}, "needs 0 < tau2 <"),
        ({"noise": {"kind": "student", "tail": 3}}, "No curves are predicted"),
        ({"a": 0.55 / 0.3}, "leaves out the covariance J"),
        ({"tau1": 0.8}, "tau1 = 0.8"),
        ({"tau2": 1}, "not below tau1"),
        ({"a": 1}, "a(1−γ) is 0.3"),
        ({"offset": 1}, "not convex"),
        ({"problem": {"kind": "random", "states": 1_000}}, "too large"),
        ({"problem": {"kind": "random", "max_cost": 0}}, "not unique"),
        ({"net": network(delay=0.1)}, "36.8% of delivered messages"),
        ({"net": network(delay=10), "variant": "last-heard"}, "Stale values"),
        ({"net": netsim.Network(nx.path_graph(3), failure=netsim.Markov(0.5, mean_down=5))}, "not i.i.d."),
        ({"net": network(nx.empty_graph(3))}, "each component"),
    ],
)
def test_a_note_names_each_broken_assumption(settings, words):
    protocol = bound(**settings)
    assert words in " ".join(protocol.notes())
    assert {"lambda2", "late_share", "rate", "covariance", "limit", "limit_error"} <= protocol.theory().keys()
    assert all(len(curve) == 3 for curve in protocol.predict(np.array([0, 10, 10**6])).values())


def test_a_scenario_within_the_assumptions_has_no_notes():
    protocol = bound(network(failure=0.5))
    assert protocol.notes() == []
    assert protocol.theory()["lambda2"] == pytest.approx(2.0)


def test_the_left_null_vector_agrees_with_a_dense_solver():
    topology = netsim.Network(nx.petersen_graph()).topology
    weights = np.random.default_rng(0).random(topology.arcs) * (topology.sources != 3)
    heard = topology.adjacency(weights).toarray().T
    expected = null_space((np.diag(heard.sum(axis=1)) - heard).T)[:, 0]
    found = link_theory.left_null_vector(topology, weights)
    np.testing.assert_allclose(found, expected / expected.sum(), atol=1e-12)
    assert link_theory.left_null_vector(topology, 0.0) is None
