"""What Theorem 1, with its omitted conditions, says about one scenario.

In the mean, consensus runs on a Laplacian L̄ with πᵀL̄ = 0. The agents then agree on Q* of the π-weighted cost
c̄, and agent n stays (α/β)·hₙ away from the others, where L̄h = c − c̄. Under M.4, π is uniform.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import netsim
from protocols import link_theory
from protocols.array_types import Floats
from protocols.qd.covariance import covariance, innovation_variance, path_law
from protocols.qd.laws import Trajectory
from protocols.qd.mdp import MDP
from protocols.qd.steps import Steps

MAX_PAIRS = 200
MAX_AGENTS = 1_500


def has_square_root_rate(steps: Steps, gamma: float, tail: float) -> bool:
    return steps.a * (1 - gamma) > 0.5 + 1e-9 and steps.tau1 == 1 and tail > 2


@dataclass(eq=False)
class Theory:
    """A quantity is None where it does not exist or would take too long; the notes say which."""

    protocol: netsim.Protocol
    mdp: MDP
    steps: Steps
    same_slot: bool
    tail: float
    initial: float
    drawn: Floats | None
    """Each pair's chance of being drawn, or None along a `path`."""
    path: Trajectory | None

    def __post_init__(self) -> None:
        self.topology = self.protocol.network.topology
        self.gain = self.steps.a * (1 - self.mdp.gamma)
        self.has_square_root_rate = has_square_root_rate(self.steps, self.mdp.gamma, self.tail)
        self.is_small = self.mdp.pairs <= MAX_PAIRS and self.topology.nodes <= MAX_AGENTS

    def summary(self) -> dict[str, Any]:
        summary = {
            "lambda2": link_theory.mean_lambda2(self.protocol, self.same_slot),
            "late_share": link_theory.late_share(self.protocol),
            "rate": self.rate,
            "covariance": self.covariance,
            "limit": self.limit,
            "limit_error": self.limit_error,
        }
        if self.limit_error:
            summary["predicted_error"] = summary["predicted_average_error"] = self.limit_error
        return summary

    @cached_property
    def weights(self) -> Floats:
        """Each arc's weight in L̄. A value that was heard once stays in `last-heard`'s sum."""
        delivery = link_theory.delivery(self.protocol, self.same_slot)
        return delivery if self.same_slot else np.sign(delivery)

    @cached_property
    def shares(self) -> Floats | None:
        """π."""
        return link_theory.left_null_vector(self.topology, self.weights)

    @cached_property
    def samples_every_pair(self) -> bool:
        """M.2 or, along a trajectory, that every pair is visited again and again."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        mdp, law, path = self.mdp, self.drawn, self.path
        if path is None:
            return law is not None and bool(law[mdp.allowed].all())
        if path.restart == 0 and path.epsilon == 0 and mdp.allowed.sum() > mdp.states:
            return False
        # A restart is a step through one more state, which leads to all the others.
        moves, restarting = mdp.transitions.tocoo(), np.flatnonzero(path.restarts(mdp))
        origins = np.concatenate([moves.row // mdp.actions, restarting, np.full(mdp.states, mdp.states)])
        ends = np.concatenate([moves.col, np.full(len(restarting), mdp.states), np.arange(mdp.states)])
        graph = coo_array((np.ones(len(ends)), (origins, ends)), shape=(mdp.states + 1,) * 2)
        return np.ptp(connected_components(graph, connection="strong")[1][:-1]) == 0

    @cached_property
    def limit(self) -> Floats | None:
        """The Q table that all agents reach."""
        converges = self.steps.tau2 < self.steps.tau1 <= 1 and self.protocol.network.crashes is None
        if not converges or not self.samples_every_pair or self.shares is None:
            return None
        return self.mdp.solve(self.shares @ self.mdp.cost) if np.ptp(self.shares) else self.mdp.q_star

    @cached_property
    def limit_error(self) -> float | None:
        if self.limit is None:
            return None
        error = self.mdp.error_of(self.limit)
        return error if error > 1e-12 else 0.0

    @cached_property
    def rate(self) -> float | None:
        """The distance from the limit falls like t^−rate: the slowest of noise, offset and start."""
        tau1, tau2 = self.steps.tau1, self.steps.tau2
        if self.limit is None:
            return None
        noise = tau1 * (1 - 1 / min(self.tail, 2))
        return min(noise, tau1 - tau2, self.gain if tau1 == 1 else 1.0)

    @cached_property
    def tied_states(self) -> int:
        """The number of states with more than one optimal action."""
        q = self.mdp.q_star if self.limit is None else self.limit
        table, margin = self.mdp.by_state(q), 1e-10 * np.abs(q[self.mdp.allowed]).max()
        return int(((table <= table.min(axis=1, keepdims=True) + margin).sum(axis=1) > 1).sum())

    @cached_property
    def law(self) -> Floats | None:
        """η, the long-run share of each pair."""
        if self.path is None or self.limit is None or not self.is_small:
            return self.drawn
        follows_centralised = self.path.guide == "centralised"
        return path_law(self.mdp, self.mdp.q_star if follows_centralised else self.limit, self.path)

    @cached_property
    def offsets(self) -> Floats:
        """h, agents × pairs, with πᵀh = 0. It needs a limit."""
        assert self.shares is not None
        heard = self.topology.adjacency(self.weights).T.toarray()
        laplacian = np.diag(heard.sum(axis=1)) - heard
        return np.linalg.solve(laplacian + self.shares, self.mdp.cost - self.shares @ self.mdp.cost)

    @cached_property
    def link_variance(self) -> Floats:
        """What σ² gains because a message can be lost while the one coming back is not."""
        assert self.shares is not None
        topology, used, failure = self.topology, self.weights, self.protocol.links.failure
        # A link's two directions fail together.
        together = used * used[topology.reverse] * failure / np.where(failure < 1, 1 - failure, 1)
        hearer, speaker = self.shares[topology.targets], self.shares[topology.sources]
        noise = hearer * (hearer * used * (1 - used) - speaker * together * self.same_slot)
        both_ways = topology.adjacency(noise + noise[topology.reverse])
        h = self.offsets
        return np.maximum((h * (both_ways.sum(axis=1)[:, None] * h - both_ways @ h)).sum(axis=0), 0)

    @cached_property
    def covariance(self) -> Floats | None:
        """J: the covariance that √t·(the agents' π-weighted average − the limit) tends to."""
        if not (self.has_square_root_rate and self.is_small) or self.limit is None or self.tied_states:
            return None
        if self.law is None or not (self.law[self.mdp.allowed] > 0).all():
            return None
        variance = innovation_variance(self.mdp, self.limit, self.shares) + self.link_variance
        return covariance(self.mdp, self.limit, self.steps.a, variance, self.law)

    @cached_property
    def staleness(self) -> float:
        """Degree × the age of a heard value, in visits to its pair, for the mean agent."""
        if self.same_slot:
            return 0.0
        links = self.protocol.links
        heard, between_visits = links.arrives > 0, self.protocol.slot * self.mdp.allowed.sum()
        ages = (1 - links.arrives[heard]) / links.arrives[heard] + links.late[heard]
        laws = netsim.LinkLaws(self.protocol.network, self.protocol.slot)
        # The mean delay in visits is the integral of its tail, here over spans that double.
        for span in 2.0 ** np.arange(12 if links.late.any() else 0):
            ages += span * laws.delay_beyond(1.5 * span * between_visits)[heard]
        return float(ages.sum() / self.topology.nodes)

    def slowdown(self, visits: Any) -> Any:
        """a/a_eff: stale values hold `last-heard` back."""
        return 1 + self.steps.beta(visits) * self.staleness
