"""The plants and their exact costs, against published figures, SciPy and python-control."""

from array import array

import control
import networkx as nx
import numpy as np
import pytest
from scipy import linalg, sparse

import netsim
from netsim.network import generators
from protocols.zodpo import HVAC, ZODPO, GlobalCostEst, PlantArrays, PlantFile, Relay
from protocols.zodpo.stability import STABLE, UNSTABLE, StabilityTest

PAIR = netsim.Network(generators.path(nodes=2))
ARRAYS = {
    "A": np.array([[0.5, 1.5, 0], [0, 0.3, 0.2], [0.05, 0, 0.4]]),
    "B": np.array([[1.0, 0], [0.3, 0.5], [0, 1]]),
    "Q": np.array([np.diag([1.0, 1, 0]), [[1, 0, 0.5], [0, 0, 0], [0.5, 0, 1]]]),
    "R": np.array([np.diag([0.2, 0]), np.diag([0.1, 0.3])]),
    "noise": np.array([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 0.5]]),
    "observes": np.array([[True, True, False], [False, False, True]]),
    "drives": np.array([[0], [1]]),
    "K0": np.array([[-0.1, 0.1, 0], [0, 0, 0.05]]),
}
AFFINE = {"drift": [1, 0, -1], "target": [2, 1, 0], "b0": [0.5, 0]}


def shipped(problem, slot=None):
    protocol = ZODPO(problem=problem)
    return protocol.bind(netsim.Network(protocol.default_topology()), slot or protocol.default_slot())


def own(**changes):
    return ZODPO(problem=PlantArrays(**ARRAYS | changes), radius=0.05, step_size=1e-6).bind(PAIR, 1.0)


@pytest.mark.parametrize(
    ("problem", "slot", "start", "optimum", "lqr"),
    [
        (HVAC(zones=4), 60, 110.40, 1.11508, 1.11261),
        (HVAC(zones=20), 40, 81.01, 0.80976, 0.80843),
        (Relay(), 0.1, 2.2909, 1.07410, 1.07410),
    ],
)
def test_the_shipped_plants_have_their_known_costs(problem, slot, start, optimum, lqr):
    protocol = shipped(problem)
    theory = protocol.theory()
    assert protocol.slot == slot
    assert theory["start_cost"] == pytest.approx(start, rel=5e-5)
    assert (theory["optimum"], theory["lqr_cost"]) == pytest.approx((optimum, lqr), abs=5e-6)


def test_the_lqr_bound_matches_python_control():
    _, P, _ = control.dlqr(ARRAYS["A"], ARRAYS["B"], ARRAYS["Q"].mean(0), ARRAYS["R"].mean(0))
    theory = own().theory()
    assert theory["lqr_cost"] == pytest.approx(np.trace(P @ ARRAYS["noise"]), rel=1e-10)
    assert theory["lqr_cost"] < theory["optimum"] < theory["start_cost"]

    # The building adds the least cost of holding its mean temperatures, where u = (I + L)x − 30 − π.
    leaks, identity = np.eye(4) + nx.laplacian_matrix(nx.grid_2d_graph(2, 2)).toarray(), np.eye(4)
    _, P, _ = control.dlqr(identity - 0.3 * leaks, 0.3 * identity, identity / 4, 0.01 * identity / 4)
    holding = np.linalg.lstsq(np.vstack([identity, 0.1 * leaks]), np.r_[[22] * 4, 0.1 * np.arange(31, 35)])[1]
    expected = np.trace(P) * 2.5**2 * 60 / 200**2 + holding.item() / 4
    assert shipped(HVAC()).theory()["lqr_cost"] == pytest.approx(expected, rel=1e-10)


def test_with_full_observation_the_best_controller_is_the_lqr():
    theory = own(observes=[[0, 1, 2]] * 2, **AFFINE).theory()
    assert theory["optimum"] == pytest.approx(theory["lqr_cost"], rel=1e-8)


def test_the_cost_solves_the_lyapunov_equation():
    K = ARRAYS["K0"]
    covariance = linalg.solve_discrete_lyapunov(ARRAYS["A"] + ARRAYS["B"] @ K, ARRAYS["noise"])
    expected = np.trace((ARRAYS["Q"].mean(0) + K.T @ ARRAYS["R"].mean(0) @ K) @ covariance)
    assert own().start_cost == pytest.approx(expected, rel=1e-12)


def test_the_gradient_matches_finite_differences():
    protocol = own(**AFFINE)
    objective, gains = protocol.objective, protocol.plant.start
    slopes = [(objective.cost(gains + h) - objective.cost(gains - h)) / 2e-6 for h in 1e-6 * np.eye(5)]
    np.testing.assert_allclose(objective.evaluate(gains[None])[1][0], slopes, rtol=1e-6)


def test_a_long_episode_costs_what_the_model_says():
    protocol = GlobalCostEst(problem=PlantArrays(**ARRAYS | AFFINE))
    runs = [netsim.Simulation(PAIR, protocol, seed=seed, engine="simpy").run(3000) for seed in range(10)]
    costs = [result.metrics["measured_cost"] for result in runs]
    assert abs(np.mean(costs) - runs[0].truth.item()) < 4 * np.std(costs, ddof=1) / np.sqrt(10)
    factor = runs[0].protocol.plant.noise_factor.toarray()
    np.testing.assert_allclose(factor @ factor.T, ARRAYS["noise"], atol=1e-14)


def test_every_test_of_stability_agrees_with_the_eigenvalues():
    protocol = own()
    test, verdicts = StabilityTest(protocol.plant), []
    for gains in 0.6 * np.random.default_rng(0).standard_normal((200, 3)):
        K = np.array([[gains[0], gains[1], 0], [0, 0, gains[2]]])
        verdicts.append(stable := np.abs(np.linalg.eigvals(ARRAYS["A"] + ARRAYS["B"] @ K)).max() < 1)
        assert test.verdict(array("d", gains)) == (STABLE if stable else UNSTABLE)
        assert protocol.plant.is_stable(gains) == stable == np.isfinite(protocol.objective.cost(gains))
    assert 20 < sum(verdicts) < 180


def test_a_file_and_sparse_matrices_give_the_same_plant(tmp_path):
    np.savez(tmp_path / "plant.npz", **ARRAYS)
    thin = {
        "A": sparse.csr_array(ARRAYS["A"]),
        "Q": [*map(sparse.coo_array, ARRAYS["Q"])],
        "observes": [[0, 1], [2]],
    }
    problems = PlantFile(file=tmp_path / "plant.npz"), PlantArrays(**ARRAYS | thin)
    first, second = (netsim.Simulation(PAIR, GlobalCostEst(problem=each)).run(20) for each in problems)
    np.testing.assert_array_equal(first.estimates, second.estimates)


def test_any_graph_is_a_floor_plan():
    protocol = shipped(HVAC(floor_plan=nx.star_graph(6), heat=2))
    leaks = np.eye(7) + nx.laplacian_matrix(nx.star_graph(6)).toarray()
    assert protocol.slot == 28
    np.testing.assert_allclose(protocol.plant.A.toarray(), np.eye(7) - 28 / 200 * leaks, atol=1e-15)
    assert protocol.tuning.cost_cap == pytest.approx(50 * protocol.start_cost)


def test_a_slot_that_makes_the_building_unstable_is_refused():
    with pytest.raises(netsim.InputError, match=r"60 s makes this one unstable\. Use a slot below 46\.41 s"):
        shipped(HVAC(zones=20), slot=60)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"K0": [[0.6, 0, 0], [0, 0, 0]]}, "K₀ does not stabilise"),
        ({"K0": [[0, 0, 0.1], [0, 0, 0]]}, r"K0\[0, 2\] must be 0"),
        ({"A": np.ones((3, 2))}, "problem.A: should be square"),
        ({"B": np.ones((2, 2))}, r"problem.B: should have shape \(3, 2\)"),
        ({"Q": ARRAYS["Q"][:1]}, "network's 2 nodes, but has 1"),
        ({"R": -ARRAYS["R"]}, r"problem.R\[0\]: should be positive semidefinite"),
        ({"noise": np.triu(np.ones((3, 3)))}, "symmetric"),
        ({"observes": [[0], [3]]}, "from 0 to 2"),
        ({"drives": [[0], [0]]}, "more than one agent"),
        ({"drives": np.eye(2, dtype=int)}, "mask or lists"),
        ({"x0": [0, np.inf, 0]}, "not finite"),
    ],
)
def test_a_bad_plant_is_refused(changes, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        own(**changes)


def test_a_users_plant_needs_its_own_step_sizes():
    with pytest.raises(netsim.InputError, match="radius: this is required"):
        ZODPO(problem=PlantArrays(**ARRAYS)).bind(PAIR, 1.0)
