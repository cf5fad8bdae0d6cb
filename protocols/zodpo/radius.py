"""What random trials K₀ + r·D cost on the model, and the radii that this suggests."""

import math
from bisect import bisect_left

import numpy as np

from protocols.array_types import Floats
from protocols.zodpo.theory import Objective

PROBES = 32
_CHANGE = 0.24
_FAINT = 1 / 8
"""An input's trials are drowned if they affect J less than this share of what another's do."""
_MOST_DOUBLINGS = 40
# Fixed rungs, so that the last digits of a linear-algebra library do not reach a run.
_RADII = [2 ** (rung / 4) for rung in range(-120, 121)]


def trials(objective: Objective, radii: Floats) -> tuple[Floats, Floats]:
    """J and ∇J of each trial, given a radius for each input."""
    plant = objective.plant
    directions = np.random.default_rng(0).standard_normal((PROBES, len(plant.start)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return objective.evaluate(plant.start + radii[plant.structure.rows] * directions)


def telling_radii(objective: Objective, start_cost: float) -> tuple[float, Floats] | None:
    """r, and each input's multiple of it. None if J gives no scale, as when the gains do not affect it."""
    scales = np.ones(objective.plant.inputs)
    if (radius := _largest_radius(objective, start_cost, scales)) is None:
        return None
    if (scales := _evening_scales(objective, radius)).max() > 1:
        radius = _largest_radius(objective, start_cost, scales)
    return None if radius is None else (radius, scales)


def _largest_radius(objective: Objective, start_cost: float, scales: Floats) -> float | None:
    """The largest r whose trials change J by at most 24%/√N (root mean square) and are stable even at 2r.

    With √N, a plant of many like agents has each gain perturbed as much as in a plant of few.
    """
    allowed = _CHANGE * start_cost / math.sqrt(objective.plant.agents)

    def is_too_large(radius: float) -> bool:
        change = math.hypot(*(trials(objective, radius * scales)[0] - start_cost)) / math.sqrt(PROBES)
        return change >= allowed or _is_risky(objective, radius * scales)

    rung = bisect_left(_RADII, True, key=is_too_large)
    return _RADII[rung - 1] if 0 < rung < len(_RADII) else None


def _is_risky(objective: Objective, radii: Floats) -> bool:
    return bool(np.isinf(trials(objective, 2 * radii)[0]).any())


def _evening_scales(objective: Objective, radius: float) -> Floats:
    """Doubles the radius of an input's gains while their trials are drowned, as when its unit is small."""
    plant = objective.plant
    scales, faint = np.ones(plant.inputs), _FAINT
    for _ in range(_MOST_DOUBLINGS):
        slopes = np.square(trials(objective, radius * scales)[1]).sum(axis=0)
        effects = scales * np.sqrt(np.bincount(plant.structure.rows, slopes, plant.inputs))
        # No radius helps gains that do nothing.
        is_faint = (effects < faint * effects.max()) & (effects > 2.0**-_MOST_DOUBLINGS * effects.max())
        if not is_faint.any():
            break
        if _is_risky(objective, radius * (wider := scales * (1 + is_faint))):
            # The fainter ones may still have room.
            faint /= 2
        else:
            scales = wider
    return scales
