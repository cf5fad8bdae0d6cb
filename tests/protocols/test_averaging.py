"""The four ways of averaging, against matrix forms and against what theory says of them."""

import networkx as nx
import numpy as np
import pytest
from support import assert_balanced, assert_identical

import netsim
from netsim.network import generators
from protocols.averaging import Average
from protocols.zodpo import HVAC

VARIANTS = ["paper", "last-heard", "push-sum", "flow-updating"]
GRAPH = nx.lollipop_graph(4, 3)
VALUES = np.array([3.0, -1, 4, 1, 5, 9, 2])
ADJACENCY = nx.to_numpy_array(GRAPH)
DEGREES = ADJACENCY.sum(axis=1)
METROPOLIS = ADJACENCY / (1 + np.maximum.outer(DEGREES, DEGREES))
METROPOLIS += np.diag(1 - METROPOLIS.sum(axis=1))


def run(variant, slots, *, engine="simpy", seed=0, faults=(), weights=None, **links):
    protocol = Average(variant=variant, values=VALUES, weights=weights)
    network = netsim.Network(GRAPH, **links)
    return netsim.Simulation(network, protocol, slot=1, seed=seed, engine=engine, faults=faults).run(slots)


def unequal_building():
    walls = HVAC(zones=20).default_topology()
    upward = [netsim.Link(*edge, one_way=True, loss=netsim.IID(0.1)) for edge in walls.edges.tolist()]
    return netsim.Network(walls, loss=netsim.IID(0.5), links=upward)


@pytest.mark.parametrize("variant", ["paper", "last-heard"])
def test_an_ideal_round_multiplies_by_metropolis_weights(variant):
    expected = np.linalg.matrix_power(METROPOLIS, 9) @ VALUES
    np.testing.assert_allclose(run(variant, 9).estimates.ravel(), expected, rtol=1e-12)


def test_push_sum_is_a_ratio_of_two_column_stochastic_iterations():
    spread = np.linalg.matrix_power((ADJACENCY + np.eye(7)) / (DEGREES + 1), 9)
    np.testing.assert_allclose(
        run("push-sum", 9).estimates.ravel(), spread @ VALUES / spread.sum(1), rtol=1e-12
    )


def test_flow_updating_equals_its_matrix_form():
    y, flows = VALUES, np.zeros((7, 7))
    for _ in range(9):
        heard, flows = ADJACENCY * y, -flows.T
        y = (VALUES - flows.sum(1) + heard.sum(1)) / (DEGREES + 1)
        flows = flows + ADJACENCY * y[:, None] - heard
    np.testing.assert_allclose(run("flow-updating", 9).estimates.ravel(), y, rtol=1e-12)


def test_a_users_weights_may_be_asymmetric_and_come_from_a_file(tmp_path):
    W = METROPOLIS.copy()
    W[[0, 1, 2], [1, 2, 0]] += 0.1
    W[[0, 1, 2], [0, 1, 2]] -= 0.1
    np.savez(tmp_path / "w.npz", W=W)
    for weights in (W, str(tmp_path / "w.npz")):
        result = run("paper", 5, weights=weights)
        np.testing.assert_allclose(
            result.estimates.ravel(), np.linalg.matrix_power(W, 5) @ VALUES, rtol=1e-12
        )
        assert result.theory["rho_w"] == pytest.approx(np.linalg.norm(W - 1 / 7, 2))


def test_failure_alone_keeps_the_sum():
    result = run("paper", 30, failure=netsim.IID(0.5))
    assert result.messages.dropped["failure"] > 0
    assert result.estimates.sum() == pytest.approx(VALUES.sum(), rel=1e-14)
    assert result.notes == []


@pytest.mark.parametrize("variant", VARIANTS)
def test_with_every_message_lost_each_agent_keeps_its_value(variant):
    result = run(variant, 1200, loss=netsim.IID(1))
    assert result.status == "ok"
    np.testing.assert_allclose(result.estimates.ravel(), VALUES, rtol=1e-12)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_duplicate_counts_once(variant):
    doubled = run(variant, 9, duplicate=netsim.IID(1))
    assert doubled.messages.duplicated == doubled.messages.sent
    np.testing.assert_array_equal(doubled.estimates, run(variant, 9).estimates)


@pytest.mark.parametrize("variant", ["push-sum", "flow-updating"])
@pytest.mark.parametrize("memory", ["lose", "keep"])
def test_the_true_average_is_reached_after_faults_heal(variant, memory):
    faults = [
        netsim.Partition([[5, 6]], at=3, until=400),
        netsim.Crash([3], memory, at=10.5, until=60),
        netsim.Crash([0, 6], memory, at=450, until=470),
    ]
    result = run(variant, 2500, faults=faults, loss=netsim.IID(0.3), delay=netsim.Exponential(mean=2))
    assert result.messages.dropped["crash"] > 0 and result.messages.dropped["cut"] > 0
    assert result.metrics["error"] < 1e-8


def test_paper_lands_where_unequal_delivery_predicts_and_the_robust_variants_do_not():
    def settle(variant, seed):
        protocol = Average(variant=variant, values=range(1, 21))
        return netsim.Simulation(unequal_building(), protocol, seed=seed, engine="simpy").run(300)

    runs = [settle("paper", seed) for seed in range(12)]
    limits, theory = [result.estimates.mean() for result in runs], runs[0].theory
    assert theory["limit_error"] == pytest.approx(0.302, abs=5e-4)
    assert abs(np.mean(limits) - theory["limit"]) < 3 * np.std(limits, ddof=1) / np.sqrt(12)
    assert any("weighted average" in note for note in runs[0].notes)
    for variant in ("push-sum", "flow-updating"):
        assert settle(variant, 0).metrics["error"] < 0.01


def test_late_messages_stop_paper_alone():
    late = {variant: run(variant, 3000, delay=netsim.Constant(5.5)) for variant in VARIANTS}
    paper = late.pop("paper")
    np.testing.assert_array_equal(paper.estimates.ravel(), VALUES)
    assert (paper.theory["late_share"], paper.theory["lambda2"]) == (1, 0)
    assert all(result.metrics["disagreement"] < 1e-6 for result in late.values())


def test_the_predicted_curves_are_exact_on_an_ideal_network():
    result = run("paper", 100)
    predicted = result.protocol.predict(result.history["slot"].to_numpy())
    for name in ("error", "disagreement"):
        np.testing.assert_allclose(predicted[name], result.history[name], rtol=1e-8)


def test_rho_w_of_large_networks_matches_closed_forms():
    def rho(topology):
        return Average().bind(netsim.Network(topology), 1.0).theory()["rho_w"]

    assert rho(generators.ring(nodes=2000)) == pytest.approx(
        (1 + 2 * np.cos(2 * np.pi / 2000)) / 3, abs=1e-12
    )
    assert rho(generators.star(nodes=1000)) == pytest.approx(1 - 1 / 1000, abs=1e-7)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_engines_agree(variant):
    links = {"failure": netsim.IID(0.2), "loss": netsim.IID(0.2), "delay": netsim.Exponential(mean=0.7)}
    faults = [netsim.Crash([3], at=5, until=9)]
    results = [run(variant, 40, engine=engine, faults=faults, **links) for engine in ("simpy", "compiled")]
    assert_identical(*results)
    assert_balanced(results[1])


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"values": [1, 2]}, "values: should be a list of 7 numbers"),
        ({"values": ["a"] * 7}, "values: should hold real numbers"),
        ({"values": [np.nan] * 7}, "not finite"),
        ({"weights": np.eye(3)}, r"weights: should have shape \(7, 7\)"),
        ({"weights": np.full((7, 7), 1 / 7)}, "no link"),
        ({"weights": 2 * METROPOLIS - np.eye(7)}, "negative"),
        ({"weights": ADJACENCY / DEGREES[:, None]}, "column 0 sums to"),
        ({"weights": METROPOLIS, "variant": "push-sum"}, "does not use W"),
    ],
)
def test_bad_settings_are_refused(settings, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        netsim.Simulation(netsim.Network(GRAPH), Average(**settings))
