"""The curves to expect of `paper`, for as long as a run stays near its mean.

The mean of the values is W̄ᵗ·start. Their covariance follows C ← W̄ C W̄ᵀ + the noise of one round, exactly if
links are independent. The mean's error is only a lower bound on a run's, so it counts as a prediction only
where it is several times each agent's standard deviation.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from protocols.array_types import Floats, Ints
from protocols.averaging.theory import Mixing, mixing_matrix

MAX_PREDICTED_NODES = 400
_MAX_NUMBERS = 20_000_000
_MAX_WORK = 1e10
_DEVIATIONS = 5
# A variance below this share of the largest is rounding error.
_RESOLUTION = 1e-14


class Forecast:
    """`start` is each agent's distance from the truth, in the unit of the metrics."""

    def __init__(self, mixing: Mixing, start: Floats) -> None:
        self.mixing, self.start = mixing, start
        self.W = mixing_matrix(mixing.topology, mixing.mean_weights).toarray()

    def curves(self, slots: Ints) -> dict[str, ArrayLike]:
        """NaN where runs stray from the mean. A curve that would be all NaN is left out."""
        if len(self.start) * len(slots) > _MAX_NUMBERS:
            return {}
        means = self._means(slots)
        error, disagreement = (
            np.abs(rows).max(axis=1) for rows in (means, means - means.mean(axis=1)[:, None])
        )
        spreads = np.take(self._spreads, slots, axis=0, mode="clip").T
        curves: dict[str, ArrayLike] = {}
        for name, curve, spread in zip(
            ("error", "disagreement"), (error, disagreement), spreads, strict=True
        ):
            holds = curve >= _DEVIATIONS * spread
            if holds.all() or slots[holds].any():
                curves[name] = np.where(holds, curve, np.nan)
        return curves

    def ends_near(self, error: float) -> bool:
        """Whether runs end close to a mean that has this error."""
        return bool(error >= _DEVIATIONS * self._spreads[-1, 0])

    def _means(self, slots: Ints) -> Floats:
        rows, power = np.tile(self.start, (len(slots), 1)), self.W.T
        for bit in range(int(slots.max(initial=0)).bit_length()):
            chosen = slots >> bit & 1 == 1
            rows[chosen] = rows[chosen] @ power
            power = power @ power
            # Subnormal numbers, which the far entries become, are very slow to multiply.
            power[power < 1e-100] = 0
        return rows

    @cached_property
    def _spreads(self) -> Floats:
        """For each slot, the largest standard deviation of a value, and of its gap to the agents' mean.

        The last row holds for all later slots. It is infinite where they are not known.
        """
        mixing, W, rows = self.mixing, self.W, [(0.0, 0.0)]
        if not mixing.is_random:
            return np.array(rows)
        i, j, reverse = mixing.topology.sources, mixing.topology.targets, mixing.topology.reverse
        alone = mixing.weights**2 * mixing.heard * (1 - mixing.heard)
        together = mixing.weights * mixing.weights[reverse] * mixing.links.covariance_with_reverse
        mean, C, nodes = self.start, np.zeros_like(W), len(W)
        for _ in range(0 if mixing.links.laws.coupled else int(_MAX_WORK / (nodes**3 + 1e6))):
            gaps = (mean[i] - mean[j]) ** 2 + C[i, i] + C[j, j] - 2 * C[i, j]
            mean, C = W @ mean, W @ C @ W.T
            C[i, j] -= together * gaps
            C[np.diag_indices(nodes)] += np.bincount(i, alone * gaps, nodes)
            largest = C.diagonal().max()
            apart = (C.diagonal() - 2 * C.mean(axis=1) + C.mean()).max()
            rows.append((largest, max(apart, _RESOLUTION * largest)))
            if gaps.max() <= _RESOLUTION * largest + (_RESOLUTION * np.abs(self.start).max()) ** 2:
                return np.sqrt(np.abs(rows))
        return np.sqrt(np.abs([*rows, (np.inf, np.inf)]))
