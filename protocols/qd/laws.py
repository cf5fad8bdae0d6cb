"""The kinds of `sampling`, which picks each slot's state and action, and of `noise`, which costs carry."""

from __future__ import annotations

import math
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

import netsim
from netsim import InputError
from protocols.array_types import Floats
from protocols.qd.mdp import MDP, numbers

Probability = Annotated[float, Field(ge=0, le=1)]


class Uniform(netsim.Settings):
    """Pairs are drawn i.i.d. and uniformly from those that are allowed."""

    kind: Literal["uniform"] = "uniform"


class Weights(netsim.Settings):
    """Pairs are drawn i.i.d. in proportion to `weights`, states × actions."""

    kind: Literal["weights"] = "weights"
    weights: Any

    def law(self, mdp: MDP) -> Floats:
        weights, shape = numbers("weights", self.weights), (mdp.states, mdp.actions)
        if weights.shape != shape:
            raise InputError(f"weights must be states × actions, here {shape}, not {weights.shape}")
        if not (np.isfinite(weights) & (weights >= 0)).all() or not weights.any():
            raise InputError("weights must be finite, none of them negative and not all 0")
        for state, action in np.argwhere((weights > 0) & ~mdp.by_state(mdp.allowed)):
            raise InputError(f"state {state} forbids action {action}, so its weight must be 0")
        weights = weights.ravel() / weights.max()
        return weights / weights.sum()


class Optimal(netsim.Settings):
    """The i.i.d. law that minimises the trace of the covariance J, for the true model on ideal links."""

    kind: Literal["optimal"] = "optimal"


class Trajectory(netsim.Settings):
    """One ε-greedy path. It starts afresh after an absorbing state, or with the chance `restart`."""

    kind: Literal["trajectory"] = "trajectory"
    epsilon: Probability = 0.3
    restart: Probability = 0.0
    guide: int | str = 0
    """The node whose greedy action is taken, or "centralised" for that of centralised Q-learning."""

    def restarts(self, mdp: MDP) -> Floats:
        """For each state, the chance that the path starts afresh after a slot there."""
        return np.where(mdp.absorbing, 1.0, self.restart)


Sampling = Annotated[Uniform | Weights | Optimal | Trajectory, netsim.ByKind()]


class Gaussian(netsim.Settings):
    kind: Literal["gaussian"] = "gaussian"

    @property
    def tail(self) -> float:
        return math.inf


class HeavyTailed(netsim.Settings):
    """Moments exist below the order `tail`. Up to 2 there is no variance, and `cost_sd` is only a scale."""

    tail: Annotated[float, Field(gt=1, le=1_000)] = 3.0


class Student(HeavyTailed):
    kind: Literal["student"] = "student"


class Pareto(HeavyTailed):
    kind: Literal["pareto"] = "pareto"


Noise = Annotated[Gaussian | Student | Pareto, netsim.ByKind()]
