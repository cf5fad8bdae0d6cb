"""The settings of QD-learning, and what a run of it reports."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

import netsim
from netsim import InputError, floats, under
from protocols.array_types import Floats, Ints
from protocols.qd.agents import LastHeardAgent, Learner, PaperAgent, QTable, TrackingAgent
from protocols.qd.consensus_theory import ConsensusTheory
from protocols.qd.covariance import optimal_law
from protocols.qd.laws import Gaussian, Noise, Optimal, Sampling, Trajectory, Uniform, Weights
from protocols.qd.mdp import MDP, check_entries
from protocols.qd.notes import notes
from protocols.qd.prediction import predict
from protocols.qd.problems import Problem, Random
from protocols.qd.steps import Steps, safe_b, safe_offset
from protocols.qd.theory import has_square_root_rate
from protocols.qd.tracking_theory import TrackingTheory
from protocols.qd.world import MDPWorld, Model

Positive = Annotated[float, Field(ge=1e-12, le=1e12)]
_MAX_OPTIMAL_PAIRS = 1_000


class QDLearning(netsim.Protocol):
    """QD-learning (Kar, Moura and Poor). Agents watch one Markov decision process, and each sees only its
    own cost. Together they learn Q*: the discounted long-run cost, averaged over them all, of each action in
    each state.

    The weights of a pair's visit k are α = a/(k + offset)^tau1 and β = b/(k + 1)^tau2. By default a is
    2/(1 − γ), and offset and b make every update a convex combination. `tracking` has no β.
    """

    needs_two_way_links: ClassVar[bool] = True
    meanings: ClassVar[dict[str, str]] = {
        "variant=paper": "The published rule. It moves towards the Q values that arrive within the slot.",
        "variant=last-heard": "The published rule, with the newest value from each neighbour, however old.",
        "variant=tracking": "netsim's own rule. Agents average their costs, and each learns Q from that.",
        "average_error": "The error of the mean of the agents' Q tables.",
        "centralised_error": "The error of one learner that sees every agent's cost, and needs no network.",
    }

    variant: Literal["paper", "last-heard", "tracking"] = "paper"
    """The rule by which the agents share what they learn."""
    problem: Problem = Field(default_factory=Random)
    """The Markov decision process."""
    sampling: Sampling = Field(default_factory=Uniform)
    """How each slot's state and action are picked."""
    noise: Noise = Field(default_factory=Gaussian)
    """The law of a cost about its mean."""
    a: Positive | None = None
    """The scale of α. By default 2/(1 − γ)."""
    offset: Positive | None = None
    """The offset of α. By default (2a)^(1/tau1)."""
    tau1: Annotated[float, Field(ge=0.1, le=4)] = 1.0
    """The power by which α falls."""
    b: Positive | None = None
    """The scale of β. By default 1/(2 · the largest degree)."""
    tau2: Annotated[float, Field(ge=0, le=4)] = 0.05
    """The power by which β falls."""
    initial: Annotated[float, Field(ge=-1e100, le=1e100)] = 0.0
    """Every entry of Q at the start, and after a crash that loses memory."""

    @cached_property
    def mdp(self) -> MDP:
        with under("problem"):
            return self.problem.build(self.network.topology.nodes)

    @cached_property
    def steps(self) -> Steps:
        a = self.a or 2 / (1 - self.mdp.gamma)
        b = self.b or safe_b(int(self.network.topology.degrees.max()))
        return Steps(a, self.offset or safe_offset(a, self.tau1), self.tau1, b, self.tau2)

    @property
    def path(self) -> Trajectory | None:
        return self.sampling if isinstance(self.sampling, Trajectory) else None

    @cached_property
    def law(self) -> Floats | None:
        """Each pair's chance of being drawn, or None along a trajectory."""
        mdp = self.mdp
        with under("sampling"):
            if isinstance(self.sampling, Weights):
                return self.sampling.law(mdp)
            if not isinstance(self.sampling, Optimal):
                return None if self.path else mdp.allowed / mdp.allowed.sum()
            if not has_square_root_rate(self.steps, mdp.gamma, self.noise.tail):
                raise InputError(
                    "the optimal law minimises the covariance J, which exists only if a(1−γ) > ½, tau1 = 1 "
                    "and the costs have a variance. Change those, or use another kind of sampling"
                )
            if mdp.pairs > _MAX_OPTIMAL_PAIRS:
                raise InputError(
                    f"the optimal law is limited to {_MAX_OPTIMAL_PAIRS:,} pairs of a state and an action, "
                    f"and this problem has {mdp.pairs:,}. Use another kind of sampling"
                )
            return optimal_law(mdp, self.steps.a)

    @cached_property
    def analysis(self) -> ConsensusTheory | TrackingTheory:
        same_slot = self.variant == "paper"
        kind = TrackingTheory if self.variant == "tracking" else ConsensusTheory
        return kind(self, self.mdp, self.steps, same_slot, self.noise.tail, self.initial, self.law, self.path)

    @cached_property
    def _guide(self) -> int | None:
        if self.path is None or self.path.guide == "centralised":
            return None
        with under("sampling", "guide"):
            return self.network.topology.index(self.path.guide)

    @cached_property
    def _model(self) -> Model:
        return Model(self.mdp, self.noise, self.law, self.path)

    @cached_property
    def _start(self) -> array[float]:
        return floats(np.where(self.mdp.allowed, self.initial, np.inf))

    def _table(self) -> QTable:
        return QTable(self._start, self._model.actions, self.mdp.gamma)

    def check(self) -> None:
        mdp, _, _ = self.mdp, self.law, self._guide
        if self.variant != "paper":
            entries = self.network.topology.arcs * mdp.pairs
            check_entries(entries, f"for {self.variant}, arcs × states × actions")
        if self.noise.kind != "gaussian" and not mdp.cost_sd.any():
            with under("noise"):
                raise InputError("this would have no effect, because the problem's cost_sd is 0; raise it")

    def learner(self, kind: Callable[..., Learner], node: netsim.Node, *more: Any) -> Learner:
        """`kind(node, q, guides, *more)`, with a fresh Q table and whether this node guides a trajectory."""
        return kind(node, self._table(), node.id == self._guide, *more)

    def agent(self, node: netsim.Node) -> netsim.Agent:
        if self.variant == "tracking":
            return self.learner(TrackingAgent, node, self.steps)
        return self.learner(PaperAgent if self.variant == "paper" else LastHeardAgent, node)

    def world(self) -> MDPWorld:
        return MDPWorld(self._model, self.steps, self._table())

    def truth(self) -> Floats:
        return self.mdp.q_star

    def metrics(self, state: netsim.State) -> dict[str, float]:
        rows = state.estimates if state.measured.all() else state.estimates[state.measured]
        return {
            "average_error": self.mdp.error_of(rows.sum(axis=0) / len(rows)),
            "centralised_error": self.mdp.error_of(np.asarray(state.world.centralised.values)),
        }

    def diverged(self, state: netsim.State) -> bool:
        return not np.isfinite(state.estimates[state.measured]).all(axis=0)[self.mdp.allowed].all()

    def details(self, state: netsim.State) -> dict[str, Any]:
        learnt, optimal = self.mdp.by_state(state.estimates), self.mdp.by_state(self.mdp.q_star)
        up = state.measured[:, None]
        return {
            "values": np.where(up, learnt.min(axis=-1), np.nan),
            "policy": np.where(up, learnt.argmin(axis=-1), -1),
            "optimal_values": optimal.min(axis=-1),
            "optimal_policy": optimal.argmin(axis=-1),
            "centralised_q": np.array(state.world.centralised.values),
            "visits": np.array(state.world.visits),
        }

    def theory(self) -> dict[str, Any]:
        return self.analysis.summary()

    def predict(self, slots: Ints) -> dict[str, ArrayLike]:
        return predict(self.analysis, np.asarray(slots))

    def notes(self) -> list[str]:
        return notes(self.analysis)
