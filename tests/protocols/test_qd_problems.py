"""Reading and solving MDPs."""

import gymnasium
import numpy as np
import pytest
from qd_support import bound
from scipy.optimize import linprog
from scipy.sparse import csr_array

import netsim

# The forest problem, as pymdptoolbox documents it.
P = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
R = np.array([[0, 0], [0, 1], [4, 2.0]])
COST = np.tile(-R, (4, 1, 1))
FOREST_VALUES = [26.244, 29.484, 33.484]


def values(**problem):
    mdp = bound(problem=problem).mdp
    return -mdp.by_state(mdp.q_star).min(axis=1)


@pytest.mark.parametrize("transitions", [P, P.tolist(), P.astype("float32"), [csr_array(part) for part in P]])
@pytest.mark.parametrize("rewards", [R, np.repeat(R.T[:, :, None], 3, axis=2)])
def test_the_forest_has_its_published_values(transitions, rewards):
    found = values(kind="toolbox", P=transitions, R=rewards, gamma=0.9, spread=5)
    np.testing.assert_allclose(found, FOREST_VALUES, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:.*latest versioned environment")
@pytest.mark.parametrize("env", ["FrozenLake-v1", "FrozenLake8x8-v1", "Taxi"])
@pytest.mark.parametrize("gamma", [0.9, 0.9999])
def test_q_star_agrees_with_linear_programming(env, gamma):
    table = gymnasium.make(env).unwrapped.P
    rows, rewards = [], []
    for state, choices in table.items():
        for outcomes in choices.values():
            rows.append(np.eye(1, len(table), state)[0])
            rewards.append(sum(chance * reward for chance, _, reward, _ in outcomes))
            for chance, successor, _, done in outcomes:
                rows[-1][successor] -= gamma * chance * (not done)
    expected = linprog(np.ones(len(table)), -np.array(rows), -np.array(rewards), bounds=(None, None)).x
    for source in ({"env": env}, {"table": table}):
        found = values(kind="gymnasium", gamma=gamma, **source)
        assert len(found) == len(table) + (env == "Taxi")
        np.testing.assert_allclose(found[: len(table)], expected, atol=1e-6)


def test_a_forbidden_action_is_never_the_best():
    allowed = [[True, True], [True, True], [False, True]]
    without = values(kind="arrays", P=P, cost=COST, allowed=allowed, gamma=0.9)
    priced_out = values(kind="arrays", P=P, cost=np.where(allowed, COST, 1e6), gamma=0.9)
    np.testing.assert_allclose(without, priced_out)
    assert without[2] < FOREST_VALUES[2] - 1


@pytest.mark.parametrize("arrays", [{"cost": COST, "cost_sd": 2.0}, {"cost": COST, "gamma": 0.5}, {"R": R}])
def test_an_archive_gives_the_same_problem(tmp_path, arrays):
    np.savez(tmp_path / "mdp.npz", P=P, **arrays)
    np.testing.assert_allclose(values(file=tmp_path / "mdp.npz", gamma=0.9), FOREST_VALUES)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"P": P * 0.9}, "action 0 in state 0 sums to 0.9, not 1"),
        ({"P": P.transpose(1, 0, 2)}, "actions × states × states"),
        ({"P": np.where(P == 0.9, np.nan, P)}, "nan, which is no probability"),
        ({"P": 1.0}, "actions × states × states"),
        ({"P": P.astype(str)}, "real numbers"),
        ({"cost": COST[:3]}, "for 3 agents, but the network has 4 nodes"),
        ({"cost": COST.transpose(0, 2, 1)}, "agents × states × actions"),
        ({"cost": COST + np.inf}, "mark it false in `allowed`"),
        ({"cost": None}, "cost: this is required"),
        ({"cost_sd": -1}, "cannot be negative"),
        ({"costs_sd": 1}, "Did you mean 'cost_sd'"),
        ({"allowed": [[1, 1], [0, 0], [1, 1]]}, "state 1 forbids every action"),
    ],
)
def test_a_bad_archive_gets_one_clear_message(tmp_path, change, words):
    arrays = {name: array for name, array in ({"P": P, "cost": COST} | change).items() if array is not None}
    np.savez(tmp_path / "mdp.npz", **arrays)
    with pytest.raises(netsim.InputError, match=rf"mdp\.npz.*{words}"):
        values(file=tmp_path / "mdp.npz", gamma=0.9)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"problem": {"kind": "random", "gamma": 1}}, "problem.gamma"),
        ({"problem": {"kind": "random", "states": 10**9}}, "beyond the limit"),
        ({"problem": {"kind": "gymnasium", "env": "CartPole-v1", "gamma": 0.9}}, "no table"),
        ({"problem": {"kind": "gymnasium", "table": {0: {0: [(1, 0)]}}, "gamma": 0.9}}, "must be a list"),
        ({"sampling": {"kind": "optimal"}, "a": 1}, "exists only if"),
        ({"sampling": {"kind": "weights", "weights": [1, 2]}}, "states × actions"),
        ({"sampling": {"kind": "trajectory", "guide": 9}}, "sampling.guide: there is no node 9"),
        ({"problem": {"kind": "random", "cost_sd": 0}, "noise": {"kind": "pareto"}}, "no effect"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    with pytest.raises(netsim.InputError, match=words):
        bound(**settings)
