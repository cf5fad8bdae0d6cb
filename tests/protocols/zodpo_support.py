"""A small uneven plant, and the poster's subroutines on it in matrix form."""

import numpy as np

import netsim
from netsim.network import generators
from protocols.zodpo import PlantArrays

VARIANTS = ["paper", "last-heard", "push-sum", "flow-updating"]
PATH = generators.path(nodes=3)
W = np.array([[2, 1, 0], [1, 1, 1], [0, 1, 2]]) / 3

# Three agents with 4, 1 and 3 gains, and costs that reach across the whole plant.
_rng = np.random.default_rng(0)
A, B = 0.25 * _rng.standard_normal((4, 4)), 0.5 * _rng.standard_normal((4, 4))
Q, R = (roots @ roots.mT for roots in _rng.standard_normal((2, 3, 4, 4)))
X0, NOISE_SD = _rng.standard_normal(4), np.array([1, 0.5, 2, 1])
OBSERVES, DRIVES = [[0, 1], [2], [3, 0, 1]], [[0, 1], [3], [2]]
OWN = PlantArrays(A=A, B=B, Q=Q, R=R, noise=np.diag(NOISE_SD**2), observes=OBSERVES, drives=DRIVES, x0=X0)
TUNING = {"radius": 0.1, "step_size": 1e-5, "cost_cap": 1e3, "sphere_rounds": 4, "cost_rounds": 12}


def simulation(protocol, topology=None, *, engine="simpy", seed=0, faults=(), every=None, **links):
    network = netsim.Network(topology or protocol.default_topology(), **links)
    return netsim.Simulation(network, protocol, engine=engine, seed=seed, faults=faults, record_every=every)


def on_links(protocol, engine, *, loss=0.0, delay=1e-9, **more):
    """Always the same classes of link model, so that compiled programs are reused."""
    return simulation(
        protocol, engine=engine, loss=netsim.IID(loss), delay=netsim.Exponential(mean=delay), **more
    )


def sample_usphere(V, rounds, W=W):
    q = np.linalg.matrix_power(W, rounds) @ [np.square(part).sum() for part in V]
    return [np.array(part) / np.sqrt(3 * q[agent]) for agent, part in enumerate(V)]


def global_cost_est(gains, key, slots, W=W):
    K, x, mu, costs = np.zeros((4, 4)), X0, np.zeros(3), []
    for own, states, inputs in zip(gains, OBSERVES, DRIVES, strict=True):
        K[np.ix_(inputs, states)] = np.reshape(own, (len(inputs), len(states)))
    for t, slot in enumerate(slots, 1):
        x = A @ x + B @ K @ x + NOISE_SD * [netsim.random.normal(key, slot, index) for index in range(4)]
        costs.append(x @ Q @ x + (K @ x) @ R @ (K @ x))
        mu = (t - 1) / t * W @ mu + costs[-1] / t
    return mu, np.mean(costs)
