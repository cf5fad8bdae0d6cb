"""Which nodes can reach one another at one moment, despite cuts and crashes."""

from __future__ import annotations

from array import array
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netsim.core.arrays import view
from netsim.kernel.post import unbarred
from netsim.network.topology import Ints, Topology

DOWN = -1


@dataclass
class Components:
    topology: Topology
    cuts: array[int]
    down: array[int]

    @cached_property
    def labels(self) -> Ints:
        """Equal where nodes can reach one another, or DOWN."""
        topology, up = self.topology, view(self.down) == 0
        usable = unbarred(topology.sources, topology.targets, view(self.cuts), view(self.down))
        labels = topology.component_labels if usable.all() else topology.components(usable)
        if up.all():
            return labels
        is_used = np.bincount(labels[up], minlength=len(labels)) > 0
        return np.where(up, np.cumsum(is_used)[labels] - 1, DOWN)
