"""What every optimiser's agent has."""

import numpy as np

import netsim
from protocols.array_types import Floats
from protocols.optimisation.liars import Lie
from protocols.optimisation.losses import Loss


class Optimiser(netsim.Agent):
    """Holds its own loss `f` and its answer `x`, which starts at 0."""

    def __init__(self, mixer: netsim.Mixer, f: Loss, step: float, lie: Lie | None) -> None:
        self.mixer, self.f, self.step = mixer, f, step
        self.lies, self.lie = lie is not None, lie or Lie(1.0, 0.0, 0.0)
        self.x = np.zeros(f.a.shape[1])

    def said(self, net: netsim.Context, vector: Floats) -> Floats:
        """What this agent sends for a vector: the vector itself, unless it is a liar."""
        return self.lie.about(net, vector) if self.lies else vector

    def estimate(self) -> Floats | None:
        return None if self.lies else self.x
