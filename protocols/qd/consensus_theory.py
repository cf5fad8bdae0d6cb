"""The theory of equation (10), which `paper` and `last-heard` follow.

In the mean, consensus runs on a Laplacian L̄ with πᵀL̄ = 0. The agents then agree on Q* of the π-weighted cost
c̄, and agent n stays (α/β)·hₙ away from the others, where L̄h = c − c̄. Under M.4, π is uniform.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

import netsim
from protocols.array_types import Floats
from protocols.link_theory import left_null_vector
from protocols.qd.covariance import covariance, innovation_variance, restoring
from protocols.qd.theory import TOLERANCE, TYPICAL_VISITS, Theory


class ConsensusTheory(Theory):
    @cached_property
    def weights(self) -> Floats:
        """Each arc's weight in L̄. A value that was heard once stays in `last-heard`'s sum."""
        return self.network.delivery if self.same_slot else np.sign(self.network.delivery)

    @cached_property
    def shares(self) -> Floats | None:
        """π."""
        return left_null_vector(self.topology, self.weights)

    @property
    def first_weight(self) -> float:
        return self.steps.alpha(0) + self.steps.b * self.topology.degrees.max()

    @property
    def overshoots_for_ever(self) -> bool:
        return self.steps.tau2 == 0 and self.steps.b * self.topology.degrees.max() >= 1

    @property
    def stays_slow(self) -> bool:
        """Whether stale values change the rate, because the β that carries them never falls."""
        return self.steps.tau2 == 0 and self.staleness > 0

    @property
    def is_slowed(self) -> bool:
        """Whether stale values keep runs of any practical length far from J."""
        return self.limit is not None and self.slowdown(TYPICAL_VISITS) > 1.5

    @property
    def link_noise_is_known(self) -> bool:
        """Links that fail together add nothing to J, as long as each delivers both ways or neither."""
        network, reverse = self.network, self.topology.reverse
        is_even = np.allclose(self.weights, self.weights[reverse], rtol=1e-12, atol=0)
        return not (self.same_slot and network.laws.coupled) or (is_even and not network.drops_one_way)

    @cached_property
    def limit(self) -> Floats | None:
        converges = (
            self.steps.tau2 < self.steps.tau1 <= 1
            and self.network.is_covered
            and not self.overshoots_for_ever
        )
        if not converges or not self.samples_every_pair or self.shares is None:
            return None
        return self.mdp.solve(self.shares @ self.mdp.cost) if np.ptp(self.shares) else self.mdp.q_star

    @cached_property
    def rate(self) -> float | None:
        """The slowest of noise, offset and start."""
        tau1, tau2 = self.steps.tau1, self.steps.tau2
        if self.limit is None or self.stays_slow:
            return None
        noise = tau1 * (1 - 1 / min(self.tail, 2))
        return min(noise, tau1 - tau2, self.gain if tau1 == 1 else 1.0)

    @cached_property
    def _inverse_laplacian(self) -> Floats:
        """The inverse of L̄ on the vectors with πᵀx = 0. It needs a limit."""
        assert self.shares is not None
        heard = self.topology.adjacency(self.weights).T.toarray()
        return np.linalg.inv(np.diag(heard.sum(axis=1)) - heard + self.shares) - self.shares

    @cached_property
    def offsets(self) -> Floats:
        """h, agents × pairs, with πᵀh = 0."""
        assert self.shares is not None
        return self._inverse_laplacian @ (self.mdp.cost - self.shares @ self.mdp.cost)

    @cached_property
    def resistance(self) -> Floats:
        """How long, in units of 1/β, consensus takes to undo each agent's own noise."""
        return np.maximum(self._inverse_laplacian.diagonal(), 1e-12)

    @cached_property
    def mixing(self) -> float:
        """λ₂ of the Laplacian that moves the offsets."""
        return (
            netsim.lambda2(self.topology, (self.weights + self.weights[self.topology.reverse]) / 2) or np.inf
        )

    @cached_property
    def link_variance(self) -> Floats:
        """What σ² gains because a message can be lost while the one coming back is not."""
        assert self.shares is not None
        topology, used, together = self.topology, self.weights, self.network.covariance_with_reverse
        hearer, speaker = self.shares[topology.targets], self.shares[topology.sources]
        noise = hearer * (hearer * used * (1 - used) - speaker * together * self.same_slot)
        both_ways = topology.adjacency(noise + noise[topology.reverse])
        h = self.offsets
        return np.maximum((h * (both_ways.sum(axis=1)[:, None] * h - both_ways @ h)).sum(axis=0), 0)

    @cached_property
    def covariance(self) -> Floats | None:
        """That of the agents' π-weighted average."""
        if not self.is_normal or not self.link_noise_is_known:
            return None
        assert self.limit is not None and self.law is not None
        variance = innovation_variance(self.mdp, self.limit, self.shares) + self.link_variance
        return covariance(self.mdp, self.limit, self.steps.a, variance, self.law)

    @cached_property
    def is_far_from_covariance(self) -> bool:
        if self.covariance is None:
            return False
        assert self.limit is not None and self.shares is not None
        mdp, steps, visits = self.mdp, self.steps, self.typical_visits
        # The offsets, whose size J takes as given, need time to build up.
        ratio = steps.alpha(visits) / steps.beta(visits)
        if self.is_slowed or ratio[mdp.allowed].max() / self.mixing > TOLERANCE - 1:
            return True
        # Offsets bias the minimum over actions, and a bias then fades as the start does.
        optimism, spent = np.zeros(mdp.states), np.geomspace(1e-3, 1, 30)
        for share, weight in zip(spent, np.diff(spent**self.gain, prepend=0), strict=True):
            alpha, beta = steps.alpha(share * visits), steps.beta(share * visits)
            tables = self.limit + alpha / (beta + alpha * (1 - mdp.gamma) / self.mixing) * self.offsets
            optimism += weight * (self.shares @ mdp.by_state(tables).min(axis=-1))
        optimism -= mdp.by_state(self.limit).min(axis=-1)
        bias = np.linalg.solve(restoring(mdp, self.limit), mdp.gamma * mdp.transitions @ optimism)
        return self.rivals_covariance(bias)

    @cached_property
    def staleness(self) -> float:
        """Degree × the age of a heard value, in visits to its pair, for the mean agent."""
        return 0.0 if self.same_slot else float(self.ages.sum() / self.topology.nodes)

    def slowdown(self, visits: Any) -> Any:
        """a/a_eff: stale values hold `last-heard` back."""
        return 1 + self.steps.beta(visits) * self.staleness
