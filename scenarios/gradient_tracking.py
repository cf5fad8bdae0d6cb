"""A protocol of your own, with vector messages: gradient tracking (DIGing) for least squares.

Agent i knows only its own fᵢ(x) = ½‖Aᵢx − bᵢ‖², and all seek the minimum of Σfᵢ:

    xᵢ ← Σⱼ Wᵢⱼ xⱼ − step·yᵢ        yᵢ ← Σⱼ Wᵢⱼ yⱼ + ∇fᵢ(new xᵢ) − ∇fᵢ(old xᵢ)

It rests on Σyᵢ = Σ∇fᵢ. A link that fails both ways keeps that; a message lost one way breaks it for good.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

import netsim


@dataclass
class Shared:
    x: np.ndarray
    y: np.ndarray


class Tracker(netsim.Agent):
    def __init__(self, node: netsim.Node, a: np.ndarray, b: np.ndarray, weight: float, step: float) -> None:
        self.a, self.b, self.weight, self.step = a, b, weight, step
        self.x = np.zeros(a.shape[1])
        self.y = self.gradient(self.x)
        self.heard: dict[int, Shared] = {}

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.a.T @ (self.a @ x - self.b)

    def on_slot_start(self, net: netsim.Context) -> None:
        self.heard = {}
        net.broadcast(Shared(self.x, self.y))

    def on_message(self, net: netsim.Context, sender: int, theirs: Shared) -> None:
        if net.sent_slot == net.slot:  # A late message belongs to another round.
            self.heard[sender] = theirs

    def on_slot_end(self, net: netsim.Context) -> None:
        x = self.x + self.weight * sum(each.x - self.x for each in self.heard.values()) - self.step * self.y
        y = self.y + self.weight * sum(each.y - self.y for each in self.heard.values())
        self.x, self.y = x, y + self.gradient(x) - self.gradient(self.x)

    def estimate(self) -> np.ndarray:
        return self.x


class GradientTracking(netsim.Protocol):
    """These fields are the keys of `[protocol]`."""

    needs_two_way_links: ClassVar[bool] = True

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
