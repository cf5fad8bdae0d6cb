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
    def __init__(self, node: netsim.Node, a: np.ndarray, b: np.ndarray, step: float) -> None:
        self.a, self.b, self.step = a, b, step
        self.mixer = netsim.Mixer(node)
        self.x = np.zeros(a.shape[1])
        self.y = self.gradient(self.x)
        self.pull_x, self.pull_y = np.zeros_like(self.x), np.zeros_like(self.x)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        return self.a.T @ (self.a @ x - self.b)

    def on_slot_start(self, net: netsim.Context) -> None:
        self.pull_x, self.pull_y = np.zeros_like(self.x), np.zeros_like(self.x)
        net.broadcast(Shared(self.x, self.y))

    def on_message(self, net: netsim.Context, sender: int, theirs: Shared) -> None:
        if self.mixer.is_current(net):  # A late message belongs to another round.
            self.pull_x += self.mixer.weight(net) * (theirs.x - self.x)
            self.pull_y += self.mixer.weight(net) * (theirs.y - self.y)

    def on_slot_end(self, net: netsim.Context) -> None:
        x = self.x + self.pull_x - self.step * self.y
        self.x, self.y = x, self.y + self.pull_y + self.gradient(x) - self.gradient(self.x)

    def estimate(self) -> np.ndarray:
        return self.x


class GradientTracking(netsim.Protocol):
    """Agents solve one least-squares problem, of which each knows a part, by gradient tracking.

    These fields are the keys of `[protocol]`.
    """

    needs_two_way_links: ClassVar[bool] = True

    dimension: PositiveInt = 5
    step: PositiveFloat = 0.02
    data_seed: NonNegativeInt = 0

    @cached_property
    def data(self) -> tuple[np.ndarray, np.ndarray]:
        rng, shape = np.random.default_rng(self.data_seed), (self.network.topology.nodes, self.dimension)
        a = rng.normal(size=(*shape, self.dimension)) / np.sqrt(self.dimension)
        return a, a.sum(axis=2) + rng.normal(size=shape)

    def agent(self, node: netsim.Node) -> Tracker:
        a, b = self.data
        return Tracker(node, a[node.id], b[node.id], self.step)

    def truth(self) -> np.ndarray:
        a, b = self.data
        return np.linalg.lstsq(a.reshape(-1, self.dimension), b.ravel())[0]
