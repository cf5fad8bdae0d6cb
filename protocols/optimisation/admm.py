"""Relaxed ADMM (Bastianello, Carli, Schenato and Todescato, 2021), with the penalty ρ = `step`.

    each slot     xᵢ ← argmin fᵢ(x) + ρ dᵢ/2 · ‖x‖² − x · Σⱼ zᵢⱼ,   send qᵢⱼ = 2ρ xᵢ − zᵢⱼ to j
    on receipt    zᵢⱼ ← (1 − α) zᵢⱼ + α qⱼᵢ

A lost message only skips an update of z, which moves no fixed point. α = ½ is the classical ADMM.
"""

import math
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

import netsim
from protocols.array_types import Floats
from protocols.optimisation.agent import Optimiser
from protocols.optimisation.mixing import laplacian, largest_eigenvalue
from protocols.optimisation.optimum import convexity
from protocols.optimisation.protocol import Published
from protocols.optimisation.proximal import proximal, row_basis


class ADMMAgent(Optimiser):
    def __init__(self, *parts: Any, relaxation: float, basis: Floats) -> None:
        super().__init__(*parts)
        self.relaxation = relaxation
        self.z = [np.zeros_like(self.x) for _ in range(self.mixer.senders)]
        self.local = proximal(self.f, self.step * len(self.z), basis)

    def on_slot_start(self, net: netsim.Context) -> None:
        pull = np.zeros_like(self.x)
        for z in self.z:
            pull += z
        self.x = self.local.minimiser(pull)
        for index, z in enumerate(self.z):
            net.send_by_index(index, self.said(net, 2 * self.step * self.x - z))

    def on_message(self, net: netsim.Context, sender: int, q: Floats) -> None:
        if self.mixer.is_news(net):
            z = self.z[net.sender_index]
            z += self.relaxation * (q - z)


class ADMM(Published):
    """Relaxed ADMM: each agent minimises its own loss, plus a penalty for differing from its neighbours.

    It is exact, also when messages are lost or late.
    """

    needs_two_way_links: ClassVar[bool] = True
    keeps_theory: ClassVar[bool] = True

    relaxation: float = Field(default=0.75, gt=0, lt=1)
    """The weight of a message against the value that it replaces. 0.5 is classical ADMM."""

    def check(self) -> None:
        super().check()
        if not self.problem.regularisation and not self.network.topology.degrees.all():
            raise netsim.SettingError(("problem", "regularisation"), "must be above 0 if a node has no link")

    def default_step(self) -> float:
        """The geometric mean of the extreme curvatures, over that of the Laplacian's extreme eigenvalues."""
        topology = self.network.topology
        largest = largest_eigenvalue(laplacian(topology, np.ones(topology.arcs))) or 1.0
        least = netsim.lambda2(topology) or largest / topology.nodes
        return math.sqrt(convexity(self.objective, self.optimum) * self.smoothness / (least * largest))

    @cached_property
    def _bases(self) -> list[Floats]:
        return [row_basis(f) for f in self.losses]

    def agent(self, node: netsim.Node) -> ADMMAgent:
        return ADMMAgent(*self.parts_of(node), relaxation=self.relaxation, basis=self._bases[node.id])
