"""The theory of `tracking`.

Once flow updating has settled, every agent is the same learner: Q-learning on the running mean of the
network's costs, which no link affects. The network decides only how soon that is.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

import netsim
from protocols.array_types import Floats, Ints
from protocols.qd.covariance import cost_variance, covariance, successor_variance
from protocols.qd.theory import Theory


class TrackingTheory(Theory):
    @cached_property
    def one_way_arcs(self) -> Ints:
        """Those that deliver, while the arc back never does."""
        delivers = self.network.delivery > 0
        return np.flatnonzero(delivers & ~delivers[self.topology.reverse])

    @cached_property
    def limit(self) -> Floats | None:
        if not self.network.is_covered or self.steps.tau1 > 1 or not self.samples_every_pair:
            return None
        is_split = self.topology.components(self.network.delivery).any()
        return None if is_split or len(self.one_way_arcs) else self.mdp.q_star

    @cached_property
    def rate(self) -> float | None:
        """The slowest of the mean costs' noise, the successors' noise and the start."""
        if self.limit is None:
            return None
        tau1 = self.steps.tau1
        return min(1 - 1 / min(self.tail, 2), tau1 / 2, self.gain if tau1 == 1 else 1.0)

    @cached_property
    def covariance(self) -> Floats | None:
        """That of each agent."""
        if not self.is_normal:
            return None
        assert self.law is not None
        mdp, q = self.mdp, self.mdp.q_star
        return covariance(mdp, q, self.steps.a, successor_variance(mdp, q), self.law, cost_variance(mdp))

    @cached_property
    def is_far_from_covariance(self) -> bool:
        if self.covariance is None:
            return False
        lag = self.lag(self.typical_visits.sum(keepdims=True))
        return self.rivals_covariance(np.full(self.mdp.pairs, lag.item()))

    @cached_property
    def settling(self) -> float:
        """Roughly the visits to a pair in which flow updating shrinks the agents' differences by e."""
        topology, rounds = self.topology, np.full(self.topology.arcs, np.inf)
        rounds[self.network.delivery > 0] = 1 + self.ages
        speeds = 2 / (rounds + rounds[topology.reverse])
        # Differences spread as by diffusion, and also swing to and fro, the longer the more links a node has.
        spreading = 1 / (netsim.lambda2(topology, speeds) or 1e-12) if topology.nodes > 1 else 0.0
        return max(spreading, np.bincount(topology.sources, np.where(speeds > 0, rounds, 0), 1).max(), 1e-12)

    def lag(self, slots: Floats) -> Floats:
        """A generous estimate of how far flow updating's errors still move any agent's Q, with tau1 = 1."""
        assert self.law is not None
        mdp, steps, keep = self.mdp, self.steps, self.mdp.allowed
        # Every pair is taken to be as slow as the rarest. Each row is the past of one of the slots.
        visits = self.law[keep].min() * slots[:, None] * np.append(0, np.geomspace(1e-7, 1, 150))
        apart = np.abs(mdp.cost - mdp.cost.mean(axis=0)).max() * np.exp(-visits / self.settling)
        # Each new cost moves an agent's own mean, and the network takes time to share that out.
        unshared = (
            mdp.cost_sd.max() / np.sqrt(1 + visits) * np.minimum(self.settling * steps.alpha(visits), 1)
        )
        # An error in the costs is forgotten as the start is.
        remembered = np.diff(((visits + steps.offset) / (visits[:, -1:] + steps.offset)) ** self.gain)
        return ((apart + unshared)[:, :-1] * remembered).sum(axis=1) / (1 - mdp.gamma)
