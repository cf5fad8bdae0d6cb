"""ZODPO's `baseline` rule, against its equations in matrix form and against the exact cost."""

import math
from array import array

import networkx as nx
import numpy as np
import pytest
from support import assert_identical
from zodpo_support import OWN, PATH, VARIANTS, W, global_cost_est, on_links, sample_usphere, simulation

import netsim
from protocols.zodpo import HVAC, ZODPO, BaselineDescent, Descent, Learner, PlantArrays, Relay, Tuning

SHORT = {"gradient": "baseline", "sphere_rounds": 4, "cost_rounds": 12}
SCALES = [1, 3, 0.5, 2]


class Oracle:
    """The manual's equations for learners that share eight gains, one entry of each vector to a learner."""

    def __init__(self, sizes, radius, growth):
        self.units = np.array([1, 1, 3, 3, 2, 0.5, 0.5, 0.5])  # SCALES, for the input of each gain
        self.sizes, self.growth = np.array(sizes), growth
        self.owner = np.repeat(range(len(sizes)), sizes)
        self.K, self.r, self.age = np.zeros(8), np.full(len(sizes), radius), 0
        self.b, self.variance, self.surprises = None, 0, []

    def trial(self, D):
        return np.split(self.units * (self.K + self.r[self.owner] * D), [4, 5])

    def step(self, D, mu):
        if self.b is None:
            self.b = mu
            return
        self.surprises.append(e := np.minimum(mu / self.b - 1, 1))
        is_early = len(self.surprises) <= 10
        self.variance = np.square(self.surprises).mean(0) if is_early else 0.9 * self.variance + 0.1 * e**2
        rate = 0.4 * min(len(self.surprises), 100) / 100 / (1 + self.age / 200)
        self.K = self.K - (rate * self.r * e / self.variance**0.5)[self.owner] * D
        self.b = np.minimum(0.9 * self.b + 0.1 * np.minimum(mu, 2 * self.b), 10 * mu)
        distance = np.sqrt(8 / self.sizes * np.bincount(self.owner, self.K**2))
        r = np.maximum(self.r, self.growth * distance)
        self.r, self.age = r, self.age * (self.r / r) ** 2 + 1


# Which messages a live run gets in time is up to the machine, so there every one is lost.
@pytest.mark.parametrize(("engine", "loss"), [("simpy", 0), ("hybrid", 0), ("compiled", 0), ("live", 1)])
def test_whole_iterations_equal_the_matrix_form(engine, loss):
    protocol = ZODPO(problem=OWN, radius=0.02, radius_growth=0.9, radius_scales=SCALES, **SHORT)
    network = netsim.Network(PATH, loss=netsim.IID(loss), delay=netsim.Exponential(mean=1e-9))
    sim = netsim.Simulation(network, protocol, engine=engine, slot=0.001, seed=0)
    agents, central, mixing = Oracle([4, 1, 3], 0.02, 0.9), Oracle([8], 0.02, 0.9), np.eye(3) if loss else W
    for start in range(0, 120 * 16, 16):
        result, slots = sim.run(16), range(start + 4, start + 16)
        D = np.concatenate(sample_usphere([agent.sampler.sample for agent in result.agents], 4, mixing))
        agents.step(D, global_cost_est(agents.trial(D), result.world.key, slots, mixing)[0])
        np.testing.assert_allclose(np.concatenate(result.estimates), agents.units * agents.K, rtol=1e-9)
        D = np.array(result.world.centralised.direction)
        central.step(D, np.array([global_cost_est(central.trial(D), result.world.key, slots)[1]]))
        # One gain passes within 1e-10 of 0, where rounding is no longer relative.
        np.testing.assert_allclose(
            result.world.centralised.gains, central.units * central.K, rtol=1e-9, atol=1e-16
        )
    assert agents.r.max() > 0.02 and central.r > 0.02


def test_with_a_fixed_baseline_and_no_clipping_the_mean_step_is_the_posters():
    """Over the directions ±eᵢ, which have the sphere's first three moments, so that the means are exact."""
    protocol = ZODPO(problem=OWN, radius=1e-3, step_size=1, cost_cap=1e9).bind(netsim.Network(PATH), 0.1)
    (start_cost,), (gradient,) = protocol.objective.evaluate(np.zeros((1, 8)))

    def mean_step(make):
        steps = []
        for D in [*np.eye(8), *-np.eye(8)]:
            descent, trial = make(np.zeros(8), np.ones(8)), np.zeros(8)
            descent.perturb(trial, D)
            descent.step(D, protocol.objective.cost(trial))
            steps.append(descent.gains)
        return np.mean(steps, axis=0)

    def held(gains, scales):
        descent = BaselineDescent(gains, scales, protocol.tuning, 0.0)
        # σ is so large that this one surprise does not move it.
        descent.baseline, descent.variance, descent.surprises = 0.7 * start_cost, 1e12, 10
        return descent

    poster, ours = mean_step(protocol.descent), mean_step(held)
    np.testing.assert_allclose(poster, -gradient, rtol=1e-3)
    np.testing.assert_allclose(ours / np.linalg.norm(ours), poster / np.linalg.norm(poster), rtol=1e-7)


def lone_descent(*costs):
    descent = BaselineDescent(
        array("d", [0.0]), array("d", [1.0]), Tuning(1.0, 0.3, math.inf, 1, 1, 1, 1), 0.0
    )
    for cost in costs:
        descent.step(array("d", [1.0]), cost)
    return descent


@pytest.mark.parametrize("overflow", [math.nan, math.inf, 1e300])
def test_an_unstable_trial_is_one_bounded_step_away(overflow):
    descent = lone_descent(2.0, overflow)
    assert (descent.gains[0], descent.baseline) == pytest.approx((-0.003, 2.2))
    assert 2 <= lone_descent(overflow, 2.0).baseline <= 20


def test_a_stale_baseline_falls_to_ten_times_the_last_cost():
    assert lone_descent(1e6, 2.0).baseline == 20


def test_estimates_that_say_nothing_move_nothing():
    descent = lone_descent(0.0, 2.0, 2.0, -1.0, -math.inf, 0.0)
    assert (descent.gains[0], descent.baseline) == (0, 2)


@pytest.mark.parametrize(("problem", "bound"), [(Relay(), 0.03), (HVAC(zones=4), 0.01)])
def test_default_settings_learn_in_a_thousand_iterations(problem, bound):
    protocol = ZODPO(problem=problem, gradient="baseline", iterations=1000)
    runs = [on_links(protocol, "compiled", seed=seed).run() for seed in range(10)]
    assert all(result.status == "ok" and result.notes == [] for result in runs)
    for name in ("cost", "centralised_cost"):
        assert np.median([result.metrics[name] for result in runs]) <= (1 + bound) * runs[0].theory["optimum"]


def scalars(pole, gain=1.0, price=1.0, **more):
    """Two agents, each with x⁺ = pole·x + gain·u + w and the cost price·x²."""
    each, own = np.array([np.diag([1, 0]), np.diag([0, 1])]), [[0], [1]]
    A, B = pole * np.eye(2), gain * np.eye(2)
    plant = PlantArrays(A=A, B=B, Q=price * each, R=0 * each, observes=own, drives=own, **more)
    return ZODPO(problem=plant, gradient="baseline", iterations=3000)


def test_a_users_plant_needs_no_setting_whatever_its_units_or_its_margin():
    plain, rescaled = (
        on_links(protocol, "compiled", topology=nx.path_graph(2)).run()
        for protocol in (scalars(0.95), scalars(0.95, gain=2**-10, price=2**20))
    )
    assert plain.details["settings"]["radius"] < 0.05 / 2
    np.testing.assert_allclose(plain.estimates, -0.95, atol=0.05)
    np.testing.assert_allclose(rescaled.estimates, 2**10 * plain.estimates, rtol=1e-9)


def test_trials_are_stable_at_twice_the_radius_where_the_cost_gives_no_warning():
    """The first agent's state costs next to nothing, and its gain has 0.01 of room."""
    protocol = scalars(np.array([0.99, 0.5]), price=np.array([1e-6, 1])[:, None, None])
    settings = simulation(protocol, nx.path_graph(2)).run(1).details["settings"]
    assert 0.01 / 4 < settings["radius"] * (settings["radius_scales"] or [1])[0] < 0.01 / 2


@pytest.mark.parametrize("weak", [1e-2, 1e-6])
def test_agents_whose_inputs_have_unlike_units_all_learn(weak):
    protocol = scalars(0.8, gain=np.array([1, weak]))
    result = on_links(protocol, "compiled", topology=nx.path_graph(2)).run()
    for gains in (result.estimates.ravel(), result.world.centralised.gains):
        np.testing.assert_allclose(gains, [-0.8, -0.8 / weak], rtol=0.1)
    again = ZODPO(
        problem=protocol.problem, gradient="baseline", iterations=3000, **result.details["settings"]
    )
    assert_identical(result, on_links(again, "compiled", topology=nx.path_graph(2)).run())


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"radius": 1, "radius_scales": [1, 2]}, "each of the 4"),
        ({"radius_scales": [1] * 4}, "give that too"),
    ],
)
def test_scales_need_a_radius_and_an_entry_for_each_input(given, cause):
    with pytest.raises(netsim.InputError, match=f"radius_scales: .*{cause}"):
        simulation(ZODPO(problem=Relay(), **SHORT, **given))


def test_no_note_appeals_to_the_posters_theorem():
    (note,) = simulation(ZODPO(problem=Relay(), radius=1, **SHORT)).run(1).notes
    assert "too large for K₀" in note and "theorem" not in note


@pytest.mark.parametrize("protocol", [scalars(0.5, gain=0), scalars(0.5, noise=np.zeros((2, 2)))])
def test_a_cost_that_gives_no_scale_needs_a_radius(protocol):
    with pytest.raises(netsim.InputError, match="radius: this is required"):
        protocol.bind(netsim.Network(nx.path_graph(2)), 0.1)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_way_of_averaging_learns_on_lossy_links(variant):
    """On simpy, which spares a compilation for each. With no messages the cost does not fall."""
    protocol = ZODPO(problem=Relay(), variant=variant, iterations=400, centralised=False, **SHORT)
    result = on_links(protocol, "simpy", loss=0.3, delay=0.03).run()
    assert result.metrics["error"] < result.history["error"].iloc[0] / 2


def test_the_engines_agree_through_crashes():
    faults = [netsim.Crash([1], at=5, until=30.05), netsim.Crash([2], "keep", at=15, until=17)]
    protocol = ZODPO(problem=Relay(), variant="flow-updating", iterations=30, **SHORT)
    runs = [on_links(protocol, e, loss=0.3, delay=0.2, faults=faults).run() for e in ("simpy", "compiled")]
    assert_identical(*runs)


def test_a_setting_of_the_other_rule_is_reported_and_has_no_effect():
    plain, given = (
        simulation(ZODPO(problem=Relay(), **SHORT, **more)).run(80)
        for more in ({}, {"step_size": 1, "cost_cap": 1})
    )
    np.testing.assert_array_equal(plain.estimates, given.estimates)
    assert given.notes == ['Only gradient = "paper" uses step_size and cost_cap, so this run does not.']
    assert given.details["settings"].keys() == {
        *("radius", "relative_step", "radius_growth", "radius_scales", "sphere_rounds", "cost_rounds")
    }
    assert "uses relative_step" in simulation(ZODPO(problem=Relay(), relative_step=1)).run(1).notes[0]


def test_a_users_rule_moves_the_agents_and_the_centralised_learner():
    class Creeping(Descent):
        def step(self, direction, cost):
            self.move(np.ones(len(direction)), 0.01)

    class Named(Learner):
        def __init__(self, node, averager, descent, name):
            super().__init__(node, averager, descent)
            self.name = name

    class Own(ZODPO):
        def descent(self, gains, scales):
            return Creeping(gains, scales, self.tuning)

        def agent(self, node):
            return self.learner(Named, node, "mine")

    result = simulation(Own(problem=Relay(), iterations=3)).run()
    np.testing.assert_allclose([*result.estimates.ravel(), *result.world.centralised.gains], -0.18)
    assert result.agents[0].name == "mine"
