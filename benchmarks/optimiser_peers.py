"""The optimisers in tvopt, in decent-bench and as batched NumPy, for `optimisers.py`.

Each function takes a bound protocol and returns a job: rounds → a row for each agent. The libraries' own
least squares keeps a d × d matrix for each agent, so they are also given a `lean` loss, on the rows.
"""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np
from scipy.sparse import csr_array, diags_array

Job = Callable[[int], np.ndarray]


class Rows:
    """weight/2 · ‖ax − b‖² + ridge/2 · ‖x‖², as a careful user would write it."""

    def __init__(self, f: Any) -> None:
        self.a, self.b, self.weight, self.ridge, self.inverse = f.a, f.b, f.weight, f.ridge, None
        self.pull = f.weight * f.b @ f.a

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return (self.weight * (self.a @ x - self.b)) @ self.a + self.ridge * x

    def proximal(self, x: np.ndarray, penalty: float) -> np.ndarray:
        ridge, pull = self.ridge + 1 / penalty, x / penalty + self.pull
        if self.inverse is None:
            self.inverse = np.linalg.inv(ridge / self.weight * np.eye(len(self.a)) + self.a @ self.a.T)
        return (pull - (self.inverse @ (self.a @ pull)) @ self.a) / ridge

    def quadratic(self) -> tuple[np.ndarray, np.ndarray]:
        return self.weight * self.a.T @ self.a + self.ridge * np.eye(self.a.shape[1]), -self.pull


def on_tvopt(name: str, protocol: Any, lean: bool) -> Job | None:
    from tvopt import costs, distributed_solvers, networks, sets

    class Lean(Rows, costs.Cost):
        def __init__(self, f: Any) -> None:
            Rows.__init__(self, f)
            costs.Cost.__init__(self, sets.R(f.a.shape[1]))

    parts = [Lean(f) if lean else costs.Quadratic(*Rows(f).quadratic()) for f in protocol.losses]
    network = networks.Network(protocol.network.topology.adjacency().toarray().astype(float))
    problem, step = {"f": costs.SeparableCost(parts), "network": network}, protocol.step_size
    solve = {
        "dgd": lambda rounds: distributed_solvers.dpgm(problem, step, num_iter=rounds),
        "gradient-tracking": lambda rounds: distributed_solvers.aug_dgm(problem, step, num_iter=rounds),
        "admm": lambda rounds: distributed_solvers.admm(problem, step, protocol.relaxation, num_iter=rounds)[
            0
        ],
    }.get(name)
    return solve and (lambda rounds: solve(rounds).reshape(-1, len(parts)).T)


def on_decent_bench(name: str, protocol: Any, lean: bool) -> Job | None:
    from decent_array import interoperability as arrays
    from decent_bench import costs
    from decent_bench.agents import Agent
    from decent_bench.algorithms import p2p
    from decent_bench.networks import P2PNetwork

    arrays.set_backend("numpy")

    class Lean(costs.Cost):
        m_smooth = m_cvx = function = hessian = None
        shape = (len(protocol.optimum),)

        def __init__(self, f: Any) -> None:
            self.rows = Rows(f)

        def gradient(self, x: Any) -> Any:
            return arrays.from_numpy(self.rows.gradient(arrays.to_numpy(x)))

        def proximal(self, x: Any, penalty: float) -> Any:
            return arrays.from_numpy(self.rows.proximal(arrays.to_numpy(x), penalty))

    step, topology = protocol.step_size, protocol.network.topology
    make = {
        "dgd": lambda: p2p.DGD(step),
        "gradient-tracking": lambda: p2p.ATC_Tracking(step),
        "admm": lambda: p2p.ADMM(step, protocol.relaxation),
    }.get(name)
    if make is None:
        return None
    parts = [
        Lean(f) if lean else costs.QuadraticCost(*map(arrays.from_numpy, Rows(f).quadratic()))
        for f in protocol.losses
    ]
    agents = [Agent(part, state_snapshot_period=10**9) for part in parts]
    network = P2PNetwork(nx.from_scipy_sparse_array(topology.adjacency()), agents)
    _ = network.weights

    def job(rounds: int) -> np.ndarray:
        make().run(network, rounds)
        return np.array([arrays.to_numpy(agent.x) for agent in agents])

    return job


class Batched:
    """All agents at once, with no messages: a sparse W and stacked data."""

    def __init__(self, protocol: Any) -> None:
        self.protocol, self.step = protocol, protocol.step_size
        self.topology = topology = protocol.network.topology
        self.a = protocol.objective.a.reshape(topology.nodes, -1, len(protocol.optimum))
        self.b = protocol.objective.b.reshape(topology.nodes, -1)
        self.weight, self.ridge = protocol.losses[0].weight, protocol.objective.ridge
        self.zeros = np.zeros(self.a.shape[::2])
        links = csr_array((topology.mixing_weights(), (topology.sources, topology.targets)))
        self.w = (links + diags_array(1 - links.sum(axis=1))).tocsr()

    def forth(self, x: np.ndarray) -> np.ndarray:
        return (self.a @ x[:, :, None])[:, :, 0]

    def back(self, z: np.ndarray) -> np.ndarray:
        return (z[:, None] @ self.a)[:, 0]

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.back(self.weight * (self.forth(x) - self.b)) + self.ridge * x

    def dgd(self, rounds: int) -> np.ndarray:
        x = self.zeros
        for _ in range(rounds):
            x = self.w @ x - self.step * self.gradient(x)
        return x

    def gradient_tracking(self, rounds: int) -> np.ndarray:
        x = self.zeros
        y = old = self.gradient(x)
        for _ in range(rounds):
            x = self.w @ (x - self.step * y)
            new = self.gradient(x)
            y, old = self.w @ y + new - old, new
        return x

    def push_diging(self, rounds: int) -> np.ndarray:
        """On a regular graph, C is W."""
        u, v = self.zeros, np.ones((len(self.a), 1))
        y = old = self.gradient(u)
        for _ in range(rounds):
            u, v = self.w @ (u - self.step * y), self.w @ v
            new = self.gradient(u / v)
            y, old = self.w @ y + new - old, new
        return u / v

    def admm(self, rounds: int) -> np.ndarray:
        topology, alpha, degree = self.topology, self.protocol.relaxation, self.topology.degrees[0]
        ridge, own = self.ridge + self.step * degree, self.back(self.weight * self.b)
        inverse = np.linalg.inv(ridge / self.weight * np.eye(self.b.shape[1]) + self.a @ self.a.mT)
        z = np.zeros((topology.arcs, self.a.shape[2]))
        for _ in range(rounds):
            pull = z.reshape(len(own), degree, -1).sum(axis=1) + own
            x = (pull - self.back((inverse @ self.forth(pull)[:, :, None])[:, :, 0])) / ridge
            z = (1 - alpha) * z + alpha * (2 * self.step * x[topology.targets] - z[topology.reverse])
        return x

    def choco(self, rounds: int) -> np.ndarray:
        x, public, k = self.zeros, self.zeros.copy(), self.protocol.compressor().k
        agents = np.arange(len(x))[:, None]
        for _ in range(rounds):
            x = x - self.step * self.gradient(x)
            places = np.argpartition(-np.abs(x - public), k - 1, axis=1)[:, :k]
            public[agents, places] = x[agents, places]
            x = x + self.protocol.gossip_step * (self.w @ public - public)
        return x
