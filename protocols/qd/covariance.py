"""The covariance J of (15), and the sampling law that minimises its trace.

J solves F J + J Fᵀ + a²·diag(σ²ₛ/ηₛ) = 0 with F = a(γPΠ* − I) + I/2, where Π* picks the optimal actions,
ηₛ is the share of samples that pair s gets and σ²ₛ the variance of its innovation. Everything here leaves
the forbidden pairs at 0.
"""

from __future__ import annotations

import numpy as np

from protocols.array_types import Floats
from protocols.qd.laws import Trajectory
from protocols.qd.mdp import MDP

# The trace would be least with no samples at all for a pair without noise, which would then never be learnt.
_LEAST_SHARE_OF_UNIFORM = 0.01


def cost_variance(mdp: MDP, shares: Floats | None = None) -> Floats:
    """That of the agents' costs, averaged by `shares` or evenly."""
    agents = len(mdp.cost)
    shares = np.full(agents, 1 / agents) if shares is None else shares
    return shares**2 @ mdp.cost_sd**2


def successor_variance(mdp: MDP, q: Floats) -> Floats:
    """γ²·Var V(successor)."""
    values, moves = mdp.by_state(q).min(axis=1), mdp.transitions.tocoo()
    surprise = values[moves.col] - (mdp.transitions @ values)[moves.row]
    return mdp.gamma**2 * np.bincount(moves.row, moves.data * surprise**2, mdp.pairs).astype(float)


def innovation_variance(mdp: MDP, q: Floats, shares: Floats | None = None) -> Floats:
    """σ²."""
    return cost_variance(mdp, shares) + successor_variance(mdp, q)


def restoring(mdp: MDP, q: Floats) -> Floats:
    """I − γPΠ*: how the mean update answers an error near `q`."""
    onward = np.zeros((mdp.pairs, mdp.pairs))
    onward[:, mdp.best_pairs(q)] = mdp.transitions.toarray()
    return np.eye(mdp.pairs) - mdp.gamma * onward


def _drift(mdp: MDP, q: Floats, a: float) -> Floats:
    return np.eye(mdp.pairs) / 2 - a * restoring(mdp, q)


def covariance(
    mdp: MDP, q: Floats, a: float, variance: Floats, law: Floats, averaged: Floats | float = 0.0
) -> Floats:
    """`averaged` is the variance v of noise that reaches Q through its running mean, as in `tracking`.

    That mean has the covariance C = (I − γPΠ*)⁻¹·diag(vₛ/ηₛ) with Q, which adds a(C + Cᵀ) to J's equation.
    """
    from scipy.linalg import solve_continuous_lyapunov

    def by_share(noise: Floats | float) -> Floats:
        return np.diag(np.divide(noise, law, out=np.zeros(mdp.pairs), where=mdp.allowed))

    cross = np.linalg.solve(restoring(mdp, q), by_share(averaged))
    forcing = by_share(a * a * variance) + a * (cross + cross.T)
    solution = solve_continuous_lyapunov(_drift(mdp, q, a), -forcing)
    return (solution + solution.T) / 2 * np.outer(mdp.allowed, mdp.allowed)


def optimal_law(mdp: MDP, a: float) -> Floats:
    """tr J = Σ a²Xₛₛσ²ₛ/ηₛ with FᵀX + XF + I = 0, which is least for ηₛ ∝ √(Xₛₛσ²ₛ)."""
    from scipy.linalg import solve_continuous_lyapunov

    influence = solve_continuous_lyapunov(_drift(mdp, mdp.q_star, a).T, -np.diag(mdp.allowed * 1.0))
    weights = np.sqrt(np.abs(influence.diagonal()) * innovation_variance(mdp, mdp.q_star))
    least = _LEAST_SHARE_OF_UNIFORM * weights.sum() / mdp.allowed.sum()
    weights = np.maximum(weights, least or 1.0) * mdp.allowed
    return weights / weights.sum()


def path_law(mdp: MDP, q: Floats, path: Trajectory) -> Floats:
    """The long-run share of each pair on a path that visits them all and is ε-greedy for `q`."""
    allowed = mdp.by_state(mdp.allowed)
    explore = (allowed / allowed.sum(axis=1, keepdims=True)).ravel()
    choose = path.epsilon * explore
    choose[mdp.best_pairs(q)] += 1 - path.epsilon
    restart = np.repeat(path.restarts(mdp), mdp.actions)[:, None]
    onward = np.repeat(mdp.transitions.toarray(), mdp.actions, axis=1) * choose
    chain = (1 - restart) * onward + restart * explore / mdp.states
    return np.linalg.solve(np.eye(mdp.pairs) - chain.T + explore[:, None], explore) * mdp.allowed
