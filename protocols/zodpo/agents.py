"""ZODPO and its two subroutines (Li, Tang, Zhang and Li), with one consensus round to a slot.

    SampleUSphere   Vᵢ ~ N(0, I),  qᵢ(0) = ‖Vᵢ‖²,  average q for T_S rounds,  Dᵢ = Vᵢ / √(N·qᵢ)
    GlobalCostEst   reset the plant, apply Kᵢ, and for T_J rounds  μᵢ(t) = (t−1)/t · Σⱼ Wᵢⱼ μⱼ(t−1) + cᵢ(t)/t
    ZODPO           estimate μ for K + r·D, and let the agent's `Descent` step along Dᵢ

An agent acts by putting its controller in place, and the plant feeds it the states that it observes. The slot
of sending tells a message's iteration and phase, so the averager can discard one from an earlier phase.
"""

import math
from array import array
from typing import Any

from netsim import Agent, Context, Node, out_of_line, quiet
from protocols.averaging.agents import Averager
from protocols.zodpo.descent import Descent


def zeros(count: int) -> "array[float]":
    return array("d", [0.0]) * count


class Consensus(Agent):
    """An agent whose messages are all those of its averager."""

    def __init__(self, averager: Averager) -> None:
        self.averager = averager

    def on_slot_start(self, net: Context) -> None:
        self.averager.on_slot_start(net)

    @quiet
    def on_message(self, net: Context, sender: int, payload: Any) -> None:
        self.averager.on_message(net, sender, payload)


class SphereSampler(Consensus):
    def __init__(self, node: Node, averager: Averager, size: int) -> None:
        super().__init__(averager)
        self.count = node.count
        self.sample = zeros(size)
        self.own_square = 0.0
        self.direction = zeros(size)
        self.has_begun = False

    def on_start(self, net: Context) -> None:
        if not self.has_begun:
            self.begin(net)

    def begin(self, net: Context) -> None:
        self.has_begun = True
        self.own_square = 0.0
        for index in range(len(self.sample)):
            self.sample[index] = entry = net.normal()
            self.own_square += entry * entry
        self.averager.restart(net.slot, self.own_square)

    def on_slot_end(self, net: Context) -> None:
        self.averager.on_slot_end(net)

    def estimate(self) -> "array[float]":
        """Dᵢ."""
        square = self.count * self.averager.value
        if self.averager.overshoots or not square > 0:
            # ‖V‖² is at least this agent's own part of it.
            square = max(self.own_square, square)
        norm = math.sqrt(square)
        for index in range(len(self.sample)):
            self.direction[index] = self.sample[index] / norm if norm > 0 else 0.0
        return self.direction


class CostEstimator(Consensus):
    def __init__(self, averager: Averager, gains: "array[float]") -> None:
        super().__init__(averager)
        self.gains = gains
        self.first_slot = -1

    def on_start(self, net: Context) -> None:
        if self.first_slot < 0:
            self.begin(0)
        net.act(self.gains)

    def on_resume(self, net: Context) -> None:
        net.act(self.gains)

    def begin(self, first_slot: int) -> None:
        self.first_slot = first_slot
        self.averager.restart_empty(first_slot)

    def on_slot_end(self, net: Context) -> None:
        self.averager.absorb(net, net.cost(), net.slot - self.first_slot + 1)

    def estimate(self) -> float:
        """μᵢ."""
        return self.averager.value


SAMPLING, ESTIMATING, FINISHED = range(3)


class Learner(Consensus):
    """The two subroutines take turns with one averager, on a schedule that follows from the slot alone."""

    def __init__(self, node: Node, averager: Averager, descent: Descent) -> None:
        super().__init__(averager)
        self.descent = descent
        self.tuning = descent.tuning
        self.gains = descent.gains
        self.trial = self.gains[:]
        self.sampler = SphereSampler(node, averager, len(self.gains))
        self.estimator = CostEstimator(averager, self.trial)
        self.phase = SAMPLING
        self.phase_end = 0

    def on_slot_start(self, net: Context) -> None:
        if net.slot >= self.phase_end:
            self.begin_phase(net)
        if self.phase != FINISHED:
            self.averager.on_slot_start(net)

    @out_of_line
    def begin_phase(self, net: Context) -> None:
        tuning = self.tuning
        start = net.slot - net.slot % (tuning.sphere_rounds + tuning.cost_rounds)
        middle = start + tuning.sphere_rounds
        if net.slot >= tuning.last_slot:
            self.phase, self.phase_end = FINISHED, 2**62
        elif net.slot < middle:
            self.sampler.begin(net)
            self.phase, self.phase_end = SAMPLING, middle
        else:
            direction = self.sampler.estimate()
            if self.phase_end != middle:
                # It was down while the others sampled, so it helps to estimate but takes no step.
                for index in range(len(direction)):
                    direction[index] = 0.0
            self.descent.perturb(self.trial, direction)
            net.act((self.gains, self.trial))
            self.estimator.begin(middle)
            self.phase, self.phase_end = ESTIMATING, middle + tuning.cost_rounds

    def on_slot_end(self, net: Context) -> None:
        if self.phase == SAMPLING:
            self.sampler.on_slot_end(net)
        elif self.phase == ESTIMATING:
            self.estimator.on_slot_end(net)
            if net.slot + 1 == self.phase_end:
                self.descent.step(self.sampler.direction, self.estimator.estimate())

    def on_restart(self, net: Context) -> None:
        net.act((self.gains, self.trial))

    def on_resume(self, net: Context) -> None:
        self.on_restart(net)

    def estimate(self) -> "array[float]":
        return self.gains
