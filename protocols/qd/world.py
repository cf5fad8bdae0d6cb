"""The MDP and its remote controller, with centralised Q-learning on the same samples for comparison."""

from __future__ import annotations

import math
from array import array
from typing import TYPE_CHECKING

import numpy as np

import netsim
from netsim import filled, floats, ints, out_of_line, random
from protocols.array_types import Floats
from protocols.qd.agents import QTable, Sample
from protocols.qd.laws import Noise, Trajectory
from protocols.qd.mdp import MDP
from protocols.qd.steps import Steps

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# The draws of one slot. Agent n's cost is draw _COST + n.
_PAIR, _SUCCESSOR, _EXPLORE, _RESTART, _START, _COST = range(6)
_NONE = -1


class Lottery:
    """Draws a column from one row of a sparse matrix of weights."""

    def __init__(self, weights: csr_array) -> None:
        self.starts, self.columns = ints(weights.indptr), ints(weights.indices)
        lengths, sums = np.diff(weights.indptr), weights.data.astype(float)
        # Each row is summed by itself, so that a tiny chance is not rounded away in a long total.
        for length in np.unique(lengths[lengths > 1]):
            places = weights.indptr[:-1][lengths == length, None] + np.arange(length)
            sums[places] = sums[places].cumsum(axis=1)
        self.sums = floats(sums)

    def draw(self, row: int, uniform: float) -> int:
        low, high = self.starts[row], self.starts[row + 1] - 1
        mark = uniform * self.sums[high]
        while low < high:
            middle = (low + high) >> 1
            if self.sums[middle] <= mark:
                low = middle + 1
            else:
                high = middle
        return self.columns[low]


class Costs:
    """Draws each agent's cost: its mean, plus `cost_sd` times noise of mean 0 and, if it can, variance 1."""

    def __init__(self, mdp: MDP, noise: Noise) -> None:
        self.agents = len(mdp.cost)
        self.means, self.sds = floats(mdp.cost.T), floats(mdp.cost_sd.T)
        self.gaussian, self.pareto = noise.kind == "gaussian", noise.kind == "pareto"
        self.tail = tail = noise.tail
        self.scale = math.sqrt(1 - 2 / tail) * (tail - 1 if self.pareto else 1) if tail > 2 else 1.0

    def draw(self, pair: int, agent: int, key: int, slot: int) -> float:
        place, draw = pair * self.agents + agent, _COST + agent
        noise = random.normal(key, slot, draw) if self.gaussian else self.heavy(random.bits(key, slot, draw))
        return self.means[place] + self.sds[place] * noise

    @out_of_line
    def heavy(self, key: int) -> float:
        tail = self.tail
        if self.pareto:
            return self.scale * (math.exp(random.exponential(key, 0) / tail) - tail / (tail - 1))
        return self.scale * random.normal(key, 0) / math.sqrt(2 * random.gamma(key, 1, tail / 2) / tail)


class Model:
    """The tables that all runs of a scenario share. Give a `law` to draw pairs from, or a `path`."""

    def __init__(self, mdp: MDP, noise: Noise, law: Floats | None, path: Trajectory | None) -> None:
        from scipy.sparse import csr_array

        self.states, self.actions = mdp.states, mdp.actions
        self.costs = Costs(mdp, noise)
        self.successors = Lottery(mdp.transitions)
        # A path explores by one row per state; a law is a single row.
        self.choices = Lottery(csr_array(mdp.by_state(mdp.allowed) if law is None else law[None]))
        self.is_path = path is not None
        self.epsilon = path.epsilon if path else 1.0
        self.restarts = floats(path.restarts(mdp) if path else [])
        self.follows_centralised = path is not None and path.guide == "centralised"

    def __deepcopy__(self, memo: object) -> Model:
        return self


class MDPWorld(netsim.World):
    """Announces each slot's `Sample`. The controller counts the visits, so all agents share α and β."""

    def __init__(self, model: Model, steps: Steps, centralised: QTable) -> None:
        self.model = model
        self.steps = steps
        self.centralised = centralised
        self.visits = filled(len(centralised.values))
        self.costs = array("d", [0.0]) * model.costs.agents
        self.sample = Sample(_NONE, _NONE, 0.0, 0.0)
        self.advice = _NONE

    def advance(self, slot: int) -> None:
        model = self.model
        if model.is_path:
            pair = self.next_on_path(slot)
        else:
            pair = model.choices.draw(0, random.uniform(self.key, slot, _PAIR))
        successor = model.successors.draw(pair, random.uniform(self.key, slot, _SUCCESSOR))
        visits = self.visits[pair]
        self.visits[pair] = visits + 1
        self.sample = Sample(pair, successor, self.steps.alpha(visits), self.steps.beta(visits))

    @out_of_line
    def next_on_path(self, slot: int) -> int:
        model, state, advice = self.model, self.sample.successor, self.advice
        self.advice = _NONE
        if (
            state == _NONE
            or random.uniform(self.key, slot, _RESTART) < model.restarts[self.sample.pair // model.actions]
        ):
            state, advice = int(random.uniform(self.key, slot, _START) * model.states), _NONE
        elif model.follows_centralised:
            advice = self.centralised.best_pair(state)
        # There is no advice for a fresh state, nor from a guide that is down.
        if advice == _NONE or random.uniform(self.key, slot, _EXPLORE) < model.epsilon:
            return state * model.actions + model.choices.draw(state, random.uniform(self.key, slot, _PAIR))
        return advice

    def settle(self, slot: int) -> None:
        total = 0.0
        for agent in range(len(self.costs)):
            self.costs[agent] = cost = self.model.costs.draw(self.sample.pair, agent, self.key, slot)
            total += cost
        self.centralised.update(self.sample, total / len(self.costs), 0.0)

    def observe(self, agent: int) -> Sample:
        return self.sample

    def act(self, agent: int, pair: int) -> None:
        self.advice = pair

    def cost(self, agent: int) -> float:
        return self.costs[agent]
