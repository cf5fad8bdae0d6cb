"""What every optimiser's agent has."""

import math
from types import CodeType
from typing import Any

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


class Descender(Optimiser):
    """Steps down its own gradient. In slot k the step is `step / (1 + k / halved_after)`."""

    def __init__(self, *parts: Any, halved_after: float | None = None) -> None:
        super().__init__(*parts)
        self.halved_after = halved_after or math.inf

    def step_in(self, slot: int) -> float:
        return self.step / (1 + slot / self.halved_after)


def can_lie(agent: Any) -> bool:
    """False for an Optimiser whose own methods never mention how to lie."""
    classes = [cls for cls in type(agent).__mro__ if cls is not Optimiser]
    codes = [each.__code__ for cls in classes for each in vars(cls).values() if hasattr(each, "__code__")]
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return not isinstance(agent, Optimiser) or any(
        {"said", "lie", "lies"} & {*code.co_names} for code in codes
    )
