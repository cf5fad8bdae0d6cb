"""Agents that follow the rule, but send something else than what it says."""

from typing import Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

import netsim
from protocols.array_types import Floats


class Lie:
    """In place of a vector v, a liar sends `factor`·v + `offset` + `noise`·N(0, I)."""

    def __init__(self, factor: float, offset: float, noise: float) -> None:
        self.factor, self.offset, self.noise = factor, offset, noise

    def about(self, net: netsim.Context, vector: Floats) -> Floats:
        return self.factor * vector + net.normal(self.offset, self.noise, len(vector))


class Liars(netsim.Settings):
    count: NonNegativeInt = 0
    """How many agents lie. They are spread evenly over the nodes' ids."""
    nodes: list[int | str] = Field(default_factory=list)
    """The nodes that lie, in place of `count`."""
    lie: Literal["noise", "flip", "constant"] = "noise"
    """In place of v, a liar sends `size` times fresh normal noise, −`size`·v, or `size` in each coordinate.
    """
    size: NonNegativeFloat = 10.0
    """The size of the lie."""

    def among(self, topology: netsim.Topology) -> set[int]:
        if self.count and self.nodes:
            raise netsim.InputError("give count or nodes, not both")
        chosen = {topology.index(node) for node in self.nodes}
        if max(self.count, len(chosen)) >= topology.nodes:
            raise netsim.InputError(f"at least one of the {topology.nodes} agents must be honest")
        return chosen or set((np.arange(self.count) * topology.nodes // (self.count or 1)).tolist())

    def told(self) -> Lie:
        factor, offset, noise = (self.size * (self.lie == each) for each in ("flip", "constant", "noise"))
        return Lie(-factor, offset, noise)
