"""A protocol of your own, with vector messages: gradient tracking (DIGing) for least squares.

Agent i knows only its own fᵢ(x) = ½‖Aᵢx − bᵢ‖², and all seek the minimum of Σfᵢ:

    xᵢ ← Σⱼ Wᵢⱼ xⱼ − step·yᵢ        yᵢ ← Σⱼ Wᵢⱼ yⱼ + ∇fᵢ(new xᵢ) − ∇fᵢ(old xᵢ)

It rests on Σyᵢ = Σ∇fᵢ. A link that fails both ways keeps that; a message lost one way breaks it for good.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import netsim


class Shared(NamedTuple):
    x: np.ndarray
    y: np.ndarray


class Tracker(netsim.Agent):
    def __init__(self, node: netsim.Node, a: np.ndarray, b: np.ndarray, weight: float, step: float) -> None:
        self.hessian, self.target = a.T @ a, a.T @ b
        self.weight, self.step = weight, step
        self.x, self.y = np.zeros(len(self.target)), -self.target
        self.pull_x, self.pull_y = np.zeros_like(self.x), np.zeros_like(self.x)
        self.heard_in = [-1] * node.degree

    def on_slot_start(self, net: netsim.Context) -> None:
        self.pull_x.fill(0.0)
        self.pull_y.fill(0.0)
        net.broadcast(Shared(self.x, self.y))

    def on_message(self, net: netsim.Context, sender: int, theirs: Shared) -> None:
        if net.sent_slot == net.slot and self.heard_in[net.sender_index] != net.slot:  # Not late, nor a copy.
            self.heard_in[net.sender_index] = net.slot
            for k in range(len(self.x)):
                self.pull_x[k] += theirs.x[k] - self.x[k]
                self.pull_y[k] += theirs.y[k] - self.y[k]

    def on_slot_end(self, net: netsim.Context) -> None:
        move = self.weight * self.pull_x - self.step * self.y
        for k in range(len(self.x)):
            self.x[k] += move[k]
            self.y[k] += self.weight * self.pull_y[k] + (self.hessian[k] * move).sum()

    def estimate(self) -> np.ndarray:
        return self.x


class GradientTracking(netsim.Protocol):
    """These fields are the keys of `[protocol]`."""

    dimension: PositiveInt = 5
    step: PositiveFloat = 0.02
    data_seed: NonNegativeInt = 0

    @cached_property
    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng, shape = np.random.default_rng(self.data_seed), (self.network.topology.nodes, self.dimension)
        a = rng.normal(size=(*shape, self.dimension)) / np.sqrt(self.dimension)
        return a, a.sum(axis=2) + rng.normal(size=shape)

    @cached_property
    def weight(self) -> float:
        return 1 / (1 + int(self.network.topology.degrees.max()))

    def agent(self, node: netsim.Node) -> Tracker:
        a, b = self.data
        return Tracker(node, a[node.id], b[node.id], self.weight, self.step)

    def truth(self) -> np.ndarray:
        a, b = self.data
        return np.linalg.lstsq(a.reshape(-1, self.dimension), b.ravel())[0]
