"""Decentralised gradient descent (Nedić and Ozdaglar, 2009), one round to a slot:

    xᵢ ← Σⱼ Wᵢⱼ xⱼ − step · ∇fᵢ(xᵢ)

The weight of a neighbour who is not heard in the slot stays on xᵢ. Against liars, the sum can be a trimmed
mean (BRIDGE-T of Fang, Yang and Bajwa, 2022): in each coordinate, drop the `trim` highest and the `trim`
lowest values heard, and average the rest with one's own.
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import NonNegativeInt

import netsim
from protocols.array_types import Floats
from protocols.optimisation.agent import Descender
from protocols.optimisation.mixing import Descent


class DGDAgent(Descender):
    def __init__(self, *parts: Any, halved_after: float | None = None) -> None:
        super().__init__(*parts, halved_after=halved_after)
        self.next_x = self.x.copy()

    def on_slot_start(self, net: netsim.Context) -> None:
        self.next_x = self.x - self.step_in(net.slot) * self.f.gradient(self.x)
        net.broadcast(self.said(net, self.x))

    def on_message(self, net: netsim.Context, sender: int, x: Floats) -> None:
        if self.mixer.is_current(net):
            self.next_x += self.mixer.weight(net) * (x - self.x)

    def on_slot_end(self, net: netsim.Context) -> None:
        self.x = self.next_x

    def on_restart(self, net: netsim.Context) -> None:
        self.next_x = self.x.copy()


class TrimmingAgent(DGDAgent):
    def __init__(self, *parts: Any, halved_after: float | None = None, trim: int) -> None:
        super().__init__(*parts, halved_after=halved_after)
        self.trim = trim
        self.heard, self.count = np.zeros((self.mixer.senders, len(self.x))), 0

    def on_slot_start(self, net: netsim.Context) -> None:
        self.count = 0
        super().on_slot_start(net)

    def on_message(self, net: netsim.Context, sender: int, x: Floats) -> None:
        # After a pause it may hear a slot that it did not start, and will not end.
        if self.mixer.is_current(net) and self.count < len(self.heard):
            self.heard[self.count] = x
            self.count += 1

    def on_slot_end(self, net: netsim.Context) -> None:
        if self.count > 2 * self.trim:
            kept = np.sort(self.heard[: self.count], axis=0)[self.trim : self.count - self.trim]
            self.next_x += (kept.sum(axis=0) + self.x) / (len(kept) + 1) - self.x
        super().on_slot_end(net)

    def on_restart(self, net: netsim.Context) -> None:
        self.count = 0
        super().on_restart(net)


class DGD(Descent):
    """Decentralised gradient descent: each agent averages with its neighbours and steps down its own loss.

    `trim` takes a trimmed mean, against liars.
    """

    keeps_theory: ClassVar[bool] = True

    trim: NonNegativeInt = 0
    """How many of the highest and of the lowest values heard are dropped, in each coordinate."""

    def check(self) -> None:
        super().check()
        if self.trim and self.weights is not None:
            raise netsim.SettingError(("weights",), "a trimmed mean does not use W. Remove it, or trim")

    def default_step(self) -> float:
        """Half of the largest stable step."""
        return min(self.slack, 1) / (2 * self.smoothness)

    def agent(self, node: netsim.Node) -> DGDAgent:
        if self.trim:
            return TrimmingAgent(*self.parts_of(node), halved_after=self.halved_after, trim=self.trim)
        return DGDAgent(*self.parts_of(node), halved_after=self.halved_after)

    def notes(self) -> list[str]:
        notes = self.step_notes()
        if self.trim:
            notes.append("Where agents' data differ, a trimmed mean does not lead to the optimum itself.")
        if self.trim and (deaf := int((self.network.topology.degrees <= 2 * self.trim).sum())):
            notes.append(f"Trimming leaves nothing of what is heard at {deaf} of the nodes.")
        return notes
