"""Gradient tracking, one round to a slot. Each yᵢ follows the network's mean gradient:

    yᵢ ← Σⱼ Wᵢⱼ yⱼ + ∇fᵢ(new xᵢ) − ∇fᵢ(old xᵢ)

    diging    xᵢ ← Σⱼ Wᵢⱼ xⱼ − step · yᵢ       (Nedić, Olshevsky and Shi, 2017)
    next      xᵢ ← Σⱼ Wᵢⱼ (xⱼ − step · yⱼ)     (Di Lorenzo and Scutari, 2016)

It rests on Σyᵢ = Σ∇fᵢ. With a symmetric W a failed link keeps that; a message lost one way breaks it.
"""

from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

import netsim
from protocols.array_types import Floats
from protocols.optimisation.agent import Optimiser
from protocols.optimisation.mixing import MixedOptimisation


class Pair(NamedTuple):
    x: Floats
    y: Floats


class DIGingAgent(Optimiser):
    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.gradient = self.f.gradient(self.x)
        self.y = self.gradient.copy()
        self.pull_x, self.pull_y = np.zeros_like(self.x), np.zeros_like(self.x)

    def on_slot_start(self, net: netsim.Context) -> None:
        self.clear_pulls()
        net.broadcast(Pair(self.said(net, self.x), self.said(net, self.y)))

    def on_message(self, net: netsim.Context, sender: int, theirs: Pair) -> None:
        if self.mixer.is_current(net):
            self.pull_x += self.mixer.weight(net) * (theirs.x - self.x)
            self.pull_y += self.mixer.weight(net) * (theirs.y - self.y)

    def next_x(self) -> Floats:
        return self.x + self.pull_x - self.step * self.y

    def on_slot_end(self, net: netsim.Context) -> None:
        self.x = self.next_x()
        gradient = self.f.gradient(self.x)
        self.y = self.y + self.pull_y + (gradient - self.gradient)
        self.gradient = gradient

    def on_restart(self, net: netsim.Context) -> None:
        self.clear_pulls()

    def clear_pulls(self) -> None:
        self.pull_x.fill(0.0)
        self.pull_y.fill(0.0)


class NEXTAgent(DIGingAgent):
    def next_x(self) -> Floats:
        return self.x + self.pull_x - self.step * (self.y + self.pull_y)


class GradientTracking(MixedOptimisation):
    """Gradient tracking: each agent steps along its estimate of the whole network's gradient.

    It is exact with a constant step, as long as no message is lost one way.
    """

    keeps_theory: ClassVar[bool] = True
    meanings: ClassVar[dict[str, str]] = {
        "variant=diging": "Averages with its neighbours, and then steps.",
        "variant=next": "Steps, and then averages with its neighbours.",
    }

    variant: Literal["diging", "next"] = "diging"
    """DIGing mixes and then steps, and NEXT steps and then mixes."""

    def default_step(self) -> float:
        """Half of the step up to which DIGing is stable."""
        if not self.is_symmetric:
            raise netsim.SettingError(("step",), "W is not symmetric, so no default is sure to be stable")
        return min(self.slack, 1) ** 2 / (4 * self.smoothness)

    def agent(self, node: netsim.Node) -> DIGingAgent:
        return (DIGingAgent if self.variant == "diging" else NEXTAgent)(*self.parts_of(node))

    def _crash_notes(self) -> list[str]:
        crashes = self.network.crashes
        if crashes is None or not (crashes.p > 0 and crashes.forgets):
            return []
        return ["A crash that loses memory leaves this rule wrong for good. admm and dgd recover from it."]

    def notes(self) -> list[str]:
        links, causes = self.links, []
        if (links.on_time < 1 - links.failure - 1e-12).any():
            causes.append("A message that is lost or late in one direction alone")
        elif any(role == "bandwidth" and model for role, _, model in self.network.assignments):
            causes.append("If a message waits for bandwidth beyond its slot, that")
        if not self.is_symmetric and links.failure.any():
            causes.append("Since the weight matrix W is not symmetric, a link that fails")
        return self._crash_notes() + [
            f"{cause} changes the sum of the agents' gradient estimates for good, so they agree on a wrong "
            "answer. admm and push-diging do not."
            for cause in causes
        ]
