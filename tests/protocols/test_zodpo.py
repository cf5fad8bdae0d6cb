"""ZODPO and its subroutines, against the poster's equations in matrix form."""

import numpy as np
import pytest
from scipy import stats
from support import assert_balanced, assert_identical
from zodpo_support import OWN, PATH, TUNING, VARIANTS, global_cost_est, on_links, sample_usphere, simulation

import netsim
from netsim.network import generators
from protocols.zodpo import HVAC, ZODPO, GlobalCostEst, Relay, SampleUSphere


def test_sample_usphere_equals_the_poster():
    result = simulation(SampleUSphere(size=[4, 1, 3]), PATH).run(5)
    expected = sample_usphere([agent.sample for agent in result.agents], 5)
    np.testing.assert_allclose(np.concatenate(result.estimates), np.concatenate(expected), rtol=1e-12)


def test_the_joint_direction_is_uniform_on_the_sphere():
    protocol, triangle = SampleUSphere(size=[2, 1, 2]), generators.ring(nodes=3)
    D = np.array(
        [np.concatenate(simulation(protocol, triangle, seed=s).run(1).estimates) for s in range(500)]
    )
    np.testing.assert_allclose(np.linalg.norm(D, axis=1), 1, rtol=1e-12)
    # On the sphere in five dimensions, (1 + D·v)/2 is Beta(2, 2) for every unit vector v.
    for axis in [*np.eye(5), np.ones(5) / np.sqrt(5)]:
        assert stats.kstest((1 + D @ axis) / 2, stats.beta(2, 2).cdf).pvalue > 1e-3


def test_global_cost_est_equals_the_poster():
    gains = [[0.1, -0.1, 0.05, 0.0], [0.2], [0.0, 0.1, -0.05]]
    result = simulation(GlobalCostEst(problem=OWN, gains=gains), PATH).run(25)
    mu, mean = global_cost_est(gains, result.world.key, range(25))
    np.testing.assert_allclose(result.estimates.ravel(), mu, rtol=1e-12)
    assert result.metrics["measured_cost"] == pytest.approx(mean, rel=1e-12)


@pytest.mark.parametrize("cap", [1e3, 5.0])
def test_whole_iterations_equal_the_poster(cap):
    sim = simulation(ZODPO(problem=OWN, **TUNING | {"cost_cap": cap}), PATH)
    K, central = [np.zeros(size) for size in (4, 1, 3)], np.zeros(8)
    for start in (0, 16, 32):
        result, slots = sim.run(16), range(start + 4, start + 16)
        key = result.world.key
        D = sample_usphere([agent.sampler.sample for agent in result.agents], 4)
        mu, _ = global_cost_est([k + 0.1 * d for k, d in zip(K, D, strict=True)], key, slots)
        assert (mu > cap).all() == (cap == 5)
        K = [k - 1e-5 * 8 / 0.1 * min(m, cap) * d for k, m, d in zip(K, mu, D, strict=True)]
        np.testing.assert_allclose(np.concatenate(result.estimates), np.concatenate(K), rtol=1e-12)

        D = np.array(result.world.centralised.direction)
        assert np.linalg.norm(D) == pytest.approx(1)
        _, mean = global_cost_est(np.split(central + 0.1 * D, [4, 5]), key, slots)
        central = central - 1e-5 * 8 / 0.1 * min(mean, cap) * D
        np.testing.assert_allclose(result.world.centralised.gains, central, rtol=1e-12)
    assert (result.metrics["iterations"], result.metrics["plant_steps"]) == (3, 36)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_message_from_an_earlier_phase_is_discarded(variant):
    protocol = ZODPO(problem=OWN, variant=variant, iterations=4, **TUNING)
    late = simulation(protocol, PATH, delay=netsim.Constant(1.25)).run()
    silent = simulation(protocol, PATH, loss=netsim.IID(1)).run()
    assert late.messages.delivered > 0 and silent.status == "ok"
    np.testing.assert_array_equal(np.concatenate(late.estimates), np.concatenate(silent.estimates))


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_estimates_the_cost_and_survives_silence(variant):
    protocol = GlobalCostEst(problem=OWN, variant=variant)
    assert simulation(protocol, PATH, loss=netsim.IID(0.2)).run(3000).metrics["consensus_error"] < 0.02
    alone = simulation(protocol, PATH, loss=netsim.IID(1)).run(50)
    assert alone.status == "ok" and (alone.estimates > 0).all()
    directions = simulation(SampleUSphere(variant=variant), PATH, loss=netsim.IID(1)).run(50).estimates
    np.testing.assert_allclose(np.abs(directions), 3**-0.5, rtol=1e-12)


def test_the_expected_mean_cost_of_an_episode_matches_many_runs():
    protocol = GlobalCostEst(problem=Relay()).bind(netsim.Network(generators.ring(nodes=4)), 0.1)
    runs = [netsim.Simulation(protocol.network, protocol, seed=seed).run(6) for seed in range(300)]
    costs = [result.metrics["measured_cost"] for result in runs]
    short, long = protocol.predict(np.array([6, 10**9]))["measured_cost"]
    assert abs(np.mean(costs) - short) < 3 * stats.sem(costs)
    assert long == pytest.approx(runs[0].truth.item())


@pytest.mark.parametrize("memory", ["lose", "keep"])
def test_a_crashed_agent_acts_with_zero_and_rejoins_the_schedule(memory):
    sim = simulation(ZODPO(problem=Relay()))
    learned = sim.run(150).estimates[1]
    sim.crash(1, memory=memory)
    assert sim.run(250).world.loop.gains[1] == 0
    sim.restart(1)
    held = learned if memory == "keep" else [-0.15]
    # It missed this iteration's direction, so it applies its own gain and takes no step.
    result = sim.run(80)
    assert result.world.loop.gains[1] == held[0] == result.estimates[1, 0]
    result = sim.run(120)
    assert result.estimates[1] != held
    assert {agent.phase_end for agent in result.agents} == {600}


def test_given_iterations_end_the_learning():
    sim = simulation(ZODPO(problem=Relay(), iterations=2))
    done, later = sim.run(), sim.run(300)
    assert (done.slots, done.messages.sent) == (240, later.messages.sent)
    np.testing.assert_array_equal(done.estimates, later.estimates)


def test_the_running_mean_of_the_gradient_is_that_of_every_iterate():
    protocol = ZODPO(problem=Relay(), iterations=2000)
    history = on_links(protocol, "compiled", every=12).run().history
    exact = history["gradient_squared"].expanding().mean().to_numpy()[:-1]
    reported = history["mean_gradient_squared"].to_numpy()[1:]
    np.testing.assert_allclose(reported[:512], exact[:512], rtol=1e-12)
    np.testing.assert_allclose(reported, exact, rtol=0.01)


@pytest.mark.parametrize(("problem", "bound"), [(HVAC(zones=4), 1.17), (Relay(), 1.25)])
def test_default_settings_learn(problem, bound):
    runs = [on_links(ZODPO(problem=problem), "compiled", seed=seed).run() for seed in range(3)]
    assert all(result.status == "ok" and result.notes == [] for result in runs)
    for name in ("cost", "centralised_cost"):
        assert np.median([result.metrics[name] for result in runs]) <= bound


@pytest.mark.parametrize("variant", ["paper", "flow-updating"])
def test_the_engines_agree_through_crashes_and_divergence(variant):
    faults = [netsim.Crash([1], at=5, until=30.05), netsim.Crash([2], "keep", at=15, until=17)]
    for settings, status in (({}, "ok"), ({"step_size": 1e5}, "diverged")):
        protocol = ZODPO(problem=Relay(), variant=variant, iterations=8, **settings)
        sims = [
            on_links(protocol, e, loss=0.3, delay=0.2, faults=faults, every=48) for e in ("simpy", "compiled")
        ]
        sims[1].run(133)
        first, second = sims[0].run(), sims[1].run(960 - 133)
        assert_identical(first, second)
        assert_balanced(second)
        assert (second.status, second.details) == (status, first.details)
    assert second.metrics["cost"] == np.inf and second.details["any_unstable"]
    assert second.to_json()["metrics"]["cost"] is None


@pytest.mark.parametrize(
    "protocol", [SampleUSphere(problem=HVAC(), variant="last-heard"), GlobalCostEst(variant="push-sum")]
)
def test_the_engines_agree_on_the_subroutines(protocol):
    faults = [netsim.Crash([1], at=300, until=630)]
    runs = [on_links(protocol, e, loss=0.3, delay=60, faults=faults).run(30) for e in ("simpy", "compiled")]
    assert_identical(*runs)


def test_an_unstable_trial_is_counted_and_foreseen():
    sim = simulation(ZODPO(problem=Relay(), radius=0.4, step_size=0, cost_cap=50))
    unstable = 0
    for _ in range(20):
        result = sim.run(120)
        unstable += np.abs(0.9 + np.array(result.world.loop.gains)).max() >= 1
    assert 0 < result.metrics["unstable_episodes"] == unstable < 20
    assert result.status == "ok" and result.details["any_unstable"]
    assert any("J̄ ≥ 50·J₀" in note for note in result.notes)
    assert any("too large for K₀" in note for note in result.notes)


def test_a_large_plant_runs_without_its_theory_and_says_so():
    result = simulation(ZODPO(problem=HVAC(zones=400), sphere_rounds=2, cost_rounds=3, iterations=1)).run()
    assert "cost" not in result.metrics and result.metrics["measured_cost"] > 0
    assert result.theory["optimum"] is None
    assert any("400 states" in note for note in result.notes)


def test_a_scripted_fault_leaves_the_facts_of_the_plant():
    for protocol, facts in (
        (
            ZODPO(problem=Relay()),
            {"dimension": 4, "start_cost": 2.2909, "optimum": 1.0741, "lqr_cost": 1.0741},
        ),
        (GlobalCostEst(problem=Relay()), {"cost": 2.2909}),
    ):
        result = simulation(protocol, faults=[netsim.Crash([1], at=0.2)]).run(5)
        assert result.theory == pytest.approx(facts, rel=1e-4)
