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
from protocols.array_types import Floats
from protocols.link_theory import LinkTheory, left_null_vector
from protocols.qd.covariance import covariance, innovation_variance, path_law, restoring
from protocols.qd.laws import Trajectory
from protocols.qd.mdp import MDP
from protocols.qd.steps import Steps

MAX_PAIRS = 200
MAX_AGENTS = 1_500
TYPICAL_VISITS = 10_000
LEAST_TAIL = 4
"""With heavier tails, the errors take too long to become Gaussian for a curve to be predicted."""
TOLERANCE = 1.3
"""The most, as a factor, by which what is only roughly known may change a prediction."""
_LONGEST_AGE = 1e6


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
        self.network = LinkTheory(self.protocol, self.same_slot)
        self.gain = self.steps.a * (1 - self.mdp.gamma)
        self.has_square_root_rate = has_square_root_rate(self.steps, self.mdp.gamma, self.tail)
        self.is_small = self.mdp.pairs <= MAX_PAIRS and self.topology.nodes <= MAX_AGENTS

    def summary(self) -> dict[str, Any]:
        return {
            "lambda2": self.network.lambda2,
            "late_share": self.network.late_share,
            "rate": self.rate,
            "covariance": None if self.is_slowed or self.is_far_from_covariance else self.covariance,
            "limit": self.limit,
            "limit_error": self.limit_error,
        }

    @cached_property
    def weights(self) -> Floats:
        """Each arc's weight in L̄. A value that was heard once stays in `last-heard`'s sum."""
        return self.network.delivery if self.same_slot else np.sign(self.network.delivery)

    @cached_property
    def shares(self) -> Floats | None:
        """π."""
        return left_null_vector(self.topology, self.weights)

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

    @property
    def first_weight(self) -> float:
        """α + β·degree at its largest. Up to 1, every update is a convex combination."""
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
        """The Q table that all agents reach."""
        converges = (
            self.steps.tau2 < self.steps.tau1 <= 1
            and self.network.is_covered
            and not self.overshoots_for_ever
        )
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
        """The distance from the limit is O(t^−rate): the slowest of noise, offset and start."""
        tau1, tau2 = self.steps.tau1, self.steps.tau2
        if self.limit is None or self.stays_slow:
            return None
        noise = tau1 * (1 - 1 / min(self.tail, 2))
        return min(noise, tau1 - tau2, self.gain if tau1 == 1 else 1.0)

    @cached_property
    def tied_states(self) -> int:
        """The number of states with more than one optimal action."""
        q = self.mdp.q_star if self.limit is None else self.limit
        table, margin = self.mdp.by_state(q), 1e-10 * np.abs(q[self.mdp.allowed]).max()
        return int(((table <= table.min(axis=1, keepdims=True) + margin).sum(axis=1) > 1).sum())

    @property
    def least_gap(self) -> float:
        """The least that an action costs more than the best in its state, at the limit."""
        assert self.limit is not None
        ranked = np.sort(self.mdp.by_state(self.limit), axis=1)
        return float((ranked[:, 1:2] - ranked[:, :1]).min(initial=np.inf))

    @cached_property
    def law(self) -> Floats | None:
        """η, the long-run share of each pair."""
        if self.path is None or self.limit is None or not self.is_small:
            return self.drawn
        follows_centralised = self.path.guide == "centralised"
        return path_law(self.mdp, self.mdp.q_star if follows_centralised else self.limit, self.path)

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
        """J: the covariance that √t·(the agents' π-weighted average − the limit) tends to."""
        if not (self.has_square_root_rate and self.is_small) or self.rate is None or self.tied_states:
            return None
        if self.limit is None or not self.link_noise_is_known:
            return None
        if self.law is None or not (self.law[self.mdp.allowed] > 0).all():
            return None
        variance = innovation_variance(self.mdp, self.limit, self.shares) + self.link_variance
        return covariance(self.mdp, self.limit, self.steps.a, variance, self.law)

    @cached_property
    def is_far_from_covariance(self) -> bool:
        """Whether terms that fade faster than J/t still rival it after TYPICAL_VISITS visits to a pair."""
        if self.covariance is None:
            return False
        assert self.limit is not None and self.law is not None and self.shares is not None
        mdp, steps, keep = self.mdp, self.steps, self.mdp.allowed
        slots = TYPICAL_VISITS * keep.sum()
        visits = slots * self.law
        ratio, age = steps.alpha(visits) / steps.beta(visits), 1 + visits[keep].min() / steps.offset
        # The offsets, whose size J takes as given, and the noise itself need time to build up.
        if ratio[keep].max() / self.mixing > TOLERANCE - 1 or age ** (2 * self.gain - 1) < 1 / (
            TOLERANCE - 1
        ):
            return True
        # Offsets bias the minimum over actions, and a bias then fades as the start does.
        optimism, spent = np.zeros(mdp.states), np.geomspace(1e-3, 1, 30)
        for share, weight in zip(spent, np.diff(spent**self.gain, prepend=0), strict=True):
            alpha, beta = steps.alpha(share * visits), steps.beta(share * visits)
            tables = self.limit + alpha / (beta + alpha * (1 - mdp.gamma) / self.mixing) * self.offsets
            optimism += weight * (self.shares @ mdp.by_state(tables).min(axis=-1))
        optimism -= mdp.by_state(self.limit).min(axis=-1)
        bias = np.abs(np.linalg.solve(restoring(mdp, self.limit), mdp.gamma * mdp.transitions @ optimism))[
            keep
        ]
        bias += np.abs(self.initial - self.limit[keep]).max() * age**-self.gain
        return bool(slots * bias @ bias > (TOLERANCE - 1) * self.covariance.trace())

    @cached_property
    def staleness(self) -> float:
        """Degree × the age of a heard value, in visits to its pair, for the mean agent."""
        if self.same_slot:
            return 0.0
        links = self.protocol.links
        heard, between_visits = links.arrives > 0, self.protocol.slot * self.mdp.allowed.sum()

        def missing(late: Floats) -> Floats:
            return (1 - links.arrives * (1 - late * (1 - links.duplicate * (1 - late))))[heard]

        # The age exceeds k if the values of this visit and of the k before it are all still missing.
        ages = older = missing(links.late)
        past = 0
        while links.late.any() and past < _LONGEST_AGE and older.max(initial=0) > 1e-6:
            span = 1 + past // 4
            elapsed = self.protocol.slot + (past + (span + 1) / 2) * between_visits
            miss = missing(self.network.laws.delay_beyond(elapsed))
            ages = ages + older * span * miss ** ((span + 1) / 2)
            older, past = older * miss**span, past + span
        ages = ages + older * (1 - links.arrives[heard]) / links.arrives[heard]
        return float(ages.sum() / self.topology.nodes)

    def slowdown(self, visits: Any) -> Any:
        """a/a_eff: stale values hold `last-heard` back."""
        return 1 + self.steps.beta(visits) * self.staleness
