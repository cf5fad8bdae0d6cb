"""What Theorem 1, with its omitted conditions, says about one scenario, whichever the rule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import netsim
from protocols.array_types import Floats
from protocols.link_theory import LinkTheory
from protocols.qd.covariance import path_law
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
class Theory(ABC):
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
            "covariance": None if self.is_far_from_covariance else self.covariance,
            "limit": self.limit,
            "limit_error": self.limit_error,
        }

    @property
    @abstractmethod
    def limit(self) -> Floats | None:
        """The Q table that all agents reach."""

    @property
    @abstractmethod
    def rate(self) -> float | None:
        """The distance from the limit is O(t^−rate)."""

    @property
    @abstractmethod
    def covariance(self) -> Floats | None:
        """J: the covariance that √t·(Q − the limit) tends to."""

    @property
    @abstractmethod
    def is_far_from_covariance(self) -> bool:
        """Whether terms that fade faster than J/t still rival it after TYPICAL_VISITS visits to a pair."""

    @property
    def first_weight(self) -> float:
        """The most weight that an update takes from the old value. Up to 1, it is a convex combination."""
        return self.steps.alpha(0)

    @property
    def is_normal(self) -> bool:
        """Whether √t·(Q − the limit) becomes Gaussian, in a problem small enough to work out J."""
        if not (self.has_square_root_rate and self.is_small) or self.rate is None or self.tied_states:
            return False
        return self.law is not None and bool((self.law[self.mdp.allowed] > 0).all())

    @cached_property
    def typical_visits(self) -> Floats:
        """Each pair's visits, once the mean pair has had TYPICAL_VISITS."""
        assert self.law is not None
        return TYPICAL_VISITS * self.mdp.allowed.sum() * self.law

    def rivals_covariance(self, bias: Floats) -> bool:
        """Whether J is still far off at `typical_visits`, given the bias that the network leaves in Q."""
        assert self.limit is not None and self.covariance is not None
        keep = self.mdp.allowed
        age = 1 + self.typical_visits[keep].min() / self.steps.offset
        # The noise itself needs time to build up.
        if age ** -(2 * self.gain - 1) > TOLERANCE - 1:
            return True
        bias = np.abs(bias[keep]) + np.abs(self.initial - self.limit[keep]).max() * age**-self.gain
        return bool(self.typical_visits.sum() * bias @ bias > (TOLERANCE - 1) * self.covariance.trace())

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
    def limit_error(self) -> float | None:
        if self.limit is None:
            return None
        error = self.mdp.error_of(self.limit)
        return error if error > 1e-12 else 0.0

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
    def ages(self) -> Floats:
        """On each arc that delivers, the mean age of the newest value heard, in visits to its pair."""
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
        return ages + older * (1 - links.arrives[heard]) / links.arrives[heard]
