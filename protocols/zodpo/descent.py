"""Two ways to turn the cost μ of a trial K + r·D into a step. Each agent has its own, for its own gains.

    paper      K ← K − η · (n_K / r) · min(μ, J̄) · D
    baseline   K ← K − ρ · min(s/100, 1) / (1 + age/200) · r · (e/σ) · D,   e = min(μ/b − 1, 1)

The second is not the poster's. b and σ² are running means of the earlier μ and of e², so only what D did to
the cost moves K, and neither the cost's unit nor its steepness sets the length of a step.
"""

import math
from array import array
from typing import NamedTuple

from netsim import out_of_line

_MEMORY = 10
"""The iterations over which b and σ² are means."""
_WARM_UP = 100
"""The iterations over which the step rises, so that K drifts from instability before it can jump there."""
_HALVING_AGE = 200
_STALE = 10.0
"""b is kept within this many times the last μ, so that one unstable trial cannot hold it up for long."""


class Tuning(NamedTuple):
    radius: float
    step_size: float
    """η for `paper`, and ρ for `baseline`."""
    cost_cap: float
    sphere_rounds: int
    cost_rounds: int
    last_slot: int
    """The slot at which learning stops."""
    dimension: int
    """n_K, the number of gains of all agents together."""


class Descent:
    """The poster's steps 3 and 4."""

    def __init__(self, gains: "array[float]", scales: "array[float]", tuning: Tuning) -> None:
        """Each gain is perturbed and moved in units of its entry of `scales`. The poster's are all 1."""
        self.gains = gains
        self.scales = scales
        self.tuning = tuning
        self.radius = tuning.radius

    def perturb(self, trial: "array[float]", direction: "array[float]") -> None:
        for index in range(len(trial)):
            trial[index] = self.gains[index] + self.radius * self.scales[index] * direction[index]

    def step(self, direction: "array[float]", cost: float) -> None:
        """An estimate that is negative or NaN comes only from overshoot or from overflow."""
        tuning = self.tuning
        truncated = max(cost, 0.0) if -tuning.cost_cap < cost < tuning.cost_cap else tuning.cost_cap
        self.move(direction, tuning.step_size * tuning.dimension / self.radius * truncated)

    def move(self, direction: "array[float]", length: float) -> None:
        """K ← K − length·D."""
        for index in range(len(self.gains)):
            self.gains[index] -= length * self.scales[index] * direction[index]


class BaselineDescent(Descent):
    def __init__(self, gains: "array[float]", scales: "array[float]", tuning: Tuning, growth: float) -> None:
        super().__init__(gains, scales, tuning)
        self.growth = growth
        self.start = gains[:]
        self.baseline = 0.0
        self.variance = 0.0
        self.surprises = 0
        self.age = 0.0

    @out_of_line
    def step(self, direction: "array[float]", cost: float) -> None:
        """An estimate of 0 or less says nothing. One that has overflowed is the worst surprise."""
        if cost <= 0:
            return
        if self.baseline == 0:
            self.baseline = cost if cost < math.inf else 0.0
            return
        surprise = cost / self.baseline - 1 if cost < 2 * self.baseline else 1.0
        self.surprises += 1
        self.variance += (surprise * surprise - self.variance) / min(self.surprises, _MEMORY)
        if self.variance > 0:
            rate = self.tuning.step_size * min(self.surprises / _WARM_UP, 1.0) / (1 + self.age / _HALVING_AGE)
            self.move(direction, rate * self.radius * surprise / math.sqrt(self.variance))
        self.baseline *= 1 + surprise / _MEMORY
        if self.baseline > _STALE * cost:
            self.baseline = _STALE * cost
        self.widen()

    def widen(self) -> None:
        """A K₀ near instability allows only a tiny r, so r grows with the distance come, and age shrinks."""
        square = 0.0
        for index in range(len(self.gains)):
            moved = (self.gains[index] - self.start[index]) / self.scales[index]
            square += moved * moved
        # ‖K − K₀‖, if the other agents' gains have moved as far as these.
        distance = math.sqrt(square * self.tuning.dimension / max(len(self.gains), 1))
        radius = max(self.radius, self.growth * distance)
        self.age = self.age * (self.radius / radius) ** 2 + 1
        self.radius = radius
