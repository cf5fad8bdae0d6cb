"""What random trials K₀ + r·D cost on the model, and the radius that this suggests."""

import math
from bisect import bisect_left

import numpy as np

from protocols.array_types import Floats
from protocols.zodpo.theory import Objective

PROBES = 32
_CHANGE = 0.24
# Fixed rungs, so that the last digits of a linear-algebra library do not reach a run.
_RADII = [2 ** (rung / 4) for rung in range(-120, 121)]


def trial_costs(objective: Objective, radius: float) -> Floats:
    start = objective.plant.start
    directions = np.random.default_rng(0).standard_normal((PROBES, len(start)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return objective.evaluate(start + radius * directions)[0]


def telling_radius(objective: Objective, start_cost: float) -> float | None:
    """The largest r whose trials change J by at most 24%/√N (root mean square) and are stable even at 2r.

    With √N, a plant of many like agents has each gain perturbed as much as in a plant of few. None if J gives
    no scale, as when it is 0 or the gains do not affect it.
    """
    allowed = _CHANGE * start_cost / math.sqrt(objective.plant.agents)

    def is_too_large(radius: float) -> bool:
        change = math.hypot(*(trial_costs(objective, radius) - start_cost)) / math.sqrt(PROBES)
        return change >= allowed or bool(np.isinf(trial_costs(objective, 2 * radius)).any())

    rung = bisect_left(_RADII, True, key=is_too_large)
    return _RADII[rung - 1] if 0 < rung < len(_RADII) else None
