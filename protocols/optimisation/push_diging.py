"""Push-DIGing (Nedić, Olshevsky and Shi, 2017), for directed graphs. C gives each of an agent's dᵢ receivers,
and the agent itself, a share 1/(dᵢ + 1):

    u ← C (u − step · y),   v ← C v,   xᵢ = uᵢ / vᵢ,   y ← C y + ∇f(new x) − ∇f(old x)

Shares travel as running sums (Hadjicostis, Vaidya and Domínguez-García, 2016), so a message makes up for the
lost ones before it. Meanwhile the receiver's v drains, and its step in x, step/vᵢ, would grow without bound.
So below `least_v`, which an ideal network never reaches, the step shrinks with v.
"""

from bisect import bisect_left
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

import netsim
from protocols.array_types import Floats
from protocols.averaging.agents import RESOLUTION
from protocols.optimisation.agent import Optimiser
from protocols.optimisation.protocol import Published
from protocols.optimisation.push_spectrum import least_mass, shares_matrix, stable_gain


class PushDIGingAgent(Optimiser):
    """`mass` is u, y and v end to end, since they all travel alike."""

    def __init__(self, *parts: Any, receivers: int, least_v: float) -> None:
        super().__init__(*parts)
        self.shares, self.least_v = receivers + 1, least_v
        self.gradient = self.f.gradient(self.x)
        self.mass = np.concatenate([self.x, self.gradient, [1.0]])
        self.sent = np.zeros_like(self.mass)
        self.received = [np.zeros_like(self.mass) for _ in range(self.mixer.senders)]

    def on_slot_start(self, net: netsim.Context) -> None:
        u, y, v = self.mass[: len(self.x)], self.mass[len(self.x) : -1], self.mass[-1]
        u -= self.step * min(max(v / self.least_v, 0.0), 1.0) * y
        self.mass /= self.shares
        sums, own = self.sent[:-1], self.mass[:-1]
        sums += self.said(net, own)
        self.sent[-1] += self.mass[-1]
        net.broadcast(self.sent)

    def on_message(self, net: netsim.Context, sender: int, sums: Floats) -> None:
        if self.mixer.is_news(net):
            self.mass += sums - self.received[net.sender_index]
            self.received[net.sender_index] = sums

    def on_slot_end(self, net: netsim.Context) -> None:
        u, y, v = self.mass[: len(self.x)], self.mass[len(self.x) : -1], self.mass[-1]
        if v > RESOLUTION * self.sent[-1]:
            self.x = u / v
            gradient = self.f.gradient(self.x)
            y += gradient - self.gradient
            self.gradient = gradient


class PushDIGing(Published):
    """Push-DIGing: gradient tracking that passes on shares of a sum, with running totals against losses.

    It is exact on directed graphs, also when messages are lost or late.
    """

    keeps_theory: ClassVar[bool] = True

    def check(self) -> None:
        topology = self.network.topology
        if topology.is_directed and topology.component_labels.any():
            raise netsim.InputError("push-DIGing needs a path along the arcs from every node to every other")
        super().check()

    @cached_property
    def _shares(self) -> Any:
        return shares_matrix(self.network.topology)

    @cached_property
    def _least_v(self) -> float:
        return least_mass(self._shares)

    def _lag(self) -> int:
        """By how many slots the slowest arc's messages are usually late."""
        beyond = netsim.LinkLaws(self.network, self.slot).delay_beyond
        return bisect_left(
            range(10**6), True, key=lambda lag: bool((beyond((lag + 1) * self.slot) < 0.5).all())
        )

    def default_step(self) -> float:
        """About half of the largest stable step, which leaves room for loss."""
        with netsim.under("step"):
            gain = stable_gain(self._shares) / (1 + self._lag()) ** 2
        return gain * self._least_v / (2 * self.smoothness)

    def agent(self, node: netsim.Node) -> PushDIGingAgent:
        return PushDIGingAgent(*self.parts_of(node), receivers=node.degree, least_v=self._least_v / 2)

    def notes(self) -> list[str]:
        notes: list[str] = []
        if self.step:
            return notes
        if (share := self.step_size / self.step_scale * self.smoothness) <= 0.01:
            notes.append(
                f"Only small steps are stable here. The default is {share:.2g}/L, where L is the largest "
                "curvature of any agent's loss, so runs must be long."
            )
        if self._lag() > 1:
            notes.append("Delays of several slots that hardly vary can make even the default step unstable.")
        return notes
